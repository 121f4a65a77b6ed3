//! Folders packed into archives.

use std::fs;

use crate::mock::{Mock, sha256};
use crate::support::*;

#[test]
fn a_packed_model_loads_from_a_url_with_its_digest() {
    let sandbox = Sandbox::new();
    let digest = sandbox.hub().pack(saved_v1(), sandbox.path("a.tar.gz")).unwrap();
    let bytes = fs::read(sandbox.path("a.tar.gz")).unwrap();
    assert_eq!(digest, sha256(&bytes));
    let mock = Mock::serve(Tree::from([("a.tar.gz".into(), bytes)]));
    let url = format!("{}/files/a.tar.gz#sha256={digest}", mock.url);
    assert_is_v1(load(&sandbox.hub(), url).unwrap().dir());

    let copy = sandbox.folder(&read_tree(&saved_v1()));
    write(&copy.join(".git/config"), "hidden");
    assert_eq!(sandbox.hub().pack(copy, sandbox.path("b.tgz")).unwrap(), digest);
}

#[test]
fn other_programs_models_are_packed_as_they_are() {
    let sandbox = Sandbox::new();
    for tree in [sandbox.unpack("tf-hub/uncased/encoder.tar.gz"), read_tree(&fixture("bert"))] {
        sandbox.hub().pack(sandbox.folder(&tree), sandbox.path("a.tar.gz")).unwrap();
        assert!(read_tree(&sandbox.hub().unpacked(sandbox.path("a.tar.gz")).unwrap()) == tree);
    }
}

#[test]
fn what_would_not_load_again_is_not_packed() {
    let sandbox = Sandbox::new();
    let (hub, model, out) =
        (sandbox.hub(), sandbox.folder(&read_tree(&saved_v1())), sandbox.path("a.tar.gz"));
    assert_refused(hub.pack(&model, model.join("a.tar.gz")), &["is inside it"]);
    assert_refused(hub.pack(&model, sandbox.path("a.zip")), &[".tar.gz"]);
    assert_refused(hub.pack(sandbox.path("nowhere"), &out), &["not a folder"]);
    assert_refused(hub.pack(sandbox.folder(&Tree::new()), &out), &["holds no model"]);
    alter(&model.join("heads/qa/weights.safetensors"));
    assert_refused(hub.pack(&model, &out), &["heads/qa/weights.safetensors is damaged"]);
    assert!(!out.exists());
}
