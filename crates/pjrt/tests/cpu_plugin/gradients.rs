use diptych_graph::{Array, DType, Executor, Graph, Tensor, TensorType, UnaryOp};
use diptych_ops::Activation;

type Function = for<'g> fn(Tensor<'g>) -> Tensor<'g>;

const SHAPE: [usize; 2] = [3, 4];
const X: [f32; 12] = [0.9, -0.4, 1.3, 0.2, -1.1, 0.6, 0.35, -0.75, 1.6, -0.15, 0.5, -1.4];

fn repeated_rows(x: Tensor<'_>) -> Tensor<'_> {
    let indices = x.graph().iota(DType::I32, 3);
    indices.maximum(indices.constant(1.0))
}

fn product(x: Tensor<'_>, transposed: [bool; 2]) -> Tensor<'_> {
    let [left, right] = [(x, [2, 2, 3], transposed[0]), (x.exp(), [2, 3, 2], transposed[1])].map(
        |(x, [batch, rows, columns], swap)| {
            x.reshape(&if swap { [batch, columns, rows] } else { [batch, rows, columns] })
        },
    );
    left.product(right, transposed, DType::F32)
}

const FUNCTIONS: &[(&str, Function)] = &[
    ("negate and exp", |x| (-x).exp()),
    ("log, sqrt and rsqrt", |x| {
        (x + 2.0).ln() + (x + 2.0).sqrt() + (x + 3.0).unary(UnaryOp::Rsqrt)
    }),
    ("erf", |x| x.unary(UnaryOp::Erf)),
    ("arithmetic", |x| (x - x * x) / (x + 3.0)),
    ("maximum", |x| x.maximum(x * x)),
    ("select", |x| x.less(x.constant(0.0)).select(x * 3.0, x * x)),
    ("broadcast", |x| x.slice(0, 1..2) * x.slice(1, 3..4)),
    ("transpose", |x| x.reshape(&[2, 3, 2]).transpose(&[1, 2, 0])),
    ("concat", |x| Tensor::concat(&[x.slice(1, 0..1), x * x], 1)),
    ("sum and max", |x| x.sum(&[1]) * x.max(&[1])),
    ("product", |x| product(x, [false, false])),
    ("product, left transposed", |x| product(x, [true, false])),
    ("product, right transposed", |x| product(x, [false, true])),
    ("product, both transposed", |x| product(x, [true, true])),
    ("gather", |x| x.gather(repeated_rows(x))),
    ("scatter", |x| x.scatter_add(repeated_rows(x), 4)),
    ("softmax", |x| x.softmax()),
    ("log softmax", |x| x.log_softmax()),
    ("standardize", |x| x.standardize(1e-5)),
    ("erf gelu", |x| x.activate(Activation::GeluErf)),
    ("tanh gelu", |x| x.activate(Activation::GeluTanh)),
    ("silu", |x| x.activate(Activation::Silu)),
    ("cos and sin", |x| x.unary(UnaryOp::Cos) + x.unary(UnaryOp::Sin) * 2.0),
    ("relu", |x| x.activate(Activation::Relu)),
];

/// A scalar that depends on each element of `y` in its own way.
fn weighted_sum(y: Tensor<'_>) -> Tensor<'_> {
    let count = y.tensor_type().element_count();
    (y.reshape(&[count]) * (y.graph().iota(DType::I32, count).convert(DType::F32) * 0.17 - 0.6))
        .sum_all()
}

#[test]
fn gradients_agree_with_finite_differences() {
    let graph = Graph::default();
    let x = graph.input(TensorType::new(DType::F32, SHAPE));
    let losses = FUNCTIONS.iter().map(|(_, function)| weighted_sum(function(x)));
    let outputs = Vec::from_iter(
        losses.flat_map(|loss| [loss, loss.gradients(&[x])[0].expect("the loss depends on x")]),
    );
    let mut executor = crate::executor();
    let program = executor.compile(&graph.finish(&outputs, &[])).unwrap();
    let mut run = |index: usize, step: f32| -> Vec<Vec<f32>> {
        let mut x = X;
        x[index] += step;
        let outputs = executor.run(program, vec![Array::f32(SHAPE, x.to_vec())]).unwrap();
        outputs.into_iter().map(|output| output.into_f32().unwrap()).collect()
    };

    let step = 0.01;
    for index in 0..X.len() {
        let [below, at, above] = [-step, 0.0, step].map(|step| run(index, step));
        for (function, (name, _)) in FUNCTIONS.iter().enumerate() {
            let slope = (above[2 * function][0] - below[2 * function][0]) / (2.0 * step);
            let gradient = at[2 * function + 1][index];
            assert!(
                (gradient - slope).abs() < 2e-3,
                "{name}, element {index}: {gradient}, but the slope is {slope}"
            );
        }
    }
}

#[test]
fn a_source_off_the_path_has_no_gradient() {
    let graph = Graph::default();
    let [used, stopped, unused] = [(); 3].map(|()| graph.input(TensorType::new(DType::F32, [])));
    let gradients = (used * stopped.stop_gradient()).gradients(&[used, stopped, unused]);
    assert_eq!(Vec::from_iter(gradients.iter().map(Option::is_some)), [true, false, false]);
}
