//! Each family's keys, against the `config.json` that transformers saved for it.

use diptych_artifact::EncoderConfig;
use diptych_families::{FAMILIES, Family, find, of_config_json};
use serde_json::Value;

fn saved_by_transformers(family: &Family) -> (Value, EncoderConfig) {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/families");
    let text = std::fs::read(format!("{fixtures}/{}/config.json", family.model_type)).unwrap();
    let json = serde_json::from_slice(&text).unwrap();
    let config = family.read_config(&json).unwrap();
    (json, config)
}

#[test]
fn a_family_writes_the_keys_and_values_that_transformers_saved() {
    for family in FAMILIES {
        let (saved, config) = saved_by_transformers(family);
        let written = family.write_config(&config).unwrap();
        for (key, value) in written.as_object().unwrap() {
            // transformers has several names for the tanh form of GELU.
            let is_synonym = value == "gelu_pytorch_tanh" && saved[key] == "gelu_new";
            assert!(*value == saved[key] || is_synonym, "{}: {key} = {value}", family.name);
        }
    }
}

#[test]
fn a_family_is_known_by_its_class_alone() {
    for family in FAMILIES {
        let (mut saved, _) = saved_by_transformers(family);
        saved["model_type"].take();
        assert_eq!(of_config_json(&saved).unwrap().model_type, family.model_type);
    }
}

#[test]
fn a_family_writes_no_config_for_layers_that_its_class_lacks() {
    type Change = fn(&mut EncoderConfig);
    let changes: [(&str, Change); 7] = [
        ("bert", |config| config.embedding_size /= 2),
        ("bert", |config| config.first_position = 2),
        ("bert", |config| config.type_vocab_size = 0),
        ("bert", |config| config.task_vocab_size = 3),
        ("roberta", |config| config.first_position = 0),
        ("distilbert", |config| config.type_vocab_size = 2),
        ("distilbert", |config| config.norm_epsilon = 1e-5),
    ];
    for (model_type, change) in changes {
        let family = find(model_type).unwrap();
        let (_, mut config) = saved_by_transformers(family);
        change(&mut config);
        assert_eq!(family.write_config(&config), None, "{config:?}");
    }
}
