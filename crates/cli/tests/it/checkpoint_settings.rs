//! The settings in a checkpoint's own files are honoured, or a warning or a refusal names them.

mod ranking;
mod recorded;
mod released;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_close, lend_runtime, numbers};
use recorded::{Case, add_members, add_tensors};

#[test]
fn type_ids_reach_the_model_only_if_the_tokenizer_passes_them() {
    Case::check_with_export("no type ids");
    let case = Case::check_with_export("generic tokenizer");
    add_members(
        &case.sandbox,
        "checkpoint/config.json",
        &json!({"transformers_version": "4.40.0"}),
    );
    assert!(case.check("checkpoint", &[]).contains("model_input_names"));
    // An embedder is given no pairs, so their type ids need no warning.
    case.sandbox.write("checkpoint/sentence_bert_config.json", r#"{"max_seq_length": 16}"#);
    assert_eq!(case.sandbox.run("encode snow --model checkpoint", &[]).succeeds().stderr, "");
}

#[test]
fn the_odd_token_of_a_cut_pair_goes_to_the_longer_text_or_else_the_second() {
    Case::check_with_export("odd token");
}

#[test]
fn a_tokenizer_that_truncates_on_the_left_keeps_the_ends_of_texts() {
    Case::check_with_export("left truncation");
}

#[test]
fn a_saved_prompt_goes_before_each_text_and_is_pooled_as_the_model_says() {
    Case::check_with_export("default prompt");
    for mode in ["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"] {
        Case::check_with_export(&format!("{mode} without the prompt"));
    }
}

#[test]
fn a_prompt_is_chosen_by_its_name_or_given_as_text() {
    Case::new("given prompt").check("checkpoint", &["--prompt", "Oslo: "]);
    Case::new("no prompt").check("checkpoint", &["--prompt", ""]);
    let case = Case::new("named prompt");
    case.check("checkpoint", &["--prompt-name", "passage"]);

    let encode = |words: &str| case.sandbox.run(&format!("encode snow --model {words}"), &[]);
    let run = encode("checkpoint --prompt-name title");
    assert!(run.code != Some(0) && run.stderr.contains(r#""passage", "query""#), "{run:?}");
    let run = encode("checkpoint --seq-length 4 --prompt town,town");
    assert!(run.code != Some(0) && run.stderr.contains("leaves no room"), "{run:?}");
    assert!(encode("model --prompt-name query").succeeds().stderr.contains("saves no prompts"));
}

#[test]
fn embeddings_keep_their_first_dimensions_and_are_not_normalized_again() {
    Case::check_with_export("saved dimensions");
    let case = Case::new("given dimensions");
    case.check("checkpoint", &["--dimensions", "11"]);
    let run = case.sandbox.run("encode snow --model checkpoint --dimensions 33", &[]);
    assert!(run.code != Some(0) && run.stderr.contains("1 to 32"), "{run:?}");
}

#[test]
fn a_length_is_found_wherever_sentence_transformers_keeps_it() {
    Case::check_with_export("length in a call");
    Case::check_with_export("length in an older file");
}

#[test]
fn a_length_may_exceed_the_positions_of_an_encoder_that_has_no_table_of_them() {
    Case::check_with_export("nomic_bert beyond its positions");
    Case::check_with_export("deberta-v2 beyond its positions");
}

#[test]
fn the_first_module_may_have_a_folder_and_override_the_checkpoints_settings() {
    let case = Case::check_with_export("subfolder");
    case.sandbox.run("tokenize snow --model checkpoint", &[]).succeeds();
    Case::check_with_export("overrides");
}

#[test]
fn a_size_that_the_config_leaves_out_is_that_of_the_familys_class() {
    let sandbox = Sandbox::new().with_family("bert");
    let table = json!({"shape": [30522, 32], "values": Vec::from_iter((0..9000).map(|at| at % 7))});
    add_tensors(
        &sandbox,
        "bert/model.safetensors",
        &json!({"bert.embeddings.word_embeddings.weight": table}),
    );
    add_members(&sandbox, "bert/config.json", &json!({"vocab_size": 30522}));
    let expected = sandbox.run("encode snow --model bert", &[]).json();
    let mut config = sandbox.json("bert/config.json");
    config.as_object_mut().unwrap().remove("vocab_size");
    sandbox.write("bert/config.json", config.to_string());
    assert_eq!(sandbox.run("encode snow --model bert", &[]).json(), expected);
}

#[test]
fn dense_modules_follow_the_pooling_and_survive_both_exports() {
    let case = Case::check_with_export("dense layers");
    let run = case.sandbox.run("export checkpoint --format saved-model --out pair", &[]).succeeds();
    assert!(
        run.stderr.contains("default_prompt_name") && run.stderr.contains("include_prompt"),
        "{run:?}"
    );
    case.check("pair", &[]);
    let run = case.sandbox.run("export checkpoint --format hf --out headed", &[]).succeeds();
    assert!(run.stderr.contains("no modules.json"), "{run:?}");
}

#[test]
fn poolings_are_concatenated_in_their_order_and_dense_modules_may_be_residual() {
    Case::check_with_export("weightedmean");
    Case::check_with_export("lasttoken");
    for name in ["several poolings", "residual dense layers"] {
        let case = Case::check_with_export(name);
        case.sandbox.run("export checkpoint --format saved-model --out pair", &[]).succeeds();
        case.check("pair", &[]);
    }
}

#[test]
fn a_compiled_engine_pools_without_the_prompt_too() {
    for (name, engine) in [
        ("dense layers", "--engine pjrt"),
        ("cls without the prompt", "--engine pjrt"),
        ("max without the prompt", "--engine pjrt"),
        ("residual dense layers", "--engine pjrt"),
        ("residual dense layers", "--engine tensorflow"),
    ] {
        let case = Case::new(name);
        let words = format!("encode --model checkpoint --input texts.jsonl {engine}");
        let mut command = case.sandbox.command(&words, &[]);
        lend_runtime(&mut command, engine);
        let found = Run::of(&mut command).json().into_iter().map(|mut line| line["default"].take());
        assert_close(&found.collect(), &case.recorded["expected"]);
    }
}

#[test]
fn a_cross_encoder_is_a_matcher_with_its_activation_wherever_that_was_saved() {
    let names = [
        "sigmoid in version 3",
        "sigmoid in version 4",
        "sigmoid in version 6",
        "tanh in version 6",
        "logit in version 6",
    ];
    for name in names {
        let Case { sandbox, recorded } = Case::check_with_export(name);
        let [query, text] = [0, 1].map(|side| recorded["texts"][0][side].as_str().unwrap());
        let ranked =
            sandbox.run("rank --model checkpoint --head match --query", &[query, text]).json();
        assert_close(&ranked[0]["score"], &recorded["expected"][0]);
    }
}

#[test]
fn dropout_rates_are_kept_on_export() {
    for (family, rates) in [
        ("distilbert", json!({"dropout": 0.25, "seq_classif_dropout": 0.375, "qa_dropout": 0.5})),
        ("roberta", json!({"hidden_dropout_prob": 0.25, "classifier_dropout": 0.375})),
    ] {
        let sandbox = Sandbox::new().with_family(family);
        add_members(&sandbox, &format!("{family}/config.json"), &rates);
        sandbox.run("export --format hf --out hf", &[family]).succeeds();
        let config = sandbox.json("hf/config.json");
        assert!(
            rates.as_object().unwrap().iter().all(|(key, rate)| config[key] == *rate),
            "{config}"
        );
    }
}

#[test]
fn training_drops_out_at_the_heads_own_rate_unless_the_job_sets_one() {
    let sandbox = Sandbox::new().with_family("distilbert").with_questions();
    let rates = json!({"dropout": 0, "attention_dropout": 0, "qa_dropout": 0.5});
    add_members(&sandbox, "distilbert/config.json", &rates);
    let job = "qa --model distilbert --train train.jsonl --num-layers 1 --max-seq-length 32 --batch-size 4 \
               --max-steps 6 --learning-rate 1e-9 --log-steps 1 --freeze-encoder";
    let [own, none] = [("own", ""), ("none", "--dropout 0")].map(|(out, flag)| {
        sandbox.train(&format!("{job} {flag} --out {out}")).succeeds();
        Vec::from_iter(sandbox.log(out).iter().map(|entry| entry["loss"].as_f64().unwrap()))
    });
    // The head hardly moves, so only the masks differ. One batch's masks may happen to change its loss little.
    let gap = own.iter().zip(&none).map(|(own, none)| (own - none).abs()).sum::<f64>() / 6.0;
    assert!(gap > 1e-2, "{own:?} and {none:?}");
    // A frozen encoder gives the embeddings that it gave before.
    assert_eq!(sandbox.run("encode snow --model own/model", &[]).succeeds().stderr, "");
}

#[test]
fn the_casing_that_is_given_overrides_the_tokenizers_files() {
    let case = Case::new("lower case");
    let run = case.sandbox.run("tokenize --model checkpoint --input texts.jsonl", &[]).succeeds();
    assert!(run.stderr.contains("--casing uncased"), "{run:?}");
    case.sandbox.run("import checkpoint --casing uncased --out uncased", &[]).succeeds();
    assert_eq!(case.check("uncased", &[]), "");
}

#[test]
fn special_tokens_in_a_text_draw_a_warning_unless_they_are_kept_as_text() {
    const FLAG: &str = "--split-special-tokens";
    for family in ["bert", "roberta", "xlm-roberta"] {
        let case = Case::new(&format!("whole {family}"));
        assert_eq!(case.check("checkpoint", &[]).matches(FLAG).count(), 1);
        let run = case.sandbox.run("tokenize --model checkpoint --input texts.jsonl", &[FLAG]);
        let control = ["[SEP]", "[CLS]", "<s>", "</s>", "<mask>"].map(Value::from);
        let is_text = |line: &Value| {
            !control.iter().any(|token| line["tokens"].as_array().unwrap().contains(token))
        };
        assert!(run.stderr.is_empty() && run.json().iter().all(is_text));
    }
    for family in ["bert", "roberta"] {
        let case = Case::new(&format!("split {family}"));
        case.check("checkpoint", &[FLAG]);
        let encode = |flags: &[&str]| {
            case.sandbox.run("encode --model checkpoint --input texts.jsonl", flags).json()
        };
        let (whole, split) = (encode(&[]), encode(&[FLAG]));
        add_members(
            &case.sandbox,
            "checkpoint/tokenizer_config.json",
            &json!({"split_special_tokens": true}),
        );
        assert_eq!(case.check("checkpoint", &[]), "");
        assert!(encode(&[]) == split && split != whole);
    }
}

#[test]
fn a_trained_model_keeps_its_settings_and_warns_that_its_encoder_changed() {
    let Case { sandbox, .. } = Case::new("dense layers");
    sandbox.write("pairs.csv", "text_a,text_b,label\nthe ferry,a boat,1\nsnow,the town,0\n");
    let job = "match --model checkpoint --train pairs.csv --num-layers 1 --max-seq-length 16 --max-steps 1";
    sandbox.train(&format!("{job} --out run")).succeeds();
    let run = sandbox.run("encode snow --model run/model", &[]).succeeds();
    assert!(run.stderr.contains("trained for another head (\"match\")"), "{run:?}");
    assert_eq!(numbers(&run.json()[0]["default"]).len(), 7);
    sandbox.run("export run/model --format hf --no-head --out hf", &[]).succeeds();
    assert_eq!(
        sandbox.json("hf/config_sentence_transformers.json")["default_prompt_name"],
        "query"
    );
}

#[test]
fn a_trained_model_remembers_to_keep_special_tokens_as_text() {
    let case = Case::new("split bert");
    case.sandbox.write("moods.csv", "text,label\nthe [SEP] ferry,calm\nsnow,cold\n");
    let job = "classify --model checkpoint --train moods.csv --max-steps 0 --split-special-tokens --out run";
    assert!(!case.sandbox.train(job).succeeds().stderr.contains("special token"));
    case.check("run/model", &[]);
    case.sandbox.run("export run/model --format hf --out hf", &[]).succeeds();
    case.check("hf", &[]);
}

#[test]
fn a_setting_that_is_not_followed_is_named_at_each_use() {
    let module = "sentence_bert_config.json";
    for (file, members, key) in [
        ("config.json", json!({"auto_map": {"AutoModel": "own.Model"}}), "auto_map"),
        ("adapter_config.json", json!({"peft_type": "LORA"}), "adapter_config.json"),
        ("tokenizer_config.json", json!({"padding_side": "left"}), "padding_side"),
        ("tokenizer_config.json", json!({"model_input_names": ["input_ids"]}), "model_input_names"),
        (module, json!({"query_length": 8}), "query_length"),
        (module, json!({"model_args": {"dtype": "float16"}}), "model_kwargs.dtype"),
        (module, json!({"processing_kwargs": {"text": {"truncation": false}}}), "truncation"),
        (
            module,
            json!({"processing_kwargs": {"common": {"add_special_tokens": false}}}),
            "add_special_tokens",
        ),
    ] {
        let Case { sandbox, .. } = Case::new("default prompt");
        add_members(&sandbox, &format!("checkpoint/{file}"), &members);
        for words in [
            "encode snow --model checkpoint",
            "encode snow --model checkpoint",
            "import checkpoint --out own",
        ] {
            let run = sandbox.run(words, &[]).succeeds();
            let warnings =
                Vec::from_iter(run.stderr.lines().filter(|line| line.starts_with("warning: ")));
            assert!(warnings.len() == 1 && warnings[0].contains(key), "{run:?}");
        }
    }
}

#[test]
fn half_precision_is_named_only_when_the_model_is_converted() {
    let sandbox = Sandbox::new().with_family("bert");
    add_members(&sandbox, "bert/config.json", &json!({"dtype": "bfloat16"}));
    let stderr = |words| sandbox.run(words, &[]).succeeds().stderr;
    assert!(stderr("encode snow --model bert").contains("dtype"));
    assert_eq!(stderr("encode snow --model bert"), "");
    assert!(stderr("import bert --out own").contains("dtype"));
}

#[test]
fn an_untrained_pooler_is_named_only_where_the_result_comes_from_it() {
    let sandbox = Sandbox::new().with_family("bert");
    let zeros = json!({"bert.pooler.dense.bias": {"shape": [32], "values": []}});
    add_tensors(&sandbox, "bert/model.safetensors", &zeros);
    for (words, count) in [
        ("encode snow --model bert", 1),
        ("encode snow --model bert --output sequence_output", 0),
        ("tokenize snow --model bert", 0),
        ("encode snow --model bert --output pooled_output", 1),
        ("import bert --out own", 1),
        ("encode snow --model own", 1),
    ] {
        let run = sandbox.run(words, &[]).succeeds();
        assert_eq!(run.stderr.matches("never trained").count(), count, "{words}: {run:?}");
    }
}

#[test]
fn a_setting_that_asks_for_another_network_is_refused_by_name() {
    let module = "sentence_bert_config.json";
    for (file, key, value) in [
        ("config.json", "is_causal", json!(true)),
        ("config.json", "transformers_weights", json!("other.safetensors")),
        ("tokenizer_config.json", "truncation_side", json!("middle")),
        (module, "transformer_task", json!("fill-mask")),
        (module, "tokenizer_name_or_path", json!("other")),
        (
            module,
            "modality_config",
            json!({"text": {"method": "forward", "method_output_name": "pooler_output"}}),
        ),
        ("1_Pooling/config.json", "pooling_mode", json!(["cls", "median"])),
        ("2_Dense/config.json", "activation_function", json!("torch.nn.modules.activation.Mish")),
        ("config_sentence_transformers.json", "model_type", json!("SparseEncoder")),
        ("config_sentence_transformers.json", "truncate_dim", json!(0)),
        ("config_sentence_transformers.json", "default_prompt_name", json!("title")),
    ] {
        let Case { sandbox, .. } = Case::new("dense layers");
        add_members(&sandbox, &format!("checkpoint/{file}"), &json!({key: value}));
        sandbox.run("encode snow --model checkpoint", &[]).fails(1, &[file, key]);
    }
}
