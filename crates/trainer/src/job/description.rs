//! The record of a job: what `job.toml` says, and what must not change when it resumes.

use std::path::{Path, PathBuf};

use diptych_data::DataSource;
use diptych_encoder::{AttentionKernel, EncoderOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::mix::Mix;
use crate::options::training_fields;
use crate::setting::Relation;
use crate::{Error, Teacher, TrainingOptions};

/// Settings that may change when a job resumes, besides the training options that say so. A file
/// counts by the records that were read from it, and an engine changes only the rounding. So does
/// an attention kernel, but for the dropout masks of cuDNN's, which no resumed job repeats anyway.
const FREE_SETTINGS: [&str; 6] =
    ["encoding", "skip_invalid", "engine", "device", "attention", "preallocate"];

/// The settings that say when a job ends. Whether they may change depends on how far it has come.
const ENDING_SETTINGS: [&str; 3] = ["epochs", "max_steps", "patience"];

/// A job's or a task's inputs and settings, by their names in a job file.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// The task and the paths, which lead the file.
    places: Map<String, Value>,
    settings: Map<String, Value>,
    /// The table of each task, if there are several.
    sections: Map<String, Value>,
    pub(super) identity: Identity,
    pub(super) inputs: Vec<PathBuf>,
}

/// What decides a job's result. Inputs count by their content, so they may move.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    inputs: Map<String, Value>,
    settings: Map<String, Value>,
    /// False for a job that began in the first release, which ignored some of a checkpoint's settings.
    #[serde(default)]
    pub follows_checkpoint: bool,
    /// False for a job whose dropout masks follow each token's place in a launch, as the first release's do.
    #[serde(default)]
    pub keys_dropout_by_token: bool,
}

impl Identity {
    /// Whether both jobs start from the same vocabulary and weights.
    pub fn has_model_of(&self, other: &Self) -> bool {
        self.inputs.get("model") == other.inputs.get("model")
    }

    /// The names of the job's heads.
    pub fn head_names(&self) -> Vec<String> {
        let of_sections = self.settings.keys().filter_map(|key| key.strip_suffix(".position"));
        let only = self.settings.get("head").or(self.settings.get("task")).and_then(Value::as_str);
        of_sections.chain(only).map(str::to_owned).collect()
    }

    /// The names of the heads that a saved model has. Training an embedder leaves none.
    pub fn saved_head_names(&self) -> Vec<String> {
        let is_saved =
            |name: &String| self.task_setting(name, "task").is_none_or(|task| task != "embed");
        self.head_names().into_iter().filter(is_saved).collect()
    }

    /// The value that a setting of the task called `task` had.
    pub fn task_setting(&self, task: &str, name: &str) -> Option<&Value> {
        self.settings.get(&format!("{task}.{name}")).or(self.settings.get(name))
    }

    /// `options`, but ending when this job did.
    pub fn with_own_ending(&self, options: &TrainingOptions) -> TrainingOptions {
        let [epochs, max_steps, patience] = ENDING_SETTINGS.map(|name| self.settings.get(name));
        TrainingOptions {
            epochs: epochs.and_then(Value::as_f64).unwrap_or(options.epochs),
            max_steps: max_steps.and_then(Value::as_u64),
            patience: patience.and_then(Value::as_u64),
            ..options.clone()
        }
    }
}

impl Description {
    /// Starts the description of a task, such as `qa`.
    pub fn of_task(task: &str) -> Self {
        let mut description = Self::default();
        description.places.insert("task".into(), task.into());
        description.identity.settings.insert("task".into(), task.into());
        description
    }

