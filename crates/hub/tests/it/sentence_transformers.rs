use diptych_artifact::{DefaultOutput, Pooling};
use diptych_hub::Error;
use serde_json::{Value, json};

use crate::support::*;

const OLD: &str = "sentence_transformers.models";
const NEW: &str = "sentence_transformers.sentence_transformer.modules.pooling";
const POOLED: &[&str] = &["Transformer", "Pooling"];
const NORMALIZED: &[&str] = &["Transformer", "Pooling", "Normalize"];

fn default_output(package: &str, classes: &[&str], pooling: Value) -> Result<DefaultOutput, Error> {
    let sandbox = Sandbox::new();
    let checkpoint = sandbox.checkpoint("bert");
    let module = |(index, class): (usize, &&str)| {
        let path = if index == 0 { String::new() } else { format!("{index}_{class}") };
        json!({"idx": index, "path": path, "type": format!("{package}.{class}")})
    };
    let modules: Value = classes.iter().enumerate().map(module).collect();
    write(&checkpoint.join("modules.json"), modules.to_string());
    if !pooling.is_null() {
        write(&checkpoint.join("1_Pooling/config.json"), pooling.to_string());
    }
    Ok(sandbox.encoder_config(&checkpoint)?.default_output)
}

#[test]
fn default_follows_the_modules_in_both_layouts() {
    for (flag, mode, pooling) in [
        ("pooling_mode_cls_token", "cls", Pooling::First),
        ("pooling_mode_mean_tokens", "mean", Pooling::Mean),
        ("pooling_mode_max_tokens", "max", Pooling::Max),
        ("pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens", Pooling::MeanSqrtLength),
        ("pooling_mode_weightedmean_tokens", "weightedmean", Pooling::WeightedMean),
        ("pooling_mode_lasttoken", "lasttoken", Pooling::Last),
    ] {
        let old =
            default_output(OLD, NORMALIZED, json!({"pooling_mode_lasttoken": false, flag: true}));
        assert_eq!(old.unwrap(), DefaultOutput::SequenceOutput { pooling, normalize: true });
        let new = default_output(NEW, POOLED, json!({"pooling_mode": mode}));
        assert_eq!(new.unwrap(), DefaultOutput::SequenceOutput { pooling, normalize: false });
    }
    let cross_encoder = default_output(NEW, &["Transformer"], Value::Null);
    assert_eq!(cross_encoder.unwrap(), DefaultOutput::PooledOutput);
}

#[test]
fn modules_that_would_give_other_embeddings_are_refused() {
    let mode = |mode: Value| json!({"pooling_mode": mode});
    let late_dense = ["Transformer", "Pooling", "Normalize", "Dense"];
    assert_refused(default_output(OLD, &late_dense, json!({})), &["models.Dense"]);
    assert_refused(default_output("custom", POOLED, json!({})), &["custom.Transformer"]);
    assert_refused(default_output(NEW, POOLED, mode(json!("median"))), &["median"]);
    assert_refused(default_output(NEW, POOLED, mode(json!(["cls", 3]))), &["pooling_mode = 3"]);
    assert_refused(default_output(OLD, POOLED, Value::Null), &["1_Pooling", "missing"]);
}
