use diptych_preprocessor::Preprocessor;
use serde::{Deserialize, Serialize};

use crate::decoder::DecoderSettings;
use crate::error::{Error, Result};
use crate::windowing::Windowing;
use crate::windows::Stride;

const DEFAULT_MAX_SEQ_LENGTH: usize = 384;
const DEFAULT_STEP: usize = 128;
const DEFAULT_MAX_QUERY_LENGTH: usize = 64;
const DEFAULT_MAX_ANSWER_LENGTH: usize = 30;
const DEFAULT_N_BEST_SIZE: usize = 20;

/// Window and decoding settings, any of which may be unset.
///
/// These are what a caller chooses, and also a span head's config: what a trained model remembers.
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
}

impl Settings {
    /// The windows that these settings give, where `remembered` and then the defaults fill gaps.
    pub fn windowing(&self, remembered: &Self, preprocessor: Preprocessor) -> Result<Windowing> {
        // Only a step that the caller chose is refused when it does not fit; others shrink.
        let stride = match (self.doc_stride, self.doc_overlap, remembered.doc_overlap) {
            (Some(_), Some(_), _) => {
                return Err(Error::ConflictingOptions {
                    first: "doc_stride",
                    second: "doc_overlap",
                });
            }
            (Some(step), None, _) => Stride::Step(step),
            (None, Some(overlap), _) | (None, None, Some(overlap)) => Stride::Overlap(overlap),
            (None, None, None) => Stride::StepUpTo(remembered.doc_stride.unwrap_or(DEFAULT_STEP)),
        };
        let max_seq_length = (self.max_seq_length.or(remembered.max_seq_length))
            .unwrap_or(DEFAULT_MAX_SEQ_LENGTH.min(preprocessor.max_seq_length()));
        let max_query_length = self.max_query_length.or(remembered.max_query_length);
        let max_query_length = max_query_length.unwrap_or(DEFAULT_MAX_QUERY_LENGTH);
        Windowing::new(preprocessor, max_seq_length, max_query_length, stride)
    }

    /// Likewise for the decoder. A threshold alone allows "no answer".
    pub fn decoder(&self, remembered: &Self) -> Result<DecoderSettings> {
        if self.allow_no_answer == Some(false) && self.null_score_diff_threshold.is_some() {
            let (first, second) = ("null_score_diff_threshold", "turning allow_no_answer off");
            return Err(Error::ConflictingOptions { first, second });
        }
        let allowed = self.allows_no_answer().or(remembered.allows_no_answer()).unwrap_or(false);
        let threshold = self.null_score_diff_threshold.or(remembered.null_score_diff_threshold);
        let max_answer_length = self.max_answer_length.or(remembered.max_answer_length);
        DecoderSettings::new(
            self.n_best_size.or(remembered.n_best_size).unwrap_or(DEFAULT_N_BEST_SIZE),
            max_answer_length.unwrap_or(DEFAULT_MAX_ANSWER_LENGTH),
            allowed.then(|| threshold.unwrap_or(0.0)),
        )
    }

    fn allows_no_answer(&self) -> Option<bool> {
        self.allow_no_answer.or(self.null_score_diff_threshold.map(|_| true))
    }
}
