//! Attention's kernel against its expansion, and layers with disentangled positions against their definition.

use diptych_artifact::WeightSource;
use diptych_graph::conformance::{attention_program, check_long_attention, evaluate};
use diptych_graph::{
    Array, Coordinates, DType, DeviceWeights, Executor, Graph, GraphOps, Origin, PackedTokens,
    Packing, Precision, RandomKey, Rows,
};
use diptych_ops::{
    Activation, AttentionSpec, DisentangledPositions, Gate, Lookup, Ops, PositionProjection,
    Rotary, Schema,
};

use super::interpreter::values_of;
use crate::NativeExecutor;
use crate::tests::gradients::{assert_close, widen};
use crate::tests::{IDS, Random, batch_of};

const WIDTH: usize = 8;

fn executor() -> NativeExecutor {
    NativeExecutor::open(Some(2)).unwrap()
}

#[test]
fn attention_in_blocks_and_bands_equals_whole_attention() {
    check_long_attention(&mut executor());
}

#[test]
fn the_kernel_has_the_expansions_results_and_masks() {
    let (program, inputs) = attention_program(660, &[None, Some(20)]);
    let [fused, expanded] =
        [&program, &program.expand()].map(|own| executor().run_once(own, inputs.clone()).unwrap());
    for (index, (found, expected)) in fused.into_iter().zip(expanded).enumerate() {
        let context = format!("output {index}");
        assert_close(&found.into_f32().unwrap(), &values_of(&expected), [2e-5, 0.0], &context);
    }
}

