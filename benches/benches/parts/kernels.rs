//! Each operation of the native engine at BERT-base's widths. Every one includes the `embed` of its input.

use criterion::Criterion;
use diptych_artifact::{Error, WeightSource};
use diptych_native::{Method, NativeModel};
use diptych_ops::{
    Activation, AttentionSpec, Dense, Forward, Gate, Lookup, Norm, Ops, Pooling, Rotary, Schema,
    Table, TokenBatch,
};

const HIDDEN: usize = 768;

#[derive(Clone, Copy, Debug)]
enum Kernel {
    Embed,
    Dense,
    DenseGelu,
    DenseAddNorm,
    Norm,
    Attention,
    RotaryAttention,
    LocalAttention,
    GatedMultiply,
    MeanPool,
    L2Normalize,
}

struct Layers {
    hidden: Table,
    qkv: Table,
    expand: Dense,
    square: Dense,
    norm: Norm,
}

struct Call<'a>(&'a Layers, Kernel);

impl Forward for Call<'_> {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let &Self(Layers { hidden, qkv, expand, square, norm }, kernel) = self;
        let input = match kernel {
            Kernel::Attention
            | Kernel::RotaryAttention
            | Kernel::LocalAttention
            | Kernel::GatedMultiply => qkv,
            _ => hidden,
        };
        let x = ops.embed(&[(input.clone(), Lookup::Position)]);
        std::hint::black_box(match kernel {
            Kernel::Embed => x,
            Kernel::Dense => ops.dense(&x, expand, Activation::Identity),
            Kernel::DenseGelu => ops.dense(&x, expand, Activation::GeluErf),
            Kernel::DenseAddNorm => ops.dense_add_norm(&x, square, 0.0, &x, norm),
            Kernel::Norm => ops.norm(x, norm),
            Kernel::Attention => ops.self_attention(&x, 12, 0.0),
            Kernel::RotaryAttention => {
                ops.attention(&x, &AttentionSpec::new(12).rotary(Rotary::new(1e4)))
            }
            Kernel::LocalAttention => ops.attention(&x, &AttentionSpec::new(12).window(64)),
            Kernel::GatedMultiply => ops.gated_multiply(&x, Activation::GeluErf, Gate::First),
            Kernel::MeanPool => ops.pool(&x, Pooling::Mean),
            Kernel::L2Normalize => ops.l2_normalize(x),
        });
        Vec::new()
    }
}

struct Waves;

impl WeightSource for Waves {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        Ok((0..shape.iter().product()).map(|at: usize| (at as f32).sin() / 4.0).collect())
    }
}

pub fn kernels(criterion: &mut Criterion) {
    use Kernel::*;
    let mut schema = Schema::default();
    let layers = Layers {
        hidden: schema.table("hidden", 384, HIDDEN),
        qkv: schema.table("qkv", 384, 3 * HIDDEN),
        expand: schema.dense("expand", HIDDEN, 4 * HIDDEN),
        square: schema.dense("square", HIDDEN, HIDDEN),
        norm: schema.norm("norm", HIDDEN, 1e-12),
    };
    let all = [
        Dense,
        DenseGelu,
        DenseAddNorm,
        Attention,
        RotaryAttention,
        LocalAttention,
        Embed,
        Norm,
        GatedMultiply,
        MeanPool,
        L2Normalize,
    ];
    let with_products = &all[..6];
    for (name, method, kernels) in [
        ("f32", Method::fastest(), &all[..]),
        ("bf16", Method::fastest_bf16(), with_products),
        ("int8", Method::fastest_int8(), with_products),
    ] {
        let model = NativeModel::load_for(method, &schema, &Waves, None).unwrap();
        for (&kernel, length) in kernels.iter().flat_map(|kernel| [(kernel, 16), (kernel, 384)]) {
            let mut batch = TokenBatch::default();
            batch.push((0..length).map(|position| (0, 0, position)));
            criterion.bench_function(&format!("kernel/{name}/{kernel:?}/{length}"), |bencher| {
                bencher.iter(|| model.run(&batch, &Call(&layers, kernel)));
            });
        }
    }
}
