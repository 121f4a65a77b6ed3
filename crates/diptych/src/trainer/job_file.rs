//! A job from settings that are given by name: in a TOML file, one by one, or both.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use diptych_data::Input;
use diptych_encoder::{Device, EncoderOptions, Engine};
use diptych_trainer::setting::{Field, Setting, Table, ValueKind, Values, read_toml, refusal};
use diptych_trainer::{Error, Job, TrainingOptions, training_fields};

use super::settings::{EngineSettings, JobSettings, MixSettings, missing};
use super::task_settings::TaskSettings;

/// The settings of a task that the top of a file may give to all its `[tasks.NAME]`.
const INHERITED: [&str; 2] = ["encoding", "skip_invalid"];
/// The settings whose values are models. One that is not a file or a folder is a name or a URL.
const HANDLES: [&str; 3] = ["model", "teacher", "miner"];

/// A job's settings by name, as a `job.toml` and the flags of `diptych train` give them.
///
/// Every job saves such a file in its output folder.
///
/// ```no_run
/// use diptych::trainer::JobFile;
///
/// let outcome = JobFile::read("run/job.toml")?.set("resume", "true")?.job()?.run()?;
/// println!("{}", outcome.model_dir().display());
/// # Ok::<(), diptych::trainer::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct JobFile {
    path: Option<PathBuf>,
    /// The settings at the top of the file.
    written: Values,
    /// The settings of each of the file's `[tasks.NAME]`.
    sections: Vec<(String, Values)>,
    /// What [`Self::set`] was given.
    overrides: Values,
}

/// What the top of a job file may set.
#[derive(Default)]
struct Top {
    job: JobSettings,
    task: TaskSettings,
    training: TrainingOptions,
    engine: EngineSettings,
}

/// What a `[tasks.NAME]` may set.
#[derive(Default)]
struct Section {
    task: TaskSettings,
    mix: MixSettings,
}

fn top_table() -> Table<Top> {
    let fields = within(JobSettings::fields(), |top: &mut Top| &mut top.job)
        .chain(within(TaskSettings::fields(), |top: &mut Top| &mut top.task))
        .chain(within(training_fields(), |top: &mut Top| &mut top.training))
        .chain(within(EngineSettings::fields(), |top: &mut Top| &mut top.engine));
    Table(fields.collect())
}

fn section_table() -> Table<Section> {
    let fields = within(TaskSettings::fields(), |section: &mut Section| &mut section.task)
        .chain(within(MixSettings::fields(), |section: &mut Section| &mut section.mix));
    Table(fields.collect())
}

fn within<T: 'static, U: 'static>(
    fields: Vec<Field<T>>,
    part: fn(&mut U) -> &mut T,
) -> impl Iterator<Item = Field<U>> {
    fields.into_iter().map(move |field| field.within(part))
}

