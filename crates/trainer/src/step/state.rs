//! A model on a training device: its weights, its optimizer's state and its compiled programs.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use diptych_artifact::{WeightSource, WeightSpec};
use diptych_graph::{
    Array, CompileObserver, CompiledModel, Executor, PendingOutputs, Program, Replicas, VariableId,
};
use diptych_ops::Variable;
use serde::Serialize;

use super::cached;
use super::checkpoint::{self, Checkpoint};
use super::compiled::CompiledSteps;
use super::example::Example;
use super::head::TrainedHead;
use super::initial::{self, Adapted, StartingWeights};
use super::launches::Launch;
use super::program::{Batching, Phase, Step};
use super::report::{Gradients, PendingStep, floats};
use super::trainable::Trainable;
use crate::{Error, TrainableModel};

/// Weights and optimizer state on a device, and the compiled programs that update them.
pub struct TrainState {
    pub(crate) model: TrainableModel,
    /// Whether dropout is on, at the rates of the backbone's and the head's configuration.
    pub(crate) dropout: bool,
    pub(crate) device: CompiledModel,
    pub(super) trainables: Vec<Trainable>,
    /// The accumulator of each weight that has one. A copy for compiling may be the first to need it.
    accumulators: Arc<Mutex<HashMap<VariableId, VariableId>>>,
    programs: CompiledSteps,
    /// Whether the engine compiles on other threads.
    pub(crate) compiles_ahead: bool,
    updates: u64,
    pub(crate) replicas: Replicas,
    pub(super) batching: Batching,
}

impl TrainState {
    /// Starts from the model's own weights, or resumes from a checkpoint, and logs which.
    pub fn start<P>(
        executor: Box<dyn Executor>,
        model: TrainableModel,
        checkpoint: Option<&Checkpoint<P>>,
    ) -> Result<Self, Error> {
        log::info!("engine: {}", executor.describe());
        model.report_dropped_heads();
        if let Some(Checkpoint { part, updates, .. }) = checkpoint {
            let (checkpoint, backbone) = (&part.weights()?, initial::backbone_of(&model)?);
            let weights = Adapted { checkpoint, backbone, frozen: left_out_of_checkpoints(&model) };
            return Self::load(executor, model, &weights, Some(*updates));
        }
        for head in model.heads.iter().filter(|head| head.is_saved) {
            let origin = if head.starts_from.is_some() { "the model's own" } else { "a new" };
            log::info!("starting from {origin} head for {}", head.name);
        }
        let weights = StartingWeights::of(&model)?;
        Self::load(executor, model, &weights, None)
    }

    /// Loads every variable of the model from `source`. With `saved_updates`, the optimizer's
    /// state after that many updates comes from there too.
    pub fn load(
        executor: Box<dyn Executor>,
        model: TrainableModel,
        source: &dyn WeightSource,
        saved_updates: Option<u64>,
    ) -> Result<Self, Error> {
        let precision = model.engine.graph_precision();
        let fused_attention = executor.attention_within_sequences();
        let mut state = Self {
            replicas: executor.replicas(),
            batching: Batching::of(executor.as_ref()),
            compiles_ahead: executor.compiles_ahead(),
            device: CompiledModel::load(executor, &model.schema, source, precision)?,
            dropout: model.options.dropout != Some(0.0),
            model,
            trainables: Vec::new(),
            accumulators: Arc::default(),
            programs: CompiledSteps::default(),
            updates: saved_updates.unwrap_or(0),
        };
        log::debug!("copied the weights to the device");
        let mut weights = state.device.weights().clone();
        for (dense, adapter) in state.model.lora.iter().flat_map(|lora| &lora.layers) {
            weights.adapt(&dense.name, adapter.clone());
        }
        state.device = state.device.with_weights(weights);
        let is_fused =
            |test| state.model.heads.iter().all(|head| state.step_of(head).has_only(test));
        if fused_attention.is_some_and(is_fused) {
            state.batching = Batching::Dense;
        }
        let mut heads_of = HashMap::<String, Vec<String>>::new();
        for head in &state.model.heads {
            let variables = state.step_of(head).trainable_variables();
            let remedy = "1 or more, by freezing less";
            Error::unless(!variables.is_empty(), "the number of trainable weights", 0, remedy)?;
            for variable in variables {
                heads_of.entry(variable.name).or_default().push(head.name.clone());
            }
        }
        for variable in state.model.schema.variables() {
            let Some(heads) = heads_of.remove(&variable.name) else { continue };
            let (optimizer, saved) = (state.model.optimizer(), saved_updates.map(|_| source));
            state.trainables.push(optimizer.create_state(&state.device, variable, heads, saved)?);
        }
        log::debug!("created the optimizer's state");
        Ok(state)
    }

