//! What a program can learn from an error without reading its message.

use std::error::Error as _;
use std::io;

use diptych_error::ErrorKind;

use crate::downloads::bert_hub;
use crate::mock::{Fault, REPO};
use crate::support::*;

#[test]
fn a_failure_has_the_same_kind_in_a_folder_and_in_an_archive() {
    let sandbox = Sandbox::new();
    let (unsupported, damaged) = (sandbox.checkpoint("bert"), sandbox.checkpoint("bert"));
    set_config(&unsupported, "model_type", "gpt2".into());
    truncate(&damaged.join(WEIGHTS));
    for (dir, kind) in [
        (sandbox.folder(&Tree::from([("notes.txt".into(), vec![1])])), ErrorKind::MissingModel),
        (unsupported, ErrorKind::WrongModel),
        (damaged, ErrorKind::DamagedModel),
    ] {
        let archive = dir.with_added_extension("tar.gz");
        write(&archive, pack(&dir, "."));
        for handle in [dir, archive] {
            assert_eq!(load(&sandbox.hub(), &handle).unwrap_err().kind(), kind, "{handle:?}");
        }
    }
}

#[test]
fn a_failed_download_is_told_from_a_missing_model() {
    let (_sandbox, mock, hub) = bert_hub();
    assert_eq!(load(&hub, "org/other").unwrap_err().kind(), ErrorKind::MissingModel);
    mock.fail([Fault::Status(503); 5]);
    assert_eq!(load(&hub, REPO).unwrap_err().kind(), ErrorKind::Network);
}

#[test]
fn the_systems_error_is_the_source() {
    let sandbox = Sandbox::new();
    write(&sandbox.path("cache"), "a file");
    let error = load(&sandbox.hub(), fixture("bert")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.source().unwrap().is::<io::Error>());
    assert!(!error.reason().contains("DIPTYCH_CACHE"));
    assert!(error.remedy().unwrap().contains("DIPTYCH_CACHE"));
}

#[test]
fn an_unreadable_archive_or_config_has_its_readers_error_as_the_source() {
    let sandbox = Sandbox::new();
    let archive = sandbox.path("model.tar.gz");
    std::fs::write(&archive, [0x1f, 0x8b, 0, 0]).unwrap();
    let error = load(&sandbox.hub(), &archive).unwrap_err();
    assert!(error.source().unwrap().is::<io::Error>(), "{error}");

    write(&sandbox.path("checkpoint/config.json"), "{");
    let error = load(&sandbox.hub(), sandbox.path("checkpoint")).unwrap_err();
    assert!(error.source().unwrap().is::<serde_json::Error>(), "{error}");
}
