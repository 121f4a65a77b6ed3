//! A model with all of its heads at once, as a server needs it.

use std::path::Path;

use diptych_encoder::{Embedder, EncoderOptions, HeadLoader, SharedParts};
use diptych_preprocessor::Preprocessor;
use diptych_qa::SpanHead;

use crate::error::Result;
use crate::masked_lm::MaskedLmHead;
use crate::options::HeadOptions;
use crate::predictor::{HeadKind, Predictor};
use crate::sequence::SequenceHead;
use crate::tagging::TokenHead;

/// A preprocessor, an embedder and every head of a model. They share one copy of the encoder, on one engine.
///
/// On the native engine, each gives the same bits as it does when it is loaded alone.
#[derive(Debug)]
pub struct WholeModel {
    /// The preprocessor, with no prompt. Its warnings quote no text, and neither do the embedder's and the heads'.
    pub preprocessor: Preprocessor,
    /// The embedder, unless the handle names a preprocessor alone.
    pub embedder: Option<Embedder>,
    /// The heads, sorted by name.
    pub heads: Vec<(String, Predictor)>,
}

impl WholeModel {
    /// Loads a model from any handle. A head of a kind that Diptych does not define is left out, with a warning.
    ///
    /// `max_seq_length` replaces the length of the preprocessor's, the embedder's and every head's rows.
    pub fn load(
        handle: &Path,
        options: &EncoderOptions,
        max_seq_length: Option<usize>,
    ) -> Result<Self> {
        let SharedParts { mut preprocessor, encoder, heads } =
            SharedParts::load(handle, &HeadKind::ALL.map(loader_of), options)?;
        if let Some(length) = max_seq_length {
            preprocessor = preprocessor.with_seq_length(length)?;
        }
        let embedder =
            encoder.map(|encoder| Embedder::new(preprocessor.clone(), encoder)).transpose()?;
        let options = HeadOptions { max_seq_length, ..HeadOptions::new().encoder(options.clone()) };
        let heads = heads
            .into_iter()
            .map(|(name, model)| Ok((name, options.resolve(handle, model)?.load()?)))
            .collect::<Result<_>>()?;
        Ok(Self { preprocessor, embedder, heads })
    }
}

fn loader_of(kind: HeadKind) -> HeadLoader {
    match kind {
        HeadKind::Span => HeadLoader::of::<SpanHead>(),
        HeadKind::Sequence => HeadLoader::of::<SequenceHead>(),
        HeadKind::Token => HeadLoader::of::<TokenHead>(),
        HeadKind::MaskedLm => HeadLoader::of::<MaskedLmHead>(),
    }
}
