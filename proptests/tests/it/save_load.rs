//! An encoder of any shape comes back from disk as it was saved.

use std::fs;
use std::path::Path;

use diptych_artifact::{
    Activation, DefaultOutput, EncoderConfig, Error, PartWriter, Pooling, WeightSource, WeightSpec,
};
use diptych_encoder::network::Network;
use diptych_encoder::{Encoder, EncoderOptions, Engine, tokens};
use diptych_native::NativeModel;
use diptych_ops::{Forward, Ops, Schema};
use diptych_preprocessor::EncoderInputs;
use diptych_proptests::{compile_quickly, relative_error, seeded};
use ndarray::Array2;
use proptest::prelude::*;
use proptest::sample::select;

/// An encoder that exists only in memory. Its weights follow from their names and a seed.
#[derive(Debug)]
struct Unsaved {
    config: EncoderConfig,
    seed: u16,
}

impl WeightSource for Unsaved {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let phase =
            name.bytes().fold(self.seed, |hash, byte| hash.wrapping_mul(31) ^ u16::from(byte));
        let centre = f64::from(name.ends_with("norm.weight"));
        let value = |index: usize| centre + 0.3 * (f64::from(phase) + (index * index) as f64).sin();
        Ok((0..shape.iter().product()).map(|index| value(index) as f32).collect())
    }
}

impl Forward for Unsaved {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let network = Network::new(&self.config, &mut Schema::default());
        let sequence = network.layers(ops, |_, _| {}, false);
        vec![network.default_output(ops, &sequence, 0).unwrap(), sequence]
    }
}

impl Unsaved {
    fn schema(&self) -> Schema {
        let mut schema = Schema::default();
        Network::new(&self.config, &mut schema);
        schema
    }

    fn save(&self, dir: &Path) {
        let specs: Vec<_> =
            self.schema().variables().map(|v| WeightSpec::new(v.name, v.shape)).collect();
        let mut writer = PartWriter::encoder(dir, &self.config, "any").unwrap();
        writer.write_weights(&specs, self).unwrap();
        writer.finish().unwrap();
    }

    /// How far `encoder` is from this model, on a row that reaches the last entry of every table.
    fn distance_to(&self, encoder: &Encoder) -> f32 {
        let config = &self.config;
        let countdown = |rows: usize| {
            let id = |position: usize| (rows.max(1) - 1 - position % rows.max(1)) as i32;
            Array2::from_shape_fn((1, config.max_seq_length()), |(_, position)| id(position))
        };
        let (words, types) = (countdown(config.vocab_size), countdown(config.type_vocab_size));
        let inputs = EncoderInputs::from_raw_ids(words, Array2::ones(types.dim()), types).unwrap();
        let spec = diptych_encoder::AnyBackbone::bert(config).unwrap().spec;
        let rows = tokens::unpadded_rows(&spec, &inputs).unwrap();
        let batch = tokens::batches(&spec, &rows, usize::MAX).unwrap().next().unwrap();
        let expected = NativeModel::load(&self.schema(), self, Some(1)).unwrap().run(&batch, self);
        let outputs = encoder.encode(&inputs).unwrap();
        let actual =
            outputs.default_output().unwrap().iter().chain(outputs.sequence_output().unwrap());
        relative_error(actual, expected.iter().flat_map(|matrix| &matrix.values))
    }
}

prop_compose! {
    fn any_encoder()(
        (num_layers, num_heads, head_width) in (1..3_usize, 1..4_usize, 4..10_usize),
        (embedding_size, intermediate_size) in (prop::option::of(4..20_usize), 1..40_usize),
        (vocab_size, type_vocab_size, task_vocab_size) in (1..50_usize, 0..4_usize, 0..3_usize),
        (max_seq_length, first_position) in (1..40_usize, select(&[0_usize, 2])),
        activation in select(&[Activation::GeluErf, Activation::GeluTanh, Activation::Relu]),
        pooling in select(&[Pooling::First, Pooling::Mean, Pooling::MeanSqrtLength, Pooling::Max]),
        (has_pooler, default_is_pooler, normalize) in any::<(bool, bool, bool)>(),
        (norm_epsilon, hidden_dropout, attention_dropout) in (1e-12..1e-3_f32, 0.0..0.9_f32, 0.0..0.9_f32),
        seed in any::<u16>(),
    ) -> Unsaved {
        let hidden_size = num_heads * head_width;
        let default_output = if has_pooler && default_is_pooler {
            DefaultOutput::PooledOutput
        } else {
            DefaultOutput::SequenceOutput { pooling, normalize }
        };
        let config = EncoderConfig {
            family: "random".into(),
            embedding_size: embedding_size.unwrap_or(hidden_size),
            position_table_size: first_position + max_seq_length,
            vocab_size, hidden_size, intermediate_size, num_layers, num_heads, first_position,
            type_vocab_size, task_vocab_size, activation, norm_epsilon, hidden_dropout,
            attention_dropout, has_pooler, default_output,
            architecture: Default::default(), dropouts: Default::default(), embedding: Default::default(), trained_for: Vec::new(),
        };
        Unsaved { config, seed }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn settings_variables_and_outputs_survive_exactly(unsaved in any_encoder()) {
        let dir = tempfile::tempdir()?;
        unsaved.save(&dir.path().join("encoder"));
        let encoder = Encoder::load(dir.path().join("encoder"))?;

        prop_assert_eq!(encoder.backbone().bert.as_ref(), Some(&unsaved.config));
        prop_assert!(encoder.variables().eq(unsaved.schema().variables()));
        for variable in encoder.variables() {
            let values = Vec::from_iter(encoder.read_variable(&variable.name)?);
            prop_assert_eq!(values, unsaved.read(&variable.name, &variable.shape)?);
        }
        prop_assert_eq!(unsaved.distance_to(&encoder), 0.0);
    }

    #[test]
    fn saving_twice_gives_the_same_bytes(unsaved in any_encoder()) {
        let dir = tempfile::tempdir()?;
        let [first, second] = ["first", "second"].map(|name| dir.path().join(name));
        unsaved.save(&first);
        unsaved.save(&second);
        for file in ["manifest.json", "weights.safetensors"] {
            prop_assert_eq!(fs::read(first.join(file))?, fs::read(second.join(file))?);
        }
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn the_compiled_engines_load_the_same_model(unsaved in any_encoder()) {
        let dir = tempfile::tempdir()?;
        unsaved.save(&dir.path().join("encoder"));
        compile_quickly();
        for engine in [Engine::TensorFlow, Engine::Pjrt] {
            let options = EncoderOptions::new().engine(engine).install_runtime(true);
            let distance = unsaved.distance_to(&options.load(dir.path().join("encoder"))?);
            prop_assert!(distance < 1e-4, "{engine}: {distance}");
        }
    }
}
