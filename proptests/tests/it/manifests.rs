//! A target with `test = false` or `doctest = false` spares the suite a compilation, and must hide no test by it.

use std::fs;
use std::path::Path;
use std::process::Command;

use diptych_proptests::repository_path;
use serde_json::Value;

/// The text of the file at `path`, or of every file under the folder.
fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
    }
}

#[test]
fn a_target_that_is_not_tested_has_no_tests() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version", "1"])
        .current_dir(repository_path(""))
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert!(packages.len() > 20);
    for target in packages.iter().flat_map(|package| package["targets"].as_array().unwrap()) {
        let root = Path::new(target["src_path"].as_str().unwrap());
        let is_library = root.ends_with("lib.rs");
        let has_modules = is_library || root.ends_with("main.rs");
        let source = source(if has_modules { root.parent().unwrap() } else { root });
        let root = root.display();
        assert!(
            target["test"] == true || !source.contains("#[test]"),
            "{root} has unit tests: remove `test = false` from its manifest"
        );
        let has_examples = source.contains("/// ```") || source.contains("//! ```");
        assert!(
            target["doctest"] == true || !(is_library && has_examples),
            "{root} has examples in its documentation: remove `doctest = false` from its manifest"
        );
    }
}
