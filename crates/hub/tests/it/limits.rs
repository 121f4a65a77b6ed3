//! Files that are, or claim to be, larger than any real model's. They are sparse, and so take no room.

use std::fs::{self, File};
use std::path::Path;

use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{Part, PartWriter, Signature, WeightSpec};

use crate::support::*;

fn stretch(path: &Path) {
    File::options().write(true).open(path).unwrap().set_len(1 << 40).unwrap();
}

#[test]
fn a_file_of_a_terabyte_is_refused_unread() {
    let sandbox = Sandbox::new();
    let (ours, bert) = (read_tree(&saved_v1()), read_tree(&fixture("bert")));
    let saved_model = sandbox.unpack("tf-hub/uncased/encoder.tar.gz");
    for (tree, name, problem) in [
        (&ours, "encoder/manifest.json", "limit of 16 MiB"),
        (&ours, "encoder/weights.safetensors", "1099511627776 bytes"),
        (&bert, "config.json", "limit of 16 MiB"),
        (&bert, "vocab.txt", "limit of 256 MiB"),
        (&bert, WEIGHTS, "1099511627776 bytes"),
        (&saved_model, "saved_model.pb", "limit of 256 MiB"),
        (&saved_model, "keras_metadata.pb", "limit of 4 MiB"),
        (&saved_model, "variables/variables.index", "limit of 16 MiB"),
    ] {
        let folder = sandbox.folder(tree);
        stretch(&folder.join(name));
        assert_refused(sandbox.import(&folder, None), &[name, problem]);
    }
}

#[test]
fn sizes_are_not_taken_on_trust() {
    let sandbox = Sandbox::new();
    let checkpoint = sandbox.checkpoint("bert");
    set_config(&checkpoint, "intermediate_size", i32::MAX.into());
    assert_refused(sandbox.import(&checkpoint, None), &["implies [2147483647, 32]"]);
    fs::write(checkpoint.join(WEIGHTS), (1_u64 << 39).to_le_bytes()).unwrap();
    stretch(&checkpoint.join(WEIGHTS));
    assert_refused(sandbox.import(&checkpoint, None), &["its header is over the limit of 16 MiB"]);

    let read = |dir: &Path| PreprocessorFiles::read(&Part::open(dir)?);
    let mut files = read(&saved_v1().join("preprocessor")).unwrap();
    (files.config.default_seq_length, files.config.max_seq_length) = (1 << 40, 1 << 40);
    files.write(sandbox.path("long")).unwrap();
    assert_refused(read(&sandbox.path("long")), &["default_seq_length", "limit of 65536"]);
}

#[test]
fn a_part_that_would_not_open_is_not_saved() {
    let sandbox = Sandbox::new();
    let signature = Signature { inputs: Vec::new(), outputs: Vec::new() };
    let mut part =
        PartWriter::create(sandbox.path("part"), "own", &"a".repeat(16 << 20), signature).unwrap();
    assert_refused(
        part.stream_weights(&[WeightSpec::new("table", [1 << 20, 1 << 14])]),
        &["limit of 64 GiB"],
    );
    assert_refused(part.finish(), &["manifest.json", "limit of 16 MiB"]);
}