impl JobFile {
    /// No settings yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a job file. Relative paths in it start from its folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new().with_file(path)
    }

    /// Reads a job file in place of any earlier one. What [`set`](Self::set) has been given
    /// overrides it, and an `encoding` among that is also the file's own.
    pub fn with_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, table) = (path.as_ref(), top_table());
        let reading = table.apply(&self.overrides, Top::default(), "")?.task.reading();
        let text = Input::new(path).options(&reading.skip_invalid(false)).read_to_string();
        let text = text.map_err(|error| Error::Task(error.into()))?;
        let (written, sections) = read_toml(path, &text, &table, &section_table())?;
        Ok(Self { path: Some(path.to_owned()), written, sections, ..self })
    }

    /// Every setting that the top of a job file, or [`set`](Self::set), accepts.
    pub fn settings() -> Vec<Setting> {
        top_table().0.into_iter().map(|field| field.setting).collect()
    }

    /// Gives a setting the text that its flag would have. For a list, each call adds to it.
    ///
    /// This overrides the file's value, and drops the file's alternatives to it: setting `epochs`
    /// drops its `max_steps`, for example.
    pub fn set(mut self, key: &str, value: impl Into<OsString>) -> Result<Self, Error> {
        let table = top_table();
        let field = table.find(key, "")?;
        let texts = self.overrides.entry(field.setting.name).or_default();
        if !matches!(field.setting.value, ValueKind::List(_)) {
            texts.clear();
        }
        texts.push(value.into());
        field.check(texts, "").map(|()| self)
    }

    /// The text that was given for the [setting](Self::settings) of this name. Of a list it is the last.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let is_dropped = self.is_overridden(&top_table(), name);
        let texts = self.overrides.get(name).or(self.written.get(name).filter(|_| !is_dropped))?;
        texts.last().map(OsString::as_os_str)
    }

    /// The job that the settings describe. No data is read yet.
    ///
    /// The setting `compile_only` is for the caller to [`get`](Self::get) and pass to [`Job::compile_only`].
    pub fn job(&self) -> Result<Job, Error> {
        self.job_with(EncoderOptions::new(), TrainingOptions::new())
    }

    /// The job that the settings describe, applied on top of `engine` and `training`. Those bring
    /// what a file cannot say, such as a custom backbone, a cluster or a stop flag.
    pub fn job_with(
        &self,
        engine: EncoderOptions,
        training: TrainingOptions,
    ) -> Result<Job, Error> {
        let (table, section_table) = (top_table(), section_table());
        let place =
            self.path.as_ref().map_or(String::new(), |path| format!("{}: ", path.display()));
        let mut values = self.resolve_paths(&self.written, &table)?;
        values.retain(|name, _| !self.is_overridden(&table, name));
        values.extend(self.overrides.clone());
        let top = table.apply(&values, Top { training, ..Top::default() }, &place)?;

        let model = top.job.model.as_ref().ok_or_else(|| missing("model"))?;
        let mut job = Job::new(model, top.job.out.as_ref().ok_or_else(|| missing("out"))?);
        let mut tasks = Vec::new();
        if self.sections.is_empty() {
            let mix = MixSettings { ratio: top.job.ratio, ..MixSettings::default() };
            tasks.push((top.job.head.as_deref(), Section { task: top.task, mix }, values.clone()));
        } else {
            let is_shared = |setting: &Setting| INHERITED.contains(&setting.name);
            let own = task_settings().filter(|setting| !is_shared(setting)).map(|own| own.name);
            let what = "a job whose [tasks.NAME] each have their own";
            refuse_any(own.chain(["head", "ratio"]), &values, what)?;
        }
        for (name, own) in &self.sections {
            let mut all = values.clone();
            all.retain(|name, _| INHERITED.contains(name));
            all.extend(self.resolve_paths(own, &section_table)?);
            tasks.push((Some(name), section_table.apply(&all, Section::default(), &place)?, all));
        }

        let mut has_dev = false;
        for (name, Section { mut task, mix }, given) in tasks {
            top.job.locate_files([&mut task.train, &mut task.dev, &mut task.test])?;
            let kind = task.task.ok_or_else(|| missing("task"))?;
            let is_foreign =
                |own: &Setting| !own.tasks.is_empty() && !own.tasks.contains(&kind.name());
            let foreign = task_settings().filter(is_foreign).map(|setting| setting.name);
            refuse_any(foreign, &given, &format!("the task {}", kind.name()))?;
            has_dev |=
                (task.dev.is_some() || task.dev_share.is_some()) && mix.auxiliary != Some(true);
            job = task.add_to(job, kind, name.unwrap_or(kind.name()), mix.mix())?;
        }

        let training = top.job.adjust(top.training)?;
        training.check_job(has_dev)?;
        let engine =
            if top.job.no_cuda == Some(true) { engine.device(Device::Cpu) } else { engine };
        // A saved job names the engine that it ran on. Where that is `native`, which has one CPU
        // device, it gives way to a request for other devices from outside the file.
        let (devices, is_given) = (training.devices()?, |name| self.overrides.contains_key(name));
        let is_moved = ["replicas", "device", "plugin", "compile_only"].into_iter().any(is_given)
            || devices.workers > 1;
        let mut settings = top.engine;
        settings
            .engine
            .take_if(|named| *named == Engine::Native && is_moved && !is_given("engine"));
        let engine = settings.applied_to(engine);
        let checked = match &top.job.compile_only {
            Some(target) => engine.clone().for_target(target),
            None => engine.clone(),
        };
        checked.replicated(devices.per_worker, None).check_for_training()?;
        Ok(job.encoder(engine).training(training))
    }

    fn is_overridden(&self, table: &Table<Top>, name: &str) -> bool {
        self.overrides.keys().any(|given| *given == name || table.are_related(given, name))
    }

    /// The file's `values`, with each relative path starting from the file's folder.
    fn resolve_paths<T: Default>(
        &self,
        values: &Values,
        table: &Table<T>,
    ) -> Result<Values, Error> {
        let folder = self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let has_data_dir = self.get("data_dir").is_some();
        let mut values = values.clone();
        for (&name, texts) in &mut values {
            let is_handle = HANDLES.contains(&name);
            let is_path =
                is_handle || matches!(table.find(name, "")?.setting.value, ValueKind::Path(_));
            let is_in_data_dir = has_data_dir && ["train", "dev", "test"].contains(&name);
            let folder = if is_in_data_dir { Path::new("") } else { folder };
            for text in texts.iter_mut().filter(|text| is_path && *text != "-") {
                // No shell has expanded this path.
                let in_home = text.to_str().and_then(|text| text.strip_prefix("~/"));
                let in_home = in_home.and_then(|rest| Some(std::env::home_dir()?.join(rest)));
                let path = in_home.unwrap_or_else(|| folder.join(&*text));
                if !is_handle || path.exists() {
                    *text = path.into();
                }
            }
        }
        Ok(values)
    }
}

fn task_settings() -> impl Iterator<Item = Setting> {
    TaskSettings::fields().into_iter().map(|field| field.setting)
}

/// Refuses the first of these settings that is `given`, since none of them applies to `what`.
fn refuse_any(
    mut names: impl Iterator<Item = &'static str>,
    given: &Values,
    what: &str,
) -> Result<(), Error> {
    names.find(|name| given.contains_key(name)).map_or(Ok(()), |name| {
        let problem = format!("--{} does not apply to {what}", name.replace('_', "-"));
        Err(refusal(problem, "leave it out"))
    })
}