    /// Starts the description of a job, which has no task yet.
    pub(super) fn of_job(
        engine: &EncoderOptions,
        options: &TrainingOptions,
    ) -> Result<Self, Error> {
        let (attention, preallocate) = engine.accelerator_settings();
        let (engine, device, precision) = engine.checked_for_training()?;
        let mut description = Self::default();
        description.add_settings(&json!({
            "optimizer": options.optimizer.as_ref().map(|optimizer| optimizer.name()),
            "custom_schedule": options.custom_schedule.as_ref().map(|schedule| schedule.name()),
        }));
        description.add_settings(&json!({"engine": engine.name(), "device": device.name(), "precision": precision.name()}));
        description.add_settings(&json!({
            "attention": (attention != AttentionKernel::Auto).then_some(attention.name()),
            "preallocate": preallocate.then_some(true),
        }));
        let (mut values, fields) = (json!(options), training_fields());
        for field in &fields {
            for &(relation, other) in &field.relations {
                if relation != Relation::Contradicts && !values[field.setting.name].is_null() {
                    values[other] = Value::Null;
                }
            }
        }
        description.add_settings(&values);
        for field in fields.iter().filter(|field| field.may_change) {
            description.identity.settings.shift_remove(field.setting.name);
        }
        Ok(description)
    }

    /// Adds the members of a struct or a map, but for those that are unset.
    pub fn add_settings(&mut self, settings: &impl Serialize) {
        let Value::Object(settings) = json!(settings) else { panic!("settings have names") };
        for (name, value) in settings.into_iter().filter(|(_, value)| !value.is_null()) {
            if !FREE_SETTINGS.contains(&name.as_str()) {
                self.identity.settings.insert(name.clone(), value.clone());
            }
            self.settings.insert(name, value);
        }
    }

    /// Keeps a setting out of the job file, where naming it would mean more than its default does.
    pub fn leave_unsaid(&mut self, name: &str) {
        self.settings.shift_remove(name);
    }

    /// Adds a file or a model's handle, with a `digest` of its content if training depends on that.
    pub fn add_input(&mut self, name: &str, handle: &Path, digest: Option<String>) {
        let place = self.place_for(handle);
        self.places.insert(name.into(), place);
        self.identity.inputs.extend(digest.map(|digest| (name.into(), digest.into())));
    }

    /// Adds a task's data, if it has any of this `name`. Records in memory have no place in the job file.
    pub fn add_data(&mut self, name: &str, data: Option<&DataSource>, digest: Option<String>) {
        match data.map(DataSource::path) {
            Some(Some(path)) => self.add_input(name, path, digest),
            Some(None) => digest.iter().for_each(|digest| self.add_digest(name, digest)),
            None => {}
        }
    }

    /// Adds a task's teacher, with the digests of its models and of all that they are given to label.
    pub fn add_teacher(&mut self, teacher: &Teacher, digest: &str, examples: &str) {
        let places = teacher.handles.iter().map(|handle| self.place_for(handle)).collect();
        self.places.insert("teacher".into(), places);
        self.add_digest("teacher", digest);
        self.add_digest("the text that the teacher labels", examples);
        self.add_data("unlabelled", teacher.unlabelled.as_ref(), None);
        self.add_settings(
            &json!({"teacher_weight": teacher.weight, "temperature": teacher.temperature}),
        );
    }

    /// What the job file says of an input. One that is on this machine is kept from being overwritten.
    fn place_for(&mut self, handle: &Path) -> Value {
        let is_local = handle.exists();
        self.inputs.extend(is_local.then(|| handle.to_owned()));
        if is_local { absolute(handle) } else { handle.to_string_lossy().into() }
    }

    /// Adds an input that has no path.
    pub(super) fn add_digest(&mut self, name: &str, digest: &str) {
        self.identity.inputs.insert(name.into(), digest.into());
    }

    /// Makes the task's keys the job's own.
    pub(super) fn add_only_task(&mut self, name: &str, task: &Self, mix: &Mix) {
        self.places.shift_insert(0, "task".into(), task.places["task"].clone());
        self.places.extend(task.places.clone());
        self.settings.extend(task.settings.clone());
        self.add_identity("", task);
        self.add_settings(&json!({
            "head": (task.places["task"] != name).then_some(name),
            "ratio": (mix.ratio != 1.0).then_some(mix.ratio),
            "batch_size": mix.batch_size,
        }));
    }

