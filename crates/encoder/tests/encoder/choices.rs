//! Engines, devices and precisions: what is asked for is given or refused.

use diptych_encoder::{Device, EncoderOptions, Engine, Precision};
use diptych_hub::Hub;
use diptych_proptests::{family_dir, in_fresh_process, repository_path};
use diptych_runtimes::Runtime;

use crate::support::{assert_refused, options};

#[test]
fn the_device_decides_the_default_engine() {
    let engine_on = |device| EncoderOptions::new().device(device).checked_engine().unwrap();
    assert_eq!([Device::Cpu, Device::Tpu].map(engine_on), [Engine::Native, Engine::Pjrt]);
    let executor = EncoderOptions::new().open_executor().unwrap();
    assert!(executor.describe().starts_with("native"));
}

#[test]
fn what_an_engine_cannot_do_is_refused_before_the_model_is_looked_for() {
    for (options, cause) in [
        (options(Engine::Native).device(Device::Gpu), "native engine cannot use a GPU"),
        (options(Engine::Native).device(Device::Tpu), "native engine cannot use a TPU"),
        (options(Engine::TensorFlow).device(Device::Tpu), "tensorflow engine cannot use a TPU"),
        (options(Engine::TensorFlow).plugin("plugin.so"), "cannot open a PJRT plugin"),
        (options(Engine::Pjrt).threads(0), "0 threads"),
        (options(Engine::Native).threads(100_000), "more threads than there are cores"),
        (options(Engine::TensorFlow).precision(Precision::Auto), "cannot choose a precision"),
        (EncoderOptions::new().device(Device::Tpu).precision(Precision::Auto), "auto is for"),
        (options(Engine::Pjrt).precision(Precision::Int8), "pjrt engine cannot compute in int8"),
    ] {
        assert_refused(options.load(repository_path("no such model")), &[cause]);
    }
    let on_gpu = options(Engine::Native).device(Device::Gpu);
    assert_refused(on_gpu.open_executor().map(drop), &["native engine cannot use a GPU"]);
    assert_refused(
        EncoderOptions::new().precision(Precision::Int8).open_executor().map(drop),
        &["int8"],
    );
    let auto = EncoderOptions::new().precision(Precision::Auto);
    assert_refused(auto.check_for_training(), &["auto is for inference"]);
}

#[test]
fn choices_parse_from_their_names() {
    assert_eq!("tensorflow".parse::<Engine>().unwrap(), Engine::TensorFlow);
    assert_refused("cuda".parse::<Device>(), &["no device called \"cuda\"", "cpu, gpu, tpu"]);
}

#[test]
fn a_named_plugin_is_the_one_that_is_opened() {
    let load = |plugin| EncoderOptions::new().plugin(plugin).load(repository_path("artifacts/v1"));
    assert_eq!(load(Runtime::PjrtCpu.ensure().unwrap()).unwrap().engine(), Engine::Pjrt);
    assert_refused(load(repository_path("absent.so")), &["absent.so"]);
}

#[test]
fn a_missing_runtime_is_an_error_with_the_remedy() {
    let empty = tempfile::tempdir().unwrap();
    let empty = empty.path().to_str().unwrap();
    in_fresh_process(&[("DIPTYCH_CACHE", empty), ("PATH", empty), ("TENSORFLOW_DIR", "")], || {
        let on = |engine, device| EncoderOptions::new().engine(engine).device(device);
        for (options, remedy) in [
            (on(Engine::TensorFlow, Device::Cpu), "diptych runtime install tensorflow"),
            (on(Engine::TensorFlow, Device::Gpu), "runtime install tensorflow-cuda"),
            (on(Engine::Pjrt, Device::Cpu), "diptych runtime install pjrt-cpu"),
            (options(Engine::TensorFlow).offline(true), "is not installed"),
            (options(Engine::TensorFlow), "no pip on PATH"),
        ] {
            assert_refused(options.load(repository_path("artifacts/v1")), &[remedy]);
        }
    });
}

#[cfg(unix)]
#[test]
fn a_gpu_gets_the_engine_that_has_cuda_and_pjrt_if_both_do() {
    let site = tempfile::tempdir().unwrap();
    // A stand-in for Python, whose only packages are those in the cache's folder.
    let python = site.path().join("python3");
    std::fs::write(&python, "#!/bin/sh\necho \"$DIPTYCH_CACHE\"").unwrap();
    std::fs::set_permissions(python, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let site = site.path().to_str().unwrap();
    in_fresh_process(&[("DIPTYCH_CACHE", site), ("PATH", site), ("TENSORFLOW_DIR", "")], || {
        let engine_after = |files: &[&str]| {
            for file in files.iter().map(|file| diptych_hub::cache_root().join(file)) {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, "").unwrap();
            }
            EncoderOptions::new().device(Device::Gpu).checked_engine().unwrap()
        };
        assert_eq!(engine_after(&["tensorflow/libtensorflow_cc.so.2"]), Engine::Pjrt);
        assert_eq!(
            engine_after(&["tensorflow-2.22.0.dist-info/RECORD", "nvidia/cuda_nvcc/bin"]),
            Engine::TensorFlow
        );
        assert_eq!(engine_after(&["jax_plugins/xla_cuda13/xla_cuda_plugin.so"]), Engine::Pjrt);
    });
}

#[test]
fn a_wrong_tensorflow_dir_is_not_passed_over() {
    in_fresh_process(&[("TENSORFLOW_DIR", env!("CARGO_MANIFEST_DIR"))], || {
        let loaded = options(Engine::TensorFlow).load(repository_path("artifacts/v1"));
        assert_refused(loaded, &["TENSORFLOW_DIR", "holds no TensorFlow library"]);
    });
}

/// Loads a model on a TensorFlow that is outside the cache, in the folder `$variable/{package}`.
#[cfg(unix)]
fn load_with_users_tensorflow(variable: &str, package: &str) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join(package)).unwrap();
    let link = dir.path().join(package).join("libtensorflow_cc.so.2");
    std::os::unix::fs::symlink(Runtime::TensorFlow.ensure().unwrap(), link).unwrap();
    let dir = dir.path().to_str().unwrap();
    in_fresh_process(&[("DIPTYCH_CACHE", dir), ("TENSORFLOW_DIR", ""), (variable, dir)], || {
        let options = EncoderOptions::new().engine(Engine::TensorFlow);
        let embedder = options.load_embedder(repository_path("artifacts/v1")).unwrap();
        assert_eq!(embedder.embed(&["Snow fell."]).unwrap().dim(), (1, 32));
        assert!(!diptych_hub::cache_root().join("runtimes").exists());
    });
}

#[cfg(unix)]
#[test]
fn a_tensorflow_in_tensorflow_dir_is_used() {
    load_with_users_tensorflow("TENSORFLOW_DIR", "lib");
}

#[cfg(unix)]
#[test]
fn a_tensorflow_in_the_active_python_is_used() {
    load_with_users_tensorflow("PYTHONPATH", "tensorflow");
}

#[test]
fn a_given_hub_is_the_one_that_is_used() {
    let cache = tempfile::tempdir().unwrap();
    let hub = Hub::new().cache_dir(cache.path());
    let options = EncoderOptions::new().with_hub(hub.clone());
    options.load(family_dir("bert")).unwrap();
    assert_eq!(hub.cached_models().unwrap().len(), 1);
    assert_refused(options.offline(true).load("no-such/model"), &["offline"]);
}
