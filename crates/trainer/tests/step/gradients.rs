//! Every weight's gradient, against three others' ways to find it.

use std::collections::HashMap;

use diptych_artifact::WeightSource;
use diptych_encoder::Engine;
use diptych_encoder::network::Network;
use diptych_graph::DeviceWeights;
use diptych_native::NativeModel;
use diptych_ops::{Activation, Dense, Forward, Ops, Schema, TokenBatch};
use diptych_proptests::FAMILIES;
use diptych_runtimes::Runtime;
use diptych_tensorflow::{TensorFlowExecutor, TensorFlowOptions};
use diptych_trainer::step::{Example, Label, TrainState};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::recorded::{batch, long_example, recording};
use crate::setup::{Setup, assert_close, largest_magnitude};

on_every_engine! {
    every_familys_gradients_agree_with_pytorchs_and_tensorflows,
    gradients_agree_with_finite_differences_on_the_native_engine,
}

fn every_familys_gradients_agree_with_pytorchs_and_tensorflows(engine: Engine) {
    for family in FAMILIES {
        let mut setup = Setup::family(family);
        // These keep both their layers, which differ or share weights.
        if !["bert", "albert", "mpnet", "deberta-v2", "modernbert"].contains(&family) {
            setup.config.num_layers = 1;
        }
        let mut examples = batch(0);
        if family == "mpnet" {
            // Only so long a row reaches its last bucket of relative positions.
            let long = long_example();
            setup.max_seq_length = long.word_ids.len();
            examples.push(long);
        }
        if setup.config.type_vocab_size == 1 {
            examples.iter_mut().for_each(|example| example.type_ids.fill(0));
        }
        let state = setup.start(engine);
        let ours = state.gradients(&examples).unwrap();
        let tensorflows = tensorflows_gradients(&setup, &state, &examples);
        let mut pytorchs = recording(&format!("gradients/{family}"));

        assert_close(family, &[ours.loss], &pytorchs.remove("loss").unwrap(), 1e-5);
        let tolerance = 1e-4 * largest_magnitude(pytorchs.values().flatten());
        for (variable, gradient) in &ours.by_variable {
            let what = format!("{family}'s {}", variable.name);
            let mut expected = pytorchs.remove(&variable.name).expect(&what);
            expected.resize(gradient.len(), 0.0);
            assert_close(&format!("{what} beside PyTorch"), gradient, &expected, tolerance);
            let expected = &tensorflows[&variable.name];
            assert_close(&format!("{what} beside TensorFlow"), gradient, expected, tolerance);
        }
        assert!(pytorchs.is_empty(), "{family} has no gradient for {:?}", pytorchs.keys());
    }
}

/// By TensorFlow's own differentiation of the forward pass, without XLA.
fn tensorflows_gradients(
    setup: &Setup,
    state: &TrainState,
    examples: &[Example],
) -> HashMap<String, Vec<f32>> {
    crate::setup::compile_quickly();
    let library = Runtime::TensorFlow.ensure().unwrap();
    let mut oracle = TensorFlowExecutor::open(&library, TensorFlowOptions::new()).unwrap();
    // Loaded in the same order, the weights get the ids that the state's program reads.
    let (model, mut weights) = (setup.model(), DeviceWeights::default());
    weights.load(&mut oracle, model.schema(), &setup.weights()).unwrap();
    let (program, inputs) = state.gradient_program(examples).unwrap();
    let gradients =
        HashMap::<_, _>::from_iter(oracle.reference_gradients(&program, inputs).unwrap());
    let named = model.schema().variables().filter_map(|variable| {
        let gradient = gradients.get(&weights.id(&variable))?.clone().into_f32()?;
        Some((variable.name, gradient))
    });
    named.collect()
}

fn gradients_agree_with_finite_differences_on_the_native_engine(engine: Engine) {
    const DISTANCE: f32 = 4e-3;
    let (setup, examples) = (Setup::family("bert"), batch(1));
    let gradients = setup.start(engine).gradients(&examples).unwrap().by_variable;
    let gradients = HashMap::<_, _>::from_iter(gradients.into_iter().map(|(v, g)| (v.name, g)));
    let (weights, mut random) = (setup.weights(), ChaCha8Rng::seed_from_u64(0));

    for variable in setup.model().schema().variables() {
        let size = variable.shape.iter().product();
        let scale = (size as f32).sqrt().recip();
        let direction = Vec::from_iter((0..size).map(|_| random.random_range(-scale..scale) * 2.0));
        let [ahead, behind] = [DISTANCE, -DISTANCE].map(|distance| {
            let offsets = direction.iter().map(|share| share * distance).collect();
            native_loss(
                &setup,
                &Moved { weights: &weights, name: &variable.name, offsets },
                &examples,
            )
        });
        let slope = (ahead - behind) as f32 / (2.0 * DISTANCE);
        match gradients.get(&variable.name) {
            Some(gradient) => {
                let derived = gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
                assert_close(&variable.name, &[derived], &[slope], 2e-4 + 1e-2 * slope.abs());
            }
            None => assert_eq!(slope, 0.0, "{} moves the loss, but has no gradient", variable.name),
        }
    }
}

/// Weights of which one has been moved.
struct Moved<'a> {
    weights: &'a dyn WeightSource,
    name: &'a str,
    offsets: Vec<f32>,
}

impl WeightSource for Moved<'_> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let mut values = self.weights.read(name, shape)?;
        if name == self.name {
            values.iter_mut().zip(&self.offsets).for_each(|(value, offset)| *value += offset);
        }
        Ok(values)
    }
}

struct SpanLogits(Network, Dense);

impl Forward for SpanLogits {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let sequence = self.0.layers(ops, |_, _| {}, false);
        vec![ops.dense(&sequence, &self.1, Activation::Identity)]
    }
}

/// The mean span loss, with no part of the compiled engines.
fn native_loss(setup: &Setup, weights: &dyn WeightSource, examples: &[Example]) -> f64 {
    let (mut schema, mut tokens) = (Schema::default(), TokenBatch::default());
    let network = Network::new(&setup.config, &mut schema);
    let forward = SpanLogits(network, schema.dense("span", setup.config.hidden_size, 2));
    for Example { word_ids, type_ids, .. } in examples {
        tokens.push((0..word_ids.len()).map(|at| (word_ids[at], type_ids[at], at as i32)));
    }
    let logits = NativeModel::load(&schema, weights, Some(1)).unwrap().run(&tokens, &forward);

    let mut sum = 0.0;
    for (example, range) in examples.iter().zip(tokens.sequences()) {
        for (column, label) in example.labels.iter().enumerate() {
            let &Label::Index(answer) = label else { unreachable!() };
            let logit = |token: usize| f64::from(logits[0].values[2 * token + column]);
            sum += range.clone().map(|token| logit(token).exp()).sum::<f64>().ln();
            sum -= logit(range.start + answer as usize);
        }
    }
    sum / (2 * examples.len()) as f64
}
