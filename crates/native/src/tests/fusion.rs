//! Operations that are computed together, against the separate steps.

use diptych_ops::{
    Activation, AttentionSpec, Dense, FeedForward, Forward, Gate, Lookup, Norm, Ops, RelativeBias,
    Rotary, Schema, Table,
};

use super::{IDS, Random, batch_of, check, check_methods, with_each_method};
use crate::{Method, NativeModel};

/// A norm and a feed-forward network.
#[derive(Debug)]
struct Network {
    input: Table,
    norm: Norm,
    expand: Dense,
    contract: Dense,
    gate: Option<Gate>,
}

impl Network {
    fn layers(&self) -> FeedForward<'_> {
        FeedForward {
            expand: &self.expand,
            activation: Activation::GeluErf,
            gate: self.gate,
            hidden_dropout: 0.5,
            contract: &self.contract,
            output_dropout: 0.5,
        }
    }
}

impl Forward for Network {
    /// The fused result with either kind of norm, and that of steps which each store f32.
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let layers = self.layers();
        let [x, same] = [(); 2].map(|()| ops.embed(&[(self.input.clone(), Lookup::Word)]));
        let [before, after] = [ops.pre_norm(&x, &self.norm), ops.norm(same, &self.norm)];
        let copy = ops.dropout(&before, 0.5);
        let hidden = layers.hidden(ops, &copy);
        let separate = ops.dense_add(&hidden, &self.contract, 0.5, &x);
        vec![
            ops.fused_feed_forward(&before, &layers, &x),
            ops.fused_feed_forward(&after, &layers, &x),
            separate,
        ]
    }
}

/// Hidden widths of whole and partial groups and panels, and those that cannot be fused.
fn networks() -> impl Iterator<Item = (Schema, Network)> {
    let plain = [(100, 768), (101, 803), (64, 65), (200, 200), (70, 20)].map(|it| (it, None));
    let gated = [((100, 448), Some(Gate::First)), ((64, 128), Some(Gate::Second))];
    plain.into_iter().chain(gated).chain([((64, 70), Some(Gate::First))]).map(|(widths, gate)| {
        let ((width, hidden), mut schema) = (widths, Schema::default());
        let network = Network {
            input: schema.table("input", IDS, width),
            norm: schema.norm("norm", width, 1e-12),
            expand: schema.dense("expand", width, if gate.is_some() { 2 * hidden } else { hidden }),
            contract: schema.dense("contract", hidden, width),
            gate,
        };
        (schema, network)
    })
}

const SOURCE: Random<fn(&str, f32) -> f32> = Random(|_, value| 0.3 * value);

#[test]
fn a_feed_forward_network_is_close_to_the_reference_in_each_precision() {
    for (schema, network) in networks() {
        let batch = batch_of(&[11]);
        check(&schema, &SOURCE, &batch, &network, 3e-6);
        check_methods(Method::available_bf16(), &schema, &SOURCE, &batch, &network, 0.006);
        check_methods(Method::available_int8(), &schema, &SOURCE, &batch, &network, 0.025);
    }
}

#[test]
fn fusing_changes_no_bit_and_nor_do_the_batch_and_the_threads() {
    // The norm's scales have a heavy tail, so that int8 finds outlier channels.
    let source = Random(
        |name: &str, value: f32| if name == "norm.weight" { value.powi(101) } else { value },
    );
    for (schema, network) in networks() {
        let many = with_each_method(&schema, &source, 5);
        for (one, many) in with_each_method(&schema, &source, 1).iter().zip(&many) {
            let alone = one.run(&batch_of(&[7]), &network).remove(0).values;
            let outputs = many.run(&batch_of(&[53, 7]), &network);
            assert!(outputs.iter().all(|output| *output == outputs[2]), "{many:?}: {network:?}");
            assert!(outputs[0].values.ends_with(&alone), "{many:?}: {network:?}");
        }
    }
}

