use std::io;
use std::path::PathBuf;

use diptych_error::ErrorKind;

/// The underlying error of a failure, of whichever library met it.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a handle gave no model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A part could not be read or written.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),
    /// A tokenizer could not be imported.
    #[cfg(feature = "import")]
    #[error(transparent)]
    Tokenizer(#[from] crate::tokenizer_import::TokenizerImportError),
    /// A file of TensorFlow's or PyTorch's could not be read.
    #[cfg(feature = "import")]
    #[error(transparent)]
    Unreadable(#[from] diptych_formats::ReadError),
    /// A SavedModel holds some other network or tokenizer than BERT's or ALBERT's.
    #[error(
        "{} is not a SavedModel of BERT or ALBERT that Diptych can import: {problem}\n\
         help: if you trust it, `diptych encode --run-saved-model` runs it as it is, as a program \
         (`SavedModelOptions` in Rust)",
        dir.display()
    )]
    #[non_exhaustive]
    NotBert {
        /// The SavedModel's folder.
        dir: PathBuf,
        /// What sets it apart.
        problem: String,
    },
    /// Nothing says whether a model's text is lower-cased.
    #[error(
        "{} does not say whether the model is cased\n\
         help: run `diptych import` on it with --casing uncased or --casing cased, as its publisher states \
         (`ImportOptions::lower_case` in Rust)",
        dir.display()
    )]
    #[non_exhaustive]
    UnknownCasing {
        /// The model's folder.
        dir: PathBuf,
    },
    /// The handle names nothing that can be had.
    #[error("cannot find the model {handle}: {reason}\nhelp: {remedy}")]
    #[non_exhaustive]
    NotFound {
        /// The handle.
        handle: String,
        /// Where it was looked for, and with what result.
        reason: String,
        /// What to do.
        remedy: String,
    },
    /// The folder holds no model.
    #[error("{} holds no model: {problem}\nhelp: {}{remedy}", dir.display(), did_you_mean(within))]
    #[non_exhaustive]
    NotAModel {
        /// The folder.
        dir: PathBuf,
        /// The folders directly under it that hold a model.
        within: Vec<PathBuf>,
        /// What it holds instead.
        problem: &'static str,
        /// What to do.
        remedy: &'static str,
    },
    /// More than one of the model's heads would do.
    #[error("{handle} has several heads: {}\nhelp: choose one, with --head NAME (the option `head` in Rust)", names.join(", "))]
    #[non_exhaustive]
    SeveralHeads {
        /// The model, as it was named.
        handle: String,
        /// The heads that would do.
        names: Vec<String>,
    },
    /// The model lacks the part that was asked for.
    #[error("{handle} has no {wanted}; it has {}\nhelp: {remedy}", present.join(", "))]
    #[non_exhaustive]
    MissingPart {
        /// The model, as it was named.
        handle: String,
        /// The part's place in a model, such as `heads/qa`.
        wanted: String,
        /// The parts that it has.
        present: Vec<String>,
        /// What to do.
        remedy: &'static str,
    },
    /// A checkpoint's file cannot be understood, or contradicts another.
    #[error("{}: {problem}\nhelp: correct the file, or get the checkpoint again", file.display())]
    #[non_exhaustive]
    InvalidCheckpoint {
        /// The file.
        file: PathBuf,
        /// What is wrong.
        problem: String,
        /// The parser's error, if that is what is wrong.
        #[source]
        cause: Option<Cause>,
    },
    /// A checkpoint asks for something that Diptych does not compute.
    #[error("{}: {what} is not supported\nhelp: {remedy}", file.display())]
    #[non_exhaustive]
    Unsupported {
        /// The file that asks.
        file: PathBuf,
        /// The setting.
        what: String,
        /// What to do.
        remedy: &'static str,
    },
    /// A checkpoint has no weights in a format that Diptych reads.
    #[error(
        "{} has no model.safetensors, pytorch_model.bin or bert_model.ckpt.index\n\
         help: if its weights are in another format, such as tf_model.h5, load it with \
         transformers and call `save_pretrained`",
        dir.display()
    )]
    #[non_exhaustive]
    NoWeights {
        /// The checkpoint's folder.
        dir: PathBuf,
    },
    /// A checkpoint lacks a tensor that its configuration implies.
    #[error(
        "the checkpoint in {} has no tensor {name}\n\
         help: check that its config.json and its weights come from the same model",
        dir.display()
    )]
    #[non_exhaustive]
    MissingTensor {
        /// The checkpoint's folder.
        dir: PathBuf,
        /// The tensor.
        name: String,
    },
    /// The encoder was not trained on the ids that the preprocessor gives.
    #[error(
        "the preprocessor does not match the encoder in {}: {problem}\n\
         help: use the tokenizer that the model was trained with",
        model.display()
    )]
    #[non_exhaustive]
    MismatchedPair {
        /// The encoder's model.
        model: PathBuf,
        /// How they differ.
        problem: String,
    },
    /// A PEFT adapter was not trained on the model that it is to be merged into, or that model is not known.
    #[error("the adapter {} does not fit its base: {problem}\nhelp: name the model that it was trained on, with \
             `diptych import --base` (`ImportOptions::base` in Rust)", adapter.display())]
    #[non_exhaustive]
    UnfitAdapter {
        /// The adapter's folder.
        adapter: PathBuf,
        /// How they differ.
        problem: String,
    },
    /// An archive is damaged, unsafe or too large.
    #[error("cannot unpack {archive}: {problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    Archive {
        /// The archive's path or URL.
        archive: String,
        /// What is wrong.
        problem: String,
        /// What to do.
        remedy: &'static str,
        /// The error in reading it, if that is what is wrong.
        #[source]
        cause: Option<Cause>,
    },
    /// A folder cannot be packed into an archive.
    #[error("cannot pack {}: {problem}\nhelp: {remedy}", dir.display())]
    #[non_exhaustive]
    Pack {
        /// The folder.
        dir: PathBuf,
        /// What is wrong.
        problem: String,
        /// What to do.
        remedy: &'static str,
    },
    /// What an archive holds is not a usable model.
    #[error("{}", cause.to_string().replace(&*unpacked_at.to_string_lossy(), archive))]
    #[non_exhaustive]
    InArchive {
        /// The archive's path or URL.
        archive: String,
        /// The temporary folder that `cause` speaks of.
        unpacked_at: PathBuf,
        /// What is wrong.
        #[source]
        cause: Box<Error>,
    },
    /// A request failed, after retries where those could help.
    #[error("cannot download {url}: {problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    Download {
        /// What was asked for.
        url: String,
        /// The last failure.
        problem: String,
        /// What to do.
        remedy: &'static str,
        /// The last failure as an error, such as the system's or the HTTP client's.
        #[source]
        cause: Cause,
    },
    /// A file must be downloaded, and that is forbidden.
    #[error(
        "{} is {state}, and offline mode forbids downloading it\n\
         help: run once without --offline (`offline` in Rust) and without HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE",
        file.display()
    )]
    #[non_exhaustive]
    Offline {
        /// The file's place in the cache.
        file: PathBuf,
        /// `missing` or `damaged`.
        state: &'static str,
    },
    /// A cached model is damaged, and making it again failed.
    #[error("{damage}\nit could not be made again: {cause}")]
    #[non_exhaustive]
    Unrepaired {
        /// The file, and what is wrong with it.
        damage: String,
        /// Why the repair failed.
        #[source]
        cause: Box<Error>,
    },
    /// The cache could not be used.
    #[error(
        "cannot use the cache at {}: {cause}\n\
         help: free some space, or set DIPTYCH_CACHE to a folder that you can write to",
        path.display()
    )]
    #[non_exhaustive]
    Cache {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        #[source]
        cause: io::Error,
    },
    /// This build lacks the Cargo feature that reads archives and other programs' models.
    #[error(
        "{handle} is not a folder in Diptych's format, and this build reads nothing else\n\
         help: convert it with `diptych import`, or turn on the Cargo feature `hub`"
    )]
    #[non_exhaustive]
    NeedsFeature {
        /// The model, as it was named.
        handle: String,
    },
}

