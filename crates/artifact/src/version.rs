//! The format version that a part is written with: the lowest that describes it.
//!
//! The keys and names of version 1 are spelled out here. Any other key, name or layer makes a part version 2, so that
//! an older reader asks for an upgrade, and never misreads the part or takes it for a damaged one.

use serde_json::Value;

use crate::layout::{ADAPTER, ENCODER, MASKED_LM, PREPROCESSOR, SEQUENCE, SPAN, TOKEN};
use crate::tensor_file::WeightSpec;

/// The newest format. This build reads it and every earlier one.
pub const FORMAT_VERSION: u64 = 2;

/// What version 1 allows as the value of a key.
enum Allowed {
    /// Any value.
    Any,
    /// One of these names.
    Names(&'static [&'static str]),
    /// An object with some of these keys.
    Keys(&'static [(&'static str, Allowed)]),
    /// An object with some of these keys, whose values may be anything.
    PlainKeys(&'static [&'static str]),
    /// A list of such values.
    List(&'static Allowed),
}

use Allowed::{Any, Keys, List, Names, PlainKeys};

const ACTIVATION: Allowed = Names(&["identity", "gelu_erf", "gelu_tanh", "relu", "tanh", "silu"]);

const DATA: (&str, Allowed) =
    ("data", PlainKeys(&["columns", "label_names", "tag_scheme", "tag_suffix"]));

const PREPROCESSOR_CONFIG: Allowed = Keys(&[
    ("dialect", Names(&["hugging_face", "tf_text", "original"])),
    ("lower_case", Any),
    ("vocab_size", Any),
    (
        "special_ids",
        PlainKeys(&["start_of_sequence", "end_of_segment", "padding", "mask", "unknown"]),
    ),
    ("pair_layout", PlainKeys(&["doubled_separator", "segment_type_ids"])),
    ("truncator", Names(&["round_robin", "waterfall", "longest_first"])),
    ("truncates_left", Any),
    ("split_special_tokens", Any),
    ("default_seq_length", Any),
    ("max_seq_length", Any),
]);

const ENCODER_CONFIG: Allowed = Keys(&[
    ("family", Any),
    ("vocab_size", Any),
    ("embedding_size", Any),
    ("hidden_size", Any),
    ("intermediate_size", Any),
    ("num_layers", Any),
    ("num_heads", Any),
    ("position_table_size", Any),
    ("first_position", Any),
    ("type_vocab_size", Any),
    ("task_vocab_size", Any),
    ("activation", ACTIVATION),
    ("norm_epsilon", Any),
    ("hidden_dropout", Any),
    ("attention_dropout", Any),
    ("has_pooler", Any),
    (
        "default_output",
        Keys(&[
            ("from", Names(&["pooled_output", "sequence_output"])),
            ("pooling", Names(&["first", "mean", "mean_sqrt_length", "max"])),
            ("normalize", Any),
        ]),
    ),
    (
        "dropouts",
        PlainKeys(&[
            "skips_attention_output",
            "before_transform",
            "sequence_head",
            "token_head",
            "span_head",
        ]),
    ),
    (
        "embedding",
        Keys(&[
            ("prompts", Any),
            ("default_prompt_name", Any),
            ("excludes_prompt", Any),
            (
                "dense_layers",
                List(&Keys(&[("width", Any), ("bias", Any), ("activation", ACTIVATION)])),
            ),
            ("truncate_dim", Any),
            ("similarity_fn_name", Any),
        ]),
    ),
    ("trained_for", Any),
]);

const SPAN_CONFIG: Allowed = PlainKeys(&[
    "max_seq_length",
    "doc_stride",
    "doc_overlap",
    "max_query_length",
    "max_answer_length",
    "n_best_size",
    "allow_no_answer",
    "null_score_diff_threshold",
    "use_title",
    "data",
]);

const SEQUENCE_CONFIG: Allowed = Keys(&[
    (
        "input",
        Keys(&[("from", Names(&["pooled_output", "first_token"])), ("activation", ACTIVATION)]),
    ),
    (
        "output",
        Keys(&[
            ("type", Names(&["classes", "score", "relevance"])),
            ("labels", Any),
            ("positive", Any),
            ("margin", Any),
        ]),
    ),
    ("activation", Names(&["sigmoid", "tanh"])),
    ("pairs", Any),
    ("max_seq_length", Any),
    DATA,
]);

const TOKEN_CONFIG: Allowed = Keys(&[
    ("labels", Any),
    ("crf", PlainKeys(&["rate_factor"])),
    ("splits_chinese", Any),
    ("max_seq_length", Any),
    DATA,
]);

const MASKED_LM_CONFIG: Allowed = Keys(&[
    ("activation", ACTIVATION),
    ("norm_epsilon", Any),
    ("mask_ratio", Any),
    ("max_seq_length", Any),
    DATA,
]);

impl Allowed {
    fn admits(&self, value: &Value) -> bool {
        let mut members = value.as_object().into_iter().flatten();
        match self {
            Any => true,
            Names(names) => value.as_str().is_some_and(|name| names.contains(&name)),
            Keys(keys) => members.all(|(key, value)| {
                keys.iter().any(|(known, allowed)| known == key && allowed.admits(value))
            }),
            PlainKeys(keys) => members.all(|(key, _)| keys.contains(&key.as_str())),
            List(item) => value.as_array().into_iter().flatten().all(|value| item.admits(value)),
        }
    }
}

/// The lowest version that has this `config` for a part of this `kind`. A program's own kinds are its own affair.
pub(crate) fn of_config(kind: &str, config: &Value) -> u64 {
    let allowed = match kind {
        PREPROCESSOR => PREPROCESSOR_CONFIG,
        ENCODER => ENCODER_CONFIG,
        SPAN => SPAN_CONFIG,
        SEQUENCE => SEQUENCE_CONFIG,
        TOKEN => TOKEN_CONFIG,
        MASKED_LM => MASKED_LM_CONFIG,
        ADAPTER => return 2,
        _ => Any,
    };
    if allowed.admits(config) { 1 } else { 2 }
}

/// The lowest version that has these `weights` in a part of this `kind`. They can tell more than a head's config,
/// since the encoder's config decides whether a head begins with a prediction head.
pub(crate) fn of_weights(kind: &str, weights: &[WeightSpec]) -> u64 {
    let has = |name: &str| weights.iter().any(|weight| weight.name == name);
    let is_new = match kind {
        SPAN | TOKEN => has("transform.weight"),
        MASKED_LM => !["transform.bias", "norm.bias", "decoder.bias"].into_iter().all(has),
        _ => false,
    };
    if is_new { 2 } else { 1 }
}
