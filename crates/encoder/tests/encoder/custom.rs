//! A backbone of the caller's own, as an encoder.

use diptych_artifact::{PartWriter, Pooling, WeightSource, WeightSpec};
use diptych_encoder::{
    AnyBackbone, Backbone, BackboneSpec, Embedder, Encoder, Engine, Feature, Features, Output,
    Precision,
};
use diptych_ops::{Lookup, Ops, Schema, Table};
use diptych_preprocessor::Preprocessor;
use diptych_proptests::{TinyModel, relative_error};
use ndarray::s;

use crate::support::{TOLERANCE, assert_refused, family, options, raw_inputs};

on_every_engine!(a_custom_backbone_gives_the_outputs_that_it_offers);

/// Its first layer looks up `[id, 1]`, and its second scales that to unit length.
/// The config is the size of the vocabulary, and the number of layers that it claims.
struct UnitWords(Table, usize);

impl Backbone for UnitWords {
    const KIND: &'static str = "unit_words";
    type Config = [usize; 2];

    fn declare(&[rows, layers]: &[usize; 2], schema: &mut Schema) -> Result<Self, String> {
        Ok(Self(schema.table("words", rows, 2), layers))
    }

    fn spec(&self) -> BackboneSpec {
        let features = [Feature::SequenceOutput, Feature::Default];
        let mut spec = BackboneSpec::new(&self.0, 2, 512, &features);
        spec.num_layers = self.1;
        spec
    }

    fn forward<O: Ops>(&self, ops: &mut O, wanted: &[Feature]) -> Features<O::Tensor> {
        self.forward_with_layers(ops, wanted).0
    }

    fn forward_with_layers<O: Ops>(
        &self,
        ops: &mut O,
        _: &[Feature],
    ) -> (Features<O::Tensor>, Vec<O::Tensor>) {
        let [first, words] = [(); 2].map(|()| ops.embed(&[(self.0.clone(), Lookup::Word)]));
        let last = ops.l2_normalize(words);
        let mean = ops.pool(&last, Pooling::Mean);
        (
            Features::from_iter([(Feature::SequenceOutput, last), (Feature::Default, mean)]),
            vec![first],
        )
    }
}

struct Ids;

impl WeightSource for Ids {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok((0..shape[0]).flat_map(|id| [id as f32, 1.0]).collect())
    }
}

fn saved(layers: usize) -> TinyModel {
    let model = family("bert");
    let (preprocessor, dir) = (Preprocessor::load(&model).unwrap(), model.as_ref().join("encoder"));
    let config = [preprocessor.special_tokens().vocab_size, layers];
    std::fs::remove_dir_all(&dir).unwrap();
    let signature = AnyBackbone::new::<UnitWords>(&config).unwrap().signature;
    let writer = PartWriter::create(dir, UnitWords::KIND, &config, signature).unwrap();
    let mut writer = writer.after(preprocessor.fingerprint());
    writer.write_weights(&[WeightSpec::new("words.weight", vec![config[0], 2])], &Ids).unwrap();
    writer.finish().unwrap();
    model
}

fn a_custom_backbone_gives_the_outputs_that_it_offers(engine: Engine) {
    let embedder = options(engine).backbone::<UnitWords>().load_embedder(saved(2)).unwrap();
    let inputs = raw_inputs(&[(vec![0, 1], vec![0, 0])]);
    let wanted = [Output::EncoderOutputs, Output::Default];
    let outputs = embedder.encoder().encode_outputs(&inputs, &wanted).unwrap();
    let half = std::f32::consts::FRAC_1_SQRT_2;
    let layers = outputs.encoder_outputs().unwrap();
    assert_eq!(
        Vec::from_iter(layers.slice(s![0, .., .., ..]).iter().copied()),
        [0.0, 1.0, 1.0, 1.0]
    );
    assert!(relative_error(layers.slice(s![1, .., .., ..]), &[0.0, 1.0, half, half]) < TOLERANCE);
    let mean = [half / 2.0, (1.0 + half) / 2.0];
    assert!(relative_error(outputs.default_output().unwrap(), &mean) < TOLERANCE);
    assert_eq!(embedder.embed(&["Snow fell."]).unwrap().dim(), (1, 2));
}

#[test]
fn what_a_custom_backbone_lacks_is_refused() {
    let model = saved(0);
    assert_refused(Embedder::load(&model), &["unit_words", "does not know"]);
    let encoder: Encoder = options(Engine::Native).backbone::<UnitWords>().load(&model).unwrap();
    let encode = |output| encoder.encode_outputs(&raw_inputs(&[(vec![1], vec![0])]), &[output]);
    assert_refused(encode(Output::EncoderOutputs), &["no encoder_outputs"]);
    assert_refused(encode(Output::PooledOutput), &["no pooler"]);
    assert_refused(AnyBackbone::new::<UnitWords>(&[4, 3]).map(drop), &["3 layers"]);
}

#[test]
fn auto_leaves_a_custom_backbone_in_f32() {
    let auto = options(Engine::Native).precision(Precision::Auto);
    assert_eq!(auto.backbone::<UnitWords>().load(saved(0)).unwrap().precision(), Precision::F32);
}
