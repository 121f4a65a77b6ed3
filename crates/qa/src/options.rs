//! The options for loading a model that answers questions.

use diptych_encoder::EncoderOptions;

use crate::settings::Settings;

/// How to load a [`QuestionAnswerer`](crate::QuestionAnswerer).
///
/// What is not set here is as the model remembers it from training, or else the default.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct QaOptions {
    pub(crate) encoder: EncoderOptions,
    pub(crate) settings: Settings,
    pub(crate) head: Option<String>,
}

impl QaOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The engine, device, precision and threads, and whether to stay offline.
    pub fn encoder(self, encoder: EncoderOptions) -> Self {
        Self { encoder, ..self }
    }

    /// The head to load, of a model that has several span heads. In training, it is the head to start from, and
    /// `QaJob` and `QaTrainer` save it under this name.
    pub fn head(self, name: impl Into<String>) -> Self {
        Self { head: Some(name.into()), ..self }
    }

    /// The tokens in a window, question included: 384, or the model's limit if that is less.
    /// It can be set to any length up to that limit.
    pub fn max_seq_length(mut self, tokens: usize) -> Self {
        self.settings.max_seq_length = Some(tokens);
        self
    }

    /// The step from one window to the next. One beyond a window's room is an error, whereas the
    /// default shrinks to fit. That is 128. For an encoder with rotary or relative positions alone,
    /// such as ModernBERT, each token by which the window exceeds 512 is added to it.
    pub fn doc_stride(mut self, tokens: usize) -> Self {
        self.settings.doc_stride = Some(tokens);
        self
    }

    /// In place of a step, the tokens that each window shares with the last.
    pub fn doc_overlap(mut self, tokens: usize) -> Self {
        self.settings.doc_overlap = Some(tokens);
        self
    }

    /// The tokens that are kept of a question: 64. A longer one is cut, with a warning.
    pub fn max_query_length(mut self, tokens: usize) -> Self {
        self.settings.max_query_length = Some(tokens);
        self
    }

    /// The most tokens in an answer: 30, or in training what covers 99% of the answers.
    pub fn max_answer_length(mut self, tokens: usize) -> Self {
        self.settings.max_answer_length = Some(tokens);
        self
    }

    /// How many spans [`Prediction::n_best`](crate::Prediction::n_best) lists: 20.
    pub fn n_best_size(mut self, spans: usize) -> Self {
        self.settings.n_best_size = Some(spans);
        self
    }

    /// Whether the model may say that the context holds no answer: false.
    pub fn allow_no_answer(mut self, allow: bool) -> Self {
        self.settings.allow_no_answer = Some(allow);
        self
    }

    /// Allows "no answer", when [`Prediction::null_odds`](crate::Prediction::null_odds) exceed `threshold`: 0.
    pub fn null_score_diff_threshold(mut self, threshold: f64) -> Self {
        self.settings.null_score_diff_threshold = Some(threshold);
        self
    }

    /// Whether an example's title is read before its context, and may hold the answer: false.
    pub fn use_title(mut self, use_title: bool) -> Self {
        self.settings.use_title = Some(use_title);
        self
    }
}

/// The window and answer settings among `options`.
pub fn settings_of(options: &QaOptions) -> Settings {
    options.settings
}
