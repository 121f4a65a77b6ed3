use std::collections::BTreeMap;

use serde_json::json;

use super::sandbox;
use crate::sandbox::{Sandbox, assert_close};

const JOB: &str = "classify --model bert --train topics.tsv --lora-rank 2 --max-steps 4 --learning-rate 1e-2 --overwrite";

fn tensors(sandbox: &Sandbox, file: &str) -> BTreeMap<String, Vec<u8>> {
    let bytes = sandbox.read(file);
    let all = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
    all.into_iter().map(|(name, tensor)| (name, tensor.data().to_vec())).collect()
}

#[test]
fn frozen_weights_keep_their_bits_and_stay_out_of_checkpoints() {
    let sandbox = sandbox().with_family("bert");
    sandbox.run("import bert --out base", &[]).succeeds();
    let dev = sandbox
        .train(&format!("{JOB} --dev topics.tsv --eval-steps 0 --test topics.tsv --out run"))
        .json()
        .remove(0);
    let [base, merged] = ["base", "run/model"]
        .map(|model| tensors(&sandbox, &format!("{model}/encoder/weights.safetensors")));
    let changed = Vec::from_iter(base.keys().filter(|name| base[*name] != merged[*name]));
    assert_eq!(changed, ["layers.0.attention.qkv.weight", "layers.1.attention.qkv.weight"]);
    let saved = tensors(&sandbox, "run/checkpoints/step-4/weights.safetensors");
    assert!(
        saved.keys().all(|name| name.contains("lora_") || name.contains("classifier")),
        "{:?}",
        saved.keys()
    );

    // The dev loss is that of the adapters as they are, and the saved model has them merged.
    let again = sandbox.train("classify --model run/model --train topics.tsv --dev topics.tsv --max-steps 0 --out again").json();
    assert_close(&again[0]["dev"]["loss"], &dev["dev"]["loss"]);
}

#[test]
fn adapters_train_alike_on_every_engine() {
    let sandbox = sandbox().with_family("bert");
    let job = format!(
        "{JOB} --lora-dropout 0.2 --lora-targets all --max-seq-length 16 --adam-epsilon 1e-4 --log-steps 1"
    );
    sandbox.train(&format!("{job} --out native")).succeeds();
    sandbox.train(&format!("{job} --engine tensorflow --out run")).succeeds();
    sandbox.assert_same_job("run", "native");
}

#[test]
fn an_exported_adapter_loads_by_itself_and_only_on_its_own_base() {
    let sandbox = sandbox().with_family("bert").with_family("distilbert");
    sandbox.train(&format!("{JOB} --out run")).succeeds();
    sandbox.run("export run/model --format peft --out adapter", &[]).succeeds();
    let predict =
        |model: &str| sandbox.run(&format!("predict --model {model} --input texts.txt"), &[]);
    assert_eq!(predict("adapter").json(), predict("run/model").json());
    assert_eq!(
        sandbox.run("tokenize --model adapter ferry", &[]).json(),
        sandbox.run("tokenize --model bert ferry", &[]).json()
    );

    // The merged model has the base's shapes, but not its weights.
    sandbox.run("export run/model --format hf --out merged", &[]).succeeds();
    for (base, phrase) in [
        ("merged", "other weights"),
        ("distilbert", "the base has no"),
        ("model", "--format hf"),
        ("adapter", "itself"),
    ] {
        sandbox
            .run(&format!("import adapter --base {base} --out other"), &[])
            .fails(1, &["does not fit its base", phrase]);
    }
    let mut settings = sandbox.json("adapter/adapter_config.json");
    settings["base_model_name_or_path"] = json!("merged");
    sandbox.write("adapter/adapter_config.json", settings.to_string());
    sandbox
        .train("classify --model adapter --train topics.tsv --out next")
        .fails(1, &["does not fit its base"]);
    assert_eq!(sandbox.log_length("next"), 0);
    sandbox.run("import adapter --base bert --out other", &[]).succeeds();
    assert_eq!(predict("other").json(), predict("run/model").json());

    // PEFT would apply a second adapter to the first one's base, and leave the first out.
    sandbox.train(&format!("{JOB} --model other --out second")).succeeds();
    let export = sandbox.run("export second/model --format peft --out stacked", &[]).succeeds();
    assert!(export.stderr.contains("not a plain checkpoint"), "{export:?}");
    assert!(sandbox.json("stacked/adapter_config.json")["base_model_name_or_path"].is_null());

    sandbox.run("import bert --base bert --out none", &[]).fails(1, &["--base"]);
    sandbox.run("export model --format peft --out none", &[]).fails(1, &["no LoRA adapter"]);
    sandbox
        .train("classify --model bert --train topics.tsv --lora-alpha 4 --out none")
        .fails(2, &["lora"]);
}
