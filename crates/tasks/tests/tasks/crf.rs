//! The CRF against the enumeration of every path.

use std::cell::RefCell;

use diptych_encoder::Engine;
use diptych_graph::{Array, DType, Graph, TensorType};
use diptych_proptests::seeded;
use diptych_tasks::crf::{best_path, negative_log_likelihood};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::on_engine;

const TAGS: usize = 3;
const SIZE: usize = TAGS + 1;
/// Halving it meets odd counts.
const LENGTH: usize = 11;

fn path_score(emissions: &[&[f32]], transitions: &[f32], path: &[usize]) -> f64 {
    let states = Vec::from_iter([TAGS].into_iter().chain(path.iter().copied()).chain([TAGS]));
    let moves = states.windows(2).map(|pair| transitions[pair[0] * SIZE + pair[1]]);
    moves.chain(emissions.iter().zip(path).map(|(logits, &tag)| logits[tag])).map(f64::from).sum()
}

fn all_scores(emissions: &[&[f32]], transitions: &[f32]) -> Vec<f64> {
    let path = |number: usize| {
        Vec::from_iter((0..emissions.len()).map(|word| number / TAGS.pow(word as u32) % TAGS))
    };
    (0..TAGS.pow(emissions.len() as u32))
        .map(|number| path_score(emissions, transitions, &path(number)))
        .collect()
}

fn best(scores: &[f64]) -> f64 {
    scores.iter().copied().fold(f64::MIN, f64::max)
}

#[test]
fn the_best_path_is_that_of_brute_force() {
    proptest!(seeded(300), |(emissions in vec(vec(-4f32..4.0, TAGS), 1..7), transitions in vec(-4f32..4.0, SIZE * SIZE))| {
        let emissions = Vec::from_iter(emissions.iter().map(Vec::as_slice));
        let found = path_score(&emissions, &transitions, &best_path(&emissions, &transitions));
        prop_assert!((found - best(&all_scores(&emissions, &transitions))).abs() < 1e-9);
    });
}

#[test]
fn the_likelihood_of_packed_texts_and_its_gradient_are_those_of_brute_force() {
    let graph = Graph::default();
    let [emissions, transitions] = [vec![1, LENGTH, TAGS], vec![SIZE, SIZE]]
        .map(|shape| graph.input(TensorType::new(DType::F32, shape)));
    let [states, previous] = [(); 2].map(|()| graph.input(TensorType::new(DType::I32, [LENGTH])));
    let loss = negative_log_likelihood(emissions, transitions, states, previous).sum_all();
    let program = graph.finish(&[loss, loss.gradients(&[transitions])[0].unwrap()], &[]);

    for &engine in Engine::ALL {
        let mut executor = on_engine(engine).open_executor().unwrap();
        let (program, executor) = (executor.compile(&program).unwrap(), RefCell::new(executor));
        let scaled =
            (vec(-1f32..1.0, LENGTH * TAGS), proptest::sample::select(&[1f32, 5.0, 60.0][..]));
        proptest!(seeded(150), |((emissions, scale) in scaled, transitions in vec(-4f32..4.0, SIZE * SIZE), mut states in vec(-1..=TAGS as i32, LENGTH))| {
            // The row ends in padding, after its last text's end.
            let end = states.iter().rposition(|&state| state == TAGS as i32).map_or(0, |last| last + 1);
            states[end..].fill(-1);
            let emissions = Vec::from_iter(emissions.iter().map(|logit| logit * scale));
            let brute_force = |transitions: &[f32]| -> f64 {
                let tokens = Vec::from_iter(states[..end].iter().zip(emissions.chunks(TAGS)).filter(|(state, _)| **state >= 0));
                let text_loss = |text: &[(&i32, &[f32])]| {
                    let (gold, emissions): (Vec<_>, Vec<_>) = text[..text.len() - 1].iter().map(|&(&tag, logits)| (tag as usize, logits)).unzip();
                    let scores = all_scores(&emissions, transitions);
                    let top = best(&scores);
                    top + scores.iter().map(|score| (score - top).exp()).sum::<f64>().ln() - path_score(&emissions, transitions, &gold)
                };
                tokens.split_inclusive(|(state, _)| **state == TAGS as i32).map(text_loss).sum()
            };
            let mut last = TAGS as i32;
            let previous = states.iter().map(|&state| if state < 0 { -1 } else { std::mem::replace(&mut last, state) }).collect();
            let inputs = vec![
                Array::f32([1, LENGTH, TAGS], emissions.clone()),
                Array::f32([SIZE, SIZE], transitions.clone()),
                Array::i32([LENGTH], states.clone()),
                Array::i32([LENGTH], previous),
            ];
            let outputs = executor.borrow_mut().launch(program, inputs).unwrap().wait().unwrap();
            let [loss, gradient] = <[Array; 2]>::try_from(outputs).unwrap().map(|output| output.into_f32().unwrap());
            prop_assert!((f64::from(loss[0]) - brute_force(&transitions)).abs() < 1e-3, "{} on {}", loss[0], engine);
            for (index, &slope) in gradient.iter().enumerate() {
                let moved = |by: f32| {
                    let mut moved = transitions.clone();
                    moved[index] += by;
                    brute_force(&moved)
                };
                prop_assert!((f64::from(slope) - (moved(0.01) - moved(-0.01)) / 0.02).abs() < 2e-3);
            }
        });
    }
}
