//! A TensorBoard that keeps running while a job resumes or is replaced.

use std::fs::{self, File};
use std::io::Read;

use super::HEAD_ONLY;
use crate::sandbox::Sandbox;

/// The number of logged steps in what `file` has gained since it was last read.
fn new_steps(file: &mut File) -> usize {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).matches("train/loss").count()
}

#[test]
fn a_reader_that_holds_the_event_file_open_gets_the_later_steps() {
    let sandbox = Sandbox::new().with_questions();
    let job = format!("{HEAD_ONLY} --max-steps 5 --save-steps 3 --log-steps 1 --out run");
    let open = |name: &str| File::open(sandbox.path("run/tensorboard").join(name)).unwrap();
    sandbox.train(&job).succeeds();
    let first = sandbox.list("run/tensorboard").remove(0);
    let mut reader = open(&first);
    assert_eq!(new_steps(&mut reader), 5);

    fs::remove_dir_all(sandbox.path("run/checkpoints/step-5")).unwrap();
    sandbox.train(&format!("{job} --resume")).succeeds();
    assert_eq!(new_steps(&mut reader), 2);

    // TensorBoard moves on only to a file with a later name.
    sandbox.train(&format!("{job} --overwrite --max-steps 0")).succeeds();
    let names = sandbox.list("run/tensorboard");
    assert!(
        names.len() == 2 && names[0] == first && new_steps(&mut open(&first)) == 0,
        "{names:?}"
    );
}
