//! A model being trained on a device.

use std::collections::HashMap;

use diptych_artifact::WeightSource;
use diptych_graph::{
    Array, CompiledModel, Executor, PackedShape, PendingOutputs, Program, ProgramId, RandomKey,
    Rows, VariableId,
};
use diptych_ops::Variable;

use super::example::checked_tokens;
use super::program::{Phase, Recipe};
use super::state::{Trainable, zeros};
use super::{Adversarial, Example, StepSettings, Task};
use crate::Error;

/// A CPU is as fast on this many tokens as on more, so a larger batch is accumulated in parts.
/// That bounds the working memory, and the number of shapes to compile.
const CPU_LAUNCH_TOKENS: usize = 1280;

/// Weights and optimizer state on a device, and the compiled programs that update them.
pub struct Learner {
    pub(super) task: Task,
    settings: StepSettings,
    pub(super) model: CompiledModel,
    pub(super) trainables: Vec<Trainable>,
    /// Empty until an update has several launches, and zero between updates.
    accumulators: Vec<VariableId>,
    /// By phase, and by whether dropout is on.
    programs: HashMap<(Phase, bool), ProgramId>,
    updates: u64,
}

impl Learner {
    /// Starts from `weights`, which has every variable of the task's schema.
    pub fn new(
        executor: Box<dyn Executor>,
        task: Task,
        settings: StepSettings,
        weights: &dyn WeightSource,
    ) -> Result<Self, Error> {
        Self::load(executor, task, settings, weights, None)
    }

    /// Loads the weights, and with `saved_updates` the optimizer's state after that many updates.
    pub(super) fn load(
        executor: Box<dyn Executor>,
        task: Task,
        settings: StepSettings,
        source: &dyn WeightSource,
        saved_updates: Option<u64>,
    ) -> Result<Self, Error> {
        settings.check(&task)?;
        let model = CompiledModel::load(executor, &task.schema, source, settings.precision)?;
        let variables = Recipe { task: &task, settings: &settings, weights: model.weights() }
            .trainable_variables();
        Error::unless(
            !variables.is_empty(),
            "the number of trainable weights",
            0,
            "1 or more, by freezing less",
        )?;
        let trainables = model.with_executor(|executor| {
            let create = |variable: Variable| {
                let weight = model.weights().id(&variable);
                Trainable::create(
                    executor,
                    variable,
                    weight,
                    &settings.optimizer,
                    saved_updates.map(|_| source),
                )
            };
            variables.into_iter().map(create).collect::<Result<_, _>>()
        })?;
        let updates = saved_updates.unwrap_or(0);
        Ok(Self {
            task,
            settings,
            model,
            trainables,
            accumulators: Vec::new(),
            programs: HashMap::new(),
            updates,
        })
    }

    /// The engine and its device, for people to read.
    pub fn describe(&self) -> String {
        self.model.describe()
    }

    /// The number of updates so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// The number of programs compiled so far.
    pub fn compiled_programs(&self) -> usize {
        self.programs.len()
    }

    /// The parts that are being trained.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Turns dropout on or off for the steps that follow.
    pub fn set_dropout(&mut self, dropout: bool) {
        self.settings.dropout = dropout;
    }

    /// The variables that updates change.
    pub fn trainable_variables(&self) -> impl Iterator<Item = &Variable> {
        self.trainables.iter().map(|trainable| &trainable.variable)
    }

    /// Starts one update on the mean loss over all the examples; the device takes one batch at a time.
    ///
    /// Start the next update before waiting for this one, and the device never idles.
    pub fn step(
        &mut self,
        batches: &[&[Example]],
        learning_rate: f64,
    ) -> Result<PendingStep, Error> {
        Error::unless(
            (0.0..f64::INFINITY).contains(&learning_rate),
            "the learning rate",
            learning_rate,
            "0 or more",
        )?;
        // Every batch is checked before the first launch, so a refused step changes nothing.
        let mut batches = self.prepare(batches, self.rows_per_launch())?;
        let optimizer_input = self.settings.optimizer.input(self.updates + 1, learning_rate);
        let launches = if let [(shape, inputs)] = &mut batches[..] {
            inputs.push(optimizer_input);
            vec![(Phase::Update(*shape), std::mem::take(inputs))]
        } else {
            self.create_accumulators()?;
            let accumulate =
                batches.into_iter().map(|(shape, inputs)| (Phase::Accumulate(shape), inputs));
            accumulate.chain([(Phase::Apply, vec![optimizer_input])]).collect()
        };
        let launches = launches
            .into_iter()
            .map(|(phase, inputs)| self.launch(phase, inputs))
            .collect::<Result<_, _>>()?;
        self.updates += 1;
        Ok(PendingStep { launches, step: self.updates })
    }

    /// The loss and gradients that the next update would start from, given this batch.
    pub fn gradients(&mut self, batch: &[Example]) -> Result<Gradients, Error> {
        let (shape, inputs) = self.prepare(&[batch], usize::MAX)?.remove(0);
        let mut outputs =
            self.launch(Phase::Inspect(shape), inputs)?.wait()?.into_iter().map(floats);
        let loss = outputs.next().expect("the loss comes first")[0];
        Ok(Gradients {
            loss,
            by_variable: self.trainable_variables().cloned().zip(outputs).collect(),
        })
    }

    /// The program and inputs behind [`Self::gradients`], for another differentiator to check.
    #[doc(hidden)]
    pub fn gradient_program(&self, batch: &[Example]) -> Result<(Program, Vec<Array>), Error> {
        let (shape, inputs) = self.prepare(&[batch], usize::MAX)?.remove(0);
        Ok((self.recipe().program(Phase::Inspect(shape), &self.trainables, &[]), inputs))
    }