    /// Adds the table `[tasks.NAME]`.
    pub(super) fn add_section(&mut self, name: &str, task: &Self, mix: &Mix) {
        let mut task = task.clone();
        task.add_settings(mix);
        // The order decides the draw of tasks.
        task.identity.settings.insert("position".into(), self.sections.len().into());
        self.add_identity(&format!("{name}."), &task);
        self.sections.insert(name.into(), task.places.into_iter().chain(task.settings).collect());
    }

    fn add_identity(&mut self, prefix: &str, task: &Self) {
        let prefixed =
            |(name, value): (&String, &Value)| (format!("{prefix}{name}"), value.clone());
        self.identity.inputs.extend(task.identity.inputs.iter().map(prefixed));
        self.identity.settings.extend(task.identity.settings.iter().map(prefixed));
        self.inputs.extend(task.inputs.iter().cloned());
    }

    /// The path of the input with this name in an [`Identity`].
    fn place_of(&self, name: &str) -> Option<String> {
        let place = match name.split_once('.') {
            Some((task, name)) => self.sections.get(task)?.get(name)?,
            None => self.places.get(name)?,
        };
        Some(place.as_str().map_or_else(|| place.to_string(), str::to_owned))
    }

    /// The file for this job in the folder `out`.
    pub(super) fn to_toml(&self, out: &Path) -> String {
        let mut all = self.places.clone();
        all.insert("out".into(), absolute(out));
        all.extend(self.settings.clone());
        if !self.sections.is_empty() {
            all.insert("tasks".into(), self.sections.clone().into());
        }
        toml::to_string(&all).expect("the settings were checked to be finite and in range")
    }

    /// Refuses to go on from `saved`, the job in `dir`, unless it is this one but for when it ends.
    pub(super) fn check_continues(&self, saved: &Identity, dir: &Path) -> Result<(), Error> {
        let changes = self.changes(saved, |name| !ENDING_SETTINGS.contains(&name));
        if changes.is_empty() {
            Ok(())
        } else {
            Err(Error::Changed { dir: dir.to_owned(), changes })
        }
    }

    /// The error for a job that would end before `saved`, the job in `dir`.
    pub(super) fn shortened(&self, saved: &Identity, dir: &Path) -> Error {
        let mut changes = self.changes(saved, |_| true);
        changes.push("a job can be made longer, but not shorter".into());
        Error::Changed { dir: dir.to_owned(), changes }
    }

    /// How the inputs, and the settings that are `compared`, differ from those of `saved`.
    fn changes(&self, saved: &Identity, compared: fn(&str) -> bool) -> Vec<String> {
        let inputs =
            differences(&saved.inputs, &self.identity.inputs).map(|(name, was, is)| {
                match (was, is) {
                    (None, _) => format!("{name} was not given before"),
                    (_, None) => format!("{name} is no longer given"),
                    _ => format!(
                        "{name} ({}) has other content than before",
                        self.place_of(name).as_deref().unwrap_or("from its reader")
                    ),
                }
            });
        let show = |value: Option<&Value>| value.map_or("unset".into(), Value::to_string);
        let settings = differences(&saved.settings, &self.identity.settings)
            .filter(|(name, ..)| compared(name))
            .map(|(name, was, is)| format!("{name} was {} and is now {}", show(was), show(is)));
        inputs.chain(settings).collect()
    }
}

fn absolute(path: &Path) -> Value {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).to_string_lossy().into()
}

fn differences<'a>(
    before: &'a Map<String, Value>,
    now: &'a Map<String, Value>,
) -> impl Iterator<Item = (&'a String, Option<&'a Value>, Option<&'a Value>)> {
    let names = before.keys().chain(now.keys().filter(|name| !before.contains_key(*name)));
    names.map(|name| (name, before.get(name), now.get(name))).filter(|(_, was, is)| was != is)
}
