//! A task whose data has been read and whose head is in the model, without the head's type.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use diptych_graph::CompiledModel;
use serde_json::{Value, json};

use super::description::Description;
use super::evaluation::Evaluation;
use super::mix::Mix;
use super::plan::Quota;
use super::task::{Embedding, OnProgress, Prepared, Resumed, Task, TaskContext};
use crate::inference::saved_head;
use crate::step::{TrainState, TrainedHead};
use crate::{Error, Examples, TaskError, TrainableModel};

/// The most sequences in a batch that is compared. A matrix of all their scores then takes a gibibyte.
const MOST_COMPARED: usize = 1 << 14;

/// Scores the present weights on the dev data.
type Evaluate = dyn Fn(&TrainState, OnProgress<'_>) -> Result<Evaluation, TaskError>;
/// Has the saved model write its predictions for the test data into a folder.
type Predict = dyn Fn(&SavedModel<'_>, &Path, OnProgress<'_>) -> Result<(), TaskError>;

/// The model that a job has saved, with its weights on the training device.
pub(super) struct SavedModel<'a> {
    pub state: &'a TrainState,
    pub dir: &'a Path,
    pub weights: CompiledModel,
}

/// All that a job knows of one of its tasks.
pub(super) struct PreparedTask {
    pub head: Arc<TrainedHead>,
    pub examples: Examples,
    pub quota: Quota,
    /// What `data_report.json` says of its data.
    pub findings: Value,
    pub description: Description,
    pub evaluate: Option<Box<Evaluate>>,
    pub predict: Option<Box<Predict>>,
}

/// A [`Task`] without its type.
pub(super) trait AnyTask: Send + Sync {
    /// Reads and checks the task's data, and adds its head to `model` under `name` and `scope`.
    fn add_to(
        &self,
        model: &mut TrainableModel,
        name: &str,
        scope: &str,
        mix: Mix,
        resumed: Resumed<'_>,
    ) -> Result<PreparedTask, Error>;

    fn runs_a_model(&self) -> bool;
}

impl<T: Task> AnyTask for T {
    fn runs_a_model(&self) -> bool {
        Task::runs_a_model(self)
    }

    fn add_to(
        &self,
        model: &mut TrainableModel,
        name: &str,
        scope: &str,
        mix: Mix,
        resumed: Resumed<'_>,
    ) -> Result<PreparedTask, Error> {
        let prepared = self.prepare(&TaskContext { name, model, resumed })?;
        let Prepared { config, examples, setup, dev_examples, .. } = prepared;
        if let Some(Embedding { edit_encoder, seq_length }) = prepared.embedding {
            let settings = |model: &TrainableModel| {
                (model.backbone.bert.clone(), model.preprocessor.default_seq_length())
            };
            let (before, is_first) =
                (settings(model), model.heads.iter().all(|head| head.is_saved));
            model.edit_encoder(&edit_encoder)?;
            if let Some(length) = seq_length {
                model.preprocessor = model.preprocessor.clone().with_seq_length(length)?;
            }
            let setting = "the pooling, a prompt or the length";
            let allowed = "the same in every embed task, or set it only in the first, since they train one embedder";
            Error::unless(
                is_first || settings(model) == before,
                setting,
                format!("another in {name}"),
                allowed,
            )?;
        }
        let max_seq_length = setup.max_seq_length;
        let head = model.add_head::<T::Head>(name, scope, &config, setup)?;
        let options = &model.options;
        head.check_split(options.devices()?, options.accumulation_steps)?;
        let is_split = options.launch_tokens.is_some() && head.objective.needs_whole_batch();
        Error::unless(
            !is_split,
            "launch_tokens",
            "set",
            format!("nothing, since the loss of {name} needs the whole batch"),
        )?;
        Error::unless(!examples.is_empty(), "the number of examples", 0, "1 or more")?;
        for (index, example) in examples.iter().enumerate() {
            let checked = head.check_example(&model.backbone.spec, &example?);
            checked.map_err(|problem| Error::Mismatch { task: name.to_owned(), index, problem })?;
        }
        let mut quota = Quota::new(name, mix, examples.len(), options);
        quota.steps_per_epoch =
            examples.batches_per_epoch(quota.update_size, options.shuffle.then_some(options.seed));
        let (config, batch_size) = (Rc::new(config), quota.batch_size);
        let most =
            head.objective.comparison().map_or(usize::MAX, |_| MOST_COMPARED / head.sequences);
        let allowed =
            format!("at most {most}, since the loss of {name} compares every two texts of a batch");
        let filled = batch_size.min(examples.len());
        Error::unless(filled <= most, "batch_size", batch_size, allowed)?;
        let has_rival = head.objective.comparison().is_none() || filled * head.sequences > 2;
        let allowed = format!(
            "2 or more, since the loss of {name} compares the pairs of a batch with each other"
        );
        Error::unless(has_rival, "the number of examples in a batch", filled, allowed)?;

        let description = prepared.description.unwrap_or_else(|| {
            let (mut description, config) =
                (Description::of_task(head.kind), head.config.to_string());
            description
                .add_settings(&json!({"head_config": config, "max_seq_length": max_seq_length}));
            description.add_digest("examples", examples.digest());
            description
        });
        let evaluate = prepared.evaluate.map(|evaluate| -> Box<Evaluate> {
            let (head, config, stop) =
                (Arc::clone(&head), Rc::clone(&config), Arc::clone(&options.stop_flag));
            Box::new(move |state, on_progress| {
                let weights = state.evaluated_weights();
                let evaluation = evaluate(
                    state.model_with(&head, &*config, weights, stop.clone())?,
                    on_progress,
                )?;
                let Some(examples) = &dev_examples else { return Ok(evaluation) };
                Ok(evaluation.with("loss", state.dev_loss(&head, examples, batch_size)?))
            })
        });
        let predict = prepared.predict.map(|predict| -> Box<Predict> {
            let (head, stop) = (Arc::clone(&head), Arc::clone(&options.stop_flag));
            Box::new(move |SavedModel { state, dir, weights }, out, on_progress| {
                // The saved config has whatever the best evaluation tuned.
                let saved = head
                    .is_saved
                    .then(|| Ok::<_, Error>(saved_head(dir, &head)?.config()?))
                    .transpose()?;
                let model = state.model_with(
                    &head,
                    saved.as_ref().unwrap_or(&*config),
                    weights.clone(),
                    stop.clone(),
                )?;
                predict(model, out, on_progress)
            })
        });
        let findings = prepared.findings;
        Ok(PreparedTask { head, examples, quota, findings, description, evaluate, predict })
    }
}
