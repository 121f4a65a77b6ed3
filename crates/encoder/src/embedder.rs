//! From strings to embeddings in one call.

use std::path::Path;
use std::sync::{Arc, Once};

use diptych_artifact::EmbeddingConfig;
use diptych_hub::ModelFolder;
use diptych_ops::Matrix;
use diptych_preprocessor::{
    EncoderInputs, Preprocessor, pack_row, pad_to_longest, prompt_of, prompted, row_layout,
    with_prompt,
};
use ndarray::{Array2, Axis};

use crate::head::Head;
use crate::headed::HeadedModel;
use crate::opening::{OpenedModel, with_preprocessor_and_encoder};
use crate::{Encoder, EncoderOptions, EncoderOutputs, Error, Feature, Output, tokens};

/// Texts are preprocessed this many at a time, since their padded ids outweigh their embeddings.
const CHUNK: usize = 4096;

/// A preprocessor and its encoder, with a prompt and a number of dimensions. Both start as the model's own.
#[derive(Clone, Debug)]
pub struct Embedder {
    preprocessor: Preprocessor,
    encoder: Encoder,
    settings: EmbeddingConfig,
    dimensions: usize,
    /// The tokens at the start of a row that pooling leaves out.
    skipped: usize,
    training_warning: Arc<Once>,
}

impl EncoderOptions {
    /// Loads a model's preprocessor and encoder together.
    pub fn load_embedder(&self, handle: impl AsRef<Path>) -> Result<Embedder, Error> {
        self.check()?;
        diptych_hub::fetch_parts(&self.hub(), handle, |folder| self.embedder_in(folder))
    }

    fn embedder_in(&self, folder: &ModelFolder) -> Result<Embedder, Error> {
        with_preprocessor_and_encoder(folder, self, |preprocessor, encoder| {
            Embedder::new(preprocessor, Encoder::new(encoder, self)?)
        })?
    }
}

/// A model with its head of one kind, or as an embedder if it has no such head.
#[allow(clippy::large_enum_variant, reason = "it is taken apart as soon as it is made")]
pub enum HeadOrEmbedder<H> {
    /// The model has the head.
    Head(HeadedModel<H>),
    /// The model has none, and these are the names of its other heads.
    Embedder(Embedder, Vec<String>),
}

impl<H: Head> HeadOrEmbedder<H> {
    /// Loads as [`HeadedModel::load`] does, unless no head is named and the model has none of this kind.
    pub fn load(
        handle: &Path,
        name: Option<&str>,
        options: &EncoderOptions,
    ) -> Result<Self, Error> {
        options.check()?;
        diptych_hub::fetch_parts(&options.hub(), handle, |folder| {
            if name.is_none() && folder.heads_of_kind(H::KIND)?.is_empty() {
                return Ok(Self::Embedder(options.embedder_in(folder)?, folder.head_names()));
            }
            let load = |model: OpenedModel| model.load(options).map(Self::Head);
            OpenedModel::open_in(folder, name, Some(H::KIND), options, load)
        })
    }
}