fn did_you_mean(models: &[PathBuf]) -> String {
    let names = Vec::from_iter(models.iter().take(3).map(|model| model.display().to_string()));
    if names.is_empty() {
        String::new()
    } else {
        format!("did you mean {}? If not, ", names.join(" or "))
    }
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Artifact(error) => error.kind(),
            #[cfg(feature = "import")]
            Self::Tokenizer(error) => error.kind(),
            #[cfg(feature = "import")]
            Self::Unreadable(error) => error.kind(),
            Self::InArchive { cause, .. } => cause.kind(),
            Self::NotFound { .. } | Self::NotAModel { .. } | Self::Offline { .. } => {
                ErrorKind::MissingModel
            }
            Self::NotBert { .. }
            | Self::MissingPart { .. }
            | Self::Unsupported { .. }
            | Self::NoWeights { .. }
            | Self::UnfitAdapter { .. }
            | Self::MismatchedPair { .. } => ErrorKind::WrongModel,
            Self::InvalidCheckpoint { .. }
            | Self::MissingTensor { .. }
            | Self::Archive { .. }
            | Self::Unrepaired { .. } => ErrorKind::DamagedModel,
            Self::UnknownCasing { .. } | Self::SeveralHeads { .. } => ErrorKind::BadSetting,
            Self::Pack { .. } => ErrorKind::BadInput,
            Self::Download { .. } => ErrorKind::Network,
            Self::Cache { .. } => ErrorKind::Io,
            Self::NeedsFeature { .. } => ErrorKind::MissingRuntime,
        }
    }
}