    /// The model to evaluate and to save: the moving average if one is kept. It follows later updates.
    pub fn model(&self) -> CompiledModel {
        let mut weights = self.model.weights().clone();
        for trainable in &self.trainables {
            weights.redirect(&trainable.variable, trainable.average.unwrap_or(trainable.weight));
        }
        self.model.with_weights(weights)
    }

    /// The values of one of [`Self::model`]'s variables.
    pub fn read(&self, variable: &Variable) -> Result<Vec<f32>, Error> {
        self.read_finite(&variable.name, self.model().weights().id(variable))
    }

    pub(super) fn read_finite(&self, name: &str, variable: VariableId) -> Result<Vec<f32>, Error> {
        let values = floats(self.model.with_executor(|executor| executor.read_variable(variable))?);
        if values.iter().any(|value| !value.is_finite()) {
            return Err(Error::NotFinite {
                quantity: format!("variable {name}"),
                step: self.updates,
            });
        }
        Ok(values)
    }

    fn recipe(&self) -> Recipe<'_> {
        Recipe { task: &self.task, settings: &self.settings, weights: self.model.weights() }
    }

    /// The rows that an update launches at once. An adversarial move needs its whole batch's gradient.
    fn rows_per_launch(&self) -> usize {
        let is_accelerator = self.model.with_executor(|executor| executor.is_accelerator());
        if is_accelerator || self.settings.adversarial != Adversarial::Off {
            usize::MAX
        } else {
            (CPU_LAUNCH_TOKENS / self.settings.max_seq_length).max(1)
        }
    }

    /// The shape and inputs of each launch that the batches need.
    fn prepare(
        &self,
        batches: &[&[Example]],
        rows_per_launch: usize,
    ) -> Result<Vec<(PackedShape, Vec<Array>)>, Error> {
        let smallest = batches.iter().map(|batch| batch.len()).min().unwrap_or(0);
        Error::unless(smallest > 0, "the batch size", 0, "1 or more")?;
        let total = batches.iter().map(|batch| batch.len()).sum();
        let mut launches = Vec::new();
        for examples in batches {
            let tokens = checked_tokens(&self.task, examples, self.settings.max_seq_length)?;
            let rows = Rows::new(&tokens, self.settings.max_seq_length);
            for first in (0..rows.count()).step_by(rows_per_launch) {
                let count = padded_rows(rows.count() - first).min(rows_per_launch);
                let packing = rows.launch(first..first + count);
                let pass = (self.updates << 32) | launches.len() as u64;
                let key = RandomKey::value(self.settings.seed, pass);
                let inputs = self.recipe().batch_inputs(examples, &packing, total, key);
                launches.push((packing.shape(), inputs));
            }
        }
        Ok(launches)
    }

    fn create_accumulators(&mut self) -> Result<(), Error> {
        for trainable in &self.trainables[self.accumulators.len()..] {
            self.accumulators.push(
                self.model.with_executor(|executor| {
                    executor.create_variable(zeros(&trainable.variable))
                })?,
            );
        }
        Ok(())
    }

    fn launch(
        &mut self,
        phase: Phase,
        inputs: Vec<Array>,
    ) -> Result<Box<dyn PendingOutputs>, Error> {
        let key = (phase, self.settings.dropout);
        if !self.programs.contains_key(&key) {
            log::debug!("compiling {phase:?}");
            let program = self.recipe().program(phase, &self.trainables, &self.accumulators);
            self.programs
                .insert(key, self.model.with_executor(|executor| executor.compile(&program))?);
        }
        Ok(self.model.with_executor(|executor| executor.launch(self.programs[&key], inputs))?)
    }
}

/// Rounds a batch's rows up, so that a job compiles few shapes. The choice depends on the batch
/// alone, so that a resumed job rounds its sums as an unbroken one does.
fn padded_rows(rows: usize) -> usize {
    if rows <= 8 { rows } else { rows.next_multiple_of(((1 << rows.ilog2()) / 8).max(2)) }
}

fn floats(array: Array) -> Vec<f32> {
    array.into_f32().expect("losses, gradients and weights are f32")
}

/// An update that the device may still be making.
#[must_use = "a non-finite loss shows only on `wait`"]
pub struct PendingStep {
    launches: Vec<Box<dyn PendingOutputs>>,
    step: u64,
}

impl PendingStep {
    /// Waits for the update. After a non-finite loss or gradient, the learner's weights are spoilt.
    pub fn wait(self) -> Result<StepReport, Error> {
        let mut scalars = Vec::new();
        for launch in self.launches {
            scalars.extend(launch.wait()?.into_iter().flat_map(floats));
        }
        let gradient_norm = scalars.pop().expect("the norm follows each batch's loss");
        let report = StepReport { step: self.step, loss: scalars.iter().sum(), gradient_norm };
        match [("loss", report.loss), ("gradient", gradient_norm)]
            .into_iter()
            .find(|(_, value)| !value.is_finite())
        {
            Some((quantity, _)) => {
                Err(Error::NotFinite { quantity: quantity.to_owned(), step: self.step })
            }
            None => Ok(report),
        }
    }
}

/// What one update saw.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// The update's number, counted from 1.
    pub step: u64,
    /// The mean loss over its examples, before the update.
    pub loss: f32,
    /// The gradient's Euclidean length, before clipping.
    pub gradient_norm: f32,
}

/// A batch's loss and its gradients.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradients {
    /// The mean loss.
    pub loss: f32,
    /// Each trainable variable's row-major gradient.
    pub by_variable: Vec<(Variable, Vec<f32>)>,
}