impl Embedder {
    /// Loads both parts of a model. [`EncoderOptions::load_embedder`] offers a choice of engine.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self, Error> {
        EncoderOptions::new().load_embedder(handle)
    }

    /// Joins two parts, if they belong together. A preprocessor that comes from another embedder keeps its prompt.
    pub fn new(preprocessor: Preprocessor, encoder: Encoder) -> Result<Self, Error> {
        encoder.check_preprocessor(&preprocessor)?;
        tokens::check_length(&encoder.backbone().spec, preprocessor.default_seq_length())?;
        let config = encoder.backbone().bert.as_ref();
        let settings = config.map(|config| config.embedding.clone()).unwrap_or_default();
        let prompt = prompt_of(&preprocessor).unwrap_or(settings.default_prompt()).to_owned();
        let dimensions = settings.truncate_dim.unwrap_or(full_width(&encoder));
        let training_warning = Arc::new(Once::new());
        Self { preprocessor, encoder, settings, dimensions, skipped: 0, training_warning }
            .prompted(&prompt)
    }

    /// Puts `prompt` before each text, exactly as it is, in place of the model's default. It counts towards the
    /// length. An empty one turns the default off.
    pub fn with_prompt(self, prompt: &str) -> Result<Self, Error> {
        let length = self.preprocessor.default_seq_length();
        if !prompt.is_empty() && prompt_row_length(&self.preprocessor, prompt)? >= length {
            return Err(Error::PromptTooLong { length });
        }
        self.prompted(prompt)
    }

    /// Uses the prompt that the model saves under `name`, such as `query`.
    ///
    /// As in sentence-transformers, `query` and `document` always exist. If the model does not save them they are
    /// empty, and a warning says so.
    pub fn with_prompt_name(self, name: &str) -> Result<Self, Error> {
        let Some(prompt) = self.settings.prompt(name).map(str::to_owned) else {
            let names = Vec::from_iter(self.prompts().map(|(name, _)| format!("{name:?}")));
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(Error::UnknownPrompt { name: name.into(), known });
        };
        if self.prompts().all(|(_, prompt)| prompt.is_empty()) {
            log::warn!(
                "the model saves no prompts, so nothing goes before a {name}; if its model card asks for a \
                 prefix, give that with --prompt (`Embedder::with_prompt` in Rust)"
            );
        }
        self.with_prompt(&prompt)
    }

    /// Keeps the first `dimensions` numbers of each embedding, in place of the model's `truncate_dim`. As in
    /// sentence-transformers, the result is not normalized again.
    pub fn with_dimensions(self, dimensions: usize) -> Result<Self, Error> {
        let width = full_width(&self.encoder);
        if !(1..=width).contains(&dimensions) {
            return Err(Error::InvalidDimensions { dimensions, width });
        }
        Ok(Self { dimensions, ..self })
    }

    /// The prompt in use, which is empty if there is none.
    pub fn prompt(&self) -> &str {
        prompt_of(&self.preprocessor).unwrap_or_default()
    }

    /// The name and the text of each prompt that the model saves.
    pub fn prompts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.prompts.iter().map(|(name, prompt)| (name.as_str(), prompt.as_str()))
    }

    /// The prompt that the model saves for a query, or else the one in use.
    pub fn query_prompt(&self) -> &str {
        self.settings.query_prompt().unwrap_or(self.prompt())
    }

    /// The prompt that the model saves as `document`, `passage` or `corpus`, or else the one in use.
    pub fn document_prompt(&self) -> &str {
        self.settings.document_prompt().unwrap_or(self.prompt())
    }

    /// How the model asks for its embeddings to be compared, by sentence-transformers' name for it.
    #[doc(hidden)]
    pub fn similarity_name(&self) -> &str {
        self.settings.similarity_fn_name.as_deref().unwrap_or("cosine")
    }

    /// The numbers in each embedding.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The embedding of each text: `[texts, dimensions]`.
    ///
    /// A text is cut at the preprocessor's default length, and a warning is logged if any is.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Array2<f32>, Error> {
        let (embeddings, cut) = self.embed_unlogged(texts)?;
        warn_of_cuts(cut, texts.len(), &self.preprocessor, self.encoder.max_seq_length());
        Ok(embeddings)
    }

    /// [`Self::embed`], which gives the number of texts that were cut and does not warn of them.
    #[doc(hidden)]
    pub fn embed_unlogged(&self, texts: &[impl AsRef<str>]) -> Result<(Array2<f32>, usize), Error> {
        let mut embeddings = Array2::zeros((texts.len(), self.dimensions));
        let mut cut = 0;
        let chunks = embeddings.axis_chunks_iter_mut(Axis(0), CHUNK);
        for (texts, mut embeddings) in texts.chunks(CHUNK).zip(chunks) {
            let inputs = self.inputs_of(texts)?;
            cut += inputs.dropped_tokens().iter().filter(|&&dropped| dropped > 0).count();
            embeddings.assign(self.encode_outputs(&inputs, &[Output::Default])?.default_output()?);
        }
        Ok((embeddings, cut))
    }

    /// The outputs `wanted` of `inputs` that [`Self::preprocessor`] made. Here `default` is what [`Self::embed`] gives.
    pub fn encode_outputs(
        &self,
        inputs: &EncoderInputs,
        wanted: &[Output],
    ) -> Result<EncoderOutputs, Error> {
        self.warn_once(wanted);
        let mut outputs = self.encoder.encode_after(inputs, wanted, self.skipped)?;
        outputs.truncate_default(self.dimensions);
        Ok(outputs)
    }

    /// The outputs `wanted`, in that order, of rows of word ids and type ids that have no padding. Each has a row for
    /// every sequence or for every token. `default` is not cut to [`Self::dimensions`], and
    /// `encoder_outputs` is refused.
    #[doc(hidden)]
    pub fn run_rows(
        &self,
        rows: &[(impl AsRef<[i32]>, impl AsRef<[i32]>)],
        wanted: &[Output],
    ) -> Result<Vec<Matrix>, Error> {
        self.encoder.run_rows_after(rows, wanted, self.skipped)
    }

    /// Warns, once, if the embeddings were never trained. [`Self::run_rows`] does not, since a server warms up with it.
    #[doc(hidden)]
    pub fn warn_if_untrained(&self) {
        self.warn_once(&[Output::Default]);
        self.encoder.warn_once(&[Output::Default]);
    }

    /// The tokens at the start of a row that pooling leaves out. Embedders of one encoder that agree on this can
    /// share a pass.
    #[doc(hidden)]
    pub fn skipped_tokens(&self) -> usize {
        self.skipped
    }

    /// The preprocessor, which turns texts into inputs. Its `preprocess`, and a pipeline made of it, put the prompt
    /// before each text.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// The encoder, which turns those inputs into vectors.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// What [`Preprocessor::preprocess`] gives, with less padding: the default length may be thousands of tokens.
    fn inputs_of(&self, texts: &[impl AsRef<str>]) -> Result<EncoderInputs, Error> {
        let (preprocessor, length) = (&self.preprocessor, self.preprocessor.default_seq_length());
        let texts = Vec::from_iter(texts.iter().map(|text| prompted(preprocessor, text.as_ref())));
        let tokenized = preprocessor.tokenize(&texts)?;
        let rows = tokenized.iter().map(|text| pack_row(preprocessor, &[text.ids()], length));
        Ok(pad_to_longest(preprocessor, rows.collect::<Result<_, _>>()?)?)
    }

    fn prompted(self, prompt: &str) -> Result<Self, Error> {
        let skipped = skipped_tokens(&self.settings, &self.preprocessor, prompt)?;
        Ok(Self { preprocessor: with_prompt(&self.preprocessor, prompt), skipped, ..self })
    }

    fn warn_once(&self, wanted: &[Output]) {
        if wanted.contains(&Output::Default) {
            self.training_warning.call_once(|| self.warn_if_trained_for_heads());
        }
    }

    fn warn_if_trained_for_heads(&self) {
        let heads = self.encoder.backbone().bert.iter().flat_map(|config| &config.trained_for);
        let heads = Vec::from_iter(heads.map(|name| format!("{name:?}")));
        if !heads.is_empty() {
            log::warn!(
                "this model's encoder was trained for another head ({}) and not for embeddings, which may now be \
                 much worse; embed with the model that the training started from, or train with --freeze-encoder",
                heads.join(", ")
            );
        }
    }
}

