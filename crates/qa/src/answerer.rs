//! Loading a model that answers questions, and asking it.

use std::fmt;
use std::path::Path;
use std::sync::Once;

use diptych_artifact::layout::SPAN;
use diptych_artifact::results;
use diptych_data::{QaDataset, QaExample};
use diptych_encoder::{EncoderOptions, HeadedModel, OpenedModel, Precision};
use diptych_rows::questions::Windowing;

use crate::abstaining::Abstaining;
use crate::decoder::DecoderSettings;
use crate::ensemble::{Ensemble, Member};
use crate::error::{Error, Result};
use crate::head::SpanHead;
use crate::metrics::{Metric, Report};
use crate::options::QaOptions;
use crate::output::{Collected, PredictionWriter};
use crate::prediction::Prediction;
use crate::settings::Settings;
use crate::stream::{Predictions, Progress, Query, predict_with};
use crate::survey::Survey;

impl QaOptions {
    /// Loads a model that has a span head, from a folder or a name on huggingface.co.
    pub fn load(&self, handle: impl AsRef<Path>) -> Result<QuestionAnswerer> {
        self.load_ensemble([handle])
    }

    /// Loads several models that answer as one, by the mean of their logits.
    ///
    /// They must share a vocabulary, and any setting on which they differ must be set here. The
    /// no-answer threshold is the mean of theirs, and the limit on an answer's length is the largest.
    /// [`Precision::Auto`] chooses one precision that suits them all.
    pub fn load_ensemble(
        &self,
        handles: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<QuestionAnswerer> {
        // A handle that owns a temporary folder must outlive the loading of the weights.
        let handles = Vec::from_iter(handles);
        let (head, encoder) = (self.head.as_deref(), &self.encoder);
        if let [only] = &handles[..] {
            return OpenedModel::open_then(only.as_ref(), head, Some(SPAN), encoder, |model| {
                load_answerer(vec![Member::new(only.as_ref(), model)?], &self.settings, encoder)
            });
        }
        let members = handles.iter().map(|handle| Member::open(handle.as_ref(), head, encoder));
        load_answerer(members.collect::<Result<_>>()?, &self.settings, encoder)
    }
}

/// Checks the `chosen` settings against what `members` remember, and only then loads their weights.
pub fn load_answerer(
    members: Vec<Member>,
    chosen: &Settings,
    options: &EncoderOptions,
) -> Result<QuestionAnswerer> {
    let (remembered, preprocessor) = Member::agree(&members, chosen)?;
    let decoder = chosen.decoder(&remembered)?;
    let windowing = chosen.windowing(&remembered, preprocessor)?;
    let is_recorded = members.iter().all(Member::was_trained_to_abstain);
    let models = Ensemble::load(members, windowing.max_seq_length(), options)?;
    let abstaining = Abstaining::new(is_recorded, chosen.allow_no_answer == Some(false));
    let answerer = QuestionAnswerer::new(windowing, decoder, models, abstaining);
    answerer.warn_if_cannot_abstain(decoder)?;
    Ok(answerer)
}

/// A preprocessor, an encoder and a span head, which find answers in contexts of any length.
pub struct QuestionAnswerer {
    pub(crate) windowing: Windowing,
    pub(crate) decoder: DecoderSettings,
    pub(crate) models: Ensemble,
    pub(crate) abstaining: Abstaining,
    pub(crate) language_warning: Once,
}

impl QuestionAnswerer {
    pub(crate) fn new(
        windowing: Windowing,
        decoder: DecoderSettings,
        models: Ensemble,
        abstaining: Abstaining,
    ) -> Self {
        Self { windowing, decoder, models, abstaining, language_warning: Once::new() }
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
        let query = std::iter::once(Query::new(None, question, context, None));
        let predictions = Predictions::new(&self.windowing, self.decoder, query, &self.models)?;
        predictions.on_progress(on_progress).next().expect("every question gets a prediction")
    }

    /// Answers many questions, in batches that span them. Each context is tokenized once.
    ///
    /// A question that the window settings cannot fit is an error here, before any work.
    pub fn predict<'a>(
        &'a self,
        examples: impl IntoIterator<Item = &'a QaExample>,
    ) -> Result<Predictions<'a>> {
        predict_with(&self.windowing, self.decoder, examples, &self.models)
    }

    /// Answers a data set into `predictions.json`, `nbest_predictions.json` and `null_odds.json` in `dir`, and
    /// scores it into `metrics.json` and `report.html` if it is labelled.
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
        if results::holds(dir.as_ref(), Path::new(file)) {
            return Err(Error::OutputIsInput { path: file.into() });
        }
        let mut survey = self.survey(file);
        examples.iter().try_for_each(|example| survey.push(example, dataset.layout()))?;
        survey.warn(self.allows_no_answer());

        let predictions = self.predict(examples)?.on_progress(on_progress);
        let mut writer = PredictionWriter::create(dir, metric)?;
        let mut collected = Collected::default();
        for (example, prediction) in examples.iter().zip(predictions) {
            let prediction = prediction?;
            writer.push(example.id(), &prediction)?;
            collected.push(example.id(), &prediction);
        }
        let evaluate = || collected.evaluation(dataset).metric(metric).run_with_review();
        let scored = dataset.is_labelled().then(evaluate).transpose()?;
        writer.finish(scored.as_ref().map(|scored| (file, scored)))?;
        Ok(scored.map(|(report, _)| report))
    }

    /// Starts to note what the questions of this `file` show.
    pub(crate) fn survey<'a>(&'a self, file: &'a str) -> Survey<'a> {
        Survey::new(file, self.windowing.preprocessor(), self.decoder.max_answer_length)
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        self.models.0[0].precision()
    }

    /// The network and its preprocessor. Of an ensemble, it is the first.
    #[doc(hidden)]
    pub fn model(&self) -> &HeadedModel<SpanHead> {
        &self.models.0[0]
    }

    /// The most tokens in a window.
    #[doc(hidden)]
    pub fn row_length(&self) -> usize {
        self.windowing.max_seq_length()
    }

    /// Whether the model can tell that a context does not hold the answer, as one trained on SQuAD 2.0 can.
    ///
    /// It is true of a head that Diptych trained with "no answer" allowed. Any other model is asked a few short
    /// questions, once, of which half have no answer.
    pub fn can_abstain(&self) -> Result<bool> {
        self.abstaining.is_possible(&self.windowing, &self.models)
    }

    /// Warns, once, if `decoder` allows "no answer" and the model cannot abstain.
    pub(crate) fn warn_if_cannot_abstain(&self, decoder: DecoderSettings) -> Result<()> {
        if decoder.no_answer_threshold().is_some() && !self.can_abstain()? {
            self.abstaining.warn(self.models.0.len() > 1);
        }
        Ok(())
    }

    /// Whether [`Prediction::answer`] may be `None` for a context that has text.
    pub fn allows_no_answer(&self) -> bool {
        self.decoder.no_answer_threshold().is_some()
    }
}

impl fmt::Debug for QuestionAnswerer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("QuestionAnswerer");
        fields.field("windowing", &self.windowing).field("decoder", &self.decoder);
        fields.finish_non_exhaustive()
    }
}
