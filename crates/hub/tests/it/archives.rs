use std::io;
use std::path::PathBuf;

use tar::{EntryType, Header};

use crate::mock::{Fault, Mock};
use crate::support::*;

fn save(sandbox: &Sandbox, bytes: &[u8]) -> PathBuf {
    let path = sandbox.path("model.tar.gz");
    write(&path, bytes);
    path
}

fn serve(bytes: Vec<u8>) -> (Mock, String) {
    let mock = Mock::serve(Tree::from([("model.tar.gz".into(), bytes)]));
    let url = format!("{}/files/model.tar.gz", mock.url);
    (mock, url)
}

/// An archive of one entry, written without the checks that `tar` makes.
fn lone_entry(name: &str, kind: EntryType, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_link_name("../target").unwrap();
    header.set_size(size);
    header.set_cksum();
    tar_gz(|tar| tar.append(&header, io::Read::take(io::repeat(b'a'), size)).unwrap())
}

#[test]
fn an_archive_holds_either_format_at_its_root_or_in_a_folder() {
    for dir in [saved_v1(), fixture("bert")] {
        for inner in [".", "some/model"] {
            let sandbox = Sandbox::new();
            let archive = save(&sandbox, &pack(&dir, inner));
            assert_is_v1(load(&sandbox.hub(), &archive).unwrap().dir());
            sandbox.hub().import(&archive, None, sandbox.path("out")).unwrap();
            assert_is_v1(&sandbox.path("out"));
        }
    }
}

#[test]
fn an_archive_may_hold_one_part() {
    for inner in [".", "encoder"] {
        let sandbox = Sandbox::new();
        let archive = save(&sandbox, &pack(&saved_v1().join("encoder"), inner));
        assert_eq!(sandbox.encoder_config(&archive).unwrap().hidden_size, 32);
    }
}

#[test]
fn a_bad_archive_is_refused_and_leaves_the_cache_clean() {
    let whole = pack(&saved_v1(), ".");
    let mut bad_checksum = whole.clone();
    bad_checksum[whole.len() - 6] ^= 1;
    for (bytes, problem) in [
        (lone_entry("a/../../../../../escaped", EntryType::Regular, 1), "leads out of its folder"),
        (lone_entry("link", EntryType::Symlink, 0), "is a link"),
        (lone_entry("link", EntryType::Link, 0), "is a link"),
        (lone_entry("pipe", EntryType::Fifo, 0), "special file"),
        (lone_entry("large", EntryType::Regular, 500_001), "more than 500000 bytes"),
        (lone_entry("name", EntryType::GNULongName, 2 << 20), "too long"),
        (lone_entry("/notes.txt", EntryType::Regular, 1), "model.tar.gz holds no model"),
        (whole[..whole.len() / 2].to_vec(), "damaged"),
        (bad_checksum, "damaged"),
        (zip(&Tree::from([("escaped".into(), vec![1])]), "../../../.."), "leads out of its folder"),
        (zip(&Tree::from([("large".into(), vec![0; 500_001])]), "."), "more than 500000 bytes"),
        (zip(&read_tree(&saved_v1()), "model")[..9000].to_vec(), "damaged"),
        (b"<html>Sign in</html>".to_vec(), "not a .tar.gz"),
    ] {
        let sandbox = Sandbox::new();
        let hub = sandbox.hub().size_limit(500_000);
        let (_mock, url) = serve(bytes.clone());
        assert_refused(hub.resolve(&url), &[&url, problem]);
        assert_refused(hub.resolve(save(&sandbox, &bytes)), &["model.tar.gz", problem]);
        let files = read_tree(&sandbox.path(""));
        assert!(
            files.keys().all(|name| name == "model.tar.gz" || name.starts_with("cache/locks/"))
        );
    }
}

#[test]
fn an_archive_at_a_url_is_resumed_cached_and_repaired() {
    let sandbox = Sandbox::new();
    let bytes = pack(&saved_v1(), ".");
    let (mock, url) = serve(bytes.clone());
    assert_refused(sandbox.hub().size_limit(1000).resolve(&url), &["longer than 1000 bytes"]);
    mock.take_requests();
    mock.fail([Fault::HangUpHalfway]);
    let dir = load(&sandbox.hub(), &url).unwrap().dir().to_owned();
    load(&sandbox.hub(), &url).unwrap();
    assert_eq!(mock.take_downloads(), [0, bytes.len() / 2]);

    for damage in DAMAGE {
        damage(&dir.join("preprocessor/tokenizer.json"));
        damage(&dir.with_file_name("downloads/model.tar.gz"));
        let offline = load(&sandbox.hub().offline(true), &url);
        assert_refused(offline, &["tokenizer.json", "downloads/model.tar.gz", "offline"]);
        assert_is_v1(load(&sandbox.hub(), &url).unwrap().dir());
        assert_eq!(mock.take_downloads(), [0]);
    }
}

#[test]
fn an_archive_that_changed_on_the_server_is_not_joined_to_the_old_half() {
    let sandbox = Sandbox::new();
    let (mock, url) = serve(pack(&fixture("electra"), "."));
    mock.fail([Fault::HangUpHalfway, Fault::Status(404)]);
    assert_refused(sandbox.hub().resolve(&url), &[&url, "404"]);
    mock.state().files.insert("model.tar.gz".into(), pack(&saved_v1(), "."));
    assert_is_v1(load(&sandbox.hub(), &url).unwrap().dir());
}
