//! The executor and its kernels, held to the primitives' definitions in f64.

mod attention;
mod interpreter;
mod programs;

use diptych_graph::conformance::{check_primitives, check_replicas, evaluate};
use diptych_graph::{
    Array, Attention, DType, Executor, Fused, Graph, RandomKey, Tensor, TensorType, UnaryOp,
};
use diptych_ops::Activation;

use self::interpreter::{interpret, values_of};
use super::gradients::{assert_close, random, widen};
use super::reference::activate;
use crate::{Method, NativeExecutor};

/// An executor for each instruction set that this processor has.
fn executors(threads: usize) -> Vec<NativeExecutor> {
    Method::available()
        .map(|method| NativeExecutor::open_for(method, Some(threads)).unwrap())
        .collect()
}

/// Declares inputs of these shapes, and gives random values for them.
fn inputs<'g, const N: usize>(
    graph: &'g Graph,
    shapes: [&[usize]; N],
) -> ([Tensor<'g>; N], Vec<Array>) {
    let array =
        |(seed, shape): (u64, &[usize])| Array::f32(shape, random(seed, shape.iter().product()));
    let tensors = shapes.map(|shape| graph.input(TensorType::new(DType::F32, shape)));
    (tensors, (0..).zip(shapes).map(array).collect())
}

/// Holds `outputs` to their definitions on each instruction set, and to the same bits on 1, 2 and 5 threads.
fn check(graph: &Graph, outputs: &[Tensor<'_>], inputs: &[Array], tolerance: f64) {
    let program = graph.finish(outputs, &[]);
    let expected = interpret(&program, inputs, &[]);
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let run =
            |mut executor: NativeExecutor| executor.run_once(&program, inputs.to_vec()).unwrap();
        Vec::from_iter(executors(threads).into_iter().map(run))
    });
    assert!(one == two && one == five, "the threads changed {outputs:?}");
    for (found, method) in one.into_iter().zip(Method::available()) {
        for ((found, node), output) in found.into_iter().zip(&program.outputs).zip(outputs) {
            let context = format!("{output:?} on {method}");
            assert_close(&found.into_f32().unwrap(), &expected[node.0], [tolerance, 0.0], &context);
        }
    }
}

#[test]
fn it_conforms_on_every_instruction_set() {
    for mut executor in executors(2) {
        check_primitives(&mut executor);
        check_replicas(&mut executor);
    }
}

#[test]
fn a_dense_layer_and_its_gradients_are_right_across_every_block_edge() {
    // Each of the three sizes is the depth of one of the three products.
    let sizes =
        [[1, 1, 1], [7, 33, 2], [13, 16, 65], [200, 130, 70], [1031, 9, 20], [5, 1100, 800]];
    for ([tokens, width, outputs], dtype) in
        sizes.into_iter().flat_map(|own| [(own, DType::F32), (own, DType::Bf16)])
    {
        let graph = Graph::default();
        let result = &[tokens, outputs];
        let ([x, weight, bias, upstream], arrays) =
            inputs(&graph, [&[tokens, width], &[outputs, width], &[outputs], result]);
        // The gradients would otherwise be rounded, where a sum in another order may tip over.
        let [x, weight, upstream] = [x, weight, upstream].map(|own| own.convert(dtype));
        let y = x.product(weight, [false, true], DType::F32) + bias;
        let of_x = upstream.product(weight, [false, false], DType::F32);
        let of_weight = upstream.product(x, [true, false], DType::F32);
        let transposed = weight.product(upstream, [true, true], DType::F32);
        check(
            &graph,
            &[y, of_x, of_weight, transposed, upstream.to_f32().sum(&[0])],
            &arrays,
            3e-6,
        );
    }
}

#[test]
fn long_reductions_and_large_loops_are_right() {
    let graph = Graph::default();
    let ([x, row], arrays) = inputs(&graph, [&[3, 700, 50], &[50]]);
    let sums = [&[0][..], &[1], &[2], &[0, 1], &[0, 2]].map(|axes| x.sum(axes));
    let others =
        [(x * x).sum_all(), x.max(&[0, 1, 2]), (x * row + 1.0).transpose(&[2, 0, 1]) * 2.0];
    check(&graph, &[&sums[..], &others].concat(), &arrays, 3e-6);
}

