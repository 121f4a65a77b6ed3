//! Checkpoints, against one that TensorFlow wrote.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_formats::checkpoint::{Checkpoint, CheckpointWriter};
use diptych_formats::{ElementType, ReadError};

const FILES: [&str; 2] = ["values.index", "values.data-00000-of-00001"];

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/checkpoints/plain")
}

fn matrices() -> impl Iterator<Item = (String, [f32; 3])> {
    (0..20_u8).map(|index| (format!("layer_{index}/kernel"), [index.into(), 0.5, -1.0]))
}

/// Reads every value of the checkpoint in `dir`, and checks it.
fn read_all(dir: &Path) -> Result<(), ReadError> {
    let checkpoint = Checkpoint::open(&dir.join("values"))?;
    assert_eq!(checkpoint.entries().count(), 22);
    for (key, expected) in matrices() {
        let (entry, mut bytes) = (checkpoint.entry(&key)?, Vec::new());
        checkpoint.read(&key, |piece| {
            bytes.extend_from_slice(piece);
            Ok::<_, ReadError>(())
        })?;
        assert_eq!((entry.shape(), entry.element_type()), (&[1, 3][..], ElementType::F32));
        assert_eq!(entry.element_type().to_f32(&bytes).unwrap(), expected);
    }
    assert!(checkpoint.read_bool("flag")?);
    assert_eq!(checkpoint.read_string("text")?, b"snow".repeat(40));
    assert_eq!(checkpoint.object_graph()?, None);
    Ok(())
}

#[test]
fn the_reader_gives_what_tensorflow_saved() {
    read_all(&fixture()).unwrap();
}

#[test]
fn the_writer_gives_tensorflows_bytes() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = CheckpointWriter::create(&dir.path().join("values")).unwrap();
    matrices().for_each(|(key, values)| writer.add_f32(&key, &[1, 3], &values).unwrap());
    writer.add_bool("flag", true).unwrap();
    writer.add_string("text", &b"snow".repeat(40)).unwrap();
    assert!(writer.add_bool("flag", false).is_err());
    assert!(writer.add_f32("short", &[2], &[1.0]).is_err());
    writer.finish().unwrap();
    for name in FILES {
        assert_eq!(
            fs::read(dir.path().join(name)).unwrap(),
            fs::read(fixture().join(name)).unwrap()
        );
    }
}

#[test]
fn no_altered_byte_and_no_cut_changes_a_value_unnoticed() {
    let dir = tempfile::tempdir().unwrap();
    let restore = |name: &str| {
        fs::write(dir.path().join(name), fs::read(fixture().join(name)).unwrap()).unwrap()
    };
    FILES.into_iter().for_each(restore);
    for name in FILES {
        let sound = fs::read(fixture().join(name)).unwrap();
        let outcome = |bytes: &[u8]| {
            fs::write(dir.path().join(name), bytes).unwrap();
            read_all(dir.path()).map_err(|error| error.to_string())
        };
        for place in 0..sound.len() {
            assert!(outcome(&sound[..place]).unwrap_err().contains(&format!("{name} is damaged")));
            let mut altered = sound.clone();
            altered[place] ^= 4;
            // The index's footer has padding, which nothing reads.
            let in_footer = name == FILES[0] && place >= sound.len() - 48;
            assert!(outcome(&altered).is_err() || in_footer, "byte {place} of {name}");
        }
        restore(name);
    }
}
