use std::fs;

use diptych_hub::{ModelFolder, fetch_model, fetch_parts};

use crate::downloads::bert_hub;
use crate::mock::REPO;
use crate::support::*;

#[test]
fn any_damage_to_a_converted_model_is_repaired_from_its_downloads() {
    let (_sandbox, mock, hub) = bert_hub();
    let dir = load(&hub, REPO).unwrap().dir().to_owned();
    let sound = read_tree(&dir);
    mock.take_requests();
    for name in sound.keys() {
        for damage in DAMAGE {
            damage(&dir.join(name));
            load(&hub, REPO).unwrap();
            assert!(read_tree(&dir) == sound, "{name} was not repaired");
        }
    }
    fs::remove_dir_all(dir.join("heads")).unwrap();
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert_eq!(mock.take_requests().len(), 0);
}

#[test]
fn a_damaged_download_is_fetched_again_and_offline_is_named() {
    let (_sandbox, mock, hub) = bert_hub();
    let dir = load(&hub, REPO).unwrap().dir().to_owned();
    let converted = dir.join("encoder/weights.safetensors");
    for name in ["downloads/model.safetensors", "downloads/vocab.txt", "downloads.json"] {
        for damage in DAMAGE {
            mock.take_requests();
            let download = dir.with_file_name(name);
            damage(&converted);
            damage(&download);
            let result = load(&hub.clone().offline(true), REPO);
            assert_refused(result, &[converted.to_str().unwrap(), "offline"]);
            assert_eq!(mock.take_requests().len(), 0);

            assert_is_v1(load(&hub, REPO).unwrap().dir());
            assert_eq!(mock.take_downloads().len(), usize::from(name.ends_with(WEIGHTS)));
        }
    }
}

#[test]
fn only_a_fetch_repairs_and_only_for_a_part_that_it_opens() {
    let (_sandbox, mock, hub) = bert_hub();
    let model = hub.resolve(REPO).unwrap();
    let weights = model.dir().join("encoder/weights.safetensors");
    alter(&weights);
    delete(&model.dir().with_file_name("downloads").join(WEIGHTS));
    mock.take_requests();

    assert_refused(model.encoder(), &[weights.to_str().unwrap(), "damaged"]);
    assert_eq!(hub.inspect(REPO).unwrap().problems().count(), 1);
    fetch_parts(&hub, REPO, ModelFolder::preprocessor).unwrap();
    assert_eq!(mock.take_requests().len(), 0);

    assert_is_v1(fetch_model(&hub, REPO).unwrap().dir());
    assert_eq!(mock.take_downloads(), [0]);
}

#[test]
fn what_a_killed_conversion_left_is_cleared() {
    let (_sandbox, _mock, hub) = bert_hub();
    let dir = load(&hub, REPO).unwrap().dir().to_owned();
    let abandoned = dir.with_file_name(".scratch-abandoned");
    fs::rename(&dir, &abandoned).unwrap();
    assert_is_v1(load(&hub, REPO).unwrap().dir());
    assert!(!abandoned.exists());
}

#[test]
fn a_local_checkpoint_is_converted_again_only_when_it_changes() {
    let sandbox = Sandbox::new();
    let checkpoint = sandbox.checkpoint("bert");
    let convert = || load(&sandbox.hub(), &checkpoint).unwrap().dir().to_owned();
    let first = convert();
    write(&first.join("marker"), "");
    write(&checkpoint.join("README.md"), "no part of the model");
    assert!(convert().join("marker").exists());

    // The size and the modification time stay the same.
    let weights = checkpoint.join(WEIGHTS);
    let modified = fs::metadata(&weights).unwrap().modified().unwrap();
    let replacement = sandbox.path("replacement");
    let mut bytes = fs::read(&weights).unwrap();
    *bytes.last_mut().unwrap() ^= 0x80;
    write(&replacement, bytes);
    fs::File::options().write(true).open(&replacement).unwrap().set_modified(modified).unwrap();
    fs::rename(replacement, weights).unwrap();

    let head = "heads/qa/weights.safetensors";
    assert_ne!(fs::read(convert().join(head)).unwrap(), fs::read(saved_v1().join(head)).unwrap());
    assert!(!first.exists());
}

#[test]
fn cached_models_are_listed_and_removed() {
    let (sandbox, mock, hub) = bert_hub();
    let local = fs::canonicalize(sandbox.checkpoint("electra")).unwrap();
    load(&hub, REPO).unwrap();
    load(&hub, &local).unwrap();
    let models = hub.cached_models().unwrap();
    let handles: Vec<_> = models.iter().map(|model| model.handle.as_str()).collect();
    assert_eq!(handles, [local.to_str().unwrap(), REPO]);
    let bytes: usize = read_tree(&models[1].dir).values().map(Vec::len).sum();
    assert_eq!(models[1].size, bytes as u64);

    fs::remove_dir_all(&local).unwrap();
    assert_eq!(hub.remove_cached(&local).unwrap(), models[0]);
    assert_eq!(hub.remove_cached(format!("{REPO}@main")).unwrap(), models[1]);
    assert_eq!(hub.cached_models().unwrap(), []);
    assert_refused(hub.remove_cached(REPO), &[REPO, "not in the cache"]);

    load(&hub, REPO).unwrap();
    assert_eq!(mock.take_downloads(), [0, 0]);
}

#[test]
fn the_trainers_examples_are_listed_and_removed_as_one() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.hub().cached_examples(), None);
    for name in ["a.examples", "b.examples", ".being-written.tmp"] {
        write(&sandbox.path("cache/examples").join(name), "12345");
    }
    let examples = sandbox.hub().cached_examples().unwrap();
    assert_eq!((examples.handle.as_str(), examples.size), ("training-examples", 10));
    assert_eq!(sandbox.hub().remove_cached(&examples.handle).unwrap(), examples);
    assert_eq!(Vec::from_iter(read_tree(&examples.dir).into_keys()), [".being-written.tmp"]);
    assert_refused(sandbox.hub().remove_cached(&examples.handle), &["not in the cache"]);
}

#[test]
fn an_unusable_cache_is_named_and_stops_only_what_needs_it() {
    let sandbox = Sandbox::new();
    write(&sandbox.path("cache"), "a file");
    assert_refused(sandbox.hub().resolve(fixture("bert")), &["DIPTYCH_CACHE"]);
    load(&sandbox.hub(), saved_v1()).unwrap();
    sandbox.import(&fixture("bert"), None).unwrap();
}
