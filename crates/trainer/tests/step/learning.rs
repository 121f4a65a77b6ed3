//! Memorizing, freezing, dropout and precision.

use diptych_artifact::WeightSource;
use diptych_encoder::{Engine, Precision};
use diptych_graph::{DType, Op};
use diptych_trainer::{Error, Perturbation, TrainingOptions};

use crate::recorded::{batch, recording};
use crate::setup::{Setup, assert_close, step, weight_bits};

on_every_engine! {
    one_step_moves_every_weight_and_eight_examples_are_memorized,
    a_frozen_encoder_keeps_its_weights_and_has_no_dropout,
    bf16_changes_the_products_and_stays_near_f32,
    divergence_is_reported_and_never_saved,
}

fn one_step_moves_every_weight_and_eight_examples_are_memorized(engine: Engine) {
    let setup = Setup::family("bert");
    let examples = [&batch(0)[..], &batch(1)[..2]].concat();
    let mut state = setup.start(engine);
    let first = step(&mut state, &examples, 1e-2).loss;
    // The softmax is blind to these two, which add one number to all of a window's logits.
    let blind = ["layers.1.feed_forward.norm.bias", "span.bias"];
    for variable in setup.model().schema().variables().filter(|v| !blind.contains(&&*v.name)) {
        let before = setup.weights().read(&variable.name, &variable.shape).unwrap();
        let after = state.read(&variable).unwrap();
        let moved = before.iter().zip(after).any(|(old, new)| (old - new).abs() > 5e-3);
        assert_eq!(moved, !variable.name.starts_with("pooler."), "{}", variable.name);
    }

    let losses = Vec::from_iter((0..60).map(|_| step(&mut state, &examples, 1e-2).loss));
    // Below this mean, each of the 16 labels has more than half of the probability.
    assert!(first > 2.0 && losses[59] < 2f32.ln() / 16.0, "from {first} through {losses:?}");
    assert_eq!(state.compiled_programs(), 1);
}

fn a_frozen_encoder_keeps_its_weights_and_has_no_dropout(engine: Engine) {
    let mut setup = Setup::family("bert");
    setup.dropout = true;
    setup.set(|options| options.freeze_encoder(true).weight_decay(1.0));
    let mut state = setup.start(engine);
    let trained = Vec::from_iter(state.trainable_variables().map(|v| v.name.clone()));
    assert_eq!(trained, ["span.weight", "span.bias"]);

    let loss = step(&mut state, &batch(0), 1e-2).loss;
    assert_close("the loss", &[loss], &recording("gradients/bert")["loss"], 1e-5);
    for variable in setup.model().schema().variables().filter(|v| v.name != "span.bias") {
        let before = setup.weights().read(&variable.name, &variable.shape).unwrap();
        let is_same = state.read(&variable).unwrap() == before;
        assert_eq!(is_same, variable.name != "span.weight", "{}", variable.name);
    }
}

#[test]
fn frozen_layers_have_no_backward_pass() {
    let mut setup = Setup::family("bert");
    let counts = [None, Some(0), Some(1), Some(2)].map(|frozen| {
        setup.set(|options| frozen.into_iter().fold(options, TrainingOptions::freeze_layers));
        let (program, _) = setup.start(Engine::Native).gradient_program(&batch(0)).unwrap();
        let count = |is_counted: fn(&Op) -> bool| {
            program.nodes.iter().filter(|node| is_counted(&node.op)).count()
        };
        [
            count(|op| matches!(op, Op::MatMul { .. })),
            count(|op| matches!(op, Op::FusedGradient(_))),
        ]
    });
    // The forward pass has nine products. Each that is trained adds one for its weight, and one for
    // its input if anything before it is trained. A layer has four fused nodes, and the embeddings one.
    assert_eq!(counts, [[27, 9], [26, 8], [18, 4], [10, 0]]);
}

#[test]
fn a_frozen_word_table_is_still_perturbed() {
    let mut setup = Setup::one_layer();
    setup.set(|options| options.adversarial(Perturbation::Fgm));
    let gradients = |setup: &Setup| setup.start(Engine::Native).gradients(&batch(0)).unwrap();
    let free = gradients(&setup).by_variable;
    setup.set(|options| options.freeze_layers(0));
    let frozen = gradients(&setup).by_variable;
    let (embeddings, rest) = free.split_at(free.len() - frozen.len());
    assert!(embeddings.len() == 5 && embeddings.iter().all(|(v, _)| v.name.starts_with("embed")));
    for ((variable, gradient), (_, expected)) in frozen.iter().zip(rest) {
        assert_close(&variable.name, gradient, expected, 1e-5);
    }
}

#[test]
fn dropout_masks_follow_the_seed_and_the_update_on_any_engine() {
    let mut setup = Setup::one_layer();
    setup.dropout = true;
    let runs =
        [(Engine::Native, 1), (Engine::TensorFlow, 1), (Engine::Pjrt, 1), (Engine::Native, 2)];
    let [first, on_tensorflow, on_pjrt, with_other_seed] = runs.map(|(engine, seed)| {
        setup.set(|options| options.seed(seed));
        let mut state = setup.start(engine);
        // At a rate of 0, only the masks differ between the updates.
        [0, 1].map(|_| step(&mut state, &batch(0), 0.0).loss)
    });
    assert_close("losses on tensorflow", &on_tensorflow, &first, 1e-5);
    assert_close("losses on pjrt", &on_pjrt, &first, 1e-5);
    for other in [first[1], with_other_seed[0]] {
        assert!((other - first[0]).abs() > 1e-3, "{first:?} beside {with_other_seed:?}");
    }
}

fn bf16_changes_the_products_and_stays_near_f32(engine: Engine) {
    // `Setup::start` opens the executor in f32, so this runs on a processor without AVX512-BF16 too.
    let mut setup = Setup::family("bert");
    for (precision, dtype) in [(Precision::F32, DType::F32), (Precision::Bf16, DType::Bf16)] {
        setup.precision = precision;
        let (program, _) = setup.start(engine).gradient_program(&batch(0)).unwrap();
        let program = program.expand();
        let products = program.nodes.iter().filter(|node| matches!(node.op, Op::MatMul { .. }));
        let types = Vec::from_iter(products.map(|node| program.type_of(node.operands[0]).dtype));
        assert!(!types.is_empty() && types.iter().all(|&found| found == dtype), "{types:?}");
    }

    let exact = recording("gradients/bert");
    let (mut error, mut length) = (0.0, 0.0);
    for (variable, gradient) in setup.start(engine).gradients(&batch(0)).unwrap().by_variable {
        for (ours, exact) in gradient.iter().zip(&exact[&variable.name]) {
            error += (ours - exact).powi(2);
            length += exact.powi(2);
        }
    }
    let distance = (error / length).sqrt();
    assert!((1e-4..5e-2).contains(&distance), "the gradients are {distance} from f32's");
}

fn divergence_is_reported_and_never_saved(engine: Engine) {
    let mut state = Setup::one_layer().start(engine);
    let start = weight_bits(&state);
    step(&mut state, &batch(0), 0.0);
    assert_eq!(weight_bits(&state), start);

    step(&mut state, &batch(0), 1e30);
    let error = state.step(&[&batch(0)], 1e30).unwrap().wait().unwrap_err();
    assert!(matches!(error, Error::NotFinite { step: 3, .. }), "{error}");
    let folder = tempfile::tempdir().unwrap();
    let error = state.save(folder.path().join("spoilt"), &()).unwrap_err();
    assert!(matches!(error, Error::NotFinite { .. }), "{error}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
