//! Whole passes: what a result may depend on, and loading.

use diptych_artifact::WeightSource;
use diptych_ops::{Activation, Dense, Forward, Lookup, Matrix, Norm, Ops, Pooling, Schema, Table};

use super::{IDS, Random, UNIFORM, batch_of, check, with_each_method};
use crate::{Error, NativeModel};

/// A transformer layer of odd widths, with an output for each token and one for each sequence.
#[derive(Debug)]
pub(super) struct Block {
    tables: [(Table, Lookup); 2],
    qkv: Dense,
    expand: Dense,
    contract: Dense,
    norm: Norm,
}

pub(super) fn block() -> (Schema, Block) {
    let mut schema = Schema::default();
    let block = Block {
        tables: [Lookup::Word, Lookup::Position]
            .map(|lookup| (schema.table(format!("{lookup:?}"), IDS, 69), lookup)),
        qkv: schema.dense("qkv", 69, 3 * 69),
        expand: schema.dense("expand", 69, 803),
        contract: schema.dense("contract", 803, 69),
        norm: schema.norm("norm", 69, 1e-12),
    };
    (schema, block)
}

impl Forward for Block {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let x = ops.embed(&self.tables);
        let x = ops.dropout(&x, 0.5);
        let qkv = ops.dense(&x, &self.qkv, Activation::Identity);
        let context = ops.self_attention(&qkv, 3, 0.5);
        let inner = ops.dense(&context, &self.expand, Activation::GeluErf);
        let x = ops.dense_add_norm(&inner, &self.contract, 0.5, &x, &self.norm);
        let pooled = ops.pool(&x, Pooling::Mean);
        vec![x, pooled]
    }
}

const LENGTHS: [usize; 9] = [5, 1, 384, 17, 64, 500, 250, 3, 129];

#[test]
fn a_transformer_layer_matches_the_reference() {
    let (schema, block) = block();
    check(&schema, &Random(|_: &str, value| value * 0.3), &batch_of(&LENGTHS), &block, 3e-6);
}

#[test]
fn results_are_identical_in_any_batch_and_on_any_number_of_threads() {
    let (schema, block) = block();
    let mut expected = Vec::new();
    for model in with_each_method(&schema, &UNIFORM, 1) {
        let mut alone = vec![Matrix { width: 69, values: Vec::new() }; 2];
        for length in LENGTHS {
            for (all, one) in alone.iter_mut().zip(model.run(&batch_of(&[length]), &block)) {
                all.values.extend(one.values);
            }
        }
        expected.push(alone);
    }
    for threads in [1, 2, 5] {
        for (model, alone) in with_each_method(&schema, &UNIFORM, threads).iter().zip(&expected) {
            assert!(model.run(&batch_of(&LENGTHS), &block) == *alone, "{model:?}");
        }
    }
}

#[test]
fn what_an_earlier_pass_left_in_the_buffers_changes_nothing() {
    let (mut schema, block) = block();
    let poison = (schema.table("poison", IDS, 69), Lookup::Word);
    let poisoned = Block { tables: [poison.clone(), poison], ..self::block().1 };
    let source = Random(|name: &str, value| if name == "poison.weight" { f32::NAN } else { value });
    for model in with_each_method(&schema, &source, 2) {
        let before = model.run(&batch_of(&[7, 30]), &block);
        assert!(model.run(&batch_of(&[32, 8]), &poisoned)[0].values[0].is_nan());
        assert!(model.run(&batch_of(&[7, 30]), &block) == before, "{model:?}");
    }
}

#[test]
fn callers_on_several_threads_share_one_model() {
    let (schema, block) = block();
    let model = NativeModel::load(&schema, &UNIFORM, Some(2)).unwrap();
    let run = |length| model.run(&batch_of(&[length, 9]), &block);
    std::thread::scope(|scope| {
        for length in [3, 40, 77, 200] {
            let expected = run(length);
            scope.spawn(move || (0..10).for_each(|_| assert!(run(length) == expected)));
        }
    });
}

#[test]
fn an_empty_batch_gives_outputs_with_no_rows() {
    let (schema, block) = block();
    let outputs = NativeModel::load(&schema, &UNIFORM, None).unwrap().run(&batch_of(&[]), &block);
    assert_eq!(outputs, vec![Matrix { width: 69, values: Vec::new() }; 2]);
}

#[test]
fn unused_layers_without_weights_change_nothing() {
    let (mut schema, block) = block();
    let expected = with_each_method(&schema, &UNIFORM, 1);
    schema.dense("no inputs", 0, 70);
    schema.dense("no outputs", 70, 0);
    schema.norm("no width", 0, 1e-12);
    schema.table("no rows", 0, 69);
    let batch = batch_of(&[7]);
    for (model, expected) in with_each_method(&schema, &UNIFORM, 1).iter().zip(expected) {
        assert!(model.run(&batch, &block) == expected.run(&batch, &block), "{model:?}");
    }
}

/// Lacks every weight whose name starts with `absent`.
struct Incomplete;

impl WeightSource for Incomplete {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        if name.starts_with("absent") {
            return Err(diptych_artifact::Error::MissingWeight { name: name.to_owned() });
        }
        UNIFORM.read(name, shape)
    }
}

#[test]
fn the_first_missing_weight_is_named() {
    let (mut schema, _) = block();
    for index in 0..20 {
        schema.dense(format!("absent.{index}"), 2, 2);
    }
    let error = NativeModel::load(&schema, &Incomplete, Some(4)).unwrap_err();
    assert!(error.to_string().contains("absent.0.weight"), "{error}");
}

#[test]
fn the_number_of_threads_is_honoured_and_cannot_be_zero() {
    let load = |threads| NativeModel::load(&Schema::default(), &UNIFORM, Some(threads));
    assert!(load(3).unwrap().describe().ends_with(", 3 threads)"));
    assert!(matches!(load(0), Err(Error::NoThreads)));
}
