use std::fs;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use diptych_hub::Hub;

use crate::mock::{COMMIT, Fault, Mock, REPO, git_sha1, sha256};
use crate::support::*;

/// A hub that has the `bert` fixture, and a client of it with empty caches.
pub fn bert_hub() -> (Sandbox, Mock, Hub) {
    let (sandbox, mock) = (Sandbox::new(), Mock::serve(read_tree(&fixture("bert"))));
    let hub = sandbox.hub().endpoint(&mock.url, None);
    (sandbox, mock, hub)
}

fn half_of_weights() -> usize {
    fs::read(fixture("bert").join(WEIGHTS)).unwrap().len() / 2
}

#[test]
fn a_cached_model_loads_and_imports_with_no_request() {
    let (sandbox, mock, hub) = bert_hub();
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert_eq!(mock.take_downloads(), [0]);

    load(&hub, REPO).unwrap();
    load(&hub, format!("{REPO}@main")).unwrap();
    load(&hub.clone().offline(true), REPO).unwrap();
    hub.preprocessor(REPO).unwrap();
    hub.import(REPO, None, sandbox.path("out")).unwrap();
    assert_is_v1(&sandbox.path("out"));
    assert_eq!(mock.take_requests().len(), 0);
}

#[test]
fn every_file_comes_from_the_commit_that_the_revision_first_named() {
    let (_sandbox, mock, hub) = bert_hub();
    load(&hub, format!("{REPO}@refs/pr/1")).unwrap();
    let requests = mock.take_requests();
    assert_eq!(requests[0].path, format!("/{REPO}/resolve/refs%2Fpr%2F1/config.json"));
    assert!(requests[1..].iter().all(|request| request.path.contains(COMMIT)));
}

#[test]
fn a_sharded_model_downloads() {
    let (sandbox, mock, hub) = bert_hub();
    let checkpoint = sandbox.checkpoint("bert");
    shard(&checkpoint);
    mock.state().files = read_tree(&checkpoint);
    assert_is_v1(load(&hub, REPO).unwrap().dir());
}

#[test]
fn a_preprocessor_needs_no_weights() {
    let (_sandbox, mock, hub) = bert_hub();
    assert_eq!(hub.preprocessor(REPO).unwrap().kind(), "preprocessor");
    assert!(mock.take_requests().iter().all(|request| !request.path.contains("safetensors")));

    load(&hub, REPO).unwrap();
    assert!(mock.take_requests().iter().all(|request| !request.path.contains("vocab")));
}

#[test]
fn an_unsupported_model_is_refused_before_its_weights_come_and_is_looked_at_afresh() {
    let (sandbox, mock, hub) = bert_hub();
    let checkpoint = sandbox.checkpoint("bert");
    set_config(&checkpoint, "model_type", "longformer".into());
    mock.state().files = read_tree(&checkpoint);
    assert_refused(load(&hub, REPO), &["longformer"]);
    assert!(mock.take_downloads().is_empty());

    mock.state().files = read_tree(&fixture("bert"));
    assert_is_v1(load(&hub, REPO).unwrap().dir());
}

#[test]
fn a_download_recovers_from_each_passing_fault() {
    let half = half_of_weights();
    for (faults, offsets) in [
        (vec![Fault::HangUpHalfway], vec![0, half]),
        (vec![Fault::HangUpHalfway, Fault::IgnoreRange], vec![0, half]),
        (vec![Fault::HangUpHalfway, Fault::Status(416)], vec![0, half, 0]),
        (vec![Fault::Status(503), Fault::Status(429)], vec![0, 0, 0]),
        (vec![Fault::FlipAByte], vec![0, 0]),
    ] {
        let (_sandbox, mock, hub) = bert_hub();
        mock.fail(faults);
        assert_is_v1(load(&hub, REPO).unwrap().dir());
        assert_eq!(mock.take_downloads(), offsets);
    }
}

#[test]
fn a_download_goes_on_as_long_as_it_advances() {
    let (_sandbox, mock, hub) = bert_hub();
    mock.fail([Fault::HangUpHalfway; 10]);
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert_eq!(mock.take_downloads().len(), 11);
}

#[test]
fn a_silent_server_is_given_up_on_and_asked_for_the_rest() {
    let (_sandbox, mock, hub) = bert_hub();
    mock.fail([Fault::StallHalfway]);
    let hub = hub.timeout(Duration::from_millis(500));
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert!(mock.take_downloads().contains(&half_of_weights()));
}

#[test]
fn a_later_load_carries_on_an_abandoned_download() {
    let (_sandbox, mock, hub) = bert_hub();
    mock.fail([Fault::HangUpHalfway].into_iter().chain([Fault::Status(503); 5]));
    assert_refused(load(&hub, REPO), &[WEIGHTS, "503"]);
    assert_refused(load(&hub.clone().offline(true), REPO), &[WEIGHTS, "missing", "offline"]);
    mock.take_requests();

    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert_eq!(mock.take_downloads(), [half_of_weights()]);
}

#[test]
fn a_file_that_keeps_arriving_wrong_is_refused_and_not_kept() {
    let (sandbox, mock, hub) = bert_hub();
    mock.fail([Fault::FlipAByte; 2]);
    assert_refused(load(&hub, REPO), &[WEIGHTS, "digest"]);
    assert!(read_tree(&sandbox.path("cache")).keys().all(|name| !name.contains(WEIGHTS)));
}

