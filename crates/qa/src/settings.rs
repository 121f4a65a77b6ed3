//! The window and answer settings, and their defaults.

use diptych_artifact::TrainingData;
use diptych_preprocessor::Preprocessor;
use diptych_rows::questions::{Stride, Windowing};
use serde::{Deserialize, Serialize};

use crate::decoder::DecoderSettings;
use crate::error::{Error, Result};

const DEFAULT_MAX_SEQ_LENGTH: usize = 384;
const DEFAULT_STEP: usize = 128;
/// The longest window of most encoders.
pub(crate) const LONGEST_USUAL_WINDOW: usize = 512;
const DEFAULT_MAX_QUERY_LENGTH: usize = 64;
const DEFAULT_MAX_ANSWER_LENGTH: usize = 30;
const DEFAULT_N_BEST_SIZE: usize = 20;

/// Window and decoding settings, any of which may be unset.
///
/// These are what a caller chooses, and also what a trained model remembers in its [`SpanConfig`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "`QaOptions` has a method of each name")]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_seq_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc_stride: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc_overlap: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_query_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_answer_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub n_best_size: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_no_answer: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_score_diff_threshold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub use_title: Option<bool>,
}

/// A span head's config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpanConfig {
    /// The settings that it was trained with.
    #[serde(flatten)]
    pub settings: Settings,
    /// How its training files were read.
    #[serde(default, skip_serializing_if = "TrainingData::is_empty")]
    pub data: TrainingData,
}

impl Settings {
    /// The windows that these settings give, where `remembered` and then the defaults fill gaps.
    pub fn windowing(&self, remembered: &Self, preprocessor: Preprocessor) -> Result<Windowing> {
        let step = match (self.doc_stride, self.doc_overlap) {
            (Some(_), Some(_)) => {
                return Err(Error::ConflictingOptions {
                    first: "doc_stride",
                    second: "doc_overlap",
                });
            }
            // Only a step that the caller chose is refused when it does not fit; others shrink.
            (Some(_), None) => Stride::Step,
            (None, _) => Stride::StepUpTo,
        };
        let all = self.or(remembered);
        let stride = all.doc_overlap.map_or(step(all.step()), Stride::Overlap);
        let (length, use_title) = (all.window_length(&preprocessor), all.use_title == Some(true));
        Ok(Windowing::new(preprocessor, length, all.query_length(), stride, use_title)?)
    }

    /// The decoder's settings, where `remembered` and then the defaults fill gaps. A threshold alone allows "no answer".
    pub fn decoder(&self, remembered: &Self) -> Result<DecoderSettings> {
        if self.allow_no_answer == Some(false) && self.null_score_diff_threshold.is_some() {
            let (first, second) = ("null_score_diff_threshold", "turning allow_no_answer off");
            return Err(Error::ConflictingOptions { first, second });
        }
        let all = self.or(remembered);
        let threshold = all.null_score_diff_threshold.unwrap_or(0.0);
        DecoderSettings::new(
            all.n_best(),
            all.answer_length(),
            (all.allow_no_answer == Some(true)).then_some(threshold),
        )
    }

    /// The settings that give this `windowing` and `decoder`.
    pub(crate) fn in_force(windowing: &Windowing, decoder: DecoderSettings) -> Self {
        let (doc_stride, doc_overlap) = match windowing.stride() {
            Stride::Step(step) | Stride::StepUpTo(step) => (Some(step), None),
            Stride::Overlap(overlap) => (None, Some(overlap)),
            _ => (None, None),
        };
        Self {
            max_seq_length: Some(windowing.max_seq_length()),
            doc_stride,
            doc_overlap,
            max_query_length: Some(windowing.max_query_length()),
            max_answer_length: Some(decoder.max_answer_length),
            n_best_size: Some(decoder.n_best_size),
            allow_no_answer: Some(decoder.no_answer_threshold().is_some()),
            null_score_diff_threshold: decoder.no_answer_threshold(),
            use_title: Some(windowing.uses_title()),
        }
    }

    /// What [`Self::windowing`] and [`Self::decoder`] go by, with the defaults spelled out.
    pub(crate) fn resolved(&self, remembered: &Self, preprocessor: &Preprocessor) -> Self {
        let all = self.or(remembered);
        let allowed = all.allow_no_answer == Some(true);
        Self {
            max_seq_length: Some(all.window_length(preprocessor)),
            doc_stride: all.doc_overlap.is_none().then(|| all.step()),
            doc_overlap: all.doc_overlap,
            max_query_length: Some(all.query_length()),
            max_answer_length: Some(all.answer_length()),
            n_best_size: Some(all.n_best()),
            allow_no_answer: Some(allowed),
            null_score_diff_threshold: all.null_score_diff_threshold.filter(|_| allowed),
            use_title: Some(all.use_title == Some(true)),
        }
    }

