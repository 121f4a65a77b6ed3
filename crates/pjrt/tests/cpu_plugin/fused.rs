//! An engine with kernels takes fused nodes whole, and gets what XLA gets from their expansion.

use std::collections::HashMap;

use diptych_graph::{
    Array, Attention, BinaryOp, DType, Dropout, Elements, Executor, Fused, Graph, Node, NodeId, Op,
    Program, Reduction, TensorType,
};
use diptych_ops::Activation;

/// One row of five tokens, with two heads of width three.
const HEADS: [usize; 4] = [1, 5, 2, 3];
const LONGEST: usize = 3;
const HEAD_STRIDE: u32 = 49;
const DROPOUT: Dropout = Dropout { rate: 0.25, salts: [11, 12] };

/// A loss through all four fused operations, its gradient for each float input, and the inputs.
fn program() -> (Program, Vec<Array>) {
    let shapes: [&[usize]; 5] = [&[1, 5, 3, 2, 3], &[2, 2 * LONGEST - 1], &[3], &[3], &[5, 6]];
    let mut arrays = Vec::from_iter(shapes.iter().zip(1..).map(|(&shape, seed)| {
        let values = (0..shape.iter().product()).map(|at: usize| ((at * at + seed) as f32).sin());
        Array::f32(shape, values.collect())
    }));
    arrays.push(Array::i32([1, 5], vec![0, 0, 0, 1, 1]));
    // The first index is near the end of the range, so that the arithmetic wraps.
    arrays.push(Array::u32([1, 5], vec![u32::MAX, 7, 15, 0, 8]));
    arrays.push(Array::u32([5], vec![7, 8, 9, 0, 1]));
    arrays.extend([0x1234_5678, 0x9abc_def0].map(|word| Array::u32([], vec![word])));

    let graph = Graph::default();
    let inputs = Vec::from_iter(arrays.iter().map(|array| graph.input(array.tensor_type())));
    let [qkv, bias, scale, shift, factors, sequences, diagonal, numbers, first, second] =
        inputs[..]
    else {
        panic!("there are ten inputs");
    };
    let attention = Fused::Attention(Attention {
        scale: 0.7,
        window: Some(1),
        has_bias: true,
        dropout: Some(DROPOUT),
        head_stride: HEAD_STRIDE,
        ..Attention::default()
    });
    let x = graph.fused(attention, &[qkv, sequences, bias, diagonal, first, second]);
    let x = graph.fused(Fused::LayerNorm { epsilon: 0.1, one_pass: false }, &[x, scale, shift]);
    let x = x.activate(Activation::Tanh).reshape(&[5, 6]);
    let x = graph.fused(Fused::Dropout(DROPOUT), &[x, numbers, first, second]);
    let loss = (x * factors).sum_all();
    let gradients = loss.gradients(&inputs[..4]).into_iter().map(Option::unwrap);
    (graph.finish(&Vec::from_iter([loss].into_iter().chain(gradients)), &[]), arrays)
}

/// What dropout multiplies an element by. Saved jobs resume only while this stays as it is.
fn mask(dropout: Dropout, operands: &[Vec<f64>], index: usize) -> f64 {
    let word = |half: usize| operands[operands.len() - 2 + half][0] as u32 ^ dropout.salts[half];
    let x = index as u32 ^ word(0);
    let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b).wrapping_add(word(1));
    let bits = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
    let rate = f64::from(dropout.rate);
    if f64::from(bits) < rate * 2f64.powi(32) { 0.0 } else { 1.0 / (1.0 - rate) }
}

/// Each fused operation straight from its documentation.
fn kernel(fused: Fused, operands: &[Vec<f64>]) -> Vec<f64> {
    let ([_, length, heads, depth], x) = (HEADS, &operands[0]);
    let element = |at: usize| match fused {
        Fused::Dropout(dropout) => {
            let width = heads * depth;
            x[at] * mask(dropout, operands, operands[1][at / width] as usize * width + at % width)
        }
        Fused::Activation(_) => x[at].tanh(),
        Fused::LayerNorm { epsilon, .. } => {
            let row = &x[at / depth * depth..][..depth];
            let mean = row.iter().sum::<f64>() / depth as f64;
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / depth as f64;
            let standardized = (x[at] - mean) / (variance + f64::from(epsilon)).sqrt();
            standardized * operands[1][at % depth] + operands[2][at % depth]
        }
        Fused::Attention(Attention { scale, window, dropout, head_stride, .. }) => {
            let (i, head) = (at / depth / heads, at / depth % heads);
            let part = |of: usize, token| &x[((token * 3 + of) * heads + head) * depth..][..depth];
            let is_seen =
                |&j: &usize| operands[1][j] == operands[1][i] && i.abs_diff(j) <= window.unwrap();
            let (mut sum, mut total) = (0.0, 0.0);
            for j in (0..length).filter(is_seen) {
                let index =
                    (operands[3][i] as usize + head * head_stride as usize + j).wrapping_sub(i);
                let bias = operands[2][head * (2 * LONGEST - 1) + j + LONGEST - 1 - i];
                let product: f64 = part(0, i).iter().zip(part(1, j)).map(|(q, k)| q * k).sum();
                let weight = (product * scale + bias).exp();
                sum += weight * mask(dropout.unwrap(), operands, index) * part(2, j)[at % depth];
                total += weight;
            }
            sum / total
        }
    };
    (0..HEADS.iter().product()).map(element).collect()
}

