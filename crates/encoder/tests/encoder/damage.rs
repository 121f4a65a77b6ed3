//! The weights are verified while they are packed, so every way of loading must still find damage.

use std::fs;
use std::path::Path;

use diptych_encoder::{EncoderOptions, Error, HeadedModel, Precision};
use diptych_hub::{Hub, fetch_model};
use diptych_proptests::family_dir;

use crate::recorded::{Span, widened};
use crate::support::{assert_refused, family, raw_inputs};

const WEIGHTS: &str = "encoder/weights.safetensors";

/// Loads a model in one way, and gives some of its outputs.
type Loader = fn(&EncoderOptions, &Path) -> Result<Vec<f32>, Error>;

const LOADERS: [Loader; 3] = [
    |options, model| {
        let outputs = options.load(model)?.encode(&raw_inputs(&[(vec![1, 2], vec![0, 0])]))?;
        Ok(outputs.default_output()?.iter().copied().collect())
    },
    |options, model| Ok(options.load_embedder(model)?.embed(&["Snow"])?.into_iter().collect()),
    |options, model| {
        let model = HeadedModel::<Span>::load(model, None, options)?;
        Ok(model.run_rows(&[([1, 2], [0, 0])])?.remove(0).values)
    },
];

/// Copies of `bytes` with a NaN in the header's length, in the header, and at places all through the data.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let inner = (1..6).map(|sixth| bytes.len() * sixth / 24 * 4);
    [0, 16, bytes.len() - 4].into_iter().chain(inner).map(|at| {
        let mut copy = bytes.to_vec();
        copy[at..at + 4].copy_from_slice(&f32::NAN.to_le_bytes());
        copy
    })
}

#[test]
fn damage_anywhere_in_the_weights_is_found_in_every_precision() {
    let model = family("bert");
    let file = model.as_ref().join(WEIGHTS);
    for bytes in damaged(&fs::read(&file).unwrap()) {
        fs::write(&file, bytes).unwrap();
        for (load, precision) in
            LOADERS.into_iter().zip([Precision::Int8, Precision::Bf16, Precision::F32])
        {
            let loaded = load(&EncoderOptions::new().precision(precision), model.as_ref());
            assert_refused(loaded, &["weights.safetensors is damaged", "digest"]);
        }
    }
}

#[test]
fn damaged_weights_in_the_cache_are_restored_and_loaded_again() {
    let (cache, original) = (tempfile::tempdir().unwrap(), family_dir("bert"));
    let hub = Hub::new().cache_dir(cache.path());
    let file = fetch_model(&hub, &original).unwrap().dir().join(WEIGHTS);
    let (options, sound) = (EncoderOptions::new().with_hub(hub), fs::read(&file).unwrap());
    for load in LOADERS {
        let expected = load(&options, &original).unwrap();
        for bytes in damaged(&sound).step_by(4) {
            fs::write(&file, bytes).unwrap();
            assert_eq!(load(&options, &original).unwrap(), expected);
            assert!(fs::read(&file).unwrap() == sound);
        }
    }
}

#[test]
fn packed_weights_are_kept_only_on_request_for_a_sound_model_in_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    let (hub, entry) = (Hub::new().cache_dir(cache.path()), cache.path().join("models/entry"));
    let outside = widened("bert", |config| config.vocab_size = 33_000);
    fs::create_dir_all(entry.join("encoder")).unwrap();
    for name in ["manifest.json", "weights.safetensors"] {
        fs::copy(outside.path().join(name), entry.join("encoder").join(name)).unwrap();
    }
    let plain = EncoderOptions::new().with_hub(hub.clone());
    let (keeping, model) = (plain.clone().keep_packed_weights(true), entry.join("encoder"));
    let load = |options, model: &Path| LOADERS[0](options, model);
    let kept = || Vec::from_iter(fs::read_dir(entry.join("packed")).into_iter().flatten());

    let expected = load(&plain, &model).unwrap();
    assert_eq!(load(&keeping, outside.path()).unwrap(), expected);
    let (file, sound) = (entry.join(WEIGHTS), fs::read(entry.join(WEIGHTS)).unwrap());
    let spoilt = damaged(&sound).nth(5).unwrap();
    // Damage is found before any weights are kept, and also once they have been.
    for files in [0, 1] {
        fs::write(&file, &spoilt).unwrap();
        assert_refused(load(&keeping, &model), &["weights.safetensors is damaged"]);
        assert_eq!(kept().len(), files);
        fs::write(&file, &sound).unwrap();
        assert_eq!(load(&keeping, &model).unwrap(), expected);
    }
    assert!(hub.cached_models().unwrap()[0].size > 2 * sound.len() as u64 * 9 / 10);

    // A cache that cannot be written is no error.
    fs::remove_dir_all(entry.join("packed")).unwrap();
    fs::write(entry.join("packed"), "").unwrap();
    assert_eq!(load(&keeping, &model).unwrap(), expected);
}
