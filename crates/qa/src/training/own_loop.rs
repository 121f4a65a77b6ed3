//! For a program that runs the training loop itself.

use std::path::Path;

use diptych_artifact::layout::QA_HEAD;
use diptych_data::QaDataset;
use diptych_trainer::step::TrainState;
use diptych_trainer::{Examples, TrainableModel, Trainer, TrainingOptions};

use super::setup::Setup;
use crate::answerer::QuestionAnswerer;
use crate::error::Result;
use crate::head::SpanHead;
use crate::options::QaOptions;

/// A question-answering model in training, one step at a time.
///
/// The loop is the caller's, so the options for batches, the schedule, evaluation and checkpoints play no part.
///
/// ```no_run
/// use diptych_data::QaDataset;
/// use diptych_qa::{QaOptions, QaTrainer};
/// use diptych_trainer::TrainingOptions;
///
/// let training = TrainingOptions::new().freeze_layers(6);
/// let mut model = QaTrainer::load("google-bert/bert-base-uncased", &QaOptions::new(), &training)?;
/// let examples = model.examples(&QaDataset::read("train.json")?)?;
/// for batch in examples.batches(16, Some(42), 0..1000)? {
///     println!("{}", model.trainer_mut().step(&batch?, 3e-5)?.loss);
/// }
/// model.save("model")?;
/// # Ok::<(), diptych_qa::Error>(())
/// ```
#[derive(Debug)]
pub struct QaTrainer {
    setup: Setup,
    training: TrainingOptions,
    trainer: Trainer,
}

impl QaTrainer {
    /// Puts a model on the engine that `options` name, with its own span head or a new one.
    pub fn load(
        handle: impl AsRef<Path>,
        options: &QaOptions,
        training: &TrainingOptions,
    ) -> Result<Self> {
        let mut model = TrainableModel::open(handle.as_ref(), &options.encoder, training)?;
        let name = options.head.as_deref().unwrap_or(QA_HEAD);
        let remembered = model.trained_config::<SpanHead>(name)?;
        let setup =
            Setup::new(model.preprocessor(), model.backbone_spec(), options.settings, remembered)?;
        model.add_only_head::<SpanHead>(name, &setup.config(), setup.window_length())?;
        let trainer = model.into_trainer()?;
        Ok(Self { setup, training: training.clone(), trainer })
    }

    /// The labelled windows of a data set. Misplaced answers are moved or dropped with a warning,
    /// and unanswerable questions turn "no answer" on. Unless it was set, the limit on an answer's
    /// length is raised to cover 99% of the answers.
    pub fn examples(&mut self, dataset: &QaDataset) -> Result<Examples> {
        self.setup.adapt_to(dataset);
        Ok(self.setup.examples(dataset, &self.training)?.0)
    }

    /// The variables.
    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    /// The step and the training flag.
    pub fn trainer_mut(&mut self) -> &mut Trainer {
        &mut self.trainer
    }

    /// An answerer on the training device. It shares the weights, so it follows later steps.
    pub fn answerer(&self) -> Result<QuestionAnswerer> {
        self.setup.answerer(TrainState::of(&self.trainer).headed_model(&self.setup.config())?)
    }

    /// Saves the model and its window settings in `dir`, which must be absent or empty.
    pub fn save(&self, dir: impl AsRef<Path>) -> Result<()> {
        Ok(TrainState::of(&self.trainer).save_model_with(dir.as_ref(), &self.setup.config())?)
    }
}
