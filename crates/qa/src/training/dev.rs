//! Scoring a model in training, and tuning its no-answer threshold.

use diptych_data::{PredictedTexts, QaDataset};
use diptych_encoder::HeadedModel;
use diptych_report::Review;
use diptych_trainer::{Evaluation, OnProgress};
use serde_json::json;

use super::setup::Setup;
use crate::error::{Error, Result};
use crate::head::SpanHead;
use crate::metrics::{self, Metric, Report};
use crate::output::Collected;
use crate::settings::{Settings, SpanConfig};

/// What was found under a no-answer threshold, and that threshold.
type Tuned = ((Report, Review), f64);

pub(super) struct Dev {
    setup: Setup,
    dataset: QaDataset,
    metric: Metric,
}

impl Dev {
    /// Refuses now what would otherwise fail at the first evaluation.
    pub fn new(setup: Setup, dataset: QaDataset, metric: Metric) -> Result<Self> {
        if let Some(example) = dataset.examples().iter().find(|example| !example.is_labelled()) {
            return Err(Error::Unlabelled {
                file: dataset.name().to_owned(),
                id: example.id().to_owned(),
            });
        }
        check_predictable(&setup, &dataset, metric)?;
        Ok(Self { setup, dataset, metric })
    }

    pub fn evaluate(
        &self,
        model: HeadedModel<SpanHead>,
        on_progress: OnProgress<'_>,
    ) -> Result<Evaluation> {
        let (examples, answerer) = (self.dataset.examples(), self.setup.answerer(model)?);
        let mut predictions = answerer.predict(examples)?;
        let mut collected = Collected::default();
        for (done, example) in examples.iter().enumerate() {
            on_progress(done, examples.len());
            collected.push(
                example.id(),
                &predictions.next().expect("every question gets a prediction")?,
            );
        }
        on_progress(examples.len(), examples.len());
        let scored = collected.evaluation(&self.dataset).metric(self.metric).run_with_review()?;
        let settings = self.setup.settings;
        let ((report, review), settings) = match self.tune(&collected, &scored.0)? {
            Some((tuned, threshold)) => {
                (tuned, Settings { null_score_diff_threshold: Some(threshold), ..settings })
            }
            None => (scored, settings),
        };
        let evaluation =
            Evaluation::new("f1", report.f1()).with("exact_match", report.exact_match());
        Ok(evaluation
            .reviewed(review)
            .detailed(json!(report), json!(SpanConfig { settings, ..self.setup.config() })))
    }

    /// The report under the best threshold, and that threshold, if it beats the one behind `report`.
    fn tune(&self, collected: &Collected, report: &Report) -> Result<Option<Tuned>> {
        let is_tunable = self.setup.settings.null_score_diff_threshold.is_none()
            && self.dataset.has_unanswerable();
        let Some(best) = report.best_f1().filter(|_| is_tunable) else { return Ok(None) };
        let odds = |id| collected.null_odds.get(id).expect("every question was predicted");
        let all_odds = || self.dataset.examples().iter().map(|example| odds(example.id()));
        // Half way to the next question, so that another engine's rounding moves none across it.
        let next =
            all_odds().filter(|&odds| odds > best.threshold).fold(best.threshold + 2.0, f64::min);
        // The official search reports 0 where nothing beats abstaining everywhere.
        let always_abstain = all_odds().fold(f64::INFINITY, f64::min) - 1.0;

        let mut tuned: Option<Tuned> = None;
        for threshold in [best.threshold.midpoint(next), always_abstain] {
            let mut answers = PredictedTexts::default();
            for id in self.dataset.examples().iter().map(|example| example.id()) {
                answers.insert(
                    id,
                    collected.best_spans.get(id).flatten().filter(|_| odds(id) <= threshold),
                );
            }
            let evaluation = metrics::Evaluation::new(&self.dataset, &answers).metric(self.metric);
            let candidate = evaluation
                .null_odds(&collected.null_odds)
                .best_spans(&collected.best_spans)
                .run_with_review()?;
            if candidate.0.f1() > tuned.as_ref().map_or(report, |((best, _), _)| best).f1() {
                tuned = Some((candidate, threshold));
            }
        }
        let threshold = tuned.as_ref().map_or(0.0, |&(_, threshold)| threshold);
        if all_odds().all(|odds| odds > threshold) {
            log::warn!(
                "on {} the model does best by never answering; it may need more training",
                self.dataset.name()
            );
        }
        Ok(tuned)
    }
}

/// Refuses a file with a question that the windows cannot fit, or that the metric cannot score.
pub(super) fn check_predictable(setup: &Setup, dataset: &QaDataset, metric: Metric) -> Result<()> {
    for example in dataset.examples() {
        setup.windowing.question_of(example)?;
    }
    metric.check_can_score(dataset)
}
