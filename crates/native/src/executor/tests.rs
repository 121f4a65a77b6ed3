//! What plans must look like to be fast and small. Their results are checked in `crate::tests`.

use std::ops::Add;

use diptych_graph::{
    Coordinates, DType, DeviceWeights, Graph, GraphOps, PackedShape, PackedTokens, Precision,
    RandomKey, TensorType, VariableId,
};
use diptych_ops::{Activation, Lookup, Ops, Schema};

use super::lowering::plan;
use super::plan::{Plan, Step};

const TOKENS: usize = 512;
const WIDTH: usize = 32;

/// The schema's weights, as the variables from 0 on.
fn weights_of(schema: &Schema) -> DeviceWeights {
    let mut weights = DeviceWeights::default();
    for (id, variable) in schema.variables().enumerate() {
        weights.redirect(&variable, VariableId(id));
    }
    weights
}

/// A pass with dropout on.
fn training<'g>(
    graph: &'g Graph,
    weights: &'g DeviceWeights,
    precision: Precision,
) -> GraphOps<'g> {
    let shape = PackedShape::exact(TOKENS, 4, 200);
    let ops = GraphOps::new(weights, PackedTokens::input(graph, shape), precision);
    ops.training(RandomKey::input(graph), Coordinates::input(graph, shape, 256))
}

/// The launch that adds a transformer's gradients to their accumulators.
fn accumulation(layers: usize, precision: Precision, recompute: bool) -> Plan {
    let mut schema = Schema::default();
    let words = schema.table("words", 100, WIDTH);
    let layers = Vec::from_iter((0..layers).map(|layer| {
        let sizes = [("qkv", 1, 3), ("out", 1, 1), ("expand", 1, 4), ("contract", 4, 1)];
        let denses = sizes.map(|(name, inputs, outputs)| {
            schema.dense(format!("{layer}.{name}"), inputs * WIDTH, outputs * WIDTH)
        });
        (denses, [0, 1].map(|half| schema.norm(format!("{layer}.norm{half}"), WIDTH, 1e-5)))
    }));
    let (graph, weights) = (Graph::default(), weights_of(&schema));
    let mut ops = training(&graph, &weights, precision).recomputing(recompute);
    let mut x = ops.embed(&[(words, Lookup::Word)]);
    for ([qkv, out, expand, contract], norms) in &layers {
        x = ops.recomputable(|ops| {
            let qkv = ops.dense(&x, qkv, Activation::Identity);
            let context = ops.self_attention(&qkv, 2, 0.1);
            let x = ops.dense_add_norm(&context, out, 0.1, &x, &norms[0]);
            let inner = ops.dense(&x, expand, Activation::GeluErf);
            ops.dense_add_norm(&inner, contract, 0.1, &x, &norms[1])
        });
    }
    let sources = Vec::from_iter(schema.variables().map(|variable| ops.weight(&variable)));
    let gradients = x.values().exp().sum_all().gradients(&sources).into_iter().flatten();
    let updates = (sources.len()..).map(VariableId).zip(gradients);
    let updates =
        updates.map(|(id, gradient)| (id, graph.variable(id, &gradient.shape()) + gradient));
    plan(&graph.finish(&[], &Vec::from_iter(updates)))
}

#[test]
fn a_dense_layer_with_its_bias_activation_and_dropout_is_one_step() {
    let mut schema = Schema::default();
    let (words, dense) = (schema.table("words", 100, WIDTH), schema.dense("dense", WIDTH, 48));
    let weights = weights_of(&schema);
    for precision in [Precision::F32, Precision::Bf16] {
        let graph = Graph::default();
        let mut ops = training(&graph, &weights, precision);
        let x = graph.input(TensorType::new(DType::F32, [TOKENS, WIDTH]));
        let x = ops.embed(&[(words.clone(), Lookup::Word)]).with(x);
        let y = ops.dense(&x, &dense, Activation::GeluErf);
        let plan = plan(&graph.finish(&[ops.dropout(&y, 0.1).values()], &[]));
        // The first loop numbers the tokens, for every mask of the pass.
        let [Step::Loop(_, None), Step::Loop(_, Some(_))] = plan.steps[..] else {
            panic!("{:#?}", plan.steps);
        };
        assert_eq!(plan.arena_len, TOKENS + TOKENS * dense.outputs);
    }
}

#[test]
fn an_adam_update_is_one_loop_in_place() {
    let graph = Graph::default();
    let ids = [0, 1, 2, 3].map(VariableId);
    let [weight, first, second, sum] = ids.map(|id| graph.variable(id, &[48, WIDTH]));
    let scalars = graph.input(TensorType::new(DType::F32, [3]));
    let [clipping, decay, rate] = [0, 1, 2].map(|at| scalars.slice(0, at..at + 1));
    let (gradient, weight) = (sum * clipping, weight - weight * decay);
    let first = first * 0.9 + gradient * 0.1;
    let second = second * 0.999 + gradient * gradient * 0.001;
    let weight = weight - first * rate / (second.sqrt() + 1e-6);
    let new = [weight, first, second, graph.filled(&sum.tensor_type(), 0.0)];
    let plan = plan(&graph.finish(&[], &Vec::from_iter(ids.into_iter().zip(new))));
    assert_eq!((plan.steps.len(), plan.arena_len, plan.late_updates.len()), (1, 0, 0), "{plan:#?}");
}

#[test]
fn with_recomputation_a_layer_keeps_little_more_than_its_input() {
    for precision in [Precision::F32, Precision::Bf16] {
        let [kept, recomputed] = [false, true].map(|recompute| {
            let [shallow, deep] = [4, 24].map(|layers| accumulation(layers, precision, recompute));
            assert!(deep.late_updates.is_empty(), "an accumulator is not updated in place");
            // What each further layer costs, in matrices of the size of its input.
            (deep.arena_len - shallow.arena_len) as f64 / (20 * TOKENS * WIDTH) as f64
        });
        let most_kept = if precision == Precision::F32 { 17.0 } else { 11.0 };
        assert!((8.0..most_kept).contains(&kept), "{kept} in {precision:?}");
        assert!(recomputed < 2.0, "{recomputed} in {precision:?}");
    }
}

#[test]
fn a_sum_of_many_tensors_does_not_keep_them_all() {
    let graph = Graph::default();
    let x = graph.input(TensorType::new(DType::F32, [TOKENS, WIDTH]));
    // Each row's gradient is as large as x.
    let terms = (0..TOKENS).map(|row| x.slice(0, row..row + 1).exp().sum_all());
    let gradient = terms.reduce(Add::add).unwrap().gradients(&[x])[0].unwrap();
    let copies = plan(&graph.finish(&[gradient], &[])).arena_len / (TOKENS * WIDTH);
    assert!(copies < 80, "{copies} of {TOKENS} terms are in memory at once");
}
