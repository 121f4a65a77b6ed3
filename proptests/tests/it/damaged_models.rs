//! A model's files, damaged at random: the result is a model or an error with a remedy, and never a crash.
//!
//! Checksums are made good again after the damage, or hardly a case would get past them.

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use diptych_encoder::{EncoderOptions, Engine};
use diptych_formats::checkpoint::Checkpoint;
use diptych_formats::checksum::masked_crc32c;
use diptych_formats::pickle::TorchFile;
use diptych_formats::{Outline, ReadError};
use diptych_hub::{Hub, ImportOptions};
use diptych_proptests::{copy_dir, repository_path, seeded};
use diptych_qa::QaOptions;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

const PARTS: [&str; 3] = ["preprocessor", "encoder", "heads/qa"];

/// Writes some bytes over a file, or in between its own.
#[derive(Clone, Debug)]
struct Edit {
    place: Index,
    removed: usize,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Bytes(Vec<u8>),
    /// A stretch of the file itself, which is likelier to make sense.
    Copy(Index, usize),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let extremes: &[&[u8]] = &[
        &[0],
        &[0x7f],
        &[0x80],
        &[0xff],
        &[0xff; 4],
        b"\xff\xff\xff\x7f",
        b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    ];
    let source = prop_oneof![
        3 => prop::collection::vec(any::<u8>(), 0..3).prop_map(Source::Bytes),
        1 => select(extremes.to_vec()).prop_map(|bytes| Source::Bytes(bytes.to_vec())),
        1 => (any::<Index>(), 1..40_usize).prop_map(|(from, length)| Source::Copy(from, length)),
    ];
    let edit = (any::<Index>(), prop::option::weighted(0.25, 0..20_usize), source).prop_map(
        |(place, removed, source)| {
            let length = match &source {
                Source::Bytes(bytes) => bytes.len(),
                Source::Copy(_, length) => *length,
            };
            Edit { place, removed: removed.unwrap_or(length), source }
        },
    );
    prop::collection::vec(edit, 1..4)
}

fn edited(mut bytes: Vec<u8>, edits: &[Edit]) -> Vec<u8> {
    for Edit { place, removed, source } in edits {
        let new = match source {
            Source::Bytes(new) => new.clone(),
            Source::Copy(from, length) => {
                bytes[from.index(bytes.len())..].iter().take(*length).copied().collect()
            }
        };
        let start = place.index(bytes.len());
        bytes.splice(start..bytes.len().min(start + removed), new);
    }
    bytes
}

fn fixture(path: &str) -> Vec<u8> {
    fs::read(repository_path("fixtures/checkpoints").join(path)).unwrap()
}

fn check<T>(outcome: Result<T, impl Display>) -> Result<(), TestCaseError> {
    if let Err(error) = outcome {
        prop_assert!(error.to_string().contains("\nhelp: "), "{error}");
    }
    Ok(())
}

/// An index around one `block` of entries, or with edits to the block that lists it.
fn index_of(block: &[u8], listing_edits: &[Edit]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut append = |block: &[u8]| {
        // Two bytes hold each of the varints.
        let handle = [file.len(), block.len()]
            .map(|number| [number as u8 | 0x80, (number >> 7) as u8])
            .concat();
        let summed = [block, &[0]].concat();
        file.extend([&summed[..], &masked_crc32c(&summed).to_le_bytes()].concat());
        handle
    };
    let listing = [&[0, 1, 4, b'z'][..], &append(block), &[0; 4]].concat();
    let listing = if listing_edits.is_empty() {
        listing
    } else {
        edited([listing.repeat(8), vec![0; 60]].concat(), listing_edits)
    };
    let handles = [append(&[0; 4]), append(&listing)].concat();
    [&file[..], &handles, &[0; 32], &0xdb47_7524_8b80_fb57_u64.to_le_bytes()].concat()
}

/// The entries of an index that TensorFlow wrote. Its empty block of metadata follows them.
fn entries_of(index: &[u8]) -> Vec<u8> {
    let [low, high] = [0, 1].map(|byte| usize::from(index[index.len() - 48 + byte]));
    index[..(high << 7 | low & 0x7f) - 5].to_vec()
}

