use std::fmt;
use std::path::Path;

use diptych_data::{QaDataset, QaExample};
use diptych_encoder::EncoderOptions;
use diptych_preprocessor::Preprocessor;

use crate::decoder::{DecoderSettings, RowLogits};
use crate::ensemble::{Ensemble, Member};
use crate::error::{Error, Result};
use crate::metrics::{Metric, Report};
use crate::output::{Collected, PredictionWriter};
use crate::prediction::Prediction;
use crate::settings::Settings;
use crate::stream::{Predictions, Progress, Query, SpanScorer};
use crate::windowing::{Row, Windowing};

/// How to load a [`QuestionAnswerer`].
///
/// What is not set here is as the model remembers it from training, or else the default.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct QaOptions {
    pub(crate) encoder: EncoderOptions,
    pub(crate) settings: Settings,
    head: Option<String>,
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

    /// The head to load, of a model that has several span heads.
    pub fn head(self, name: impl Into<String>) -> Self {
        Self { head: Some(name.into()), ..self }
    }

    /// The tokens in a window, question included: 384, or the model's limit if that is less.
    pub fn max_seq_length(mut self, tokens: usize) -> Self {
        self.settings.max_seq_length = Some(tokens);
        self
    }

    /// The step from one window to the next. One beyond a window's room is an error, whereas the
    /// default of 128 shrinks to fit.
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

    /// The most tokens in an answer: 30.
    pub fn max_answer_length(mut self, tokens: usize) -> Self {
        self.settings.max_answer_length = Some(tokens);
        self
    }

    /// How many spans [`Prediction::n_best`] lists: 20.
    pub fn n_best_size(mut self, spans: usize) -> Self {
        self.settings.n_best_size = Some(spans);
        self
    }

    /// Whether the model may say that the context holds no answer: false.
    pub fn allow_no_answer(mut self, allow: bool) -> Self {
        self.settings.allow_no_answer = Some(allow);
        self
    }

    /// Allows "no answer", when [`Prediction::null_odds`] exceed `threshold`: 0.
    pub fn null_score_diff_threshold(mut self, threshold: f64) -> Self {
        self.settings.null_score_diff_threshold = Some(threshold);
        self
    }

    /// Whether an example's title is read before its context, and may hold the answer: false.
    pub fn use_title(mut self, use_title: bool) -> Self {
        self.settings.use_title = Some(use_title);
        self
    }

    /// The windows that these options give with no model.
    #[doc(hidden)]
    pub fn windowing(&self, preprocessor: Preprocessor) -> Result<Windowing> {
        self.settings.windowing(&Settings::default(), preprocessor)
    }

    /// Loads a model that has a span head, from a folder or a name on huggingface.co.
    pub fn load(&self, handle: impl AsRef<Path>) -> Result<QuestionAnswerer> {
        self.load_ensemble([handle])
    }

    /// Loads several models that answer as one, by the mean of their logits.
    ///
    /// They must share a vocabulary, and any setting on which they differ must be set here. The
    /// no-answer threshold is the mean of theirs.
    pub fn load_ensemble(
        &self,
        handles: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<QuestionAnswerer> {
        self.encoder.checked_engine()?;
        let open = |handle: &Path| Member::open(handle, self.head.as_deref(), &self.encoder);
        // Parts open lazily, so a handle that owns a temporary folder must outlive the loading.
        let handles = Vec::from_iter(handles);
        let members =
            handles.iter().map(|handle| open(handle.as_ref())).collect::<Result<Vec<_>>>()?;
        let (remembered, preprocessor) = Member::agree(&members, &self.settings)?;
        let decoder = self.settings.decoder(&remembered)?;
        let windowing = self.settings.windowing(&remembered, preprocessor)?;
        Ok(QuestionAnswerer::new(windowing, decoder, Ensemble::load(&members, &self.encoder)?))
    }
}

/// A preprocessor, an encoder and a span head, which find answers in contexts of any length.
pub struct QuestionAnswerer {
    windowing: Windowing,
    decoder: DecoderSettings,
    scorer: Box<dyn SpanScorer + Send>,
}

