use std::fs;
use std::io::Write;

use diptych_artifact::{AtomicFile, Error, ModelWriter, StagedDir};
use tempfile::tempdir;

#[test]
fn a_file_changes_only_on_commit() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("new/out.json");
    AtomicFile::save(&path, b"old").unwrap();
    let start = || {
        let mut file = AtomicFile::create(&path).unwrap();
        file.write_all(b"new").unwrap();
        file.flush().unwrap();
        file
    };

    drop(start());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    start().commit().unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let dir = tempdir().unwrap();
    let [plain, saved, link] = ["plain", "saved", "link"].map(|name| dir.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    AtomicFile::save(&saved, b"").unwrap();
    assert_eq!(mode(&saved), mode(&plain));

    fs::set_permissions(&saved, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&saved, &link).unwrap();
    AtomicFile::save(&link, b"through").unwrap();
    assert!(link.is_symlink());
    assert_eq!((fs::read(&saved).unwrap(), mode(&saved)), (b"through".to_vec(), 0o600));
}

#[cfg(unix)]
#[test]
fn a_redirected_stream_is_appended_to_and_not_replaced() {
    use std::os::fd::AsRawFd;
    let mut log = tempfile::NamedTempFile::new().unwrap();
    log.write_all(b"earlier ").unwrap();
    AtomicFile::save(format!("/dev/fd/{}", log.as_raw_fd()), b"later").unwrap();
    assert_eq!(fs::read(log.path()).unwrap(), b"earlier later");
}

#[test]
fn an_unfinished_model_leaves_nothing() {
    let dir = tempdir().unwrap();
    let model = ModelWriter::create(dir.path().join("model")).unwrap();
    fs::create_dir(model.encoder_dir()).unwrap();
    assert!(model.head_dir("../escape").is_err());
    drop(model);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn a_folder_with_contents_is_never_replaced() {
    let dir = tempdir().unwrap();
    let out = dir.path().join("out");
    fs::create_dir(&out).unwrap();
    let staged = StagedDir::create(&out).unwrap();
    fs::write(out.join("notes"), "mine").unwrap();

    assert!(matches!(staged.commit(), Err(Error::Occupied { .. })));
    assert!(matches!(StagedDir::create(&out), Err(Error::Occupied { .. })));
    assert!(matches!(StagedDir::create(out.join("notes")), Err(Error::Occupied { .. })));
    assert_eq!(fs::read(out.join("notes")).unwrap(), b"mine");
}
