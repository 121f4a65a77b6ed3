//! A span model and its settings, which a test adjusts before it starts training.

use std::sync::Arc;

use diptych_artifact::{EncoderConfig, WeightSource};
use diptych_encoder::{AnyBackbone, EncoderOptions, Engine, Precision};
use diptych_graph::conformance::evaluate;
use diptych_graph::{DType, Executor, Graph};
use diptych_hub::{Hub, ModelFolder, fetch_model};
use diptych_preprocessor::{Preprocessor, load_part};
use diptych_proptests::{compile_quickly_on_both, family_dir};
use diptych_qa::SpanHead;
use diptych_trainer::step::{
    Checkpoint, Example, Label, Objective, StartingWeights, StepReport, TrainState,
};
use diptych_trainer::{Error, TrainableModel, TrainingOptions};
use tempfile::TempDir;

use crate::recorded::INPUTS;

/// The recorded batches pack into three rows of this length.
pub const ROW_LENGTH: usize = 24;

pub struct Setup {
    pub config: EncoderConfig,
    pub dropout: bool,
    pub precision: Precision,
    pub max_seq_length: usize,
    options: TrainingOptions,
    folder: ModelFolder,
    preprocessor: Preprocessor,
    encoder: Arc<dyn WeightSource + Send>,
    head: Arc<dyn WeightSource + Send>,
    /// The cache that holds `folder`, if it is the test's own.
    _cache: Option<TempDir>,
}

impl Setup {
    /// The encoder of `folder` under `head`, with dropout off.
    pub fn new(
        folder: ModelFolder,
        head: Arc<dyn WeightSource + Send>,
        max_seq_length: usize,
    ) -> Self {
        let encoder = folder.encoder().unwrap();
        Self {
            config: encoder.encoder_config().unwrap(),
            dropout: false,
            precision: Precision::F32,
            options: TrainingOptions::new(),
            max_seq_length,
            preprocessor: load_part(folder.preprocessor().unwrap()).unwrap(),
            folder,
            encoder: Arc::new(encoder.weights().unwrap()),
            head,
            _cache: None,
        }
    }

    /// A family's tiny checkpoint, without dropout, decay or clipping.
    pub fn family(name: &str) -> Self {
        let cache = tempfile::tempdir().unwrap();
        let model = fetch_model(&Hub::new().cache_dir(cache.path()), family_dir(name)).unwrap();
        let head = model.head("qa").unwrap().weights().unwrap();
        let mut setup =
            Self { _cache: Some(cache), ..Self::new(model, Arc::new(head), ROW_LENGTH) };
        setup.set(|options| options.adam_epsilon(INPUTS.epsilon).max_grad_norm(0.0));
        setup
    }

    /// The tiny BERT's first layer alone, which compiles in half the time.
    pub fn one_layer() -> Self {
        let mut setup = Self::family("bert");
        setup.config.num_layers = 1;
        setup
    }

    pub fn set(&mut self, change: impl FnOnce(TrainingOptions) -> TrainingOptions) {
        self.options = change(self.options.clone());
    }

    /// The encoder under one head, which is called `head`.
    pub fn model_with<H: Objective>(&self, config: &H::Config) -> Result<TrainableModel, Error> {
        let backbone = AnyBackbone::bert(&self.config)?;
        let (folder, preprocessor) = (self.folder.clone(), self.preprocessor.clone());
        let (engine, options) =
            (EncoderOptions::new().precision(self.precision), self.options.clone());
        let options = if self.dropout { options } else { options.dropout(0.0) };
        let mut model = TrainableModel::new(folder, preprocessor, backbone, &engine, &options)?;
        model.add_only_head::<H>("head", config, self.max_seq_length).map(|()| model)
    }

    pub fn model(&self) -> TrainableModel {
        self.model_with::<SpanHead>(&Default::default()).unwrap()
    }

    pub fn weights(&self) -> StartingWeights {
        let head = |_: &_| Ok(Some(self.head.clone()));
        StartingWeights::new(&self.model(), self.encoder.clone(), head).unwrap()
    }

    pub fn try_start(&self, executor: Box<dyn Executor>) -> Result<TrainState, Error> {
        let model = self.model_with::<SpanHead>(&Default::default())?;
        TrainState::load(executor, model, &self.weights(), None)
    }

    pub fn resume<P>(
        &self,
        executor: Box<dyn Executor>,
        checkpoint: &Checkpoint<P>,
    ) -> Result<TrainState, Error> {
        TrainState::start(executor, self.model(), Some(checkpoint))
    }

    pub fn start(&self, engine: Engine) -> TrainState {
        self.try_start(executor(engine)).unwrap()
    }
}

pub fn executor(engine: Engine) -> Box<dyn Executor> {
    replicated(engine, 1)
}

/// Call this before opening a compiled engine.
pub fn compile_quickly() {
    compile_quickly_on_both(|| {
        let graph = Graph::default();
        let sum = graph.iota(DType::F32, 2).sum_all();
        evaluate(open(Engine::Pjrt, 1).as_mut(), &graph, &[sum], Vec::new());
    });
}

pub fn replicated(engine: Engine, replicas: usize) -> Box<dyn Executor> {
    if engine != Engine::Native {
        compile_quickly();
    }
    open(engine, replicas)
}

fn open(engine: Engine, replicas: usize) -> Box<dyn Executor> {
    let options =
        EncoderOptions::new().engine(engine).install_runtime(true).replicated(replicas, None);
    options.open_executor().unwrap_or_else(|error| panic!("{error}"))
}

pub fn span_example(word_ids: Vec<i32>, type_ids: Vec<i32>, start: usize, end: usize) -> Example {
    Example::new(word_ids, type_ids, [start, end].map(|index| Label::Index(index as i32)).into())
}

/// One update on one batch.
pub fn step(state: &mut TrainState, batch: &[Example], learning_rate: f64) -> StepReport {
    state.step(&[batch], learning_rate).unwrap().wait().unwrap()
}

/// The bits of every trainable weight.
pub fn weight_bits(state: &TrainState) -> Vec<u32> {
    let weights = state.trainable_variables().flat_map(|v| state.read(v).unwrap());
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
