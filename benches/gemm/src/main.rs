//! GFLOP/s of BERT-base's four matrix products by each method, beside `rten-gemm`'s.
//!
//! The arguments are numbers of rows.

use std::error::Error;
use std::time::{Duration, Instant};

use diptych_artifact::WeightSource;
use diptych_native::{Method, NativeModel};
use diptych_ops::{Activation, Dense, Forward, Lookup, Ops, Schema, Table, TokenBatch};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::NdTensorView;

/// The inputs and outputs of each product.
const SHAPES: [(usize, usize); 4] = [(768, 2304), (768, 768), (768, 3072), (3072, 768)];
/// Enough that the weights come from main memory, as a model's do.
const LAYERS: usize = 4;

fn random(count: usize) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    (0..count).map(|_| rng.random_range(-0.05..0.05)).collect()
}

struct Random;

impl WeightSource for Random {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(random(shape.iter().product()))
    }
}

struct Products {
    input: Table,
    layers: [[Dense; 4]; LAYERS],
}

impl Forward for Products {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let x = ops.embed(&[(self.input.clone(), Lookup::Word)]);
        for [qkv, output, expand, contract] in &self.layers {
            ops.dense(&x, qkv, Activation::Identity);
            ops.dense(&x, output, Activation::Identity);
            let inner = ops.dense(&x, expand, Activation::Identity);
            ops.dense(&inner, contract, Activation::Identity);
        }
        Vec::new()
    }
}

/// Prints the best rate that `work` reaches in half a second, for each number of rows.
fn report(name: &str, row_counts: &[usize], mut work: impl FnMut(usize)) {
    print!("{name:<36}");
    for &rows in row_counts {
        let (began, mut best) = (Instant::now(), Duration::MAX);
        while began.elapsed() < Duration::from_millis(500) {
            let start = Instant::now();
            work(rows);
            best = best.min(start.elapsed());
        }
        let weights: usize = SHAPES.iter().map(|(inputs, outputs)| inputs * outputs).sum();
        print!("{:>8.0}", (2 * rows * weights * LAYERS) as f64 / best.as_nanos() as f64);
    }
    println!();
}

fn main() -> Result<(), Box<dyn Error>> {
    let row_counts: Vec<usize> =
        std::env::args().skip(1).map(|count| count.parse()).collect::<Result<_, _>>()?;
    let most_rows = *row_counts.iter().max().ok_or("give one or more numbers of rows")?;

    let mut schema = Schema::default();
    let input = schema.table("input", 1, SHAPES[0].0);
    let layer = |_| SHAPES.map(|(inputs, outputs)| schema.dense("dense", inputs, outputs));
    let products = Products { input, layers: std::array::from_fn(layer) };
    for method in
        Method::available().chain(Method::available_bf16()).chain(Method::available_int8())
    {
        let model = NativeModel::load_for(method, &schema, &Random, None)?;
        report(&method.to_string(), &row_counts, |rows| {
            let mut batch = TokenBatch::default();
            batch.push(vec![(0, 0, 0); rows]);
            model.run(&batch, &products);
        });
    }

    let gemm = GemmExecutor::<f32>::new();
    let pack = |(inputs, outputs)| {
        let weight = random(inputs * outputs);
        (inputs, outputs, gemm.prepack_b(NdTensorView::from_data([inputs, outputs], &weight[..])))
    };
    let weights: Vec<_> = SHAPES.repeat(LAYERS).into_iter().map(pack).collect();
    let (x, mut y) = (random(most_rows * 3072), random(most_rows * 3072));
    report(&format!("rten-gemm ({})", gemm.kernel_name()), &row_counts, |rows| {
        // Inside the pool, as a pass of ours is.
        rayon::scope(|_| {
            for (inputs, outputs, weight) in &weights {
                let x = NdTensorView::from_data([rows, *inputs], &x[..rows * inputs]);
                let (x, weight) = (GemmInputA::Unpacked(x), GemmInputB::Packed(weight));
                gemm.gemm(&mut y[..rows * outputs], x, weight, GemmOptions::default())
                    .expect("the shapes match");
            }
        });
    });
    Ok(())
}
