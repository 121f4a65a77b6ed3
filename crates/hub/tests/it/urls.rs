//! TF Hub's protocol, against a server on loopback.

use std::path::Path;
use std::{fs, iter, thread};

use crate::mock::{Fault, Mock, sha256};
use crate::support::*;

const ENCODER: &str = "tf-hub/uncased/encoder.tar.gz";

/// Gives the URL of a model's page, which redirects to the archive only when it is asked for that.
fn publish(archive: Vec<u8>) -> (Mock, String) {
    let mock = Mock::serve(Tree::from([("1.tar.gz".into(), archive)]));
    let redirects =
        [("/org/bert/1?tf-hub-format=compressed", "/storage"), ("/storage", "/files/1.tar.gz")];
    mock.state().redirects = redirects.map(|(from, to)| (from.into(), to.into())).into();
    let url = format!("{}/org/bert/1", mock.url);
    (mock, url)
}

fn encoder() -> Vec<u8> {
    fs::read(fixture_path(ENCODER)).unwrap()
}

#[test]
fn a_pair_imports_from_its_pages_despite_passing_faults_and_then_offline() {
    let sandbox = Sandbox::new();
    let preprocessor = fixture_path("tf-hub/uncased/preprocessor.tar.gz");
    let expected = sandbox.import(&fixture_path(ENCODER), Some(&preprocessor)).unwrap();
    let ((mock, url), (_other, other_url)) =
        (publish(encoder()), publish(fs::read(preprocessor).unwrap()));
    mock.fail([Fault::Status(503), Fault::HangUpHalfway]);
    assert!(sandbox.import(url.as_ref(), Some(other_url.as_ref())).unwrap() == expected);
    assert_eq!(mock.take_downloads(), [0, 0, encoder().len() / 2]);

    let offline = sandbox.hub().offline(true);
    offline.import(&url, Some(Path::new(&other_url)), sandbox.path("again")).unwrap();
    assert!(read_tree(&sandbox.path("again")) == expected);
    assert!(read_tree(&offline.unpacked(&url).unwrap()) == sandbox.unpack(ENCODER));
    assert_eq!(offline.remove_cached(&url).unwrap().handle, url);
    assert_refused(offline.resolve(&url), &["missing", "offline"]);
}

#[test]
fn loads_at_the_same_time_download_once() {
    let (sandbox, (mock, url)) = (Sandbox::new(), publish(encoder()));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| sandbox.hub().resolve(&url).unwrap().encoder().unwrap());
        }
    });
    assert_eq!(mock.take_downloads(), [0]);
}

#[test]
fn a_digest_admits_only_its_own_bytes() {
    let (sandbox, (mock, url)) = (Sandbox::new(), publish(encoder()));
    let (right, wrong) = (sha256(&encoder()), sha256(b"another"));
    assert_refused(sandbox.hub().resolve(format!("{url}#sha256={wrong}")), &[&url, &wrong]);
    assert_refused(
        sandbox.hub().resolve(format!("{url}#sha256={}", &right[1..])),
        &["not a digest"],
    );
    sandbox.assert_cache_is_clean();

    mock.fail([Fault::FlipAByte]);
    sandbox.hub().resolve(format!("{url}#sha256={right}")).unwrap().encoder().unwrap();
    assert_refused(sandbox.hub().resolve(format!("{url}#sha256={wrong}")), &[&wrong]);
}

#[test]
fn a_download_that_is_always_cut_off_leaves_the_cache_clean() {
    let (sandbox, (mock, url)) = (Sandbox::new(), publish(encoder()));
    mock.fail(iter::repeat_n(Fault::HangUpHalfway, 100));
    assert_refused(sandbox.hub().resolve(&url), &["cannot download", &url]);
    sandbox.assert_cache_is_clean();
    mock.fail([]);
    sandbox.hub().resolve(&url).unwrap().encoder().unwrap();
}

#[test]
fn a_damaged_index_leaves_the_cache_clean() {
    let sandbox = Sandbox::new();
    let folder = sandbox.folder(&sandbox.unpack(ENCODER));
    alter(&folder.join("variables/variables.index"));
    let (mock, url) = publish(pack(&folder, "."));
    assert_refused(
        sandbox.hub().resolve(&url),
        &[&format!("{url}/variables/variables.index is damaged")],
    );
    sandbox.assert_cache_is_clean();
    mock.state().files.insert("1.tar.gz".into(), encoder());
    sandbox.hub().resolve(&url).unwrap().encoder().unwrap();
}

#[test]
fn a_circle_of_redirects_ends() {
    let (sandbox, (mock, url)) = (Sandbox::new(), publish(encoder()));
    mock.state().redirects.insert("/storage".into(), "/storage".into());
    assert_refused(sandbox.hub().resolve(&url), &["redirects too many times"]);
    sandbox.assert_cache_is_clean();
}

/// The folders are those that version 0.1.0 names.
#[test]
fn a_url_keeps_its_folder_in_the_cache() {
    let hub = Sandbox::new().hub().offline(true);
    for (url, folder) in [
        ("http://127.0.0.1:9/org/bert/1", "1-f101f6ce2b04f2a8"),
        ("http://me:pw@LOCALHOST:9/模型-a.tar.gz?sig=1", "-atargz-ab15abf4660cfb8b"),
        ("http://localhost:9", "localhost9-b4622b33f8d144d2"),
    ] {
        assert_refused(hub.resolve(url), &[&format!("models/{folder}/downloads")]);
    }
}

#[test]
fn credentials_in_a_url_follow_a_redirect_on_the_same_server() {
    let (sandbox, (mock, url)) = (Sandbox::new(), publish(encoder()));
    sandbox.hub().resolve(url.replace("://", "://me:pw==@")).unwrap();
    let sent =
        mock.take_requests().into_iter().map(|request| request.headers["authorization"].clone());
    assert_eq!(Vec::from_iter(sent), ["Basic bWU6cHc9PQ=="; 3]);
}
