//! Launches with no padding, as the native engine takes them.

use diptych_encoder::{BackboneSpec, EncoderOptions, Engine, Feature, Features, Head};
use diptych_graph::GraphOps;
use diptych_ops::{Ops, Pooling, Schema};
use diptych_qa::SpanHead;
use diptych_trainer::step::{Example, Label, LabelSpec, Loss, LossInputs, Objective, TrainState};

use crate::recorded::batch;
use crate::setup::{Setup, assert_close, executor, largest_magnitude, step, weight_bits};

/// A loss that uses every pooling, dropout of tokens and of sequences, and each helper for slots.
struct EveryPooling;

impl Head for EveryPooling {
    const KIND: &'static str = "every_pooling";
    type Config = ();

    fn declare((): &(), _: &BackboneSpec, _: &mut Schema) -> Result<Self, String> {
        Ok(Self)
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let tokens = ops.dropout(features.get(Feature::SequenceOutput), 0.2);
        let mut sum = ops.pool(&tokens, Pooling::Mean);
        for pooling in [
            Pooling::First,
            Pooling::MeanSqrtLength,
            Pooling::Max,
            Pooling::WeightedMean,
            Pooling::Last,
        ] {
            let pooled = ops.pool_after(&tokens, pooling, 2);
            sum = ops.add(&sum, &pooled);
        }
        vec![ops.dropout(&sum, 0.2)]
    }
}

impl Objective for EveryPooling {
    fn labels(&self) -> Vec<LabelSpec> {
        Vec::new()
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let pooled = self.forward(ops, inputs.features())[0].values();
        // With no pairs the second sequence is whichever comes next, so it must count for nothing.
        let ignored =
            inputs.of_second(pooled) * 0.0 + inputs.slot_indices().to_f32().insert_axis(1) * 0.0;
        let terms = (pooled * pooled + ignored).row_mean().sum(&[1]);
        Loss::per_example(inputs.example_mask().select(terms, terms.constant(1e3)))
    }
}

/// The squared error of each token's first value.
struct TokenScores;

impl Head for TokenScores {
    const KIND: &'static str = "token_scores";
    type Config = ();

    fn declare((): &(), _: &BackboneSpec, _: &mut Schema) -> Result<Self, String> {
        Ok(Self)
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![ops.dropout(features.get(Feature::SequenceOutput), 0.2)]
    }
}

impl Objective for TokenScores {
    fn labels(&self) -> Vec<LabelSpec> {
        vec![LabelSpec::score("scores").per_token()]
    }

    fn term_count(&self, example: &Example) -> usize {
        example.word_ids.len()
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let values = self.forward(ops, inputs.features())[0].values();
        let errors = values.slice(1, 0..1).sum(&[1]) - inputs.label("scores");
        Loss::per_token(errors * errors)
    }
}

fn start<H: Objective<Config = ()>>(engine: Engine) -> TrainState {
    let mut setup = Setup::one_layer();
    setup.dropout = true;
    let model = setup.model_with::<H>(&()).unwrap();
    TrainState::load(executor(engine), model, &setup.weights(), None).unwrap()
}

/// The recorded examples and one of a single token, with the `labels` for their lengths.
fn examples(labels: fn(usize) -> Vec<Label>) -> Vec<Example> {
    let rows = batch(0).into_iter().map(|example| (example.word_ids, example.type_ids));
    let example = |(ids, types): (Vec<i32>, _)| Example::new(ids.clone(), types, labels(ids.len()));
    [(vec![7], vec![0])].into_iter().chain(rows).map(example).collect()
}

fn assert_padding_changes_nothing<H: Objective<Config = ()>>(examples: &[Example]) {
    let states = [Engine::Native, Engine::Pjrt].map(start::<H>);
    for batch in [examples, &examples[..1], &examples[1..2]] {
        let [exact, padded] = states.each_ref().map(|state| state.gradients(batch).unwrap());
        assert_close("the loss", &[exact.loss], &[padded.loss], 1e-5 * padded.loss);
        let largest = largest_magnitude(padded.by_variable.iter().flat_map(|(_, values)| values));
        for ((variable, exact), (_, padded)) in exact.by_variable.iter().zip(&padded.by_variable) {
            assert_close(&variable.name, exact, padded, 1e-4 * largest);
        }
    }
}

#[test]
fn a_loss_of_sequences_is_the_same_with_and_without_padding() {
    assert_padding_changes_nothing::<EveryPooling>(&examples(|_| Vec::new()));
}

#[test]
fn a_loss_of_tokens_is_the_same_with_and_without_padding() {
    let scores = |length| vec![Label::TokenScores((0..length).map(|at| at as f32 / 9.0).collect())];
    assert_padding_changes_nothing::<TokenScores>(&examples(scores));
}

#[test]
fn a_model_in_training_takes_an_empty_batch() {
    let state = Setup::one_layer().start(Engine::Native);
    let model = state.headed_model::<SpanHead>(&Default::default()).unwrap();
    let outputs = model.run_rows(&[] as &[(Vec<i32>, Vec<i32>)]).unwrap();
    assert_eq!((outputs[0].width, outputs[0].values.len()), (2, 0));
}

#[test]
fn no_tensor_grows_with_the_square_of_a_launch() {
    let spans = (Setup::one_layer().start(Engine::Native), batch(0));
    for (state, examples) in
        [spans, (start::<EveryPooling>(Engine::Native), examples(|_| Vec::new()))]
    {
        let [small, large] = [100, 200].map(|copies| {
            let batch = Vec::from_iter(std::iter::repeat_n(&examples, copies).flatten().cloned());
            let (program, _) = state.gradient_program(&batch).unwrap();
            program.nodes.iter().map(|node| node.result.element_count()).max().unwrap()
        });
        assert_eq!(large, 2 * small);
    }
}

#[test]
fn training_gives_the_same_bits_on_any_number_of_threads() {
    let mut setup = Setup::family("bert");
    setup.dropout = true;
    setup.set(|options| options.max_grad_norm(1.0).weight_decay(0.1));
    // This is several launches, each large enough to be shared out.
    let examples = Vec::from_iter((0..80).flat_map(batch));
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let executor = EncoderOptions::new().threads(threads).open_executor().unwrap();
        let mut state = setup.try_start(executor).unwrap();
        ([0, 1].map(|_| step(&mut state, &examples, 3e-3)), weight_bits(&state))
    });
    assert_eq!([two.0, five.0], [one.0; 2]);
    assert!(two.1 == one.1 && five.1 == one.1, "the weights differ");
}