#[cfg(feature = "import")]
impl Error {
    pub(crate) fn cache(path: &std::path::Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Cache { path: path.to_owned(), cause }
    }

    pub(crate) fn invalid_checkpoint(file: &std::path::Path, problem: impl ToString) -> Self {
        Self::InvalidCheckpoint { file: file.to_owned(), problem: problem.to_string(), cause: None }
    }

    pub(crate) fn unparsed(file: &std::path::Path, cause: serde_json::Error) -> Self {
        let (file, problem) = (file.to_owned(), cause.to_string());
        Self::InvalidCheckpoint { file, problem, cause: Some(cause.into()) }
    }

    pub(crate) fn download(url: String, cause: Cause, remedy: &'static str) -> Self {
        Self::Download { url, problem: cause.to_string(), remedy, cause }
    }

    pub(crate) fn other_fingerprint(encoder: &std::path::Path) -> Self {
        let problem = "the encoder records the fingerprint of another preprocessor".into();
        Self::MismatchedPair { model: encoder.to_owned(), problem }
    }

    /// For `map_err`: if a failed step was to repair `damage`, the error names both.
    pub(crate) fn unrepaired(damage: Option<String>) -> impl FnOnce(Self) -> Self {
        move |cause| match damage {
            Some(damage) => Self::Unrepaired { damage, cause: Box::new(cause) },
            None => cause,
        }
    }

    pub(crate) fn not_a_model(dir: &std::path::Path) -> Self {
        let has = |name| dir.join(name).exists();
        let (problem, remedy) = if has(crate::foreign::TF1_MODULE) {
            (
                "it is in TF Hub's format for TensorFlow 1",
                "use the same model's TF2 SavedModel, or its bert_model.ckpt",
            )
        } else if has("saved_model.pbtxt") {
            (
                "its SavedModel is in the text format",
                "load it in TensorFlow and save it again, which writes saved_model.pb",
            )
        } else {
            (
                "it has no config.json, bert_config.json, saved_model.pb, manifest.json or encoder folder",
                "name a folder that `diptych import` or transformers' `save_pretrained` made",
            )
        };
        Self::NotAModel {
            dir: dir.to_owned(),
            within: crate::foreign::models_within(dir),
            problem,
            remedy,
        }
    }
}
