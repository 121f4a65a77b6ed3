//! From strings to embeddings in one call.

use std::path::Path;

use diptych_preprocessor::Preprocessor;
use ndarray::{Array2, Axis};

use crate::opening::open_preprocessor_and_encoder;
use crate::{Encoder, EncoderOptions, Error, Output, tokens};

/// Texts are preprocessed this many at a time, since their padded ids outweigh their embeddings.
const CHUNK: usize = 4096;

/// A preprocessor and its encoder.
#[derive(Clone, Debug)]
pub struct Embedder {
    preprocessor: Preprocessor,
    encoder: Encoder,
}

impl EncoderOptions {
    /// Loads a model's preprocessor and encoder together.
    pub fn load_embedder(&self, handle: impl AsRef<Path>) -> Result<Embedder, Error> {
        self.check()?;
        let (preprocessor, encoder) =
            diptych_hub::fetch_parts(&self.hub(), handle, open_preprocessor_and_encoder)?;
        Embedder::new(preprocessor, Encoder::new(&encoder, self)?)
    }
}

impl Embedder {
    /// Loads both parts of a model. [`EncoderOptions::load_embedder`] offers a choice of engine.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self, Error> {
        EncoderOptions::new().load_embedder(handle)
    }

    /// Joins two parts, if they belong together.
    pub fn new(preprocessor: Preprocessor, encoder: Encoder) -> Result<Self, Error> {
        encoder.check_preprocessor(&preprocessor)?;
        tokens::check_length(&encoder.backbone().spec, preprocessor.default_seq_length())?;
        Ok(Self { preprocessor, encoder })
    }

    /// The `default` output for each text: `[texts, hidden]`.
    ///
    /// A text is cut at the preprocessor's default length, and a warning is logged if any is.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Array2<f32>, Error> {
        let mut embeddings = Array2::zeros((texts.len(), self.encoder.hidden_size()));
        let mut cut = 0;
        let chunks = embeddings.axis_chunks_iter_mut(Axis(0), CHUNK);
        for (texts, mut embeddings) in texts.chunks(CHUNK).zip(chunks) {
            let inputs = self.preprocessor.preprocess(texts)?;
            cut += inputs.dropped_tokens().iter().filter(|&&dropped| dropped > 0).count();
            let outputs = self.encoder.encode_outputs(&inputs, &[Output::Default])?;
            embeddings.assign(outputs.default_output()?);
        }
        warn_of_cuts(cut, texts.len(), &self.preprocessor, self.encoder.max_seq_length());
        Ok(embeddings)
    }

    /// The preprocessor, which turns texts into inputs.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// The encoder, which turns those inputs into vectors.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }
}

pub(crate) fn warn_of_cuts(cut: usize, count: usize, preprocessor: &Preprocessor, limit: usize) {
    if cut > 0 {
        let length = preprocessor.default_seq_length();
        log::warn!("{cut} of {count} texts were cut to {length} tokens; the model takes {limit}");
    }
}
