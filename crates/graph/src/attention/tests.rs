//! The sizes of what attention expands into. `conformance` checks the values on each engine.

use diptych_ops::{
    Activation, AttentionSpec, DisentangledPositions, Lookup, Ops, Pooling, PositionProjection,
    RelativeBias, Rotary, Schema,
};

use crate::{
    Coordinates, DeviceWeights, Graph, GraphOps, Op, PackedShape, PackedTokens, Precision, Program,
    RandomKey, VariableId,
};

const HEADS: usize = 2;
const WIDTH: usize = 8;

/// The gradients of one pooled layer with every option, over a row of this length, in primitives.
fn training(length: usize, window: Option<usize>) -> Program {
    let mut schema = Schema::default();
    let (words, qkv) = (schema.table("words", 10, WIDTH), schema.dense("qkv", WIDTH, 3 * WIDTH));
    let positions = DisentangledPositions::new(&schema.table("positions", 512, WIDTH))
        .keys(PositionProjection::new(&qkv, WIDTH))
        .queries(PositionProjection::new(&qkv, 0));
    let mut spec = AttentionSpec::new(HEADS)
        .dropout(0.1)
        .rotary(Rotary::new(1e4))
        .relative_bias(RelativeBias::new(&schema.table("bias", 32, HEADS), 128))
        .disentangled(positions);
    spec.window = window;

    let mut weights = DeviceWeights::default();
    for (id, variable) in schema.variables().enumerate() {
        weights.redirect(&variable, VariableId(id));
    }
    let (graph, shape) = (&Graph::default(), PackedShape::padded(1, length));
    let mut ops = GraphOps::new(&weights, PackedTokens::input(graph, shape), Precision::F32)
        .training(RandomKey::input(graph), Coordinates::input(graph, shape, length));
    let x = ops.embed(&[(words, Lookup::Word)]);
    let x = ops.dense(&x, &qkv, Activation::Identity);
    let x = ops.attention(&x, &spec);
    let loss = ops.pool(&x, Pooling::Mean).values().sum_all();
    let sources = Vec::from_iter(schema.variables().map(|variable| ops.weight(&variable)));
    graph.finish(&Vec::from_iter(loss.gradients(&sources).into_iter().flatten()), &[]).expand()
}

fn largest_buffer(program: &Program) -> usize {
    program.nodes.iter().map(|node| node.result.element_count()).max().unwrap()
}

/// The number of scores whose softmax is taken.
fn scores(program: &Program) -> usize {
    let powers = program.nodes.iter().filter(|node| node.op == Op::Unary(crate::UnaryOp::Exp));
    powers.map(|node| node.result.element_count()).sum()
}

#[test]
fn the_largest_buffer_grows_with_the_length_and_not_with_its_square() {
    for window in [None, Some(64), Some(1000)] {
        let [half, whole] = [4096, 8192].map(|length| largest_buffer(&training(length, window)));
        assert!(whole <= 2 * half, "{half} and {whole} values with the window {window:?}");
        assert!(whole <= HEADS * 8192 * 8192 / 8, "{whole} values with the window {window:?}");
    }
}

/// The most values that products hold at once, if each node runs as soon as it can, as on XLA's CPU backend.
fn peak_of_products(program: &Program) -> usize {
    let (mut starts, mut ends) = (Vec::<usize>::new(), vec![0; program.nodes.len()]);
    for node in &program.nodes {
        let start = node.operands.iter().map(|operand| starts[operand.0] + 1).max().unwrap_or(0);
        node.operands.iter().for_each(|operand| ends[operand.0] = start.max(ends[operand.0]));
        starts.push(start);
    }
    let mut held = vec![0; program.nodes.len()];
    for (index, node) in program.nodes.iter().enumerate() {
        if let Op::MatMul { .. } = node.op {
            (starts[index]..=ends[index])
                .for_each(|time| held[time] += node.result.element_count());
        }
    }
    held.into_iter().max().unwrap()
}

#[test]
fn no_block_can_begin_before_the_last_has_ended() {
    let [half, whole] = [4096, 8192].map(|length| peak_of_products(&training(length, None)));
    assert!(whole <= 2 * half, "{half} and {whole} values");
    assert!(whole <= HEADS * 8192 * 8192 / 2, "{whole} values");
}

#[test]
fn a_local_layer_computes_only_its_band() {
    assert_eq!(scores(&training(8192, Some(64))), HEADS * 8192 * 3 * 64);
}

#[test]
fn a_short_row_has_one_matrix_of_scores_which_the_gradients_reuse() {
    for (length, window) in [(512, Some(64)), (1024, None)] {
        assert_eq!(scores(&training(length, window)), HEADS * length * length);
    }
}
