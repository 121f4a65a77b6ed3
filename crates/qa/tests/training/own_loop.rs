//! A program's own loop, and the contract of a reusable model.

use diptych_data::QaDataset;
use diptych_qa::{QaTrainer, QuestionAnswerer};
use diptych_trainer::TrainingOptions;
use diptych_trainer::step::Example;

use crate::support::{Scratch, model, options, questions};

fn load(training: &TrainingOptions) -> (QaTrainer, Vec<Example>) {
    let mut model = QaTrainer::load(model(), &options(), training).unwrap();
    let examples = model.examples(&QaDataset::read(questions()).unwrap()).unwrap();
    (model, examples.batches(4, None, 0..1).unwrap().next().unwrap().unwrap())
}

#[test]
fn the_training_flag_turns_dropout_on_and_off() {
    let scratch = Scratch::new();
    let (mut model, batch) = load(&scratch.training());
    let trainer = model.trainer_mut();
    // At a rate of 0 nothing changes between steps but the dropout masks.
    let mut two_losses = |training| {
        trainer.set_training(training);
        [(); 2].map(|()| trainer.step(&batch, 0.0).unwrap().loss)
    };
    let [on, off, on_again] = [true, false, true].map(&mut two_losses);
    assert!(
        on[0] != on[1] && off[0] == off[1] && on_again[0] != on_again[1],
        "{on:?} {off:?} {on_again:?}"
    );
    assert_eq!((trainer.steps_done(), trainer.regularization_losses().len()), (6, 0));
}

#[test]
fn steps_change_exactly_the_trainable_variables_and_the_saved_model_has_them() {
    let scratch = Scratch::new();
    let (mut model, batch) =
        load(&scratch.training().num_layers(2).freeze_layers(1).weight_decay(0.1));
    let names = Vec::from_iter(model.trainer().variables().map(|variable| variable.name));
    let read = |model: &QaTrainer| {
        Vec::from_iter(names.iter().map(|name| model.trainer().read_variable(name).unwrap()))
    };
    let (before, answerer) = (read(&model), model.answerer().unwrap());
    let score = |answerer: &QuestionAnswerer| {
        answerer.answer("Where?", "Oslo").unwrap().n_best()[0].score()
    };
    let first_score = score(&answerer);
    model.trainer_mut().step(&batch, 1e-2).unwrap();

    let trainable =
        Vec::from_iter(model.trainer().trainable_variables().map(|variable| variable.name));
    for ((name, before), after) in names.iter().zip(before).zip(read(&model)) {
        assert_eq!(
            trainable.contains(name),
            name.starts_with("layers.1.") || name.starts_with("span."),
            "{name}"
        );
        // A bias that shifts every logit alike has no gradient.
        assert!(
            trainable.contains(name) == (before != after)
                || name.ends_with("bias") && trainable.contains(name),
            "{name}"
        );
    }
    assert!(model.trainer().read_variable("layers.7.qkv.weight").is_err());

    model.save(scratch.path("saved")).unwrap();
    let saved_score = score(&QuestionAnswerer::load(scratch.path("saved")).unwrap());
    assert!(
        (score(&answerer) - saved_score).abs() < 1e-4 && (first_score - saved_score).abs() > 1e-2
    );
    assert!(model.save(scratch.path("saved")).is_err());
}

#[test]
fn a_frozen_encoder_leaves_only_the_head_to_train() {
    fn can_cross_threads(_: &(impl Send + Sync)) {}
    let scratch = Scratch::new();
    let (model, _) = load(&scratch.training().freeze_encoder(true));
    assert!(
        model
            .trainer()
            .trainable_variables()
            .map(|variable| variable.name)
            .eq(["span.weight", "span.bias"])
    );
    can_cross_threads(&model);
}