/// The gradient of each operand of a kernel, by central differences.
fn backward_kernel(fused: Fused, operands: &[Vec<f64>], upstream: &[f64]) -> Vec<Vec<f64>> {
    let slope = |position: usize, at: usize| {
        let [below, above] = [-1e-6, 1e-6].map(|step| {
            let mut moved = operands.to_vec();
            moved[position][at] += step;
            kernel(fused, &moved).iter().zip(upstream).map(|(y, factor)| y * factor).sum::<f64>()
        });
        (above - below) / 2e-6
    };
    let gradient =
        |position: usize| (0..operands[position].len()).map(|at| slope(position, at)).collect();
    (0..operands.len()).map(gradient).collect()
}

/// An engine that has all the kernels, and too few primitives to run any expansion.
fn interpret(program: &Program, inputs: &[Array]) -> Vec<Vec<f64>> {
    let program = program.expand_unless(|_| true);
    let mut values: Vec<Vec<f64>> = Vec::new();
    let mut gradients = HashMap::new();
    for (id, Node { op, operands: ids, result }) in (0..).map(NodeId).zip(&program.nodes) {
        let operands = Vec::from_iter(ids.iter().map(|operand| values[operand.0].clone()));
        values.push(match (op, &operands[..]) {
            (&Op::Input(index), _) => match inputs[index].elements() {
                Elements::F32(values) => values.iter().map(|&x| x.into()).collect(),
                Elements::I32(values) => values.iter().map(|&x| x.into()).collect(),
                Elements::U32(values) => values.iter().map(|&x| x.into()).collect(),
            },
            (Op::Constant(values), _) => values.clone(),
            (Op::Reshape, [x]) => x.clone(),
            (Op::Broadcast { .. }, [scalar]) => scalar.repeat(result.element_count()),
            (Op::Binary(BinaryOp::Multiply), [x, y]) => {
                x.iter().zip(y).map(|(x, y)| x * y).collect()
            }
            (Op::Reduce { reduction: Reduction::Sum, .. }, [x]) => vec![x.iter().sum()],
            (&Op::Fused(fused), _) => kernel(fused, &operands),
            (&Op::FusedGradient(fused), [forward @ .., _, upstream]) => {
                gradients.entry(id).or_insert(backward_kernel(fused, forward, upstream))[0].clone()
            }
            (&Op::OperandGradient(position), _) => gradients[&ids[0]][position].clone(),
            _ => panic!("{op:?} is left of an expansion"),
        });
    }
    program.outputs.iter().map(|output| values[output.0].clone()).collect()
}

fn count(program: &Program, is_counted: fn(&Op) -> bool) -> usize {
    program.nodes.iter().filter(|node| is_counted(&node.op)).count()
}

#[test]
fn whole_kernels_and_the_expansion_give_the_same_loss_and_gradients() {
    let (program, inputs) = program();
    let from_kernels = interpret(&program, &inputs);
    let mut executor = crate::executor();
    let compiled = executor.compile(&program).unwrap();
    let from_primitives = executor.run(compiled, inputs).unwrap();
    assert_eq!(from_primitives.len(), 5);
    for (expected, found) in from_kernels.iter().zip(from_primitives) {
        let found = found.into_f32().unwrap();
        let is_close = |(&a, &b): (&f32, &f64)| (f64::from(a) - b).abs() < 1e-5;
        assert!(found.iter().zip(expected).all(is_close), "{found:?}, not {expected:?}");
    }
}

#[test]
fn an_expanded_gradient_reuses_the_forward_products() {
    let expanded = program().0.expand();
    assert_eq!(count(&expanded, |op| matches!(op, Op::Fused(_) | Op::FusedGradient(_))), 0);
    // Attention has two products, and each has one for the gradient of either operand.
    assert_eq!(count(&expanded, |op| matches!(op, Op::MatMul { .. })), 6);
}

#[test]
fn a_node_stays_whole_only_with_its_gradient() {
    let (training, _) = program();
    let fused_nodes =
        |program: Program| count(&program, |op| matches!(op, Op::Fused(_) | Op::FusedGradient(_)));
    let forward_only = |node: &Node| matches!(node.op, Op::Fused(Fused::LayerNorm { .. }));
    let both = |node: &Node| {
        forward_only(node) || matches!(node.op, Op::FusedGradient(Fused::LayerNorm { .. }))
    };
    assert_eq!(fused_nodes(training.expand_unless(both)), 2);
    assert_eq!(fused_nodes(training.expand_unless(forward_only)), 0);

    let graph = Graph::default();
    let operands = [(); 2].map(|()| graph.input(TensorType::new(DType::F32, [3])));
    let output = graph.fused(Fused::LayerNorm { epsilon: 0.1, one_pass: false }, &operands);
    assert_eq!(fused_nodes(graph.finish(&[output], &[]).expand_unless(forward_only)), 1);
}
