//! What a job and a caller's own loop both start from.

use std::path::Path;

use diptych_artifact::Signature;
use diptych_artifact::layout::{QA_HEAD, SPAN};
use diptych_data::QaDataset;
use diptych_graph::CompiledModel;
use diptych_preprocessor::Preprocessor;
use diptych_trainer::{Backbone, Blueprint, Examples, HeadDescription, Trainer, TrainingOptions};

use super::findings::Findings;
use super::reader::WindowReader;
use super::scorer::DeviceScorer;
use crate::answerer::{QaOptions, QuestionAnswerer};
use crate::error::Result;
use crate::head::SpanHead;
use crate::settings::Settings;
use crate::windowing::Windowing;

#[derive(Debug)]
pub(super) struct Setup {
    pub windowing: Windowing,
    head: SpanHead,
    /// What the caller set.
    pub chosen: Settings,
    /// Every setting, as the saved model will remember it. A threshold here is the caller's.
    pub settings: Settings,
}

impl Setup {
    pub fn open(
        handle: &Path,
        options: &QaOptions,
        training: &TrainingOptions,
    ) -> Result<(Self, Blueprint)> {
        training.check()?;
        training.replicate(&options.encoder)?.checked_for_training()?;
        let model = options.encoder.hub().resolve(handle)?;
        let preprocessor = Preprocessor::from_part(model.preprocessor()?)?;
        let backbone = Backbone::open(&model, preprocessor.fingerprint(), training)?;

        let (mut trained, mut remembered) = (None, Settings::default());
        for name in model.head_names() {
            if name == QA_HEAD {
                let head = trained.insert(model.head(QA_HEAD)?);
                head.expect_kind(SPAN)?;
                // A threshold suits only the weights that it was tuned for.
                remembered = Settings { null_score_diff_threshold: None, ..head.config()? };
            } else {
                log::info!("the head {name:?} will not be in the trained model");
            }
        }
        let chosen = options.settings;
        chosen.decoder(&remembered)?;
        let settings = chosen.resolved(&remembered, &preprocessor);
        let length = settings.window_length(&preprocessor);
        let windowing = chosen.windowing(&remembered, preprocessor)?;

        let hidden_size = backbone.hidden_size();
        let description = HeadDescription {
            name: QA_HEAD,
            kind: SPAN,
            signature: Signature::span_head(hidden_size),
            trained,
        };
        let mut head = None;
        let blueprint = Blueprint::new(
            &SpanHead::reader_outputs(),
            length,
            backbone,
            description,
            |schema| head.insert(SpanHead::declare(hidden_size, schema)).clone(),
            &options.encoder,
            training,
        )?;
        Ok((
            Self { windowing, head: head.expect("the head was declared"), chosen, settings },
            blueprint,
        ))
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

    /// The labelled windows of `dataset`. Its faults are reported whether or not they were cached.
    pub fn examples(
        &self,
        dataset: &QaDataset,
        training: &TrainingOptions,
    ) -> Result<(Examples, Findings)> {
        let (examples, findings) =
            Examples::cached(&WindowReader { setup: self, dataset }, training)?;
        findings.report(dataset.name())?;
        Ok((examples, findings))
    }

    /// Reads `model` on the trainer's device, as it is at the time of each batch.
    pub fn scorer(&self, model: CompiledModel, trainer: &Trainer) -> Result<DeviceScorer> {
        let length = self.settings.window_length(self.windowing.preprocessor());
        DeviceScorer::new(model, trainer, self.head.clone()).with_settled_packing(length)
    }

    /// An answerer that follows the trainer's weights.
    pub fn answerer(&self, trainer: &Trainer) -> Result<QuestionAnswerer> {
        let (scorer, decoder) = (
            self.scorer(trainer.learner().model(), trainer)?,
            self.settings.decoder(&Settings::default())?,
        );
        Ok(QuestionAnswerer::new(self.windowing.clone(), decoder, scorer))
    }
}