#[test]
fn an_embedding_and_its_gradient_are_right() {
    let graph = Graph::default();
    let ([table, upstream], arrays) = inputs(&graph, [&[40, 100], &[500, 100]]);
    let ids = graph.vector(DType::I32, (0..500).map(|token| f64::from(token * token % 37)));
    let rows = table.gather(ids) + table.gather(ids + 1.0);
    let gradient = (rows * upstream).sum_all().gradients(&[table])[0].unwrap();
    check(&graph, &[rows, gradient], &arrays, 1e-6);
}

#[test]
fn an_index_outside_its_table_reads_the_nearest_row_and_writes_none() {
    let graph = Graph::default();
    let table = graph.vector(DType::F32, [1.0, 2.0]).insert_axis(1);
    let ids = graph.vector(DType::I32, [-7.0, 1e9]);
    let outputs = [table.gather(ids), table.scatter_add(ids, 2)];
    let found = evaluate(&mut executors(1)[0], &graph, &outputs, Vec::new());
    assert_eq!(Vec::from_iter(found.iter().map(values_of)), [[1.0, 2.0], [0.0, 0.0]]);
}

#[test]
fn each_activation_has_the_slope_of_its_definition() {
    use Activation::{GeluErf, GeluTanh, Relu, Silu, Tanh};
    let values = Vec::from_iter((-2000..2000).map(|step| (step as f32 + 0.5) / 100.0));
    for activation in [GeluErf, GeluTanh, Relu, Tanh, Silu] {
        let graph = Graph::default();
        let x = graph.input(TensorType::new(DType::F32, [values.len()]));
        let y = x.activate(activation);
        let slope = (y * 2.0).sum_all().gradients(&[x])[0].unwrap();
        let at =
            |shift: f64| widen(&values).into_iter().map(move |x| activate(activation, x + shift));
        let slopes = at(1e-6).zip(at(-1e-6)).map(|(above, below)| (above - below) / 1e-6);
        let expected = [at(0.0).collect(), Vec::from_iter(slopes)];
        for mut executor in executors(1) {
            let input = vec![Array::f32([values.len()], values.clone())];
            for (found, expected) in
                evaluate(&mut executor, &graph, &[y, slope], input).into_iter().zip(&expected)
            {
                assert_close(
                    &found.into_f32().unwrap(),
                    expected,
                    [1e-6, 1.0],
                    &format!("{activation:?}"),
                );
            }
        }
    }
}

#[test]
fn the_exponential_is_right_over_the_whole_range_and_a_nan_is_never_lost() {
    let values = Vec::from_iter((-870..=880).map(|step| step as f32 / 10.0));
    let edges = [-1e30, 100.0, f32::NAN];
    let graph = Graph::default();
    let [x, edge] =
        [values.len(), edges.len()].map(|len| graph.input(TensorType::new(DType::F32, [len])));
    let nan = edge.slice(0, 2..3);
    let one = nan.constant(1.0);
    let kept = [
        edge.max(&[0]).reshape(&[1]),
        one.maximum(nan),
        nan.maximum(one),
        nan.unary(UnaryOp::Erf),
        nan.convert(DType::Bf16).to_f32(),
    ];
    for mut executor in executors(1) {
        let arrays =
            vec![Array::f32([values.len()], values.clone()), Array::f32([3], edges.to_vec())];
        let found = evaluate(
            &mut executor,
            &graph,
            &[x.exp(), edge.exp(), Tensor::concat(&kept, 0)],
            arrays,
        );
        let [powers, of_edges, kept] = [0, 1, 2].map(|at| values_of(&found[at]));
        for (found, x) in powers.iter().zip(widen(&values)) {
            assert!((found / x.exp() - 1.0).abs() < 3e-7, "exp({x}) is {found}");
        }
        assert!(of_edges[..2] == [0.0, f64::INFINITY] && of_edges[2].is_nan(), "{of_edges:?}");
        assert!(kept.iter().all(|value| value.is_nan()), "{kept:?}");
    }
}

