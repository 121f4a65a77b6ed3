//! Which files of a folder are found.

use std::fs;
use std::path::Path;

use diptych_documents::{Format, Found, WalkOptions, find_files};
use tempfile::TempDir;

use crate::assert_refused;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn find(root: &Path, options: &WalkOptions) -> Found {
    find_files(root, options, &|_| false).unwrap()
}

fn names(found: &Found) -> Vec<&str> {
    found.files.iter().map(|file| file.relative.to_str().unwrap()).collect()
}

fn globs(globs: &[&str]) -> WalkOptions {
    WalkOptions { globs: globs.iter().map(|&glob| glob.into()).collect(), ..WalkOptions::default() }
}

#[track_caller]
fn assert_unreadable(found: &Found, expected: &[(&str, &str)]) {
    assert_eq!(found.unreadable.len(), expected.len(), "{:?}", found.unreadable);
    for (unreadable, (name, part)) in found.unreadable.iter().zip(expected) {
        assert_eq!(unreadable.relative.to_string_lossy(), *name);
        assert_refused(Err::<(), _>(&unreadable.reason), &[part]);
    }
}

#[test]
fn formats_go_by_extension_and_other_types_are_named() {
    let files = ["LICENSE", "a.TXT", "b.Md.GZ", "c.htm", "d.jsonl.gz", "e.pdf", "f.rs", "g.tar.gz"];
    let folder = folder(&files.map(|name| (name, "four")));
    let found = find(folder.path(), &WalkOptions::default());
    assert_eq!(names(&found), files[..5]);
    assert_eq!(
        Vec::from_iter(found.files.iter().map(|file| file.format)),
        [Format::Text, Format::Text, Format::Markdown, Format::Html, Format::Records]
    );
    assert_eq!(found.files[0].metadata.len(), 4);
    assert_unreadable(
        &found,
        &[("e.pdf", "convert it"), ("f.rs", "--glob '*.rs'"), ("g.tar.gz", "unpack")],
    );
}

#[test]
fn files_are_in_the_order_of_their_paths() {
    let files = ["a/b c/d.md", "a/b.md", "a b.md", "a-b/a.md", "a.md", "é.md"];
    assert!(files.is_sorted_by_key(Path::new));
    let folder = folder(&files.map(|name| (name, "")));
    assert_eq!(names(&find(folder.path(), &WalkOptions::default())), files);
}

#[test]
fn ignore_files_and_hidden_files_are_respected_unless_asked_for() {
    let folder = folder(&[
        (".gitignore", "build/\n*.txt\n"),
        (".ignore", "b.md\n"),
        ("docs/.diptychignore", "c.md\n!kept.txt\n"),
        (".secret/a.md", ""),
        ("a.md", ""),
        ("a.txt", ""),
        ("b.md", ""),
        ("build/a.png", ""),
        ("docs/c.md", ""),
        ("docs/kept.txt", ""),
    ]);
    let found = find(folder.path(), &WalkOptions::default());
    assert_eq!(names(&found), ["a.md", "docs/kept.txt"]);
    assert_unreadable(&found, &[]);
    let found = find(folder.path(), &WalkOptions { no_ignore: true, ..WalkOptions::default() });
    assert_eq!(names(&found), ["a.md", "a.txt", "b.md", "docs/c.md", "docs/kept.txt"]);
    let found = find(folder.path(), &WalkOptions { hidden: true, ..WalkOptions::default() });
    assert!(names(&found).contains(&".secret/a.md") && !names(&found).contains(&"b.md"));
}

#[test]
fn ignore_files_above_the_root_apply_up_to_the_top_of_a_repository() {
    let folder = folder(&[
        (".gitignore", "*.md\n"),
        ("project/.git/HEAD", ""),
        ("project/.gitignore", "*.txt\n"),
        ("project/docs/a.md", ""),
        ("project/docs/b.txt", ""),
    ]);
    assert_eq!(
        names(&find(&folder.path().join("project/docs"), &WalkOptions::default())),
        ["a.md"]
    );
    let everything = WalkOptions { hidden: true, no_ignore: true, globs: Vec::new() };
    let found = find(&folder.path().join("project"), &everything);
    assert_eq!(names(&found), [".gitignore", "docs/a.md", "docs/b.txt"]);
}