    /// A copy on the same device, for another thread to call [`Self::precompile`] on.
    pub(crate) fn for_compiling(&self) -> Self {
        Self {
            model: self.model.clone(),
            device: self.device.clone(),
            trainables: self.trainables.clone(),
            accumulators: Arc::clone(&self.accumulators),
            programs: self.programs.for_compiling(),
            ..*self
        }
    }

    /// Tells `observer` whenever a step or an evaluation has to wait for a program.
    pub(crate) fn observe_compiling(&mut self, observer: CompileObserver) {
        self.device.observe_compiling(Arc::clone(&observer));
        self.programs.on_compile = Some(observer);
    }

    /// The number of updates so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// The number of programs compiled so far.
    pub fn compiled_programs(&self) -> usize {
        self.programs.count()
    }

    /// Whether the engine compiles a program for each shape. Only such an engine works on after a
    /// step has returned.
    pub(crate) fn compiles(&self) -> bool {
        self.batching != Batching::Exact
    }

    /// The variables that updates change.
    pub fn trainable_variables(&self) -> impl Iterator<Item = &Variable> {
        self.trainables.iter().map(|trainable| &trainable.variable)
    }

    /// Starts one update on the first head's mean loss over all the batches, at this learning `rate`.
    pub fn step(&mut self, batches: &[&[Example]], rate: f64) -> Result<PendingStep, Error> {
        self.step_for(&Arc::clone(&self.model.heads[0]), batches, rate)
    }

    /// Starts one update on a head's mean loss over all the batches, at this learning `rate`.
    ///
    /// If the next update starts before this one is awaited, the device never idles. Every worker
    /// of a cluster passes the same batches, and takes its own share of each.
    pub(crate) fn step_for(
        &mut self,
        head: &TrainedHead,
        batches: &[&[Example]],
        rate: f64,
    ) -> Result<PendingStep, Error> {
        Ok(self.step_unless(head, batches, rate, &|| false)?.expect("nothing stops the step"))
    }

