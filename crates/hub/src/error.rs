use std::path::PathBuf;

/// Why a handle gave no model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A part could not be read or written.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),
    /// The folder holds no model.
    #[error("{} holds no model\nhelp: name a model's folder", dir.display())]
    NotAModel {
        /// The folder.
        dir: PathBuf,
    },
    /// The model lacks the part that was asked for.
    #[error("{handle} has no {wanted}; it has {}\nhelp: {remedy}", present.join(", "))]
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
}
