//! A model whose passes wait while a test holds its gate shut, so that no test of the queue depends on timing.

use std::sync::{Mutex, MutexGuard};

use diptych_artifact::{PartWriter, Pooling, WeightSource, WeightSpec};
use diptych_encoder::{AnyBackbone, Backbone, BackboneSpec, EncoderOptions, Feature, Features};
use diptych_ops::{Lookup, Ops, Schema, Table};
use diptych_preprocessor::Preprocessor;
use diptych_proptests::TinyModel;
use diptych_serve::{ServeOptions, ServedModel};

use crate::support::Running;

/// One for each test.
static GATES: [Mutex<()>; 5] = [const { Mutex::new(()) }; 5];

/// Its config is the size of the vocabulary, and the index of its gate.
struct Gated(Table, usize);

impl Backbone for Gated {
    const KIND: &'static str = "gated";
    type Config = [usize; 2];

    fn declare(&[rows, gate]: &[usize; 2], schema: &mut Schema) -> Result<Self, String> {
        Ok(Self(schema.table("words", rows, 2), gate))
    }

    fn spec(&self) -> BackboneSpec {
        BackboneSpec::new(&self.0, 2, 512, &[Feature::Default])
    }

    fn forward<O: Ops>(&self, ops: &mut O, _: &[Feature]) -> Features<O::Tensor> {
        drop(GATES[self.1].lock());
        let words = ops.embed(&[(self.0.clone(), Lookup::Word)]);
        Features::from_iter([(Feature::Default, ops.pool(&words, Pooling::Mean))])
    }
}

struct Ones;

impl WeightSource for Ones {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(vec![1.0; shape.iter().product()])
    }
}

pub struct Gate {
    pub model: TinyModel,
    index: usize,
}

impl Gate {
    pub fn new(gate: usize) -> Self {
        let model = TinyModel::import("bert");
        let (preprocessor, dir) =
            (Preprocessor::load(&model).unwrap(), model.as_ref().join("encoder"));
        let config = [preprocessor.special_tokens().vocab_size, gate];
        std::fs::remove_dir_all(&dir).unwrap();
        let _ = std::fs::remove_dir_all(model.as_ref().join("heads"));
        let signature = AnyBackbone::new::<Gated>(&config).unwrap().signature;
        let writer = PartWriter::create(dir, Gated::KIND, &config, signature).unwrap();
        let mut writer = writer.after(preprocessor.fingerprint());
        writer
            .write_weights(&[WeightSpec::new("words.weight", vec![config[0], 2])], &Ones)
            .unwrap();
        writer.finish().unwrap();
        Self { model, index: gate }
    }

    /// The options with which its model loads.
    pub fn encoder(&self) -> EncoderOptions {
        EncoderOptions::new().backbone::<Gated>()
    }

    pub fn shut(&self) -> MutexGuard<'static, ()> {
        GATES[self.index].lock().unwrap()
    }
}

/// A server of that model as `gated`, whose passes hold one row each, with its gate shut.
pub fn shut(gate: usize, options: ServeOptions) -> (Running, MutexGuard<'static, ()>) {
    let gate = Gate::new(gate);
    let served = ServedModel::new(&gate.model).name("gated").encoder(gate.encoder());
    (Running::start(options.model(served).max_batch_tokens(3)), gate.shut())
}
