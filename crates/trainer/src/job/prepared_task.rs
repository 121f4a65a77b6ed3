//! A task whose data has been read and whose head is in the model, without the head's type.

use std::path::Path;
use std::sync::Arc;

use diptych_graph::CompiledModel;
use serde_json::{Value, json};

use super::description::Description;
use super::mix::Mix;
use super::plan::Quota;
use super::task::{Evaluation, OnProgress, Prepared, Resumed, Task, TaskContext};
use crate::inference::saved_head;
use crate::step::{TrainState, TrainedHead};
use crate::{Error, Examples, TaskError, TrainableModel};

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
}

impl<T: Task> AnyTask for T {
    fn add_to(
        &self,
        model: &mut TrainableModel,
        name: &str,
        scope: &str,
        mix: Mix,
        resumed: Resumed<'_>,
    ) -> Result<PreparedTask, Error> {
        let prepared = self.prepare(&TaskContext { name, model, resumed })?;
        let Prepared { config, examples, max_seq_length, keeps_trained_head, .. } = prepared;
        let source = prepared.source_head.as_deref().unwrap_or(name);
        let head = model.add_head::<T::Head>(
            [name, source],
            scope,
            &config,
            max_seq_length,
            keeps_trained_head,
        )?;
        let options = &model.options;
        head.check_split(options.devices()?, options.accumulation_steps)?;
        Error::unless(!examples.is_empty(), "the number of examples", 0, "1 or more")?;
        examples.try_for_each(|index, example| {
            let checked = head.check_example(&model.backbone.spec, example);
            checked.map_err(|problem| Error::Mismatch { task: name.to_owned(), index, problem })
        })?;

        let description = prepared.description.unwrap_or_else(|| {
            let (mut description, config) =
                (Description::of_task(head.kind), head.config.to_string());
            description
                .add_settings(&json!({"head_config": config, "max_seq_length": max_seq_length}));
            description.add_digest("examples", examples.digest());
            description
        });
        let evaluate = prepared.evaluate.map(|evaluate| -> Box<Evaluate> {
            let (head, stop) = (Arc::clone(&head), Arc::clone(&options.stop_flag));
            Box::new(move |state, on_progress| {
                let weights = state.evaluated_weights();
                evaluate(state.model_with(&head, &config, weights, stop.clone())?, on_progress)
            })
        });
        let predict = prepared.predict.map(|predict| -> Box<Predict> {
            let (head, stop) = (Arc::clone(&head), Arc::clone(&options.stop_flag));
            Box::new(move |SavedModel { state, dir, weights }, out, on_progress| {
                // The saved config has whatever the best evaluation tuned.
                let config = saved_head(dir, &head)?.config().map_err(Error::from)?;
                let model = state.model_with(&head, &config, weights.clone(), stop.clone())?;
                predict(model, out, on_progress)
            })
        });
        let (quota, findings) = (Quota::new(name, mix, examples.len(), options), prepared.findings);
        Ok(PreparedTask { head, examples, quota, findings, description, evaluate, predict })
    }
}
