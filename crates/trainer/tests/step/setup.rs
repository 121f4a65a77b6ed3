//! A span model and its settings, which a test adjusts before it starts a learner.

use diptych_artifact::{EncoderConfig, WeightSource, Weights};
use diptych_encoder::{AnyBackbone, EncoderOptions, Engine};
use diptych_graph::Executor;
use diptych_hub::{Hub, ModelFolder};
use diptych_proptests::family_dir;
use diptych_qa::SpanHead;
use diptych_trainer::Error;
use diptych_trainer::step::{
    Assembly, Example, Label, Learner, StartingWeights, StepReport, StepSettings,
};

use crate::recorded::INPUTS;

/// The recorded batches pack into three rows of this length.
pub const ROW_LENGTH: usize = 24;

pub struct Setup {
    pub config: EncoderConfig,
    pub settings: StepSettings,
    pub max_seq_length: usize,
    encoder: Weights,
    head: Box<dyn WeightSource>,
}

impl Setup {
    /// The encoder of `model` under `head`, with dropout off.
    pub fn new(model: &ModelFolder, head: Box<dyn WeightSource>, max_seq_length: usize) -> Self {
        let encoder = model.encoder().unwrap();
        let mut settings = StepSettings::default();
        settings.dropout = false;
        let config = encoder.encoder_config().unwrap();
        Self { config, settings, max_seq_length, encoder: encoder.weights().unwrap(), head }
    }

    /// A family's tiny checkpoint, without dropout, decay or clipping.
    pub fn family(name: &str) -> Self {
        let cache = tempfile::tempdir().unwrap();
        let model = Hub::new().cache_dir(cache.path()).resolve(family_dir(name)).unwrap();
        let head = model.head("qa").unwrap().weights().unwrap();
        let mut setup = Self::new(&model, Box::new(head), ROW_LENGTH);
        setup.settings.optimizer.epsilon = INPUTS.epsilon;
        setup.settings.optimizer.max_gradient_norm = None;
        setup
    }

    /// The tiny BERT's first layer alone, which compiles in half the time.
    pub fn one_layer() -> Self {
        let mut setup = Self::family("bert");
        setup.config.num_layers = 1;
        setup
    }

    fn try_assembly(&self) -> Result<Assembly, Error> {
        Assembly::new(AnyBackbone::bert(&self.config)?).with_head::<SpanHead>(
            "",
            &Default::default(),
            self.max_seq_length,
        )
    }

    pub fn assembly(&self) -> Assembly {
        self.try_assembly().unwrap()
    }

    pub fn weights(&self) -> StartingWeights<'_> {
        StartingWeights::new(&self.assembly(), &self.encoder, &[Some(self.head.as_ref())], 0)
    }

    pub fn try_learner(&self, executor: Box<dyn Executor>) -> Result<Learner, Error> {
        Learner::new(executor, self.try_assembly()?, self.settings.clone(), &self.weights())
    }

    pub fn learner(&self, engine: Engine) -> Learner {
        self.try_learner(executor(engine)).unwrap()
    }
}

pub fn executor(engine: Engine) -> Box<dyn Executor> {
    replicated(engine, 1)
}

pub fn replicated(engine: Engine, replicas: usize) -> Box<dyn Executor> {
    let options =
        EncoderOptions::new().engine(engine).install_runtime(true).replicated(replicas, None);
    options.open_executor().unwrap_or_else(|error| panic!("{error}"))
}

pub fn span_example(word_ids: Vec<i32>, type_ids: Vec<i32>, start: usize, end: usize) -> Example {
    Example::new(word_ids, type_ids, [start, end].map(|index| Label::Index(index as i32)).into())
}

/// One update on one batch.
pub fn step(learner: &mut Learner, batch: &[Example], learning_rate: f64) -> StepReport {
    learner.step(&[batch], learning_rate).unwrap().wait().unwrap()
}

/// The bits of every trainable weight.
pub fn weight_bits(learner: &Learner) -> Vec<u32> {
    let weights = learner.trainable_variables().flat_map(|v| learner.read(v).unwrap());
    weights.map(f32::to_bits).collect()
}

pub fn largest_magnitude<'a>(values: impl IntoIterator<Item = &'a f32>) -> f32 {
    values.into_iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// No NaN is close to anything.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len(), "the length of {what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let gap = (actual - expected).abs();
        assert!(gap <= tolerance, "{what}[{index}] is {actual}, not {expected} ± {tolerance}");
    }
}
