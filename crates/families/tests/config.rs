//! Each family's keys, against the `config.json` that transformers saved for it.

use diptych_artifact::EncoderConfig;
use diptych_families::{ConfigError, FAMILIES, Family, find, of_config_json};
use serde_json::{Value, json};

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
        // These are for transformers 4, and the next test reads them alone.
        let is_older = |key: &str| key.starts_with("global_") || key == "local_rope_theta";
        for (key, value) in written.as_object().unwrap().iter().filter(|(key, _)| !is_older(key)) {
            // transformers has several names for the tanh form of GELU.
            let is_synonym = value == "gelu_pytorch_tanh" && saved[key] == "gelu_new";
            assert!(*value == saved[key] || is_synonym, "{}: {key} = {value}", family.name);
        }
    }
}

#[test]
fn modernberts_keys_for_transformers_4_describe_the_same_network() {
    let family = find("modernbert").unwrap();
    let (mut saved, _) = saved_by_transformers(family);
    saved["num_hidden_layers"] = 7.into();
    saved["layer_types"].take();
    saved["rope_parameters"]["full_attention"]["rope_theta"] = 80_000.into();
    let config = family.read_config(&saved).unwrap();
    assert_eq!(config.architecture.local_attention.as_ref().unwrap().layers, [1, 2, 4, 5]);
    let mut written = family.write_config(&config).unwrap();
    written["layer_types"].take();
    written["rope_parameters"].take();
    assert_eq!(family.read_config(&written).unwrap(), config);
}

/// Why a family's `config.json` is refused once it has these `changes`.
fn refusal(model_type: &str, changes: &Value) -> ConfigError {
    let (mut json, _) = saved_by_transformers(find(model_type).unwrap());
    json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    of_config_json(&json).and_then(|family| family.read_config(&json)).expect_err(model_type)
}

