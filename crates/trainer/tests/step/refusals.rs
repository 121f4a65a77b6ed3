//! Bad settings and bad examples. None of them reaches an engine.

use diptych_encoder::Engine;
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{Error, Perturbation};

use crate::recorded::batch;
use crate::setup::{ROW_LENGTH, Setup, executor, span_example, weight_bits};

/// A word of the message that is expected, and the fault that should bring it.
type Fault<T> = (&'static str, fn(&mut T));

#[track_caller]
fn assert_names(error: Option<Error>, cause: &str) {
    let message = error.unwrap_or_else(|| panic!("{cause} was accepted")).to_string();
    assert!(message.contains(cause) && message.contains("\nhelp: "), "{cause}: {message}");
}

#[test]
fn settings_out_of_range_are_refused_by_name() {
    fn lookahead(setup: &mut Setup, period: u64, share: f64) {
        setup.set(|options| options.lookahead_steps(period).lookahead_share(share));
    }
    fn fgm(setup: &mut Setup, radius: f64) {
        setup.set(|options| options.adversarial(Perturbation::Fgm).adversarial_radius(radius));
    }
    fn pgd(setup: &mut Setup, step: f64, rounds: usize) {
        setup.set(|options| {
            options.adversarial(Perturbation::Pgd).pgd_step(step).pgd_rounds(rounds)
        });
    }
    let faults: [Fault<Setup>; 16] = [
        ("max_seq_length is 0", |setup| setup.max_seq_length = 0),
        ("512", |setup| setup.max_seq_length = 513),
        ("dropout", |setup| setup.config.hidden_dropout = 1.0),
        ("frozen layers", |setup| setup.set(|options| options.freeze_layers(3))),
        ("beta1", |setup| setup.set(|options| options.adam_beta1(1.0))),
        ("beta2", |setup| setup.set(|options| options.adam_beta2(f64::NAN))),
        // This is 0 in f32, and would divide 0 by 0 in the rows of unseen words.
        ("epsilon", |setup| setup.set(|options| options.adam_epsilon(1e-50))),
        ("weight_decay", |setup| setup.set(|options| options.weight_decay(-0.1))),
        ("max_gradient_norm", |setup| setup.set(|options| options.max_grad_norm(1e-50))),
        ("average_decay", |setup| setup.set(|options| options.average_decay(1.0))),
        ("Lookahead period", |setup| lookahead(setup, 0, 0.5)),
        ("Lookahead share", |setup| lookahead(setup, 5, 1.5)),
        ("radius", |setup| fgm(setup, 0.0)),
        ("adversarial step", |setup| pgd(setup, f64::INFINITY, 3)),
        ("adversarial rounds", |setup| pgd(setup, 0.3, 0)),
        ("layers.2.", |setup| setup.config.num_layers = 3),
    ];
    for (cause, spoil) in faults {
        let mut setup = Setup::family("bert");
        spoil(&mut setup);
        assert_names(setup.try_start(executor(Engine::Native)).err(), cause);
    }
}

#[test]
fn a_refused_step_names_its_cause_and_changes_nothing() {
    let mut state = Setup::family("bert").start(Engine::Native);
    let (good, start) = (batch(0), weight_bits(&state));
    let faults: [Fault<Example>; 10] = [
        ("has 0 tokens", |example| example.word_ids.clear()),
        ("has 25 tokens", |example| example.word_ids.resize(ROW_LENGTH + 1, 5)),
        ("has 2 type ids for 3 tokens", |example| example.type_ids.truncate(2)),
        ("word id 243", |example| example.word_ids[1] = 243),
        ("word id -1", |example| example.word_ids[1] = -1),
        ("type id 2", |example| example.type_ids[2] = 2),
        ("has 1 labels", |example| example.labels.truncate(1)),
        ("Score(0.5)", |example| example.labels[0] = Label::Score(0.5)),
        ("Index(3)", |example| example.labels[1] = Label::Index(3)),
        ("Index(-1)", |example| example.labels[0] = Label::Index(-1)),
    ];
    for (cause, spoil) in faults {
        let mut bad = span_example(vec![5, 6, 7], vec![0, 0, 1], 1, 2);
        spoil(&mut bad);
        let error = state.step(&[&good, &[good[0].clone(), bad]], 1e-3).err();
        assert!(matches!(error, Some(Error::InvalidExample { index: 1, .. })), "{cause}");
        assert_names(error, cause);
    }
    for learning_rate in [-1e-3, f64::NAN, f64::INFINITY] {
        assert_names(state.step(&[&good], learning_rate).err(), "learning rate");
    }
    assert_names(state.step(&[], 1e-3).err(), "batch size");
    assert_names(state.step(&[&good, &[]], 1e-3).err(), "batch size");

    assert_eq!((state.updates(), state.compiled_programs()), (0, 0));
    assert_eq!(weight_bits(&state), start);
}