impl QuestionAnswerer {
    pub(crate) fn new(
        windowing: Windowing,
        decoder: DecoderSettings,
        scorer: impl SpanScorer + Send + 'static,
    ) -> Self {
        Self { windowing, decoder, scorer: Box::new(scorer) }
    }

    /// Loads a model with its own settings. [`QaOptions`] changes them.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        QaOptions::new().load(handle)
    }

    /// Answers one question.
    pub fn answer(&self, question: &str, context: &str) -> Result<Prediction> {
        self.answer_with_progress(question, context, |_| {})
    }

    /// Answers one question, and calls `on_progress` after each batch of windows.
    pub fn answer_with_progress(
        &self,
        question: &str,
        context: &str,
        on_progress: impl FnMut(Progress),
    ) -> Result<Prediction> {
        if question.trim().is_empty() {
            return Err(Error::EmptyQuestion);
        }
        let query = std::iter::once(Query { id: None, question, context, title: None });
        let predictions = Predictions::new(&self.windowing, self.decoder, query, self)?;
        predictions.on_progress(on_progress).next().expect("every question gets a prediction")
    }

    /// Answers many questions, in batches that span them. Each context is tokenized once.
    ///
    /// A question that the window settings cannot fit is an error here, before any work.
    pub fn predict<'a>(
        &'a self,
        examples: impl IntoIterator<Item = &'a QaExample>,
    ) -> Result<Predictions<'a>> {
        Predictions::from_scorer(&self.windowing, self.decoder, examples, self)
    }

    /// Answers a data set into the files of [`PredictionWriter`], and scores it if it is labelled.
    /// With no `metric`, [`Metric::for_dataset`] chooses.
    pub fn predict_to_folder(
        &self,
        dataset: &QaDataset,
        dir: impl AsRef<Path>,
        metric: Option<Metric>,
        on_progress: impl FnMut(Progress),
    ) -> Result<Option<Report>> {
        let (file, examples) = (dataset.name(), dataset.examples());
        let metric = metric.unwrap_or_else(|| Metric::for_dataset(dataset));
        metric.check_can_score(dataset)?;
        PredictionWriter::check_spares(dir.as_ref(), Path::new(file))?;
        if dataset.has_unanswerable() && !self.allows_no_answer() {
            log::warn!("{file} has unanswerable questions, but allow_no_answer is off");
        }
        if let Some(unlabelled) = examples.iter().find(|example| !example.is_labelled())
            && examples.iter().any(QaExample::is_labelled)
        {
            log::warn!("{file} will not be scored: question {:?} has no label", unlabelled.id());
        }

        let predictions = self.predict(examples)?.on_progress(on_progress);
        let mut writer = PredictionWriter::create(dir, metric)?;
        let mut collected = Collected::default();
        for (example, prediction) in examples.iter().zip(predictions) {
            let prediction = prediction?;
            writer.push(example.id(), &prediction)?;
            collected.push(example.id(), &prediction);
        }
        let evaluate = || collected.evaluation(dataset).metric(metric).run();
        let report = dataset.is_labelled().then(evaluate).transpose()?;
        writer.finish(report.as_ref())?;
        Ok(report)
    }

    /// Whether [`Prediction::answer`] may be `None` for a context that has text.
    pub fn allows_no_answer(&self) -> bool {
        self.decoder.no_answer_threshold().is_some()
    }

    #[doc(hidden)]
    pub fn windowing(&self) -> &Windowing {
        &self.windowing
    }
}

#[doc(hidden)]
impl SpanScorer for QuestionAnswerer {
    fn batch_tokens(&self) -> usize {
        self.scorer.batch_tokens()
    }

    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>> {
        self.scorer.logits(rows)
    }
}

impl fmt::Debug for QuestionAnswerer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("QuestionAnswerer");
        fields.field("windowing", &self.windowing).field("decoder", &self.decoder);
        fields.finish_non_exhaustive()
    }
}
