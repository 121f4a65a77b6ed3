//! The trainer's errors.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use diptych_error::ErrorKind;

/// Whatever a [`Task`](crate::Task) fails with.
pub type TaskError = Box<dyn StdError + Send + Sync>;

/// Gives the kind of a task's error, if that is of one particular type.
type KindOf = Arc<dyn Fn(&TaskError) -> Option<ErrorKind> + Send + Sync>;

/// The crates that define tasks depend on this one, so it cannot name their error types. Nor can a
/// kind travel with the error: programs downcast the box in [`Error::Task`], so it must not be wrapped.
static TASK_ERRORS: Mutex<BTreeMap<TypeId, KindOf>> = Mutex::new(BTreeMap::new());

/// Makes [`Error::kind`] give the `kind` of an `E` that a task fails with.
pub fn register_error_kind<E: StdError + 'static>(kind: fn(&E) -> ErrorKind) {
    let mut known = TASK_ERRORS.lock().unwrap_or_else(PoisonError::into_inner);
    known.insert(TypeId::of::<E>(), Arc::new(move |error| error.downcast_ref().map(kind)));
}

fn kind_of_task_error(error: &TaskError) -> ErrorKind {
    // The lock is released before any `kind` is called, because that may lead back here.
    let registered = Vec::from_iter(
        TASK_ERRORS.lock().unwrap_or_else(PoisonError::into_inner).values().cloned(),
    );
    (registered.iter().find_map(|kind_of| kind_of(error)))
        .or_else(|| error.downcast_ref().map(Error::kind))
        .or_else(|| error.downcast_ref().map(diptych_artifact::Error::kind))
        .or_else(|| error.downcast_ref().map(diptych_data::Error::kind))
        .or_else(|| error.downcast_ref().map(diptych_encoder::Error::kind))
        .or_else(|| error.downcast_ref().map(diptych_hub::Error::kind))
        .or_else(|| error.downcast_ref().map(diptych_preprocessor::Error::kind))
        .unwrap_or(ErrorKind::Other)
}