    /// As [`Self::step_for`], but it gives up and changes nothing if `is_stopped` while it waits for the compiler.
    pub(crate) fn step_unless(
        &mut self,
        head: &TrainedHead,
        batches: &[&[Example]],
        rate: f64,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Option<PendingStep>, Error> {
        Error::unless(rate >= 0.0 && rate.is_finite(), "the learning rate", rate, "0 or more")?;
        // Every batch is checked before the first launch, so a refused step changes nothing.
        let launches = self.launches(head, batches, rate)?;
        let (step, known_programs) = (self.step_of(head), self.compiled_programs());
        if self.compiles_ahead
            && !self.programs.wait_for(&self.device, &step, &launches, is_stopped)?
        {
            return Ok(None);
        }
        let launches = self.launch_all(&step, launches)?;
        self.updates += 1;
        let has_compiled = self.compiles() && self.compiled_programs() > known_programs;
        Ok(Some(PendingStep { launches, step: self.updates, has_compiled }))
    }

    /// Starts compiling the programs that an update on these batches will need.
    pub(crate) fn precompile(
        &mut self,
        head: &TrainedHead,
        batches: &[&[Example]],
    ) -> Result<(), Error> {
        let launches = self.launches(head, batches, 0.0)?;
        let step = self.step_of(head);
        let start = |launch: &Launch| self.programs.start(&self.device, &step, launch.phase);
        launches.iter().try_for_each(|launch| start(launch).map(drop))
    }

    /// The loss and the gradients that the first head's next update would have, given this batch.
    pub fn gradients(&self, batch: &[Example]) -> Result<Gradients, Error> {
        let step = self.step_of(&self.model.heads[0]);
        let launch = step.gradient_launch(batch, self.updates)?;
        let mut outputs = self.launch(&step, launch)?.wait()?.into_iter().map(floats);
        let loss = outputs.next().expect("the loss comes first")[0];
        let variables = step.trainables.iter().map(|trainable| trainable.variable.clone());
        Ok(Gradients { loss, by_variable: variables.zip(outputs).collect() })
    }

    /// The program and inputs behind [`Self::gradients`], for another differentiator to check.
    pub fn gradient_program(&self, batch: &[Example]) -> Result<(Program, Vec<Array>), Error> {
        let step = self.step_of(&self.model.heads[0]);
        let Launch { phase, mut inputs, .. } = step.gradient_launch(batch, self.updates)?;
        Ok((step.program(phase), inputs.remove(0)))
    }

    /// The present values of the backbone's regularization losses, and then of the first head's.
    pub fn regularization_losses(&self) -> Result<Vec<f32>, Error> {
        let step = self.step_of(&self.model.heads[0]);
        if step.regularization_count() == 0 {
            return Ok(Vec::new());
        }
        let launch = Launch::new(Phase::Regularization, vec![Vec::new()]);
        Ok(self.launch(&step, launch)?.wait()?.into_iter().flat_map(floats).collect())
    }

    /// The weights to evaluate and to save: their moving average, if one is kept. They follow later updates.
    pub(crate) fn evaluated_weights(&self) -> CompiledModel {
        let mut weights = self.device.weights().clone();
        for trainable in &self.trainables {
            weights.redirect(&trainable.variable, trainable.average.unwrap_or(trainable.weight));
        }
        self.device.with_weights(weights)
    }

    /// The present values of a variable, or of its moving average if one is kept.
    pub fn read(&self, variable: &Variable) -> Result<Vec<f32>, Error> {
        self.read_finite(&variable.name, self.evaluated_weights().weights().id(variable))
    }

    /// Saves weights and optimizer state atomically, unless any of it is not finite.
    pub fn save(&self, dir: impl AsRef<Path>, progress: &impl Serialize) -> Result<(), Error> {
        let frozen = left_out_of_checkpoints(&self.model);
        let saved = self.variables_and_state().filter(|(_, spec)| !frozen.contains(&spec.name));
        let (ids, specs): (Vec<_>, Vec<_>) = saved.unzip();
        let mut part = checkpoint::create(dir.as_ref(), self.updates, progress)?;
        let mut writer = part.stream_weights(&specs)?;
        for (id, spec) in ids.into_iter().zip(&specs) {
            writer.append(&self.read_finite(&spec.name, id)?)?;
        }
        writer.finish()?;
        Ok(part.finish()?)
    }

    /// The device's variables that outlast an update: the weights, and then the optimizer's state.
    pub(super) fn variables_and_state(&self) -> impl Iterator<Item = (VariableId, WeightSpec)> {
        let weights = self.model.schema.variables().map(|variable| {
            (self.device.weights().id(&variable), WeightSpec::new(variable.name, variable.shape))
        });
        weights.chain(self.trainables.iter().flat_map(|trainable| {
            let shape = &trainable.variable.shape;
            trainable.named_state().map(|(name, id)| (id, WeightSpec::new(name, shape.clone())))
        }))
    }

    fn read_finite(&self, name: &str, id: VariableId) -> Result<Vec<f32>, Error> {
        let values = floats(self.device.with_executor(|executor| executor.read_variable(id))?);
        // With no early exit, the loop is vectorized.
        if !values.iter().fold(true, |all, value| all & value.is_finite()) {
            let quantity = format!("variable {name}");
            return Err(Error::NotFinite { quantity, step: self.updates });
        }
        Ok(values)
    }

    pub(super) fn step_of<'a>(&'a self, head: &'a TrainedHead) -> Step<'a> {
        let is_trained = |trainable: &&Trainable| trainable.heads.contains(&head.name);
        Step {
            model: &self.model,
            head,
            dropout: self.dropout,
            weights: self.device.weights(),
            trainables: self.trainables.iter().filter(is_trained).collect(),
            replicas: self.replicas,
            batching: self.batching,
            is_evaluating: false,
        }
    }

    /// The launches of the next update. If there are several, it creates their accumulators.
    pub(super) fn launches(
        &mut self,
        head: &TrainedHead,
        batches: &[&[Example]],
        rate: f64,
    ) -> Result<Vec<Launch>, Error> {
        let step = self.step_of(head);
        let launches = step.update_launches(batches, self.updates, rate)?;
        for Trainable { variable, heads, weight, accumulator, .. } in &mut self.trainables {
            if launches.len() > 1 && accumulator.is_none() && heads.contains(&head.name) {
                let create = |executor: &mut dyn Executor| executor.create_zeros(&variable.shape);
                let mut shared = self.accumulators.lock().unwrap_or_else(PoisonError::into_inner);
                *accumulator = Some(match shared.entry(*weight) {
                    Entry::Occupied(entry) => *entry.get(),
                    Entry::Vacant(entry) => *entry.insert(self.device.with_executor(create)?),
                });
            }
        }
        Ok(launches)
    }

    /// Starts the launches, and gives the outputs that are terms of the loss.
    pub(super) fn launch_all(
        &self,
        step: &Step<'_>,
        launches: Vec<Launch>,
    ) -> Result<Vec<Box<dyn PendingOutputs>>, Error> {
        cached::run_in_order(step, launches, |launch| self.launch(step, launch))
    }

    fn launch(&self, step: &Step<'_>, launch: Launch) -> Result<Box<dyn PendingOutputs>, Error> {
        self.programs.launch(&self.device, step, launch)
    }
}

/// The names of the weights that a resumed job reads from its starting model: with adapters, the whole backbone.
fn left_out_of_checkpoints(model: &TrainableModel) -> HashSet<String> {
    let frozen = model.backbone.schema.variables().filter(|_| model.lora.is_some());
    frozen.map(|variable| variable.name).collect()
}
