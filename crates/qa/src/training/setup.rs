//! What a job and a caller's own loop both start from.

use diptych_data::QaDataset;
use diptych_encoder::HeadedModel;
use diptych_preprocessor::Preprocessor;
use diptych_rows::questions::Windowing;

use crate::answerer::QuestionAnswerer;
use crate::ensemble::Ensemble;
use crate::error::Result;
use crate::head::SpanHead;
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub(super) struct Setup {
    pub windowing: Windowing,
    /// What the caller set.
    pub chosen: Settings,
    /// Every setting, as the saved model will remember it. A threshold here is the caller's.
    pub settings: Settings,
}

impl Setup {
    /// `remembered` is the config of the starting model's span head.
    pub fn new(
        preprocessor: &Preprocessor,
        chosen: Settings,
        remembered: Option<Settings>,
    ) -> Result<Self> {
        // A threshold suits only the weights that it was tuned for.
        let remembered =
            Settings { null_score_diff_threshold: None, ..remembered.unwrap_or_default() };
        chosen.decoder(&remembered)?;
        let settings = chosen.resolved(&remembered, preprocessor);
        let windowing = chosen.windowing(&remembered, preprocessor.clone())?;
        Ok(Self { windowing, chosen, settings })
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

    /// An answerer with these windows, which decodes as the model's head says.
    pub fn answerer(&self, model: HeadedModel<SpanHead>) -> Result<QuestionAnswerer> {
        let decoder = model.head().settings.decoder(&Settings::default())?;
        let (windowing, models) = (self.windowing.clone(), Ensemble(vec![model]));
        Ok(QuestionAnswerer { windowing, decoder, models })
    }
}
