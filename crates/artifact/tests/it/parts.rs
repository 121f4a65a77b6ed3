use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::{Error, Part, PartWriter, Signature, TensorFile, WeightSource, WeightSpec};
use safetensors::SafeTensors;
use serde_json::json;
use tempfile::{TempDir, tempdir};

const FILES: [&str; 3] = ["manifest.json", "weights.safetensors", "labels.txt"];

/// Gives 0, 1, 2… for any weight.
struct Counting;

impl WeightSource for Counting {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        Ok((0..shape.iter().product()).map(|index: usize| index as f32).collect())
    }
}

fn specs() -> [WeightSpec; 2] {
    [WeightSpec::new("span.weight", [2, 3]), WeightSpec::new("span.bias", [2])]
}

fn start(dir: &Path) -> PartWriter {
    PartWriter::create(
        dir,
        "span",
        &json!({"null_score_diff_threshold": 1.5}),
        Signature::span_head(3),
    )
    .unwrap()
}

fn saved() -> (TempDir, PathBuf) {
    let temporary = tempdir().unwrap();
    let dir = temporary.path().join("part");
    let mut writer = start(&dir);
    writer.write_file("labels.txt", b"yes\nno\n").unwrap();
    writer.write_weights(&specs(), &Counting).unwrap();
    writer.finish().unwrap();
    (temporary, dir)
}

#[test]
fn a_part_gives_back_what_was_saved() {
    let (_temporary, dir) = saved();
    let part = Part::open(&dir).unwrap();
    assert_eq!(
        part.config::<serde_json::Value>().unwrap(),
        json!({"null_score_diff_threshold": 1.5})
    );
    assert_eq!(part.manifest().signature, Signature::span_head(3));
    assert_eq!(part.read("labels.txt").unwrap(), b"yes\nno\n");
    assert!(matches!(part.encoder_config(), Err(Error::WrongKind { .. })));

    let weights = part.weights().unwrap();
    assert_eq!(weights.specs(), specs());
    assert_eq!(weights.read("span.bias", &[2]).unwrap(), [0.0, 1.0]);
    let mut piece = [0.0; 3];
    weights.reader("span.weight", &[2, 3]).unwrap()(2, &mut piece).unwrap();
    assert_eq!(piece, [2.0, 3.0, 4.0]);
    assert!(matches!(weights.read("span.weight", &[3, 2]), Err(Error::WrongShape { .. })));
    assert!(matches!(weights.read("other", &[2]), Err(Error::MissingWeight { .. })));
}

#[test]
fn the_safetensors_library_reads_our_weights() {
    let (_temporary, dir) = saved();
    let bytes = fs::read(dir.join("weights.safetensors")).unwrap();
    let bias = SafeTensors::deserialize(&bytes).unwrap().tensor("span.bias").unwrap();
    assert_eq!(bias.data(), [0.0_f32, 1.0].map(f32::to_le_bytes).as_flattened());
}

#[test]
fn saving_again_or_copying_gives_the_same_bytes() {
    let ((temporary, first), (_other, second)) = (saved(), saved());
    let copy = temporary.path().join("copy");
    PartWriter::copy(&Part::open(&first).unwrap(), &copy).unwrap();
    let contents = |dir: &Path| FILES.map(|name| fs::read(dir.join(name)).unwrap());
    assert_eq!(contents(&first), contents(&second));
    assert_eq!(contents(&first), contents(&copy));
}

#[test]
fn a_change_to_any_byte_and_the_loss_of_any_file_are_noticed() {
    let (_temporary, dir) = saved();
    for name in FILES {
        let path = dir.join(name);
        let assert_damaged = || match Part::open(&dir) {
            Err(Error::Damaged { file, .. }) => assert_eq!(file, path),
            other => panic!("{name}: {other:?}"),
        };
        let original = fs::read(&path).unwrap();
        for index in 0..original.len() {
            let mut altered = original.clone();
            altered[index] ^= 1;
            fs::write(&path, altered).unwrap();
            assert_damaged();
        }
        fs::write(&path, &original[..original.len() / 2]).unwrap();
        assert_damaged();
        fs::remove_file(&path).unwrap();
        assert_damaged();
        fs::write(&path, original).unwrap();
    }
}

#[test]
fn a_manifest_survives_converted_line_ends() {
    let (_temporary, dir) = saved();
    let path = dir.join("manifest.json");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace('\n', "\r\n")).unwrap();
    assert_eq!(Part::open(&dir).unwrap().kind(), "span");
}

#[test]
fn a_newer_format_is_named_whatever_else_it_holds() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("manifest.json"), r#"{"format_version": 3, "kind": []}"#).unwrap();
    let error = Part::open(&dir).unwrap_err();
    assert!(matches!(error, Error::NewerFormat { found: 3, supported: 2, .. }));
    assert!(error.to_string().contains("help: upgrade"), "{error}");
}

#[cfg(unix)]
#[test]
fn an_open_part_outlives_its_folder() {
    let (temporary, dir) = saved();
    let part = Part::open(&dir).unwrap();
    drop(temporary);
    assert_eq!(part.weights().unwrap().read("span.bias", &[2]).unwrap(), [0.0, 1.0]);
}

#[test]
fn a_writer_refuses_what_would_not_load() {
    let dir = tempdir().unwrap();
    let mut writer = start(&dir.path().join("part"));
    for name in ["../outside", "manifest.json", ""] {
        assert!(matches!(writer.write_file(name, b""), Err(Error::InvalidSave { .. })));
    }
    let twice = [specs(), specs()].concat();
    assert!(matches!(writer.stream_weights(&twice), Err(Error::InvalidSave { .. })));

    let mut weights = writer.stream_weights(&specs()).unwrap();
    weights.append(&[0.0; 7]).unwrap();
    let error = weights.finish().unwrap_err();
    assert!(error.to_string().contains("7 values came for 8"), "{error}");
}

#[test]
fn a_tensor_file_that_is_not_whole_is_refused_with_the_reason() {
    let (_temporary, dir) = saved();
    let path = dir.join("weights.safetensors");
    let whole = fs::read(&path).unwrap();
    let overlong_shape = String::from_utf8_lossy(&whole[8..]).replace("[2,3]", "[9,3]");
    for (bytes, reason) in [
        (&b""[..], "ends too soon"),
        (&whole[..20], "no whole safetensors header"),
        (&whole[..whole.len() - 1], "bytes, not"),
        (&[&whole[..8], overlong_shape.as_bytes()].concat(), "invalid header"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = TensorFile::open(&path).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_header_is_the_one_that_the_safetensors_crate_writes() {
    use safetensors::tensor::{Dtype, TensorView};

    let specs = [WeightSpec::new("a.bias", [3]), WeightSpec::new("a.weight", [3, 2])];
    let data = [0; 36];
    let views = specs.iter().zip([&data[..12], &data[12..]]).map(|(spec, bytes)| {
        (&spec.name, TensorView::new(Dtype::F32, spec.shape.clone(), bytes).unwrap())
    });
    let format = [("format".to_owned(), "pt".to_owned())].into_iter().collect();
    let header = diptych_artifact::safetensors_header(&specs, &[("format", "pt")]).unwrap();
    assert_eq!([&header[..], &data].concat(), safetensors::serialize(views, Some(format)).unwrap());
}