/// Why training could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Weights or a checkpoint could not be read or saved.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),
    /// The model could not be found.
    #[error(transparent)]
    Hub(#[from] diptych_hub::Error),
    /// The engine could not be opened, or the encoder has no such variable.
    #[error(transparent)]
    Encoder(#[from] diptych_encoder::Error),
    /// The engine failed.
    #[error(transparent)]
    Engine(diptych_graph::EngineError),
    /// A setting is outside its range.
    #[error("{name} is {value}\nhelp: set it to {allowed}")]
    #[non_exhaustive]
    InvalidSetting {
        /// The setting.
        name: &'static str,
        /// What it was set to.
        value: String,
        /// What it may be.
        allowed: String,
    },
    /// The model's preprocessor could not be loaded.
    #[error(transparent)]
    Preprocessor(#[from] diptych_preprocessor::Error),
    /// A task could not read its data, or evaluate.
    #[error(transparent)]
    Task(TaskError),
    /// One of a task's examples does not fit its head or the backbone.
    #[error("{task}: example {index} {problem}\nhelp: have the reader give what the head declares")]
    #[non_exhaustive]
    Mismatch {
        /// The task's name.
        task: String,
        /// The example's index in the reader's order.
        index: usize,
        /// What is wrong with it, naming the tensor.
        problem: String,
    },
    /// An example does not fit the model, or its head's labels.
    #[error(
        "example {index} of the batch {problem}\nhelp: make examples with this model's own preprocessor and reader"
    )]
    #[non_exhaustive]
    InvalidExample {
        /// Its index in the batch.
        index: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// A teacher's head, labels or tokens are not those of its student.
    #[error("the teacher {} does not fit: {problem}\nhelp: {remedy}", teacher.display())]
    #[non_exhaustive]
    UnfitTeacher {
        /// Its handle.
        teacher: PathBuf,
        /// What differs.
        problem: String,
        /// What to do.
        remedy: &'static str,
    },
    /// Training diverged.
    #[error(
        "the {quantity} is not finite at step {step}\nhelp: lower the learning rate, and start again"
    )]
    #[non_exhaustive]
    NotFinite {
        /// The loss, the gradient or a weight.
        quantity: String,
        /// The update, counted from 1.
        step: u64,
    },
    /// Training diverged, though its numbers are still finite.
    #[error(
        "the loss has diverged at step {step}, from {first_loss:.3} to {loss:.1e}\nhelp: lower the learning rate, and start again"
    )]
    #[non_exhaustive]
    Diverged {
        /// The update, counted from 1.
        step: u64,
        /// The loss of the task's first step.
        first_loss: f64,
        /// This step's.
        loss: f64,
    },
    /// The output folder holds something.
    #[error(
        "{} is not empty\nhelp: choose another folder, or {remedy}", dir.display()
    )]
    #[non_exhaustive]
    Occupied {
        /// The folder.
        dir: PathBuf,
        /// What else would do.
        remedy: &'static str,
    },
    /// Something that no job wrote has the name of one of a job's results.
    #[error(
        "{} already exists, and is not from a training job\nhelp: move it, or choose another folder", path.display()
    )]
    #[non_exhaustive]
    Foreign {
        /// The file or folder.
        path: PathBuf,
    },
    /// Another job is writing to the output folder.
    #[error(
        "another job is using {}\nhelp: wait for it to end, or choose another folder", dir.display()
    )]
    #[non_exhaustive]
    InUse {
        /// The folder.
        dir: PathBuf,
    },
    /// The job would replace one of its own inputs.
    #[error(
        "the job would replace its input {}\nhelp: move the input, or write somewhere else", path.display()
    )]
    #[non_exhaustive]
    OutputIsInput {
        /// The input.
        path: PathBuf,
    },
    /// The job to resume had other data or settings.
    #[error(
        "cannot resume the job in {}: {}\n\
         help: use the data and settings in its job.toml, or start a new job in another folder",
        dir.display(), changes.join("; ")
    )]
    #[non_exhaustive]
    Changed {
        /// The job's folder.
        dir: PathBuf,
        /// Each difference, starting with its name.
        changes: Vec<String>,
    },
    /// What a job saved is damaged or gone.
    #[error("cannot resume: {problem}\nhelp: restore it, or remove {} to resume from before that", path.display())]
    #[non_exhaustive]
    Unresumable {
        /// What stands in the way.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// `TF_CONFIG` does not describe a cluster that can train.
    #[error(
        "TF_CONFIG cannot be used: {problem}\nhelp: unset it, or set it to JSON such as \
         {{\"cluster\": {{\"worker\": [\"a:2222\", \"b:2222\"]}}, \"task\": {{\"type\": \"worker\", \"index\": 0}}}}"
    )]
    #[non_exhaustive]
    InvalidCluster {
        /// What is wrong with it.
        problem: String,
    },
    /// A cluster's workers cannot go on together.
    #[error("{problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    Workers {
        /// What stands in the way.
        problem: &'static str,
        /// What to do.
        remedy: &'static str,
    },
    /// The stop flag was set. The job has saved its state.
    #[error(
        "stopped after step {step} of {total_steps}\nhelp: run the same job with --resume (`resume` in Rust) to go on"
    )]
    #[non_exhaustive]
    Stopped {
        /// The updates that are done.
        step: u64,
        /// The updates of the whole job.
        total_steps: u64,
    },
    /// A job file, or a setting given by name, does not describe a job.
    #[error("{problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    InvalidJob {
        /// What is wrong, after the file and the line if there are any.
        problem: String,
        /// What to do.
        remedy: String,
    },
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Artifact(error) => error.kind(),
            Self::Hub(error) => error.kind(),
            Self::Encoder(error) => error.kind(),
            Self::Engine(error) => error.kind(),
            Self::Preprocessor(error) => error.kind(),
            Self::Task(error) => kind_of_task_error(error),
            Self::InvalidSetting { .. }
            | Self::InvalidJob { .. }
            | Self::Occupied { .. }
            | Self::Foreign { .. }
            | Self::InUse { .. }
            | Self::OutputIsInput { .. }
            | Self::Changed { .. }
            | Self::InvalidCluster { .. }
            | Self::Workers { .. } => ErrorKind::BadSetting,
            Self::Mismatch { .. } | Self::InvalidExample { .. } => ErrorKind::BadInput,
            Self::NotFinite { .. } | Self::Diverged { .. } => ErrorKind::Diverged,
            Self::UnfitTeacher { .. } => ErrorKind::WrongModel,
            Self::Unresumable { .. } => ErrorKind::DamagedModel,
            Self::Stopped { .. } => ErrorKind::Stopped,
        }
    }

    /// The error for the teacher of this `handle`.
    #[doc(hidden)]
    pub fn unfit_teacher(handle: &Path, problem: impl Into<String>, remedy: &'static str) -> Self {
        Self::UnfitTeacher { teacher: handle.to_owned(), problem: problem.into(), remedy }
    }

    /// For `map_err`: names the action and the path of a failed system call.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| diptych_artifact::Error::io(action, path)(cause).into()
    }

    /// Refuses the setting `name` unless its value is `valid`.
    pub(crate) fn unless(
        valid: bool,
        name: &'static str,
        value: impl ToString,
        allowed: impl ToString,
    ) -> Result<(), Self> {
        if valid {
            Ok(())
        } else {
            Err(Self::InvalidSetting {
                name,
                value: value.to_string(),
                allowed: allowed.to_string(),
            })
        }
    }
}

impl From<TaskError> for Error {
    fn from(error: TaskError) -> Self {
        error.downcast().map_or_else(Self::Task, |own| *own)
    }
}

#[doc(hidden)]
impl From<diptych_graph::Error> for Error {
    fn from(error: diptych_graph::Error) -> Self {
        match error {
            diptych_graph::Error::Weights(error) => error.into(),
            diptych_graph::Error::Engine(error) => error.into(),
        }
    }
}

impl From<diptych_graph::EngineError> for Error {
    fn from(error: diptych_graph::EngineError) -> Self {
        Self::Engine(error.in_training())
    }
}
