//! Saving and resuming, with dropout on and every kind of optimizer state.

use std::path::Path;

use diptych_encoder::Engine;
use diptych_trainer::step::{Checkpoint, TrainState};

use crate::recorded::batch;
use crate::setup::{Setup, assert_close, executor, step, weight_bits};

on_every_engine!(a_checkpoint_resumes_exactly_here_and_closely_on_the_other_engines);

fn a_checkpoint_resumes_exactly_here_and_closely_on_the_other_engines(engine: Engine) {
    let mut setup = Setup::one_layer();
    setup.dropout = true;
    setup.set(|options| options.weight_decay(0.1).max_grad_norm(1.0));
    setup.set(|options| options.lookahead_steps(5).average_decay(0.9));
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);

    // The break comes between two of Lookahead's moves.
    let mut unbroken = setup.start(engine);
    train_until(&mut unbroken, 7);
    unbroken.save(path("middle"), &"a loop's own state").unwrap();
    let losses = train_until(&mut unbroken, 12);
    unbroken.save(path("unbroken"), &()).unwrap();

    let checkpoint = Checkpoint::<String>::open(path("middle")).unwrap();
    assert_eq!(checkpoint.progress, "a loop's own state");
    let resume = |engine| setup.resume(executor(engine), &checkpoint).unwrap();
    let mut resumed = resume(engine);
    assert_eq!(train_until(&mut resumed, 12), losses);
    resumed.save(path("resumed"), &()).unwrap();
    assert!(files(&path("resumed")) == files(&path("unbroken")), "the last checkpoints differ");

    let unbroken = weight_bits(&unbroken);
    for &other in Engine::ALL.iter().filter(|&&other| other != engine) {
        let mut moved = resume(other);
        assert_close(&format!("losses on {other}"), &train_until(&mut moved, 12), &losses, 2e-5);
        let moved = weight_bits(&moved);
        let [moved, unbroken] = [&moved, &unbroken].map(|bits| bytemuck::cast_slice(bits));
        assert_close(&format!("weights on {other}"), moved, unbroken, 1e-5);
    }
}

#[test]
fn a_checkpoint_without_the_optimizers_state_is_refused() {
    let mut setup = Setup::one_layer();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    setup.start(Engine::Native).save(&path, &()).unwrap();

    setup.set(|options| options.average_decay(0.9));
    let checkpoint = Checkpoint::<()>::open(&path).unwrap();
    let error = setup.resume(executor(Engine::Native), &checkpoint).err();
    assert!(error.unwrap().to_string().contains("embeddings.word.weight/average"));
}

fn train_until(state: &mut TrainState, updates: usize) -> Vec<f32> {
    let remaining = state.updates() as usize..updates;
    remaining.map(|update| step(state, &batch(update), 3e-3).loss).collect()
}

fn files(checkpoint: &Path) -> [Vec<u8>; 2] {
    ["manifest.json", "weights.safetensors"]
        .map(|name| std::fs::read(checkpoint.join(name)).unwrap())
}
