//! The files from which sentence-transformers computes the `default` output.

use std::path::Path;

use diptych_artifact::DefaultOutput;
use diptych_ops::KnownPooling;
use serde_json::json;

use super::json::save_json;
use crate::error::Result;
use crate::model::Model;

pub(super) fn write(model: &Model, out: &Path) -> Result<()> {
    let DefaultOutput::SequenceOutput { pooling, normalize } = model.config().default_output else {
        return Ok(());
    };
    let modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")];
    let module = |(index, (path, class)): (usize, &(&str, &str))| json!({"idx": index, "name": index.to_string(), "path": path, "type": format!("sentence_transformers.models.{class}")});
    save_json(
        &out.join("modules.json"),
        &modules[..2 + usize::from(normalize)].iter().enumerate().map(module).collect(),
    )?;
    let mut settings = json!({
        "word_embedding_dimension": model.config().hidden_size,
        "pooling_mode_cls_token": false,
        "pooling_mode_mean_tokens": false,
        "pooling_mode_max_tokens": false,
        "pooling_mode_mean_sqrt_len_tokens": false,
    });
    let mode = match KnownPooling::of(pooling) {
        KnownPooling::First => "pooling_mode_cls_token",
        KnownPooling::Mean => "pooling_mode_mean_tokens",
        KnownPooling::Max => "pooling_mode_max_tokens",
        KnownPooling::MeanSqrtLength => "pooling_mode_mean_sqrt_len_tokens",
    };
    settings[mode] = true.into();
    save_json(&out.join("1_Pooling/config.json"), &settings)?;
    save_json(
        &out.join("sentence_bert_config.json"),
        &json!({"max_seq_length": model.files.config.default_seq_length}),
    )
}