/// Reads every value, in every way, with `index` in place of the checkpoint's own.
fn read_checkpoint(prefix: &str, index: &[u8]) -> Result<usize, ReadError> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.index"), index).unwrap();
    fs::write(
        dir.path().join("a.data-00000-of-00001"),
        fixture(&format!("{prefix}.data-00000-of-00001")),
    )
    .unwrap();
    let checkpoint = Checkpoint::open(&dir.path().join("a"))?;
    let is_readable = |key: &str| {
        let numbers = checkpoint.read(key, |_| Ok::<_, ReadError>(()));
        numbers.is_ok() | checkpoint.read_string(key).is_ok() | checkpoint.read_bool(key).is_ok()
    };
    Ok(checkpoint.entries().filter(|(key, _)| is_readable(key)).count())
}

fn read_pytorch(bytes: &[u8]) -> Result<(), TestCaseError> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    let file = match TorchFile::open(file.path()) {
        Ok(file) => file,
        refusal => return check(refusal),
    };
    for (name, tensor) in file.tensors() {
        let mut length = 0;
        let outcome = file.read(name, |piece| {
            length += piece.len();
            Ok::<_, ReadError>(())
        });
        if outcome.is_ok() {
            prop_assert_eq!(
                Some(length),
                tensor
                    .element_type()
                    .width()
                    .map(|width| width * tensor.shape().iter().product::<usize>())
            );
        }
        check(outcome)?;
    }
    Ok(())
}

/// The JSON pointer of everything in `value`.
fn pointers(value: &Value, at: String) -> Vec<String> {
    let keys = value.as_object().into_iter().flatten().map(|(key, member)| (key.clone(), member));
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, item)| (index.to_string(), item));
    let inner = keys.chain(items).flat_map(|(key, member)| pointers(member, format!("{at}/{key}")));
    inner.chain((!at.is_empty()).then(|| at.clone())).collect()
}

fn odd_value() -> impl Strategy<Value = Value> {
    let sizes =
        select(vec![0, 1, 2, 3, 31, 33, 1024, 65_536, (1 << 31) - 1, 1 << 31, 1 << 40, u64::MAX]);
    let others =
        json!([null, true, false, -1, 0.5, 1e300, "", "../a", "encoder", "span", "\u{0}", [], {}]);
    prop_oneof![2 => sizes.prop_map(Value::from), 1 => select(others.as_array().unwrap().clone())]
}

/// Changes the text of a part's manifest in the tiny saved model, seals it again, and uses the model.
fn use_model(part: &str, change: impl FnOnce(Value) -> Vec<u8>) -> Result<(), String> {
    let dir = tempfile::tempdir().unwrap();
    let (model, hub) = (dir.path().join("model"), Hub::new().cache_dir(dir.path().join("cache")));
    copy_dir(&repository_path("artifacts/v1"), &model);
    let file = model.join(part).join("manifest.json");
    let mut manifest: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    manifest.as_object_mut().unwrap().remove("manifest_blake3");
    if part == "heads/qa" {
        manifest["config"] = json!({"max_seq_length": 32, "doc_stride": 8, "max_query_length": 8, "max_answer_length": 4, "n_best_size": 2});
    }
    let mut body = change(manifest);
    body.pop();
    body.push(b',');
    let seal = blake3::hash(&Vec::from_iter(
        body.iter().copied().filter(|byte| !byte.is_ascii_whitespace()),
    ));
    fs::write(&file, [body, format!("\"manifest_blake3\":\"{seal}\"}}").into()].concat()).unwrap();

    hub.inspect(&model).map_err(|error| error.to_string())?.to_string();
    let options = EncoderOptions::new().engine(Engine::Native).threads(1).with_hub(hub);
    let embedder = options.load_embedder(&model).map_err(|error| error.to_string())?;
    let inputs = embedder
        .preprocessor()
        .preprocess(&["The ferry left."])
        .map_err(|error| error.to_string())?;
    embedder.encoder().encode(&inputs).map_err(|error| error.to_string())?;
    let answerer = QaOptions::new().encoder(options).load(&model);
    let answer = answerer.and_then(|answerer| answerer.answer("What left?", "The ferry left."));
    answer.map(drop).map_err(|error| error.to_string())
}