/// The tokens in a row of `prompt` alone.
pub fn prompt_row_length(preprocessor: &Preprocessor, prompt: &str) -> Result<usize, Error> {
    let specials = row_layout(preprocessor)?.special_token_count(1);
    Ok(preprocessor.tokenize(&[prompt])?[0].len() + specials)
}

/// The tokens at the start of a row that pooling leaves out, under these `settings`, after this `prompt`.
pub fn skipped_tokens(
    settings: &EmbeddingConfig,
    preprocessor: &Preprocessor,
    prompt: &str,
) -> Result<usize, Error> {
    Ok(match settings.excludes_prompt && !prompt.is_empty() {
        // sentence-transformers counts the prompt's own row, less the separator that ends it.
        true => prompt_row_length(preprocessor, prompt)?.min(preprocessor.default_seq_length()) - 1,
        false => 0,
    })
}

fn full_width(encoder: &Encoder) -> usize {
    encoder.backbone().spec.shape_of(Feature::Default).width
}

pub(crate) fn warn_of_cuts(cut: usize, count: usize, preprocessor: &Preprocessor, limit: usize) {
    if cut > 0 {
        let length = preprocessor.default_seq_length();
        log::warn!("{cut} of {count} texts were cut to {length} tokens; the model takes {limit}");
    }
}
