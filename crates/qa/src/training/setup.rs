//! What a job and a caller's own loop both start from.

use diptych_artifact::TrainingData;
use diptych_data::QaDataset;
use diptych_encoder::{BackboneSpec, HeadedModel};
use diptych_preprocessor::Preprocessor;
use diptych_rows::questions::Windowing;

use super::answer_lengths::{AnswerLengths, COVERED_PERCENT};
use crate::abstaining::Abstaining;
use crate::answerer::QuestionAnswerer;
use crate::ensemble::Ensemble;
use crate::error::Result;
use crate::head::SpanHead;
use crate::settings::{Settings, SpanConfig};

#[derive(Clone, Debug)]
pub(super) struct Setup {
    pub windowing: Windowing,
    /// What the caller set.
    pub chosen: Settings,
    /// Every setting, as the saved model will remember it. A threshold here is the caller's.
    pub settings: Settings,
    /// What the saved model will remember of its files.
    pub data: TrainingData,
}

impl Setup {
    /// `remembered` is the config of the starting model's span head.
    pub fn new(
        preprocessor: &Preprocessor,
        backbone: &BackboneSpec,
        chosen: Settings,
        remembered: Option<SpanConfig>,
    ) -> Result<Self> {
        // A threshold suits only the weights that it was tuned for.
        let remembered =
            Settings { null_score_diff_threshold: None, ..remembered.unwrap_or_default().settings };
        let remembered = remembered.fitted_to(&chosen, backbone.has_position_table);
        chosen.decoder(&remembered)?;
        let settings = chosen.resolved(&remembered, preprocessor);
        let windowing = chosen.windowing(&remembered, preprocessor.clone())?;
        Ok(Self { windowing, chosen, settings, data: TrainingData::default() })
    }

    /// The config of the head that is trained.
    pub fn config(&self) -> SpanConfig {
        SpanConfig { settings: self.settings, data: self.data.clone() }
    }

    pub fn window_length(&self) -> usize {
        self.settings.window_length(self.windowing.preprocessor())
    }

    /// Turns "no answer" on if `dataset` calls for it, unless the caller turned it off.
    pub fn adapt_to(&mut self, dataset: &QaDataset) {
        let count = dataset.examples().iter().filter(|example| example.is_unanswerable()).count();
        if count == 0 || self.settings.allow_no_answer == Some(true) {
            return;
        }
        let (file, total) = (dataset.name(), dataset.examples().len());
        let fact = format!("{file}: {count} of {total} questions are unanswerable");
        if self.chosen.allows_no_answer() == Some(false) {
            log::warn!("{fact}, but allow_no_answer is off, so the model will always answer");
        } else {
            log::info!("{fact}, so no-answer is turned on");
            self.settings.allow_no_answer = Some(true);
        }
    }

    /// Warns if "no answer" was turned on for a `train` set that cannot teach it. The saved head will claim to abstain.
    pub fn check_teaches_abstaining(&self, train: &QaDataset, was_allowed: bool) {
        if self.settings.allow_no_answer == Some(true) && !was_allowed && !train.has_unanswerable()
        {
            log::warn!(
                "{} has no unanswerable questions, so the model is not trained to abstain, although \
                 allow_no_answer is on",
                train.name()
            );
        }
    }

    /// Raises the limit on an answer's length to cover the answers in `file`, unless it was set.
    pub fn fit_answer_limit(&mut self, file: &str, lengths: &AnswerLengths) {
        let limit = self.settings.max_answer_length.expect("the settings are resolved");
        let needed = lengths.covering_limit();
        if needed <= limit {
            return;
        }
        let [longer, total] = [limit, 0].map(|tokens| lengths.count_longer_than(tokens));
        let fact = format!("{file}: {longer} of {total} answers have more than {limit} tokens");
        if self.chosen.max_answer_length.is_some() {
            log::warn!(
                "{fact}, which is max_answer_length, so the model can never give them; \
                 {needed} would cover {COVERED_PERCENT}%"
            );
        } else {
            let usual =
                Settings::default().resolved(&Settings::default(), self.windowing.preprocessor());
            let raised = usual.max_answer_length.map_or(needed, |usual| usual.max(needed));
            log::info!(
                "{fact}, so max_answer_length is raised to {raised}, to cover {COVERED_PERCENT}%"
            );
            self.settings.max_answer_length = Some(raised);
        }
    }

    /// An answerer with these windows, which decodes as the model's head says.
    pub fn answerer(&self, model: HeadedModel<SpanHead>) -> Result<QuestionAnswerer> {
        let decoder = model.head().config.settings.decoder(&Settings::default())?;
        let (windowing, models) = (self.windowing.clone(), Ensemble(vec![model]));
        let is_turned_off = self.chosen.allow_no_answer == Some(false);
        let abstaining = Abstaining::new(decoder.no_answer_threshold().is_some(), is_turned_off);
        Ok(QuestionAnswerer::new(windowing, decoder, models, abstaining))
    }
}
