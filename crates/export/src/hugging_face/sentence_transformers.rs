//! The files from which sentence-transformers computes an embedding.

use std::path::Path;

use diptych_artifact::{DefaultOutput, Pooling};
use diptych_families::pooling_modes::{self, POOLING_MODES};
use diptych_families::torch_modules;
use serde_json::{Value, json};

use super::json::save_json;
use super::weights;
use crate::error::{Error, Result};
use crate::model::Model;

pub(super) fn write(model: &Model, out: &Path) -> Result<()> {
    let DefaultOutput::SequenceOutput { pooling, normalize } = model.config().default_output else {
        return Ok(());
    };
    if let [head, ..] = &model.config().trained_for[..] {
        log::warn!(
            "this model's encoder was trained for another head ({head:?}), so the embeddings that \
             sentence-transformers makes with it may be much worse than before"
        );
    }
    let mut modules = Vec::new();
    // Lists a module, and gives its folder.
    let mut add = |class: &str| {
        let index = modules.len();
        let path = if index == 0 { String::new() } else { format!("{index}_{class}") };
        let class = format!("sentence_transformers.models.{class}");
        modules.push(json!({"idx": index, "name": index.to_string(), "path": path, "type": class}));
        out.join(path)
    };
    let length = json!({"max_seq_length": model.files.config.default_seq_length});
    save_json(&add("Transformer").join("sentence_bert_config.json"), &length)?;
    save_json(&add("Pooling").join("config.json"), &pooling_settings(model, pooling))?;
    for module in model.network.dense_modules() {
        let (dense, activation) = (&module.linear, module.activation);
        let activation = torch_modules::activation_path(activation).ok_or_else(|| {
            let problem = format!("a Dense module has no activation_function for {activation:?}");
            Error::unsupported(
                problem,
                "export it with --format saved-model (`Format::SavedModel` in Rust)",
            )
        })?;
        let mut settings = json!({
            "in_features": dense.inputs,
            "out_features": dense.outputs,
            "bias": dense.optional_bias().is_some(),
            "activation_function": activation,
        });
        // Older versions of the library refuse the key.
        if module.has_residual {
            settings["use_residual"] = true.into();
        }
        let (dir, source) = (add("Dense"), model.encoder.weights()?);
        save_json(&dir.join("config.json"), &settings)?;
        weights::save(&dir.join("model.safetensors"), &[(source, module.weights())])?;
    }
    if normalize {
        add("Normalize");
    }
    save_json(&out.join("modules.json"), &modules.into())?;

    let embedding = &model.config().embedding;
    if !embedding.is_empty() {
        let settings = json!({
            "prompts": embedding.prompts,
            "default_prompt_name": embedding.default_prompt_name,
            "similarity_fn_name": embedding.similarity_fn_name,
            "truncate_dim": embedding.truncate_dim,
        });
        save_json(&out.join("config_sentence_transformers.json"), &settings)?;
    }
    Ok(())
}

/// Warns if the model has embeddings of its own, which a checkpoint with a task's head leaves out.
pub(super) fn warn_if_left_out(model: &Model) {
    let (config, plain) = (
        model.config(),
        DefaultOutput::SequenceOutput { pooling: Pooling::Mean, normalize: false },
    );
    let has_own = ![plain, DefaultOutput::PooledOutput].contains(&config.default_output)
        || !config.embedding.is_empty();
    if has_own && config.trained_for.is_empty() {
        log::warn!(
            "a checkpoint with a head has no modules.json, so it leaves out the pooling, prompts and truncate_dim of \
             the model's embeddings; --no-head (`Exporter::heads` in Rust) exports those"
        );
    }
}

fn pooling_settings(model: &Model, pooling: Pooling) -> Value {
    let mut settings = json!({"word_embedding_dimension": model.config().hidden_size});
    let poolings = [&pooling].into_iter().chain(&model.config().embedding.more_poolings);
    let indices = Vec::from_iter(poolings.map(|&pooling| pooling_modes::index_of(pooling)));
    // Every version of the library reads the flags, but they cannot give another order.
    if indices.is_sorted_by(|earlier, later| earlier < later) {
        for (index, mode) in POOLING_MODES.iter().enumerate() {
            // The first versions know only the first four.
            if index < 4 || indices.contains(&index) {
                settings[mode.flag] = indices.contains(&index).into();
            }
        }
    } else {
        settings["pooling_mode"] = indices.iter().map(|&index| POOLING_MODES[index].name).collect();
    }
    if model.config().embedding.excludes_prompt {
        settings["include_prompt"] = false.into();
    }
    settings
}
