//! A model being trained on a device.

use std::collections::HashMap;

use diptych_artifact::WeightSource;
use diptych_graph::{
    Array, CompiledModel, Executor, PendingOutputs, Program, ProgramId, Replicas, VariableId,
};
use diptych_ops::Variable;

use super::launches::{Dealer, Launch};
use super::program::{Phase, Recipe};
use super::report::floats;
use super::state::{Trainable, zeros};
use super::{Example, Gradients, PendingStep, StepSettings, Task};
use crate::Error;

/// Weights and optimizer state on a device, and the compiled programs that update them.
pub struct Learner {
    pub(super) task: Task,
    settings: StepSettings,
    pub(super) model: CompiledModel,
    pub(super) trainables: Vec<Trainable>,
    /// Empty until an update has several launches, and zero between updates.
    pub(super) accumulators: Vec<VariableId>,
    /// By phase, and by whether dropout is on.
    programs: HashMap<(Phase, bool), ProgramId>,
    updates: u64,
    replicas: Replicas,
    is_accelerator: bool,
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
        let (replicas, is_accelerator) = (executor.replicas(), executor.is_accelerator());
        let model = CompiledModel::load(executor, &task.schema, source, settings.precision)?;
        let variables =
            Recipe { task: &task, settings: &settings, weights: model.weights(), replicas: 1 }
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
            replicas,
            is_accelerator,
        })
    }

    /// The engine and its device, for people to read.
    pub fn describe(&self) -> String {
        self.model.describe()
    }

    /// The devices that share each batch.
    pub fn replicas(&self) -> Replicas {
        self.replicas
    }

    /// Waits for every worker to bring as many `values`, and gives their sums.
    pub(crate) fn sum_over_workers(&self, values: Vec<f32>) -> Result<Vec<f32>, Error> {
        Ok(self.model.with_executor(|executor| executor.sum_over_workers(values))?)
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
    /// Start the next update before waiting for this one, and the device never idles. Every worker
    /// of a cluster gives the same batches, and takes its own share of each.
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
        let launches = (self.launches(batches, learning_rate)?.into_iter())
            .map(|launch| self.launch(launch))
            .collect::<Result<_, _>>()?;
        self.updates += 1;
        Ok(PendingStep { launches, step: self.updates })
    }

    /// The loss and gradients that the next update would start from, given this batch.
    pub fn gradients(&mut self, batch: &[Example]) -> Result<Gradients, Error> {
        let mut outputs =
            self.launch(self.dealer().inspection(batch)?)?.wait()?.into_iter().map(floats);
        let loss = outputs.next().expect("the loss comes first")[0];
        Ok(Gradients {
            loss,
            by_variable: self.trainable_variables().cloned().zip(outputs).collect(),
        })
    }

    /// The program and inputs behind [`Self::gradients`], for another differentiator to check.
    #[doc(hidden)]
    pub fn gradient_program(&self, batch: &[Example]) -> Result<(Program, Vec<Array>), Error> {
        let Launch { phase, mut inputs } = self.dealer().inspection(batch)?;
        Ok((self.program(phase), inputs.remove(0)))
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

    /// The launches of the next update.
    pub(super) fn launches(
        &mut self,
        batches: &[&[Example]],
        learning_rate: f64,
    ) -> Result<Vec<Launch>, Error> {
        let launches = self.dealer().update(batches, learning_rate)?;
        if launches.len() > 1 {
            self.create_accumulators()?;
        }
        Ok(launches)
    }

    pub(super) fn program(&self, phase: Phase) -> Program {
        self.recipe().program(phase, &self.trainables, &self.accumulators)
    }

    fn recipe(&self) -> Recipe<'_> {
        let (weights, replicas) = (self.model.weights(), self.replicas.total());
        Recipe { task: &self.task, settings: &self.settings, weights, replicas }
    }

    fn dealer(&self) -> Dealer<'_> {
        let Self { replicas, is_accelerator, updates, .. } = *self;
        Dealer { recipe: self.recipe(), replicas, is_accelerator, updates }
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
        Launch { phase, inputs }: Launch,
    ) -> Result<Box<dyn PendingOutputs>, Error> {
        let key = (phase, self.settings.dropout);
        if !self.programs.contains_key(&key) {
            log::debug!("compiling {phase:?}");
            let program = self.program(phase);
            self.programs
                .insert(key, self.model.with_executor(|executor| executor.compile(&program))?);
        }
        Ok(self
            .model
            .with_executor(|executor| executor.launch_each(self.programs[&key], inputs))?)
    }
}