#[test]
fn globs_select_and_exclude_but_bring_back_nothing_hidden_or_ignored() {
    let files =
        [(".ignore", "b.md"), ("a.md", ""), ("b.md", ""), ("old/c.md", ""), ("src/d.rs", "")];
    let folder = folder(&files);
    assert_eq!(names(&find(folder.path(), &globs(&["*.md", ".ignore", "!old/"]))), ["a.md"]);
    let found = find(folder.path(), &globs(&["src/*.rs"]));
    assert_eq!((names(&found), found.files[0].format), (vec!["src/d.rs"], Format::Text));
    let found = find(folder.path(), &globs(&["!a.md"]));
    assert_eq!(names(&found), ["old/c.md"]);
    assert_unreadable(&found, &[("src/d.rs", ".rs")]);
    assert_refused(find_files(folder.path(), &globs(&["a{"]), &|_| false), &["a{"]);
}

#[test]
fn a_glob_that_selects_a_folder_selects_what_it_holds() {
    let files = ["a.md", "guides/b.md", "guides/c.png", "guides/d.txt", "old/guides/e.md"];
    let folder = folder(&files.map(|name| (name, "")));
    for glob in ["guides/", "guides"] {
        let found = find(folder.path(), &globs(&[glob, "!*.txt"]));
        assert_eq!(names(&found), ["guides/b.md", "old/guides/e.md"]);
        assert_unreadable(&found, &[("guides/c.png", ".png")]);
    }
    assert_eq!(names(&find(folder.path(), &globs(&["/guides/"]))), ["guides/b.md", "guides/d.txt"]);
}

#[test]
fn a_named_file_is_read_whatever_its_name() {
    let folder = folder(&[(".ignore", "*"), (".main.rs", "")]);
    let found = find(&folder.path().join(".main.rs"), &globs(&["*.md"]));
    assert_eq!((names(&found), found.files[0].format), (vec![""], Format::Text));
    let missing = find_files(&folder.path().join("gone"), &WalkOptions::default(), &|_| false);
    assert_refused(missing, &["gone: cannot read it"]);
}

#[test]
fn the_caller_keeps_folders_out() {
    let folder = folder(&[("a.md", ""), ("index/index.json", ""), ("index/part/b.txt", "")]);
    let is_index = |path: &Path| path.join("index.json").exists();
    let found = find_files(folder.path(), &WalkOptions::default(), &is_index).unwrap();
    assert_eq!(names(&found), ["a.md"]);
}

#[cfg(unix)]
mod links {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_file_with_several_paths_is_found_once_under_its_own() {
        let (folder, outside) = (folder(&[("real/a.md", "")]), folder(&[("b.md", "")]));
        let root = folder.path();
        symlink("real", root.join("alias")).unwrap();
        symlink("real/a.md", root.join("a.md")).unwrap();
        for link in ["y", "x", "z"] {
            symlink(outside.path(), root.join(link)).unwrap();
        }
        assert_eq!(names(&find(root, &WalkOptions::default())), ["real/a.md", "x/b.md"]);
    }

    #[test]
    fn links_to_folders_of_links_do_not_multiply() {
        let folder = folder(&[("36/a.md", "")]);
        for level in 0..36 {
            let here = folder.path().join(level.to_string());
            fs::create_dir(&here).unwrap();
            for link in ["a", "b"] {
                symlink(format!("../{}", level + 1), here.join(link)).unwrap();
            }
        }
        let found = find(&folder.path().join("0"), &WalkOptions::default());
        assert_eq!(names(&found), ["a/".repeat(36) + "a.md"]);
    }

    #[test]
    fn what_cannot_be_read_is_named_unless_it_is_ignored() {
        let folder = folder(&[(".diptychignore", "ignored*"), ("docs/a.md", "")]);
        let root = folder.path();
        for (link, target) in [
            ("broken.md", "nowhere"),
            ("docs/up", ".."),
            ("self", "self"),
            (".hidden-loop", "."),
            ("ignored-loop", "."),
            ("ignored.md", "nowhere"),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        let _socket = UnixListener::bind(root.join("socket")).unwrap();
        let found = find(root, &WalkOptions::default());
        assert_eq!(names(&found), ["docs/a.md"]);
        let expected = [
            ("broken.md", "nowhere does not exist"),
            ("docs/up", "loop"),
            ("self", "loop"),
            ("socket", "a socket"),
        ];
        assert_unreadable(&found, &expected);
        assert_refused(find_files(&root.join("socket"), &globs(&[]), &|_| false), &["a socket"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_path_that_is_not_utf8_is_named() {
        use std::os::unix::ffi::OsStrExt;
        let folder = folder(&[]);
        fs::write(folder.path().join(std::ffi::OsStr::from_bytes(b"caf\xE9.md")), "").unwrap();
        let found = find(folder.path(), &WalkOptions::default());
        assert_unreadable(&found, &[("caf\u{FFFD}.md", "not valid UTF-8")]);
    }
}