/// Imports a checkpoint's `folder`, with `bytes` as the file `name` and with no safetensors.
fn import(folder: &str, name: &str, bytes: &[u8]) -> Result<(), diptych_hub::Error> {
    let dir = tempfile::tempdir().unwrap();
    let original = dir.path().join("original");
    copy_dir(&repository_path("fixtures/checkpoints").join(folder), &original);
    let _ = fs::remove_file(original.join("model.safetensors"));
    fs::write(original.join(name), bytes).unwrap();
    let hub = Hub::new().cache_dir(dir.path().join("cache"));
    hub.import_with(original, &ImportOptions::new().lower_case(true), dir.path().join("model"))
}

fn import_original(edits: &[Edit]) -> Result<(), diptych_hub::Error> {
    let entries = entries_of(&fixture("tensorflow1/bert_model.ckpt.index"));
    import("tensorflow1", "bert_model.ckpt.index", &index_of(&edited(entries, edits), &[]))
}

fn import_pytorch(edits: &[Edit]) -> Result<(), diptych_hub::Error> {
    import("safetensors", "pytorch_model.bin", &edited(fixture("pytorch/legacy.bin"), edits))
}

/// The two protocol buffers of a SavedModel.
static SAVED_MODEL: LazyLock<[(&str, Vec<u8>); 2]> = LazyLock::new(|| {
    let cache = tempfile::tempdir().unwrap();
    let archive = repository_path("fixtures/tf-hub/uncased/encoder.tar.gz");
    let dir = diptych_hub::fetch_unpacked(&Hub::new().cache_dir(cache.path()), archive).unwrap();
    ["saved_model.pb", "keras_metadata.pb"].map(|name| (name, fs::read(dir.join(name)).unwrap()))
});

fn read_outline(dir: &Path, damaged: usize, edits: &[Edit]) -> Result<(), ReadError> {
    for (index, (name, bytes)) in SAVED_MODEL.iter().enumerate() {
        fs::write(
            dir.join(name),
            edited(bytes.clone(), if index == damaged { edits } else { &[] }),
        )
        .unwrap();
    }
    Outline::read(dir).map(|outline| drop(outline.node("Einsum")))
}

#[test]
fn files_that_are_sealed_again_undamaged_are_read() {
    let entries = entries_of(&fixture("plain/values.index"));
    assert_eq!(read_checkpoint("plain/values", &index_of(&entries, &[])).unwrap(), 22);
    use_model("heads/qa", |manifest| manifest.to_string().into()).unwrap();
    import_original(&[]).unwrap();
    import_pytorch(&[]).unwrap();
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn checkpoint_index(prefix in select(vec!["plain/values", "tensorflow1/bert_model.ckpt"]), layer in 0..6, edits in edits()) {
        let sound = fixture(&format!("{prefix}.index"));
        let index = match layer {
            0 => edited(sound, &edits),
            1 => index_of(&entries_of(&sound), &edits),
            _ => index_of(&edited(entries_of(&sound), &edits), &[]),
        };
        check(read_checkpoint(prefix, &index))?;
    }

    /// The old layout has no checksum in the way of its pickles.
    #[test]
    fn pickle(name in select(vec!["legacy", "legacy", "legacy", "zip", "views"]), edits in edits()) {
        read_pytorch(&edited(fixture(&format!("pytorch/{name}.bin")), &edits))?;
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn manifest_values(part in select(&PARTS), changes in prop::collection::vec((any::<Index>(), odd_value()), 1..3)) {
        check(use_model(part, |mut manifest| {
            for (place, value) in changes {
                let mut places = pointers(&manifest, String::new());
                places.retain(|place| place.starts_with("/config") || place.starts_with("/files") || place.matches('/').count() < 3);
                let place = place.get(&places).clone();
                *manifest.pointer_mut(&place).unwrap() = value;
            }
            manifest.to_string().into()
        }))?;
    }

    #[test]
    fn manifest_text(part in select(&PARTS), edits in edits()) {
        check(use_model(part, |manifest| edited(manifest.to_string().into(), &edits)))?;
    }

    #[test]
    fn whole_import(edits in edits()) {
        check(import_original(&edits))?;
        check(import_pytorch(&edits))?;
    }

    #[test]
    fn saved_model_outline(damaged in 0..2_usize, edits in edits()) {
        check(read_outline(tempfile::tempdir()?.path(), damaged, &edits))?;
    }
}
