//! What an index records of its embedder, to load it again and to refuse any other.

use std::path::{Path, PathBuf};

use diptych_encoder::{Embedder, EncoderOptions, Output, Precision};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::store::place::{Place, utf8};
use crate::store::vectors::{dot, normalized};

/// The text whose embedding tells one model from another. It is part of the index's format.
const PROBE: &str = "The ferry to Bergen leaves at dawn, twice a week. 渡轮每周两次，黎明出发。";
/// Engines agree far more closely than this in f32, and a short fine-tuning moves a model further.
const SAME_MODEL_COSINE: f32 = 0.999_999;

/// An index's embedder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EmbedderRecord {
    /// As the user spelled it.
    pub(crate) handle: String,
    /// Where it is, if the handle is a path.
    pub(crate) place: Option<Place>,
    /// A hash of the encoder's manifest, which has the digests of its weights, and of the vocabulary.
    pub(crate) digest: String,
    /// The embedding of [`PROBE`]. It recognizes the model in other files, such as a later conversion's.
    pub(crate) probe: Vec<f32>,
    pub(crate) dimensions: usize,
    pub(crate) query_prompt: String,
    pub(crate) document_prompt: String,
}

impl EmbedderRecord {
    /// The record of `embedder`, with the model's own prompts, for the index at `dir`.
    pub(crate) fn new(
        handle: &Path,
        embedder: &Embedder,
        options: &EncoderOptions,
        dir: &Path,
    ) -> Result<Self> {
        let function = embedder.similarity_name();
        if function != "cosine" {
            log::warn!(
                "the embedder asks to be compared by {function}, and an index uses the cosine"
            );
        }
        Ok(Self {
            handle: utf8(handle)?.to_owned(),
            place: handle.exists().then(|| Place::of(handle, dir)).transpose()?,
            digest: digest(embedder),
            probe: probe(embedder, handle, options)?,
            dimensions: embedder.dimensions(),
            query_prompt: embedder.query_prompt().to_owned(),
            document_prompt: embedder.document_prompt().to_owned(),
        })
    }

    /// The record of vectors that no model made.
    pub(crate) fn made_up(dimensions: usize) -> Self {
        Self { handle: "(made up)".into(), dimensions, ..Self::default() }
    }

    /// The handle as the user spelled it.
    pub fn name(&self) -> &str {
        &self.handle
    }

    /// The numbers in each vector.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// What to load, for the index at `dir`.
    pub fn handle(&self, dir: &Path) -> PathBuf {
        self.place
            .as_ref()
            .map_or_else(|| self.handle.clone().into(), |place| place.resolve(dir, Path::exists))
    }

    /// `embedder`, which `options` loaded from `handle`, with the index's prompt for queries, unless it is another model.
    pub fn query_embedder(
        &self,
        embedder: Embedder,
        handle: &Path,
        options: &EncoderOptions,
    ) -> Result<Embedder> {
        self.check(&embedder, handle, options)?;
        Ok(embedder.with_prompt(&self.query_prompt)?)
    }

    /// Whether an embedder that suits this record embeds queries as `other` needs them.
    pub fn embeds_queries_like(&self, other: &Self) -> bool {
        self.is_same_model(other) && self.query_prompt == other.query_prompt
    }

    pub(crate) fn is_same_model(&self, other: &Self) -> bool {
        self.dimensions == other.dimensions
            && (self.digest == other.digest || is_same_probe(&self.probe, &other.probe))
    }

    /// Loads the model from where it was, for the index at `dir`, unless another has taken its place.
    pub(crate) fn load(&self, options: &EncoderOptions, dir: &Path) -> Result<Embedder> {
        let handle = self.handle(dir);
        let embedder = options.load_embedder(&handle)?;
        self.check(&embedder, &handle, options).map(|()| embedder)
    }

    fn check(&self, embedder: &Embedder, handle: &Path, options: &EncoderOptions) -> Result<()> {
        let is_same = embedder.dimensions() == self.dimensions
            && (digest(embedder) == self.digest
                || is_same_probe(&self.probe, &probe(embedder, handle, options)?));
        if is_same { Ok(()) } else { Err(self.differs("the one that was loaded is another model")) }
    }

    pub(crate) fn differs(&self, difference: impl ToString) -> Error {
        Error::WrongEmbedder { recorded: self.handle.clone(), difference: difference.to_string() }
    }
}

/// The embedding of each text, and how many of the texts were longer than the embedder takes.
pub(crate) fn embed(
    embedder: &Embedder,
    texts: &[impl AsRef<str>],
) -> Result<(Vec<Vec<f32>>, usize)> {
    let inputs = embedder.preprocessor().preprocess(texts).map_err(diptych_encoder::Error::from)?;
    let outputs = embedder.encode_outputs(&inputs, &[Output::Default])?;
    let vectors = outputs.default_output()?.outer_iter().map(|row| row.to_vec()).collect();
    Ok((vectors, inputs.dropped_tokens().iter().filter(|&&dropped| dropped > 0).count()))
}

/// All that decides an embedding's bits: the model, the prompt, the engine and the precision.
pub(crate) fn settings(embedder: &Embedder) -> Value {
    embedder.encoder().view().settings(embedder.preprocessor()).into()
}

fn digest(embedder: &Embedder) -> String {
    let settings = settings(embedder);
    let model = json!([settings["model"], settings["vocabulary"]]);
    blake3::hash(model.to_string().as_bytes()).to_string()
}

/// The embedding of [`PROBE`] in f32, since an approximate one would match nothing.
fn probe(embedder: &Embedder, handle: &Path, options: &EncoderOptions) -> Result<Vec<f32>> {
    let exact = match embedder.encoder().precision() {
        Precision::F32 => embedder.clone(),
        _ => options.clone().precision(Precision::F32).load_embedder(handle)?,
    };
    normalized(&embed(&exact.with_prompt("")?, &[PROBE])?.0[0])
}

fn is_same_probe(a: &[f32], b: &[f32]) -> bool {
    a.len() == b.len() && dot(a, b) >= SAME_MODEL_COSINE
}
