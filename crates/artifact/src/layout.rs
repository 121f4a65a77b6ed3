//! The fixed names of a model's folders, files and kinds.

/// The file that describes a part.
pub const MANIFEST: &str = "manifest.json";
/// The file that holds a part's weights.
pub const WEIGHTS: &str = "weights.safetensors";
/// The preprocessor's folder in a model, and its kind.
pub const PREPROCESSOR: &str = "preprocessor";
/// The encoder's folder in a model, and its kind.
pub const ENCODER: &str = "encoder";
/// The folder that holds a folder for each head.
pub const HEADS: &str = "heads";
/// The name under which an importer saves a span head.
pub const QA_HEAD: &str = "qa";
/// The kind of a head that scores the start and the end of an answer.
pub const SPAN: &str = "span";

/// Whether `name` names one entry of a folder on every system, and so cannot lead out of it.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && !name.contains(|c: char| matches!(c, '/' | '\\' | ':') || c.is_control())
}