    /// These remembered settings, with their step or the default one fitted to a window of the `chosen` length.
    ///
    /// Each token beyond the usual window adds one to the step, so that the overlap stops growing. An encoder
    /// that `has_position_table` keeps its step at every length, since its answers would otherwise change between releases.
    pub(crate) fn fitted_to(self, chosen: &Self, has_position_table: bool) -> Self {
        if has_position_table || self.doc_overlap.is_some() {
            return self;
        }
        let excess =
            |length: Option<usize>| length.unwrap_or(0).saturating_sub(LONGEST_USUAL_WINDOW);
        let (step, its_excess) = (self.step(), excess(self.doc_stride.and(self.max_seq_length)));
        let grown = step.saturating_add(excess(chosen.max_seq_length.or(self.max_seq_length)));
        let fitted = grown.saturating_sub(its_excess).max(step.min(DEFAULT_STEP));
        Self { doc_stride: Some(fitted), ..self }
    }

    pub(crate) fn allows_no_answer(&self) -> Option<bool> {
        self.allow_no_answer.or(self.null_score_diff_threshold.map(|_| true))
    }

    /// The most tokens in a window, the question and special tokens included.
    pub fn window_length(&self, preprocessor: &Preprocessor) -> usize {
        self.max_seq_length.unwrap_or(DEFAULT_MAX_SEQ_LENGTH.min(preprocessor.max_seq_length()))
    }

    fn or(&self, other: &Self) -> Self {
        let stride = if self.doc_stride.or(self.doc_overlap).is_some() { self } else { other };
        Self {
            max_seq_length: self.max_seq_length.or(other.max_seq_length),
            doc_stride: stride.doc_stride,
            doc_overlap: stride.doc_overlap,
            max_query_length: self.max_query_length.or(other.max_query_length),
            max_answer_length: self.max_answer_length.or(other.max_answer_length),
            n_best_size: self.n_best_size.or(other.n_best_size),
            allow_no_answer: self.allows_no_answer().or(other.allows_no_answer()),
            null_score_diff_threshold: self
                .null_score_diff_threshold
                .or(other.null_score_diff_threshold),
            use_title: self.use_title.or(other.use_title),
        }
    }

    fn step(&self) -> usize {
        self.doc_stride.unwrap_or(DEFAULT_STEP)
    }

    fn query_length(&self) -> usize {
        self.max_query_length.unwrap_or(DEFAULT_MAX_QUERY_LENGTH)
    }

    fn answer_length(&self) -> usize {
        self.max_answer_length.unwrap_or(DEFAULT_MAX_ANSWER_LENGTH)
    }

    fn n_best(&self) -> usize {
        self.n_best_size.unwrap_or(DEFAULT_N_BEST_SIZE)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_step_that_the_caller_did_not_choose_follows_a_long_window() {
        let settings = |max_seq_length, doc_stride| Settings {
            max_seq_length,
            doc_stride,
            ..Settings::default()
        };
        let (none, usual) = (Settings::default(), settings(Some(384), Some(96)));
        let (long, dense) = (settings(Some(8192), Some(7808)), settings(Some(2048), Some(64)));
        for (length, remembered, step) in [
            (None, none, 128),
            (Some(512), none, 128),
            (Some(8192), none, 7808),
            (Some(512), usual, 96),
            (Some(8192), usual, 7776),
            (None, long, 7808),
            (Some(1024), long, 640),
            (Some(384), long, 128),
            (None, dense, 64),
            (Some(384), dense, 64),
        ] {
            let fitted = |has_table| remembered.fitted_to(&settings(length, None), has_table);
            assert_eq!(fitted(false).step(), step, "{length:?}, {remembered:?}");
            assert_eq!(fitted(true), remembered);
        }
    }

    #[test]
    fn a_heads_config_is_its_settings_and_refuses_an_unknown_one() {
        let saved = json!({"doc_stride": 64, "null_score_diff_threshold": -1.5});
        assert_eq!(json!(from_value::<SpanConfig>(saved.clone()).unwrap()), saved);
        assert!(from_value::<SpanConfig>(json!({"doc_stride": 64, "later": 1})).is_err());
    }
}