#[test]
fn a_weight_that_is_not_a_number_is_never_rounded_away() {
    let (schema, network) = networks().next().unwrap();
    for name in ["norm.weight", "expand.weight", "expand.bias", "contract.weight"] {
        for spoilt in [f32::NAN, -f32::NAN] {
            let source =
                Random(|own: &str, value| if own == name && value > 0.9 { spoilt } else { value });
            for model in with_each_method(&schema, &source, 1) {
                let output = model.run(&batch_of(&[3]), &network).remove(0).values;
                assert!(output.iter().any(|value| value.is_nan()), "{model:?}: {name}");
            }
        }
    }
}

#[test]
fn hidden_rows_are_never_held_in_f32_and_stale_buffers_change_nothing() {
    const ROWS: usize = 500;
    let (mut schema, network) = networks().next().unwrap();
    let poisoned =
        Network { input: schema.table("poison", IDS, 100), ..networks().next().unwrap().1 };
    let source = Random(|name: &str, value| if name == "poison.weight" { f32::NAN } else { value });
    for method in Method::available_bf16().chain(Method::available_int8()) {
        let model = NativeModel::load_for(method, &schema, &source, Some(1)).unwrap();
        let run = |network: &Network, rows| {
            model.run_pass(&batch_of(&[rows]), &|pass| {
                let x = pass.embed(&[(network.input.clone(), Lookup::Word)]);
                vec![pass.fused_feed_forward(&x, &network.layers(), &x)]
            })
        };
        let before = run(&network, ROWS - 3);
        assert!(run(&poisoned, ROWS)[0].values.iter().all(|value| value.is_nan()), "{method}");
        assert!(run(&network, ROWS - 3) == before, "{method}");
        assert!(model.buffered_values() < ROWS * (768 + 2 * 100), "{method}");
    }
}

/// A projection with attention: as one operation, and then as two.
#[derive(Debug)]
struct SelfAttention {
    input: Table,
    qkv: Dense,
    spec: AttentionSpec,
}

impl Forward for SelfAttention {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let x = ops.embed(&[(self.input.clone(), Lookup::Word)]);
        let projections = ops.dense(&x, &self.qkv, Activation::Identity);
        vec![
            ops.fused_dense_attention(&x, &self.qkv, &self.spec),
            ops.attention(&projections, &self.spec),
        ]
    }
}

#[test]
fn projecting_a_few_heads_at_a_time_changes_no_bit() {
    for (heads, head_width) in [(6, 64), (8, 16), (3, 20)] {
        let mut schema = Schema::default();
        let bias = RelativeBias::new(&schema.table("bias", 16, heads), 40);
        let layer = SelfAttention {
            input: schema.table("input", IDS, 70),
            qkv: schema.dense("qkv", 70, 3 * heads * head_width),
            spec: AttentionSpec::new(heads).relative_bias(bias).rotary(Rotary::new(100.0)),
        };
        let batch = batch_of(&[9, 41]);
        check(&schema, &SOURCE, &batch, &layer, 3e-6);
        for model in
            [2, 3].into_iter().flat_map(|threads| with_each_method(&schema, &SOURCE, threads))
        {
            let outputs = model.run(&batch, &layer);
            assert!(outputs[0] == outputs[1], "{model:?}: {heads} heads");
        }
    }
}

#[test]
fn the_projections_of_all_the_heads_are_never_held_together() {
    const ROWS: usize = 100;
    let mut schema = Schema::default();
    let (input, qkv) = (schema.table("input", IDS, 64), schema.dense("qkv", 64, 3 * 4096));
    let model = NativeModel::load(&schema, &SOURCE, Some(1)).unwrap();
    model.run_pass(&batch_of(&[ROWS]), &|pass| {
        let x = pass.embed(&[(input.clone(), Lookup::Word)]);
        vec![pass.fused_dense_attention(&x, &qkv, &AttentionSpec::new(64))]
    });
    assert!(model.buffered_values() < 3 * 4096 * ROWS);
}
