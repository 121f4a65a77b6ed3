//! Folders that are not a sound index.

use std::fs;

use diptych_search::{Error, IndexOptions, Searcher};

use crate::support::{Project, files_under, paragraphs, with_embedder};

#[test]
fn damage_to_any_file_is_named_and_a_rebuild_mends_it() {
    let project = Project::new(&[("a.txt", &paragraphs(0, 3))]);
    project.build(&with_embedder());
    let before = project.search("ferry");
    let files = files_under(&project.index());
    assert!(files.len() > 8);
    for file in files.iter().filter(|file| file.extension().unwrap() != "lock") {
        let whole = fs::read(file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 0x40;
        for damaged in [Some(&flipped[..]), Some(&whole[..whole.len() / 2]), None] {
            damaged.map_or_else(|| fs::remove_file(file), |bytes| fs::write(file, bytes)).unwrap();
            let name = file.file_name().unwrap().to_str().unwrap();
            let error = Searcher::open(project.index()).unwrap_err();
            assert!(error.to_string().contains(name), "{name}: {error}");
            // Without a manifest there is no index, and a build starts a new one.
            if !matches!(error, Error::NoIndex { .. }) {
                let error = IndexOptions::new().build([project.docs()], project.index());
                assert!(matches!(error, Err(Error::Damaged { .. })), "{name}: {error:?}");
            }
        }
        fs::write(file, whole).unwrap();
    }
    fs::write(&files[0], "junk").unwrap();
    project.build(&with_embedder().rebuild(true));
    assert_eq!(project.search("ferry"), before);
    assert_eq!(files_under(&project.index()).len(), files.len());
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    project.build(&IndexOptions::new());
    fs::write(project.index().join("diptych-index.json"), r#"{"format_version": 99}"#).unwrap();
    let files = files_under(&project.index());
    assert!(matches!(Searcher::open(project.index()), Err(Error::NewerFormat { found: 99, .. })));
    let built = IndexOptions::new().rebuild(true).build([project.docs()], project.index());
    assert!(matches!(built, Err(Error::NewerFormat { .. })));
    assert_eq!(files_under(&project.index()), files);
}

#[test]
fn a_folder_of_other_files_is_never_written_to() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    let built = IndexOptions::new().rebuild(true).build([project.docs()], project.docs());
    assert!(matches!(built, Err(Error::Occupied { .. })));
    assert!(matches!(Searcher::open(project.docs()), Err(Error::NoIndex { .. })));
    assert_eq!(files_under(&project.docs()).len(), 1);
}

#[test]
fn nothing_to_index_leaves_no_folder_and_spares_an_old_index() {
    let project = Project::new(&[]);
    let refusal = || IndexOptions::new().build([project.docs()], project.index()).unwrap_err();
    assert!(refusal().reason().contains("no files were found"));
    project.write("a.txt", " \n");
    assert!(refusal().reason().contains("have no text"));
    assert!(!project.index().exists());

    project.write("a.txt", "Ada rows.");
    project.build(&IndexOptions::new());
    fs::remove_file(project.docs().join("a.txt")).unwrap();
    assert!(refusal().reason().contains("left as it was"));
    assert_eq!(project.sources("rows"), ["a.txt"]);
}
