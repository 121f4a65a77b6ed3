//! A model that has been opened and checked.

use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{EncoderConfig, Part, layout};
use diptych_encoder::{Backbone, Error as EncoderError};
use diptych_families::Network;
use diptych_hub::ModelFolder;
use diptych_ops::Schema;
use diptych_preprocessor::{Preprocessor, load_part};
use tokenizers::{ModelWrapper, Tokenizer};

use crate::error::{Error, Result};
use crate::head::{Kind, NamedHead};

pub(crate) struct Model {
    pub preprocessor: Preprocessor,
    pub files: PreprocessorFiles,
    pub tokenizer: Tokenizer,
    pub encoder: Part,
    pub network: Network,
    pub schema: Schema,
    pub heads: Vec<NamedHead>,
    /// The lowest version of the format that describes every part.
    pub format_version: u64,
    /// The length that the user chose, which overrides those that heads remember.
    pub seq_length: Option<usize>,
}

impl Model {
    pub fn open(folder: &ModelFolder, heads: &[String], seq_length: Option<usize>) -> Result<Self> {
        let (encoder, part) = (folder.encoder()?, folder.preprocessor()?);
        if encoder.kind() != layout::ENCODER {
            let problem =
                format!("its backbone is a program's own, of the kind {:?}", encoder.kind());
            return Err(Error::unsupported(problem, "export a model of the BERT family"));
        }
        let mut files = PreprocessorFiles::read(&part)?;
        let tokenizer = Tokenizer::from_bytes(&files.tokenizer_json)
            .map_err(|cause| part.invalid_config(cause))?;
        let versions = [&encoder, &part].map(|part| part.manifest().format_version);
        let mut preprocessor = load_part(part)?;
        if let Some(seq_length) = seq_length {
            preprocessor = preprocessor.with_seq_length(seq_length)?;
            files.config.default_seq_length = seq_length;
        }
        let config = encoder.encoder_config().map_err(EncoderError::from)?;
        let expected = encoder.preprocessor_fingerprint().unwrap_or_default();
        EncoderError::unless_paired(expected, preprocessor.fingerprint())?;

        let mut schema = Schema::default();
        let network = Network::new(&config, &mut schema);
        let open =
            |name: &String| NamedHead::declare(name, folder.head(name)?, &network.spec(), &schema);
        let heads: Vec<_> = heads.iter().map(open).collect::<Result<_>>()?;
        let of_heads = heads.iter().map(|head| head.part.manifest().format_version);
        let format_version = of_heads.chain(versions).fold(1, u64::max);
        Ok(Self {
            preprocessor,
            files,
            tokenizer,
            encoder,
            network,
            schema,
            heads,
            format_version,
            seq_length,
        })
    }

    pub fn config(&self) -> &EncoderConfig {
        self.network.config()
    }

    /// The length to cut strings to: the user's, or else the longest that a classifier was trained at.
    pub fn cut_length(&self) -> Option<usize> {
        let trained = |head: &NamedHead| match &head.kind {
            Kind::Sequence(_, config) => config.max_seq_length,
            _ => None,
        };
        self.seq_length.or(self.heads.iter().filter_map(trained).max())
    }

    /// The first masked-LM head.
    pub fn masked_lm(&self) -> Option<&NamedHead> {
        self.heads.iter().find(|head| head.is_masked_lm())
    }

    /// The lines of a `vocab.txt`, if the tokenizer is WordPiece and each id has a token that fits on a line.
    pub fn vocabulary_lines(&self) -> Option<String> {
        let ModelWrapper::WordPiece(_) = self.tokenizer.get_model() else { return None };
        let line = |id| {
            self.tokenizer
                .id_to_token(id)
                .filter(|token| !token.contains('\n'))
                .map(|token| token + "\n")
        };
        (0..self.files.config.vocab_size as u32).map(line).collect()
    }
}