#[test]
fn what_is_left_out_is_refused_by_name() {
    let yarn = json!({"rope_type": "yarn"});
    for (model_type, changes, words) in [
        ("deberta-v2", json!({"conv_kernel_size": 3}), "convolution (conv_kernel_size = 3)"),
        ("deberta-v2", json!({"embedding_size": 16}), "projection of the embeddings"),
        ("deberta-v2", json!({"attention_head_size": 4}), "head width"),
        ("deberta-v2", json!({"pos_att_type": "c2p|p2p"}), "other than c2p and p2c"),
        ("deberta-v2", json!({"relative_attention": false}), "without relative_attention"),
        ("deberta-v2", json!({"model_type": "deberta"}), "DeBERTa v1"),
        ("modernbert", json!({"model_type": "modernbert-decoder"}), "a decoder"),
        ("modernbert", json!({"rope_parameters": {"full_attention": yarn}}), "\"yarn\""),
        ("modernbert", json!({"rope_parameters": {"sliding_attention": yarn}}), "\"yarn\""),
        ("modernbert", json!({"rope_scaling": {"type": "linear"}}), "scaling of rotary"),
        ("modernbert", json!({"rope_parameters": yarn}), "\"yarn\""),
        ("modernbert", json!({"rope_scaling": {"rope_theta": 5}}), "both types of layer"),
        ("nomic_bert", json!({"moe_every_n_layers": 2}), "a mixture of experts"),
        ("nomic_bert", json!({"prenorm": true}), "pre-norm"),
        ("nomic_bert", json!({"rotary_emb_interleaved": true}), "interleaved"),
        ("nomic_bert", json!({"rotary_emb_fraction": 0.5}), "part of each head"),
        ("nomic_bert", json!({"rotary_scaling_factor": 2}), "scaling of rotary"),
        ("nomic_bert", json!({"rope_parameters": {"rope_type": "dynamic"}}), "\"dynamic\""),
        ("nomic_bert", json!({"activation_function": "gelu"}), "other than SwiGLU"),
        ("gte", json!({"rope_parameters": yarn}), "\"yarn\""),
        ("gte", json!({"rope_scaling": {"type": "ntk", "mixed_b": 0.6}}), "mixed NTK"),
        ("gte", json!({"layer_norm_type": "rms_norm"}), "RMSNorm"),
        ("mpnet", json!({"relative_attention_num_buckets": 64}), "num_buckets = 64"),
        ("albert", json!({"position_embedding_type": "relative_key"}), "relative_key"),
        ("camembert", json!({"is_decoder": true}), "a decoder (is_decoder = true)"),
        ("bert", json!({"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}), "decoder"),
        ("bert", json!({"model_type": "mixtral", "num_local_experts": 8}), "mixture of experts"),
    ] {
        let error = refusal(model_type, &changes);
        let is_named = matches!(&error, ConfigError::UnsupportedNetwork(it) if it.contains(words));
        assert!(is_named, "{model_type} with {changes}: {error:?}");
    }
}

#[test]
fn sizes_that_describe_no_network_are_refused() {
    for (model_type, changes, words) in [
        ("modernbert", json!({"global_attn_every_n_layers": 0}), "global_attn_every_n_layers"),
        ("modernbert", json!({"num_hidden_layers": 3}), "layer_types has 2 of 3"),
        ("modernbert", json!({"num_hidden_layers": u64::MAX}), "num_layers is"),
        ("modernbert", json!({"local_attention": u64::MAX}), "radius"),
        ("modernbert", json!({"num_attention_heads": 32}), "an even width, not 1"),
        ("modernbert", json!({"num_attention_heads": 0}), "num_heads is 0"),
        ("albert", json!({"num_hidden_groups": 0}), "num_hidden_groups is 0"),
        ("albert", json!({"num_hidden_groups": 3}), "num_hidden_groups is 3"),
        ("albert", json!({"inner_group_num": 0}), "inner_group_num is 0"),
        ("albert", json!({"inner_group_num": u64::MAX}), "num_layers is"),
        ("deberta-v2", json!({"position_buckets": 1}), "position_buckets is 1"),
        ("deberta-v2", json!({"max_relative_positions": 4}), "max_relative_positions is 4"),
        ("deberta-v2", json!({"position_buckets": i64::MAX}), "span of relative positions"),
        ("gte", json!({"rope_scaling": {"type": "ntk"}}), "has no factor"),
        ("nomic_bert", json!({"rope_parameters": {"rope_theta": -1}}), "rotary base is -1"),
    ] {
        let error = refusal(model_type, &changes);
        let is_named = matches!(&error, ConfigError::Invalid(it) if it.contains(words));
        assert!(is_named, "{model_type} with {changes}: {error:?}");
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
    let changes: [(&str, Change); 10] = [
        ("bert", |config| config.embedding_size /= 2),
        ("bert", |config| config.first_position = 2),
        ("bert", |config| config.type_vocab_size = 0),
        ("bert", |config| config.task_vocab_size = 3),
        ("roberta", |config| config.first_position = 0),
        ("distilbert", |config| config.type_vocab_size = 2),
        ("distilbert", |config| config.norm_epsilon = 1e-5),
        ("bert", |config| config.architecture.pre_norm = true),
        ("modernbert", |config| config.architecture.unbiased.contract = false),
        ("albert", |config| config.architecture.shared_layers = None),
    ];
    for (model_type, change) in changes {
        let family = find(model_type).unwrap();
        let (_, mut config) = saved_by_transformers(family);
        change(&mut config);
        assert_eq!(family.write_config(&config), None, "{config:?}");
    }
}

/// A new family starts from another's constant, and must not take over that one's measurements.
#[test]
fn auto_reduces_the_precision_of_only_the_families_that_the_manual_lists() {
    let manual = include_str!("../../../docs/performance.md");
    let listed = |precision: &str| {
        let row = format!("| `{precision}` | ");
        let section =
            manual.split("\n## ").find(|it| it.starts_with("Choosing a precision")).unwrap();
        let row = section.lines().rfind(|line| line.starts_with(&row)).unwrap();
        Vec::from_iter(row.trim_end_matches(" |").rsplit(" | ").next().unwrap().split(", "))
    };
    let names = |is_accurate: fn(&&Family) -> bool| {
        Vec::from_iter(FAMILIES.iter().filter(is_accurate).map(|family| family.name))
    };
    assert_eq!(names(|family| family.accurate_in.int8), listed("int8"));
    assert_eq!(names(|family| family.accurate_in.bf16), listed("bf16"));
}