/// Each load opens the lock file anew, so threads contend exactly as processes do.
#[test]
fn simultaneous_loads_download_once() {
    let (_sandbox, mock, hub) = bert_hub();
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                start.wait();
                assert_is_v1(load(&hub, REPO).unwrap().dir());
            });
        }
    });
    assert_eq!(mock.take_downloads(), [0]);
}

#[test]
fn the_token_goes_to_the_hub_and_to_no_other_server() {
    let (_sandbox, mock, hub) = bert_hub();
    let storage = Mock::serve(read_tree(&fixture("bert")));
    storage.state().files.insert("model.tar.gz".into(), pack(&saved_v1(), "."));
    mock.state().storage = Some(storage.url.clone());
    mock.state().required_token = Some("secret");
    assert_refused(load(&hub, REPO), &[REPO, "401", "HF_TOKEN"]);

    let hub = hub.endpoint(&mock.url, Some("secret"));
    storage.fail([Fault::FlipAByte, Fault::HangUpHalfway]);
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    load(&hub, format!("{}/files/model.tar.gz", storage.url)).unwrap();
    let requests = storage.take_requests();
    assert_eq!(requests.len(), 4);
    assert!(requests.iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn an_unknown_name_is_explained_and_leaves_no_entry() {
    let (_sandbox, mock, hub) = bert_hub();
    assert_refused(hub.resolve("org/other"), &["org/other", "no such folder", "no such model"]);
    assert_refused(hub.resolve(format!("{REPO}@v9")), &["@v9", "revision"]);
    // Tests run in the crate's folder.
    assert_refused(hub.resolve("tsets/it"), &["did you mean tests/it?"]);
    mock.take_requests();
    assert_refused(hub.clone().offline(true).resolve(REPO), &[REPO, "--offline"]);
    assert_eq!(mock.take_requests().len(), 0);
    assert_eq!(hub.cached_models().unwrap(), []);
}

/// Lays the `bert` fixture out as Hugging Face's clients do, and gives the blob of its weights.
#[cfg(unix)]
fn fill_hugging_face_cache(sandbox: &Sandbox) -> std::path::PathBuf {
    let repo = sandbox.path("hf/models--org--tiny");
    let snapshot = repo.join("snapshots").join(COMMIT);
    write(&repo.join("refs/main"), COMMIT);
    fs::create_dir_all(&snapshot).unwrap();
    for (name, bytes) in read_tree(&fixture("bert")) {
        let digest = if name == WEIGHTS { sha256(&bytes) } else { git_sha1(&bytes) };
        write(&repo.join("blobs").join(&digest), bytes);
        std::os::unix::fs::symlink(format!("../../blobs/{digest}"), snapshot.join(name)).unwrap();
    }
    fs::canonicalize(snapshot.join(WEIGHTS)).unwrap()
}

#[cfg(unix)]
#[test]
fn files_in_the_hugging_face_cache_are_not_downloaded() {
    let (sandbox, mock, hub) = bert_hub();
    fill_hugging_face_cache(&sandbox);
    let before = read_tree(&sandbox.path("hf"));
    assert_is_v1(load(&hub.clone().offline(true), REPO).unwrap().dir());
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert!(mock.take_requests().iter().all(|request| request.method == "HEAD"));
    hub.remove_cached(REPO).unwrap();
    assert!(read_tree(&sandbox.path("hf")) == before);
}

#[test]
fn a_refusal_names_the_handle_and_no_path_in_the_cache() {
    let vocabulary = ["tokenizer.json", "vocab.txt"];
    for (change, absent, named) in [
        (Some(("model_type", "gpt2")), &[][..], "org/tiny/config.json: "),
        (Some(("hidden_size", "wide")), &[], "org/tiny/config.json: "),
        (Some(("model_type", "albert")), &["tokenizer_config.json"], "org/tiny: vocab.txt"),
        (None, &[WEIGHTS], "org/tiny has no model.safetensors"),
        (None, &vocabulary, "org/tiny: there is no tokenizer"),
    ] {
        let (sandbox, mock, hub) = bert_hub();
        let checkpoint = sandbox.checkpoint("bert");
        change.iter().for_each(|(key, value)| set_config(&checkpoint, key, (*value).into()));
        absent.iter().for_each(|name| drop(fs::remove_file(checkpoint.join(name))));
        mock.state().files = read_tree(&checkpoint);
        let imported = hub.import(REPO, None, sandbox.path("out"));
        for error in [load(&hub, REPO).map(drop), imported].map(Result::unwrap_err) {
            assert!(error.to_string().starts_with(named), "{error}");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_refusal_names_the_handle_and_no_path_in_the_hugging_face_cache() {
    let (sandbox, _mock, hub) = bert_hub();
    let hub = hub.offline(true);
    fill_hugging_face_cache(&sandbox);
    let config = sandbox.path("hf/models--org--tiny/snapshots").join(COMMIT).join("config.json");
    fs::remove_file(&config).unwrap();
    write(&config, r#"{"model_type": "gpt2"}"#);
    let imported = hub.import(REPO, None, sandbox.path("out"));
    for error in [load(&hub, REPO).map(drop), imported].map(Result::unwrap_err) {
        assert!(error.to_string().starts_with("org/tiny/config.json: "), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn a_damaged_file_in_the_hugging_face_cache_is_not_used() {
    let (sandbox, mock, hub) = bert_hub();
    alter(&fill_hugging_face_cache(&sandbox));
    assert_refused(load(&hub.clone().offline(true), REPO), &[WEIGHTS, "changed"]);
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert_eq!(mock.take_downloads(), [0]);
}
