//! Runs the manual's Rust blocks as they are written. They change the working folder, so they get a process of their own.

use diptych::hub::Runtime;
use diptych_proptests::in_fresh_process;
use diptych_proptests::manual::write_stand_ins;

type Snippet = fn() -> Result<(), Box<dyn std::error::Error>>;

#[allow(unused_variables, dead_code, reason = "a block may end by naming a result or a function")]
const SNIPPETS: &[(&str, Snippet)] = include!(concat!(env!("OUT_DIR"), "/manual.rs"));

#[test]
fn every_rust_block_runs() {
    assert!(SNIPPETS.len() >= 10);
    // One block names the `tensorflow` engine.
    let (library, cache) = (Runtime::TensorFlow.ensure().unwrap(), tempfile::tempdir().unwrap());
    let variables = [
        ("TENSORFLOW_DIR", library.parent().unwrap().to_str().unwrap()),
        ("DIPTYCH_CACHE", cache.path().to_str().unwrap()),
        ("HF_HUB_OFFLINE", "1"),
    ];
    in_fresh_process(&variables, || {
        let failures = Vec::from_iter(SNIPPETS.iter().filter_map(|(page, snippet)| {
            let folder = tempfile::tempdir().unwrap();
            write_stand_ins(folder.path());
            std::env::set_current_dir(folder.path()).unwrap();
            snippet().err().map(|error| format!("{page}.md: {error}"))
        }));
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    });
}
