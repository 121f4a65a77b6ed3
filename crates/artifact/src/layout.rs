//! The fixed names of a model's folders, files and kinds.

/// The file that describes a part.
pub const MANIFEST: &str = "manifest.json";
/// The file that holds a part's weights.
pub const WEIGHTS: &str = "weights.safetensors";
/// The preprocessor's folder in a model, and its kind.
pub const PREPROCESSOR: &str = "preprocessor";
/// The encoder's folder in a model, and its kind.
pub const ENCODER: &str = "encoder";
/// The folder of the LoRA adapter that was merged into a model's encoder, and its kind.
pub const ADAPTER: &str = "adapter";
/// The folder that holds a folder for each head.
pub const HEADS: &str = "heads";
/// The name under which an importer saves a span head.
pub const QA_HEAD: &str = "qa";
/// The kind of a head that scores the start and the end of an answer.
pub const SPAN: &str = "span";
/// The kind of a head that gives a class or a score for a text or a pair.
pub const SEQUENCE: &str = "sequence";
/// The kind of a head that gives a tag for each word.
pub const TOKEN: &str = "token";
/// The kind of a head that predicts masked tokens.
pub const MASKED_LM: &str = "masked_lm";

/// Whether `name` names one entry of a folder on every system, and so cannot lead out of it.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && !name.contains(|c: char| matches!(c, '/' | '\\' | ':') || c.is_control())
}