/// A training pass through two layers with disentangled positions, and dropout everywhere.
#[derive(Clone, Copy)]
struct Pass {
    /// Whether both layers have the same weights, or else equal ones.
    is_shared: bool,
    is_padded: bool,
    recomputes: bool,
    precision: Precision,
    /// What is added to the values of the variable of this name, in proportion to their squares.
    nudge: (&'static str, f32),
}

const PASS: Pass = Pass {
    is_shared: true,
    is_padded: false,
    recomputes: false,
    precision: Precision::F32,
    nudge: ("", 0.0),
};

/// A variable's name, its values and their gradient.
type Weight = (String, Vec<f32>, Vec<f32>);

impl Pass {
    /// The loss, and each variable.
    fn run(self) -> (f64, Vec<Weight>) {
        let mut schema = Schema::default();
        let (words, table) =
            (schema.table("words", IDS, WIDTH), schema.table("positions", 12, WIDTH));
        let norm = schema.norm("norm", WIDTH, 1e-5);
        let names = if self.is_shared { &["0"][..] } else { &["0", "1"] };
        let layers = Vec::from_iter(names.iter().map(|layer| {
            [("qkv", 3), ("position_query", 1), ("expand", 2)]
                .map(|(name, size)| schema.dense(format!("{layer}.{name}"), WIDTH, size * WIDTH))
        }));
        let (executor, mut weights) = (&mut executor(), DeviceWeights::default());
        let source = Random(|name: &str, value: f32| {
            let value = value / 2.0;
            value + if name == self.nudge.0 { self.nudge.1 * value * value } else { 0.0 }
        });
        for variable in schema.variables() {
            let name = variable.name.replace("1.", "0.");
            let values = source.read(&name, &variable.shape).unwrap();
            let array = Array::f32(variable.shape.clone(), values);
            weights.redirect(&variable, executor.create_variable(array).unwrap());
        }

        let batch = batch_of(&[3, 21, 1, 9]);
        let packing = match self.is_padded {
            true => Rows::new(&batch, 24).launch(0..2),
            false => Packing::exact(&batch, 0..4),
        };
        let (graph, shape) = (&Graph::default(), packing.shape());
        let tokens = PackedTokens::input(graph, shape);
        let mut ops = GraphOps::new(&weights, tokens, self.precision)
            .training(RandomKey::input(graph), Coordinates::input(graph, shape, 24))
            .recomputing(self.recomputes);
        let mut x = ops.embed(&[(words, Lookup::Word)]);
        for [qkv, position_query, expand] in layers.iter().cycle().take(2) {
            // So small a distance makes neighbouring offsets skip rows of the table.
            let positions =
                DisentangledPositions::new(&table).norm(&norm).dropout(0.2).max_distance(5);
            let positions = positions
                .keys(PositionProjection::new(qkv, WIDTH))
                .queries(PositionProjection::new(position_query, 0));
            let spec = AttentionSpec::new(2).dropout(0.2).rotary(Rotary::new(50.0));
            x = ops.recomputable(|ops| {
                let all = ops.dense(&x, qkv, Activation::Identity);
                let context = ops.attention(&all, &spec.disentangled(positions));
                let sum = ops.add(&x, &context);
                let halves = ops.dense(&sum, expand, Activation::Identity);
                let inner = ops.gated_multiply(&halves, Activation::GeluErf, Gate::First);
                let update = ops.dropout(&inner, 0.2);
                ops.add(&sum, &update)
            });
        }
        let factors = graph.vector(DType::F32, (0..WIDTH).map(|at| (at as f64).cos()));
        let loss = (x.values() * factors * tokens.presence().to_f32().insert_axis(1)).sum_all();
        let sources = Vec::from_iter(schema.variables().map(|variable| ops.weight(&variable)));
        let gradients = loss.gradients(&sources).into_iter().map(Option::unwrap);
        let outputs = Vec::from_iter([loss].into_iter().chain(gradients));

        let origins = Vec::from_iter(packing.places().iter().map(|at| Origin::of_row(at.sequence)));
        let inputs =
            vec![packing.input(), RandomKey::value(1, 2), Coordinates::value(&packing, &origins)];
        let mut found = evaluate(executor, graph, &outputs, inputs).into_iter();
        let loss = values_of(&found.next().unwrap())[0];
        let weights = schema.variables().zip(found).map(|(variable, gradient)| {
            let values = executor.read_variable(weights.id(&variable)).unwrap();
            (variable.name, values.into_f32().unwrap(), gradient.into_f32().unwrap())
        });
        (loss, weights.collect())
    }
}

#[test]
fn the_gradients_of_disentangled_positions_are_the_slopes_of_the_loss() {
    const STEP: f32 = 0.02;
    let (_, weights) = PASS.run();
    for name in [
        "positions.weight",
        "norm.weight",
        "norm.bias",
        "0.qkv.weight",
        "0.qkv.bias",
        "0.position_query.weight",
        "0.position_query.bias",
        "0.expand.weight",
    ] {
        let (_, values, gradient) = weights.iter().find(|weight| weight.0 == name).unwrap();
        let found: f32 =
            values.iter().zip(gradient).map(|(value, slope)| value * value * slope).sum();
        let [above, below] = [STEP, -STEP].map(|step| Pass { nudge: (name, step), ..PASS }.run().0);
        let slope = (above - below) as f32 / (2.0 * STEP);
        assert!(slope.abs() > 2e-3, "{name} has a slope of only {slope}");
        assert!((found - slope).abs() < 2e-4 + 2e-3 * slope.abs(), "{name}: {found}, not {slope}");
    }
}

#[test]
fn packing_recomputation_and_precision_change_only_the_rounding() {
    let (_, expected) = PASS.run();
    for (pass, tolerance) in [
        (Pass { is_padded: true, ..PASS }, 1e-5),
        (Pass { recomputes: true, ..PASS }, 1e-5),
        (Pass { precision: Precision::Bf16, ..PASS }, 5e-2),
    ] {
        for ((name, _, found), (_, _, expected)) in pass.run().1.iter().zip(&expected) {
            assert_close(found, &widen(expected), [tolerance, 0.0], name);
        }
    }
}

/// Separate layers draw separate masks, so the same loss shows that each use of a shared one does too.
#[test]
fn a_weight_that_two_layers_share_gets_the_sum_of_their_gradients() {
    let ((loss, shared), (expected, apart)) = (PASS.run(), Pass { is_shared: false, ..PASS }.run());
    assert_eq!(loss, expected);
    for (name, _, found) in &shared {
        let mut sum = vec![0.0; found.len()];
        for (_, _, term) in apart.iter().filter(|weight| weight.0.replace("1.", "0.") == *name) {
            sum.iter_mut().zip(term).for_each(|(sum, &term)| *sum += f64::from(term));
        }
        assert_close(found, &sum, [1e-5, 0.0], name);
    }
}
