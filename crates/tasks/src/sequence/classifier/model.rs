//! A loaded classifier.

use std::path::Path;
use std::sync::Arc;

use diptych_encoder::{HeadedModel, Precision};
use diptych_rows::{Report, RowBuilder, Text};
use diptych_stream::BatchLimits;

use crate::error::{Error, Result};
use crate::model::{CHUNK_RECORDS, logits, row_length, warn};
use crate::options::HeadOptions;
use crate::sequence::head::SequenceHead;
use crate::sequence::prediction::{Classification, Meaning};

impl HeadOptions {
    /// Loads a model that classifies, scores or ranks, from any handle.
    pub fn load_classifier(&self, handle: impl AsRef<Path>) -> Result<Classifier> {
        self.refuse_tag_settings()?;
        Classifier::new(self.load(handle.as_ref())?, self.max_seq_length)
    }
}

/// A model that gives a label or a score for a text or a pair, and so can rank candidates too.
///
/// A row that is too long is cut, and a warning says how many were.
#[derive(Debug)]
pub struct Classifier {
    pub(super) model: HeadedModel<SequenceHead>,
    pub(super) meaning: Arc<Meaning>,
    pub(super) length: usize,
}

impl Classifier {
    /// Loads a model from any handle. [`HeadOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().load_classifier(handle)
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        self.model.precision()
    }

    /// The network and its preprocessor.
    #[doc(hidden)]
    pub fn model(&self) -> &HeadedModel<SequenceHead> {
        &self.model
    }

    /// The most tokens in a row.
    #[doc(hidden)]
    pub fn row_length(&self) -> usize {
        self.length
    }

    /// What the head's logits mean.
    #[doc(hidden)]
    pub fn output(&self) -> &diptych_artifact::SequenceOutput {
        &self.model.head().config.output
    }

    /// Whether the head was trained on pairs or on single texts, if that is known.
    #[doc(hidden)]
    pub fn takes_pairs(&self) -> Option<bool> {
        self.model.head().config.pairs
    }

    /// What the head's `logits` for one row say.
    #[doc(hidden)]
    pub fn classification(&self, logits: &[f32]) -> Classification {
        Classification::new(&self.meaning, logits)
    }

    pub(crate) fn new(model: HeadedModel<SequenceHead>, length: Option<usize>) -> Result<Self> {
        let config = &model.head().config;
        let length =
            row_length(length, config.max_seq_length, model.preprocessor(), model.backbone())?;
        let meaning =
            Meaning { activation: config.score_activation(), ..Meaning::of(&config.output) };
        Ok(Self { meaning: Arc::new(meaning), model, length })
    }

    /// The names of the labels. A model that gives a score alone has none.
    pub fn labels(&self) -> &[String] {
        &self.meaning.labels.names
    }

    /// The probability above which each label is predicted, if a text may have any number of labels.
    pub fn thresholds(&self) -> Option<&[f32]> {
        self.meaning.thresholds.as_deref()
    }

    /// Classifies each text.
    pub fn classify(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Classification>> {
        self.run_strings(false, &Text::list(texts)).map(logged)
    }

    /// Classifies each pair.
    pub fn classify_pairs(
        &self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<Vec<Classification>> {
        self.classify_pairs_unlogged(pairs).map(logged)
    }

    /// [`Self::classify_pairs`], which returns the faults of the pairs and does not warn of them.
    #[doc(hidden)]
    pub fn classify_pairs_unlogged(
        &self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<(Vec<Classification>, Report)> {
        let pairs = pairs.iter().zip(1..);
        let pairs = pairs.map(|((a, b), line)| Text::new(a.as_ref(), Some(b.as_ref()), line));
        self.run_strings(true, &Vec::from_iter(pairs))
    }

    /// Refuses single texts if the head was trained on pairs, and the reverse.
    #[doc(hidden)]
    pub fn check_pairs(&self, are_pairs: bool) -> Result<()> {
        if self.takes_pairs() != Some(!are_pairs) {
            return Ok(());
        }
        let (request, other, remedy) = match are_pairs {
            true => ("take pairs", "single texts", "give it what it was trained on"),
            false => (
                "take single texts",
                "pairs",
                "give it pairs, as with --pairs (`classify_pairs` in Rust)",
            ),
        };
        Err(Error::Unsupported { request, reason: format!("it was trained on {other}"), remedy })
    }

    pub(super) fn limits(&self) -> BatchLimits {
        BatchLimits { record_tokens: self.length, ..BatchLimits::for_model(self.model.view()) }
    }

    fn run_strings(
        &self,
        are_pairs: bool,
        texts: &[Text<'_>],
    ) -> Result<(Vec<Classification>, Report)> {
        self.check_pairs(are_pairs)?;
        let mut builder = RowBuilder::new(self.model.preprocessor(), self.length, None);
        let found = texts.chunks(CHUNK_RECORDS).map(|chunk| self.run(chunk, &mut builder));
        let found = found.collect::<Result<Vec<_>>>()?;
        Ok((found.into_iter().flatten().collect(), builder.report))
    }

    pub(super) fn run(
        &self,
        texts: &[Text<'_>],
        builder: &mut RowBuilder<'_>,
    ) -> Result<Vec<Classification>> {
        let logits = logits(&self.model, &builder.truncated_rows(texts)?)?;
        let rows = logits.values.chunks(logits.width);
        Ok(rows.map(|logits| self.classification(logits)).collect())
    }
}

fn logged((classifications, report): (Vec<Classification>, Report)) -> Vec<Classification> {
    warn(&report);
    classifications
}
