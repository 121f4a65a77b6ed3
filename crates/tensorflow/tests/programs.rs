//! Programs, variables and gradients on a real TensorFlow.

mod common;

use diptych_graph::conformance::{
    check_long_attention, check_primitives, check_replicas, evaluate,
};
use diptych_graph::{
    Array, DType, Executor, Graph, ProgramId, Tensor, TensorType, UnaryOp, VariableId,
};
use diptych_tensorflow::{TensorFlowExecutor, TensorFlowOptions};

fn open() -> TensorFlowExecutor {
    common::open(TensorFlowOptions::new())
}

#[test]
fn primitives_conform() {
    check_primitives(&mut open());
}

#[test]
fn attention_in_blocks_and_bands_equals_whole_attention() {
    check_long_attention(&mut open());
}

#[test]
fn replicas_sum_and_keep_their_own_variables() {
    check_replicas(&mut common::open(TensorFlowOptions { devices: 3, ..Default::default() }));
}

#[test]
fn variables_of_every_type_and_size_come_back_unchanged() {
    let mut executor = open();
    let values = [
        Array::f32([], vec![f32::MIN_POSITIVE]),
        Array::i32([2], vec![i32::MIN, i32::MAX]),
        Array::u32([1, 2], vec![0, u32::MAX]),
        Array::f32([0, 3], Vec::new()),
        Array::f32([17 << 20], vec![0.25; 17 << 20]),
        Array::f32([1], vec![-1.0]),
    ];
    let ids = values.clone().map(|value| executor.create_variable(value).unwrap());
    for (id, value) in ids.into_iter().zip(values) {
        assert!(executor.read_variable(id).unwrap() == value, "{}", value.tensor_type());
    }
}

#[test]
fn executors_keep_their_variables_apart() {
    let mut executors = [1.0, 2.0].map(|value| {
        let mut executor = open();
        let id = executor.create_variable(Array::f32([], vec![value])).unwrap();
        executor.read_variable(id).unwrap();
        (executor, id, value)
    });
    for (executor, id, value) in &mut executors {
        assert_eq!(executor.read_variable(*id).unwrap(), Array::f32([], vec![*value]));
    }
}

#[test]
fn steps_with_no_outputs_still_update_their_variables() {
    let mut executor = open();
    let id = executor.create_variable(Array::f32([2], vec![0.0, 10.0])).unwrap();
    let graph = Graph::default();
    let weight = graph.variable(id, &[2]);
    let error = weight.convert(DType::Bf16).convert(DType::F32) - 3.0;
    let step = weight - (error * error).sum_all().gradients(&[weight])[0].unwrap() * 0.25;
    let program = executor.compile(&graph.finish(&[], &[(id, step)])).unwrap();
    for _ in 0..3 {
        assert_eq!(executor.run(program, Vec::new()).unwrap(), []);
    }
    // Each step halves the distance to 3.
    assert_eq!(executor.read_variable(id).unwrap(), Array::f32([2], vec![2.625, 3.875]));
}

#[test]
fn bf16_products_keep_their_sums_in_f32() {
    let graph = Graph::default();
    let x = graph.input(TensorType::new(DType::F32, [1, 1001])).convert(DType::Bf16);
    let sums =
        [DType::F32, DType::Bf16].map(|to| x.product(x, [false, true], to).convert(DType::F32));
    let sums = evaluate(&mut open(), &graph, &sums, vec![Array::f32([1, 1001], vec![1.0; 1001])]);
    // A sum kept in bf16 would stop at 256. XLA may skip the final rounding, to 1000.
    assert_eq!(sums[0], Array::f32([1, 1], vec![1001.0]));
    assert!(sums[1].clone().into_f32().unwrap()[0] >= 1000.0);
}

#[test]
fn reference_gradients_agree_with_derived_ones() {
    let mut executor = open();
    let shapes: [&[usize]; 5] = [&[4, 3], &[3, 3], &[3], &[2], &[2]];
    let ids = shapes.map(|shape| {
        let values = (0..shape.iter().product()).map(|index: usize| (index as f32 + 1.0).sin());
        executor.create_variable(Array::f32(shape, values.collect())).unwrap()
    });
    let graph = Graph::default();
    let weights: [_; 5] = std::array::from_fn(|index| graph.variable(ids[index], shapes[index]));
    let [table, kernel, bias, stopped, unused] = weights;
    let indices = graph.input(TensorType::new(DType::I32, [4]));
    let x = table.gather(indices).matmul(kernel) + bias.broadcast_axes(&[1], &[4, 3]);
    let x = x.unary(UnaryOp::Erf).standardize(1e-5).reshape(&[2, 2, 3]);
    let x = x.product(x, [false, true], DType::F32).softmax().matmul(x).reshape(&[4, 3]);
    let x = Tensor::concat(&[x.slice(1, 1..3), -x.unary(UnaryOp::Tanh)], 1).scatter_add(indices, 4);
    let x = x.less(x.constant(0.5)).select(x.exp().sqrt(), x.maximum(x.constant(0.7)).ln());
    let loss =
        x.transpose(&[1, 0]).log_softmax().max(&[0]).sum_all() * stopped.stop_gradient().sum_all();
    let inputs = vec![Array::i32([4], vec![2, 0, 2, 3])];

    let derived: Vec<_> = loss.gradients(&weights).into_iter().flatten().collect();
    let mut derived = evaluate(&mut executor, &graph, &derived, inputs.clone());
    derived.extend([(); 2].map(|()| Array::f32([2], vec![0.0; 2])));
    let reference =
        executor.reference_gradients(&graph.finish(&[loss, unused], &[]), inputs).unwrap();

    assert_eq!(Vec::from_iter(reference.iter().map(|(id, _)| *id)), ids);
    for ((id, reference), derived) in reference.into_iter().zip(derived) {
        assert_eq!(reference.shape(), derived.shape());
        let (reference, derived) = (reference.into_f32().unwrap(), derived.into_f32().unwrap());
        assert_eq!(reference.iter().any(|value| value.abs() > 1e-2), id < ids[3]);
        let close = reference.iter().zip(&derived).all(|(a, b)| (a - b).abs() < 1e-4);
        assert!(close, "{id:?}: {reference:?} and {derived:?}");
    }
}

#[test]
fn misuse_is_an_error() {
    let mut executor = open();
    let id = executor.create_variable(Array::f32([2], vec![0.0; 2])).unwrap();
    for (id, cause) in [(id, "F32[2], not F32[3]"), (VariableId(7), "no variable 7")] {
        let graph = Graph::default();
        let error = executor.compile(&graph.finish(&[graph.variable(id, &[3])], &[])).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(executor.read_variable(VariableId(7)).is_err());
    assert!(executor.run(ProgramId(7), Vec::new()).is_err());
}
