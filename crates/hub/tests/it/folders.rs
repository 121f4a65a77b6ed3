//! Folders in Diptych's own format, and `inspect`.

use std::fs;

use crate::support::*;

#[test]
fn the_model_of_format_version_1_opens_and_imports_to_the_same_bytes() {
    let sandbox = Sandbox::new();
    let model = load(&sandbox.hub(), saved_v1()).unwrap();
    assert_eq!(model.head_names(), ["qa"]);
    assert_eq!(model.encoder().unwrap().encoder_config().unwrap().max_seq_length(), 512);
    for source in [fixture("bert"), saved_v1()] {
        assert_is_v1(&sandbox.folder(&sandbox.import(&source, None).unwrap()));
    }
    assert_eq!(sandbox.hub().cached_models().unwrap(), []);
}

#[test]
fn the_model_of_format_version_2_imports_to_the_same_bytes() {
    let (sandbox, saved) = (Sandbox::new(), saved_v1().with_file_name("v2"));
    let mut parts = read_tree(&saved);
    parts.retain(|name, _| name.contains('/'));
    for source in [fixture("modernbert"), saved] {
        assert!(sandbox.import(&source, None).unwrap() == parts, "{}", source.display());
    }
}

#[test]
fn each_part_loads_alone() {
    let hub = Sandbox::new().hub();
    let resolve = |place| hub.resolve(saved_v1().join(place)).unwrap();
    assert_eq!(resolve("preprocessor").preprocessor().unwrap().kind(), "preprocessor");
    assert_eq!(resolve("encoder").encoder().unwrap().kind(), "encoder");
    assert_eq!(resolve("heads/qa").head("qa").unwrap().kind(), "span");
    assert_refused(resolve("encoder").preprocessor(), &["no preprocessor", "whole model"]);
    assert_refused(resolve(".").head("tags"), &["no heads/tags", "heads/qa"]);
}

#[test]
fn damage_names_the_file_and_spares_the_other_parts() {
    for name in ["manifest.json", "weights.safetensors"] {
        for damage in DAMAGE {
            let sandbox = Sandbox::new();
            let dir = sandbox.folder(&read_tree(&saved_v1()));
            let file = dir.join("encoder").join(name);
            damage(&file);
            for handle in [&dir, &dir.join("encoder")] {
                let encoder = sandbox.hub().resolve(handle).unwrap().encoder();
                assert_refused(encoder, &[file.to_str().unwrap(), "damaged"]);
            }
            assert_refused(sandbox.import(&dir, None), &[name, "damaged"]);
            sandbox.hub().preprocessor(&dir).unwrap();
        }
    }
}

#[test]
fn a_newer_format_asks_for_an_upgrade() {
    let sandbox = Sandbox::new();
    let dir = sandbox.folder(&read_tree(&saved_v1()));
    let manifest = dir.join("encoder/manifest.json");
    let text = fs::read_to_string(&manifest).unwrap();
    write(&manifest, text.replace("\"format_version\": 1", "\"format_version\": 7"));
    assert_refused(load(&sandbox.hub(), &dir), &["format version 7", "upgrade"]);
}

#[test]
fn what_is_not_a_model_is_explained() {
    let sandbox = Sandbox::new();
    let hub = sandbox.hub().offline(true);
    write(&sandbox.path("models/reader/tfhub_module.pb"), "");
    let suggestion = format!("did you mean {}?", sandbox.path("models/reader").display());
    assert_refused(hub.resolve(sandbox.path("modles/raeder")), &[&suggestion]);
    assert_refused(hub.resolve("my-model"), &["no such file", "org/name"]);
    assert_refused(hub.resolve("models/gone.tar.gz"), &["no such file"]);
    assert_refused(hub.resolve(""), &["no such file"]);
    assert_refused(hub.resolve(sandbox.path("models")), &["no config.json"]);
    assert_refused(hub.resolve(sandbox.path("models/reader")), &["TensorFlow"]);
    assert_refused(hub.resolve(fixture("bert").join(WEIGHTS)), &["model's folder"]);
    assert_refused(hub.import(saved_v1(), None, sandbox.path("models")), &["already exists"]);
}

#[test]
fn inspection_lists_parts_signatures_and_variables() {
    let inspection = Sandbox::new().hub().inspect(saved_v1()).unwrap();
    assert_eq!(inspection.problems().count(), 0);
    let text = inspection.to_string();
    for line in ["heads/qa: digests hold", "default: f32 [batch, 32]", "span.weight: [2, 32]"] {
        assert!(text.contains(line), "{text}");
    }
    let json = serde_json::to_value(&inspection).unwrap();
    assert_eq!(json["parts"][0]["manifest"]["outputs"][0]["name"], "input_word_ids");
    assert_eq!(json["parts"][1]["variables"][0]["name"], "embeddings.word.weight");
}

#[test]
fn inspection_reports_all_damage_and_what_is_left() {
    let sandbox = Sandbox::new();
    let dir = sandbox.folder(&read_tree(&saved_v1()));
    alter(&dir.join("encoder/weights.safetensors"));
    delete(&dir.join("heads/qa/manifest.json"));
    let inspection = sandbox.hub().inspect(&dir).unwrap();
    let json = serde_json::to_value(&inspection).unwrap();
    let summarize = |part: &serde_json::Value| {
        (part["digests_hold"].as_bool().unwrap(), part["variables"].as_array().unwrap().len())
    };
    let summary: Vec<_> = json["parts"].as_array().unwrap().iter().map(summarize).collect();
    assert_eq!(summary, [(true, 0), (false, 31), (false, 2)]);
    let problems: Vec<_> = inspection.problems().collect();
    assert!(problems[0].contains("weights.safetensors") && problems[1].contains("manifest.json"));
}