#[test]
fn dropout_and_its_gradient_have_the_masks_of_the_expansion() {
    let graph = Graph::default();
    let ([x, upstream], mut arrays) = inputs(&graph, [&[90, 37], &[90, 37]]);
    let numbers = graph.iota(DType::U32, 90) * 100_000_007.0;
    let y = RandomKey::input(&graph).dropout(x, numbers, 0.3);
    arrays.push(RandomKey::value(1, 2));
    let gradient = (y * upstream).sum_all().gradients(&[x])[0].unwrap();
    let program = graph.finish(&[y, gradient], &[]);
    for mut executor in executors(2) {
        let [fused, expanded] = [&program, &program.expand()]
            .map(|own| executor.run_once(own, arrays.clone()).unwrap());
        assert_eq!(fused, expanded);
        let dropped = values_of(&fused[0]).iter().filter(|&&value| value == 0.0).count();
        assert!((900..1100).contains(&dropped), "{dropped} of 3,330 were dropped");
    }
}

#[test]
fn a_variable_never_decays_into_subnormal_numbers() {
    let executor = &mut executors(1)[0];
    let moment = executor.create_variable(Array::f32([2], vec![f32::MIN_POSITIVE, 1.0])).unwrap();
    let graph = Graph::default();
    executor
        .run_once(&graph.finish(&[], &[(moment, graph.variable(moment, &[2]) * 0.5)]), Vec::new())
        .unwrap();
    assert_eq!(values_of(&executor.read_variable(moment).unwrap()), [0.0, 0.5]);
}

#[test]
fn a_program_that_does_not_fit_the_variables_or_the_memory_is_refused() {
    let executor = &mut executors(1)[0];
    let variable = executor.create_zeros(&[2]).unwrap();
    let graph = Graph::default();
    let error =
        executor.compile(&graph.finish(&[graph.variable(variable, &[3])], &[])).unwrap_err();
    assert!(error.to_string().contains("is F32[2], not F32[3]"), "{error}");

    let graph = Graph::default();
    let huge = graph.filled(&TensorType::new(DType::F32, [1 << 25, 1 << 25]), 1.0);
    let error =
        executor.run_once(&graph.finish(&[huge.exp().sum_all()], &[]), Vec::new()).unwrap_err();
    assert!(error.to_string().contains("help: use a smaller batch"), "{error}");
}

#[test]
fn what_is_known_of_a_variables_zeros_stays_true_whatever_writes_it() {
    const SHAPE: [usize; 2] = [50, 100];
    for mut executor in executors(2) {
        let [a, b] = [(); 2].map(|()| executor.create_zeros(&SHAPE).unwrap());
        let mut expected = vec![Array::f32(SHAPE, vec![0.0; 5000]); 2];
        for (turn, draw) in random(7, 300).into_iter().enumerate() {
            let graph = Graph::default();
            let (own, other) = if turn % 3 == 0 { (b, a) } else { (a, b) };
            let [x, y] = [own, other].map(|id| graph.variable(id, &SHAPE));
            let ones = |shape: [usize; 2]| graph.filled(&TensorType::new(DType::F32, shape), 1.0);
            let rows = graph.vector(DType::I32, [(turn * 7 % 50) as f64]);
            let zeros = graph.filled(&x.tensor_type(), 0.0);
            let scattered = ones([1, 100]).scatter_add(rows, 50);
            let updates = match ((draw + 1.0) * 6.0) as usize {
                0..3 => vec![(own, x + scattered)],
                3..6 => vec![(own, zeros), (other, x.maximum(y))],
                6 => vec![(own, zeros), (other, zeros)],
                7 => vec![(own, y), (other, x)],
                8 => vec![(own, ones([50, 1]).matmul(ones([1, 100])))],
                9 => vec![(own, Tensor::concat(&[x.slice(0, 20..50), y.slice(0, 0..20)], 0))],
                10 => vec![(own, y.insert_axis(0).max(&[0]))],
                _ => vec![(own, scattered)],
            };
            // Reading both in a later launch leaves this one free to update them in place.
            let reading = graph.finish(&[(x * x).sum_all(), x + y], &[]);
            for program in [graph.finish(&[], &updates), reading] {
                let values = interpret(&program, &[], &expected);
                let outputs = executor.run_once(&program, Vec::new()).unwrap();
                for (found, node) in outputs.iter().zip(&program.outputs) {
                    assert_eq!(values_of(found), values[node.0], "turn {turn}");
                }
                for (id, node) in program.updates {
                    expected[id.0] =
                        Array::f32(SHAPE, values[node.0].iter().map(|&x| x as f32).collect());
                    assert_eq!(executor.read_variable(id).unwrap(), expected[id.0], "turn {turn}");
                }
            }
        }
    }
}

