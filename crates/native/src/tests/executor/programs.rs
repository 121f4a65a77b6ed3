//! Random programs on small whole numbers, whose results are exact whatever is fused or reordered.

use diptych_graph::{Array, DType, Executor, Graph, Program, Tensor, TensorType, VariableId};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::executors;
use super::interpreter::{interpret, values_of};

const PROGRAMS: u64 = 1500;
const VARIABLES: usize = 3;
/// Sums of a few thousand values up to this are still exact in f32.
const LARGEST: f64 = 2000.0;

struct Generator<'g> {
    rng: ChaCha8Rng,
    graph: &'g Graph,
    tensors: Vec<Tensor<'g>>,
}

impl<'g> Generator<'g> {
    fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    /// An earlier tensor that `fits`, most often a recent one.
    fn earlier(&mut self, fits: impl Fn(Tensor<'g>) -> bool) -> Option<Tensor<'g>> {
        let all = Vec::from_iter(self.tensors.iter().copied().filter(|&tensor| fits(tensor)));
        let skipped = if self.rng.random() { all.len().saturating_sub(2) } else { 0 };
        all[skipped..].choose(&mut self.rng).copied()
    }

    fn like(&mut self, x: Tensor<'g>) -> Tensor<'g> {
        let fits = |y: Tensor<'g>| x.shape().ends_with(&y.shape());
        self.earlier(fits).unwrap_or(x).convert(x.dtype())
    }

    fn indices(&mut self, count: usize, bound: usize) -> Tensor<'g> {
        let indices = Vec::from_iter((0..count).map(|_| self.below(bound) as f64));
        self.graph.vector(DType::I32, indices)
    }

    fn next(&mut self) -> Option<Tensor<'g>> {
        let x = self.earlier(|_| true)?;
        let (mut shape, rank) = (x.shape(), x.shape().len());
        let axis = self.below(rank.max(1));
        Some(match self.below(17) {
            0 | 1 => x + self.like(x),
            2 => self.like(x) - x,
            3 => x * self.like(x),
            4 => x.maximum(self.like(x)) * 3.0,
            5 => x.less(self.like(x)).select(self.like(x), x),
            6 => x.convert(*[DType::F32, DType::Bf16, DType::I32].choose(&mut self.rng)?),
            7 => {
                let mut permutation = Vec::from_iter(0..rank);
                permutation.shuffle(&mut self.rng);
                x.transpose(&permutation)
            }
            8 if rank > 0 => {
                let start = self.below(shape[axis]);
                x.slice(axis, start..start + 1 + self.below(shape[axis] - start))
            }
            9 if rank > 0 => Tensor::concat(&[x, self.like(x).broadcast_to(&shape)], axis),
            10 if rank > 0 => {
                shape.shuffle(&mut self.rng);
                x.reshape(&shape)
            }
            11 if rank < 4 => {
                shape.insert(axis, 1 + self.below(3));
                x.insert_axis(axis).broadcast_to(&shape)
            }
            12 => {
                let axes = Vec::from_iter((0..rank).filter(|_| self.rng.random()));
                [x.sum(&axes), x.max(&axes), (x * x).sum(&axes)][self.below(3)]
            }
            13 | 14 if rank >= 2 && x.dtype().is_float() => {
                let y = self.earlier(|y| y.shape() == shape)?.convert(x.dtype());
                let first = self.rng.random();
                x.product(y, [first, !first], *[DType::F32, x.dtype()].choose(&mut self.rng)?)
            }
            15 if rank == 2 => x.gather(self.indices(shape[0], shape[0])),
            16 if rank == 2 => x.scatter_add(self.indices(shape[0], shape[0]), shape[0]),
            _ => None?,
        })
    }
}

/// A program, its input and the values of its variables, which it numbers from `first`.
fn random_program(seed: u64, first: usize) -> (Program, Array, Vec<Array>) {
    let (graph, mut rng) = (&Graph::default(), ChaCha8Rng::seed_from_u64(seed));
    let shape = *[[4, 4], [1, 5], [3, 1], [2, 16], [17, 17], [7, 33]].choose(&mut rng).unwrap();
    let mut array = || {
        let values = (0..shape[0] * shape[1]).map(|_| f32::from(rng.random_range(-4..=4_i8)));
        Array::f32(shape, values.collect())
    };
    let (input, variables) = (array(), Vec::from_iter((0..VARIABLES).map(|_| array())));
    let ids = (first..first + VARIABLES).map(VariableId);
    let mut tensors = Vec::from_iter(ids.clone().map(|id| graph.variable(id, &shape)));
    tensors.push(graph.input(TensorType::new(DType::F32, shape)));
    let mut generator = Generator { rng, graph, tensors };
    for _ in 0..generator.below(40) {
        let next = generator.next().filter(|next| next.tensor_type().element_count() <= 2500);
        generator.tensors.extend(next);
    }
    let outputs = Vec::from_iter((0..3).map(|_| generator.earlier(|_| true).unwrap().to_f32()));
    let updates = Vec::from_iter(ids.map(|id| {
        let old = graph.variable(id, &shape);
        let other = generator.like(old).broadcast_to(&shape);
        let scattered = other.scatter_add(generator.indices(shape[0], shape[0]), shape[0]);
        let zeros = graph.filled(&old.tensor_type(), 0.0);
        (id, [other, old + other, old + scattered, zeros][generator.below(4)])
    }));
    (graph.finish(&outputs, &updates), input, variables)
}

#[test]
fn random_programs_give_their_definitions_outputs_and_updates() {
    let mut executors = executors(2);
    let (mut variables, mut checked) = (Vec::new(), 0);
    for seed in 0..PROGRAMS {
        let (program, input, own) = random_program(seed, variables.len());
        for executor in &mut executors {
            own.iter().for_each(|value| _ = executor.create_variable(value.clone()).unwrap());
        }
        variables.extend(own);
        let expected = interpret(&program, std::slice::from_ref(&input), &variables);
        if expected.iter().flatten().any(|value| value.abs() > LARGEST) {
            continue;
        }
        checked += 1;
        for executor in &mut executors {
            let outputs = executor.run_once(&program, vec![input.clone()]).unwrap();
            let updated = program
                .updates
                .iter()
                .map(|&(id, node)| (executor.read_variable(id).unwrap(), node));
            for (found, node) in outputs.into_iter().zip(program.outputs.clone()).chain(updated) {
                assert_eq!(
                    values_of(&found),
                    expected[node.0],
                    "{node:?} of seed {seed}: {:#?}",
                    program.nodes
                );
            }
        }
    }
    assert!(checked > PROGRAMS * 3 / 4, "only {checked} programs stayed small");
}
