//! Eight updates under each option, against PyTorch's losses, gradient norms and last weights.

use diptych_encoder::Engine;
use diptych_trainer::step::TrainState;
use diptych_trainer::{Perturbation, TrainingOptions};

use crate::recorded::{INPUTS, batch, recording};
use crate::setup::{Setup, assert_close, largest_magnitude, step};

on_every_engine! {
    adamw_follows_pytorch_on_whole_and_accumulated_batches,
    decay_and_clipping_follow_pytorch,
    gradient_centralization_follows_pytorch,
    lookahead_follows_pytorch,
    the_moving_average_follows_pytorch,
    fgm_follows_pytorch,
    pgd_follows_pytorch,
    a_frozen_layer_follows_pytorch,
}

/// An update moves a weight by about 3e-3.
const WEIGHT_TOLERANCE: f32 = 1e-5;

fn adamw_follows_pytorch_on_whole_and_accumulated_batches(engine: Engine) {
    // Whole updates come between accumulated ones, whose parts differ in size and in number.
    let parts: [&[usize]; 8] = [&[], &[1], &[], &[3], &[1, 3], &[], &[], &[4]];
    follow("plain", engine, |_| {}, |update| parts[update]);
}

#[test]
fn a_large_batch_is_taken_in_parts_on_the_cpu() {
    // Copies leave the mean as it is. Twenty fill 54 rows or more, and a padded launch takes 53.
    // The programs are two sizes of part and the update, or on the native engine only the update.
    for (engine, copies, programs) in [(Engine::Pjrt, 20, 3), (Engine::Native, 100, 1)] {
        let mut state = Setup::one_layer().start(engine);
        let copies = Vec::from_iter(std::iter::repeat_n(batch(0), copies).flatten());
        let report = step(&mut state, &copies, 0.0);
        let expected = recording("courses/plain");
        assert_close("the loss", &[report.loss], &expected["losses"][..1], 2e-5);
        assert_close("the norm", &[report.gradient_norm], &expected["gradient_norms"][..1], 2e-4);
        assert_eq!(state.compiled_programs(), programs, "on {engine}");
    }
}

fn decay_and_clipping_follow_pytorch(engine: Engine) {
    follow_whole("decay_and_clipping", engine, |options| {
        options.weight_decay(2.0).max_grad_norm(3.0)
    });
    let norms = &recording("courses/decay_and_clipping")["gradient_norms"];
    assert!(norms.iter().any(|&norm| norm > 3.0) && norms.iter().any(|&norm| norm < 3.0));
}

fn gradient_centralization_follows_pytorch(engine: Engine) {
    follow_whole("centralization", engine, |options| {
        options.centralize_gradients(true).max_grad_norm(1.0)
    });
}

fn lookahead_follows_pytorch(engine: Engine) {
    follow_whole("lookahead", engine, |options| options.lookahead_steps(3).lookahead_share(0.4));
}

fn the_moving_average_follows_pytorch(engine: Engine) {
    follow_whole("average", engine, |options| options.average_decay(0.4));
}

fn fgm_follows_pytorch(engine: Engine) {
    follow_adversarial("fgm", engine, |options| {
        options.adversarial(Perturbation::Fgm).adversarial_radius(1.0)
    });
}

fn pgd_follows_pytorch(engine: Engine) {
    follow_adversarial("pgd", engine, |options| {
        options.adversarial(Perturbation::Pgd).adversarial_radius(0.5).pgd_step(0.33).pgd_rounds(3)
    });
}

fn a_frozen_layer_follows_pytorch(engine: Engine) {
    let freeze = |setup: &mut Setup| {
        setup.config.num_layers = 2;
        setup.set(|options| options.weight_decay(2.0).freeze_layers(1));
    };
    follow("frozen_layer", engine, freeze, |_| &[]);
}

fn follow_adversarial(
    course: &str,
    engine: Engine,
    change: fn(TrainingOptions) -> TrainingOptions,
) {
    follow_whole(course, engine, change);
    // A second pass on the true table would only double the first gradient.
    let [perturbed, plain] =
        [course, "plain"].map(|name| recording(&format!("courses/{name}"))["gradient_norms"][0]);
    assert!((perturbed - 2.0 * plain).abs() > 0.05, "{perturbed} is twice {plain}");
}

fn follow_whole(course: &str, engine: Engine, change: fn(TrainingOptions) -> TrainingOptions) {
    follow(course, engine, |setup| setup.set(change), |_| &[]);
    let [own, plain] = [course, "plain"].map(|name| recording(&format!("courses/{name}")));
    let gaps = Vec::from_iter(own["weights"].iter().zip(&plain["weights"]).map(|(a, b)| a - b));
    assert!(largest_magnitude(&gaps) > 20.0 * WEIGHT_TOLERANCE, "{course} makes no difference");
}

/// `cuts` gives the places at which an update's batch is split into parts.
fn follow<'a>(
    course: &str,
    engine: Engine,
    adjust: impl FnOnce(&mut Setup),
    cuts: impl Fn(usize) -> &'a [usize],
) {
    let mut setup = Setup::one_layer();
    adjust(&mut setup);
    let mut state = setup.start(engine);
    let (mut losses, mut norms) = (Vec::new(), Vec::new());
    for (update, &learning_rate) in INPUTS.learning_rates.iter().enumerate() {
        let examples = batch(update);
        let bounds = [&[0], cuts(update), &[examples.len()]].concat();
        let parts = Vec::from_iter(bounds.windows(2).map(|ends| &examples[ends[0]..ends[1]]));
        let report = state.step(&parts, learning_rate).unwrap().wait().unwrap();
        assert_eq!(report.step, update as u64 + 1);
        losses.push(report.loss);
        norms.push(report.gradient_norm);
    }

    let expected = recording(&format!("courses/{course}"));
    assert_close("losses", &losses, &expected["losses"], 2e-5);
    assert_close("gradient norms", &norms, &expected["gradient_norms"], 2e-4);
    assert_close("weights", &sample(&setup, &state), &expected["weights"], WEIGHT_TOLERANCE);
}

/// A sample of each variable that PyTorch's model has, in order of their names.
fn sample(setup: &Setup, state: &TrainState) -> Vec<f32> {
    let mut variables = Vec::from_iter(setup.model().schema().variables());
    variables.retain(|variable| !variable.name.starts_with("pooler."));
    variables.sort_by(|a, b| a.name.cmp(&b.name));
    let values = variables.iter().map(|variable| state.read(variable).unwrap());
    values.flat_map(|values| values.into_iter().step_by(INPUTS.sample_stride)).collect()
}