#[test]
fn a_variable_that_does_not_fit_the_memory_leaves_the_others_alone() {
    let executor = &mut executors(1)[0];
    let first = executor.create_variable(Array::f32([500], vec![1.0; 500])).unwrap();
    executor.create_zeros(&[1 << 25, 1 << 25]).unwrap_err();
    executor.create_variable(Array::f32([500], vec![2.0; 500])).unwrap();
    assert_eq!(values_of(&executor.read_variable(first).unwrap()), [1.0; 500]);
}

#[test]
fn weights_that_do_not_fit_their_norm_or_attention_are_refused() {
    let graph = Graph::default();
    let ([x, scale, qkv, bias], _) = inputs(&graph, [&[3, 8], &[4], &[1, 5, 3, 2, 4], &[4, 9]]);
    let owners = graph.filled(&TensorType::new(DType::I32, [1, 5]), 0.0);
    let norm = Fused::LayerNorm { epsilon: 1e-5, one_pass: false };
    let attention = Fused::Attention(Attention { has_bias: true, ..Attention::default() });
    let disentangled =
        Fused::Attention(Attention { has_position_keys: true, ..Attention::default() });
    let rows = graph.iota(DType::I32, 9);
    for (output, cause) in [
        (graph.fused(norm, &[x, scale]), "a layer norm of width 4 cannot normalize F32[3, 8]"),
        (graph.fused(attention, &[qkv, owners, bias]), "2 heads, but its relative bias has 4"),
        (graph.fused(disentangled, &[qkv, owners, bias, rows]), "has the positions F32[4, 9]"),
    ] {
        let error = executors(1)[0].compile(&graph.finish(&[output], &[])).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn an_infinite_gradient_does_not_pass_an_inactive_relu() {
    let graph = Graph::default();
    let x = graph.vector(DType::F32, [-1.0, 0.0, 4.0]);
    let gradient = x.activate(Activation::Relu).sqrt().sum_all().gradients(&[x])[0].unwrap();
    for mut executor in executors(1) {
        let found = evaluate(&mut executor, &graph, &[gradient], Vec::new());
        assert_eq!(values_of(&found[0]), [0.0, 0.0, 0.25]);
    }
}

#[test]
fn an_empty_table_and_a_product_with_no_depth_give_zeros() {
    let graph = Graph::default();
    let ([left, right], arrays) = inputs(&graph, [&[3, 0], &[0, 100]]);
    let outputs = [left.matmul(right), right.gather(graph.iota(DType::I32, 3)), right.sum(&[0])];
    let found = evaluate(&mut executors(1)[0], &graph, &outputs, arrays);
    let expected = [300, 300, 100].map(|len| vec![0.0; len]);
    assert_eq!(Vec::from_iter(found.iter().map(values_of)), expected);
}

#[test]
fn a_chain_that_is_too_long_for_one_loop_is_right() {
    let graph = Graph::default();
    let ([x, y], arrays) = inputs(&graph, [&[9, 9], &[9, 9]]);
    let mut terms = vec![x.matmul(y), y];
    for at in 0..150 {
        terms.push(terms[at + 1] * 0.5 + terms[at / 2] * 0.25 - x);
    }
    check(&graph, &[terms[151], terms[70], terms[3]], &arrays, 3e-6);
}
