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
use super::{Assembly, Example, Gradients, PendingStep, StepSettings};
use crate::Error;

/// Weights and optimizer state on a device, and the compiled programs that update them.
pub struct Learner {
    pub(super) assembly: Assembly,
    settings: StepSettings,
    pub(super) model: CompiledModel,
    pub(super) trainables: Vec<Trainable>,
    /// For each head, the indices of those that its updates change.
    trained_by: Vec<Vec<usize>>,
    /// By head, by phase, and by whether dropout is on.
    programs: HashMap<(usize, Phase, bool), ProgramId>,
    updates: u64,
    replicas: Replicas,
    is_accelerator: bool,
}

impl Learner {
    /// Starts from `weights`, which has every variable of the assembly's schema.
    pub fn new(
        executor: Box<dyn Executor>,
        assembly: Assembly,
        settings: StepSettings,
        weights: &dyn WeightSource,
    ) -> Result<Self, Error> {
        Self::load(executor, assembly, settings, weights, None)
    }

    /// Loads the weights, and with `saved_updates` the optimizer's state after that many updates.
    pub(super) fn load(
        executor: Box<dyn Executor>,
        assembly: Assembly,
        settings: StepSettings,
        source: &dyn WeightSource,
        saved_updates: Option<u64>,
    ) -> Result<Self, Error> {
        settings.check(&assembly)?;
        let (replicas, is_accelerator) = (executor.replicas(), executor.is_accelerator());
        let model = CompiledModel::load(executor, &assembly.schema, source, settings.precision)?;
        let by_head = Vec::from_iter((0..assembly.heads.len()).map(|head| {
            Recipe {
                assembly: &assembly,
                head,
                settings: &settings,
                weights: model.weights(),
                replicas: 1,
            }
            .trainable_variables()
        }));
        let variables = Vec::from_iter(
            assembly
                .schema
                .variables()
                .filter(|variable| by_head.iter().any(|own| own.contains(variable))),
        );
        let indices_of = |own: &Vec<Variable>| {
            (0..variables.len()).filter(|&at| own.contains(&variables[at])).collect()
        };
        let trained_by = by_head.iter().map(indices_of).collect();
        Error::unless(
            by_head.iter().all(|own| !own.is_empty()),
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
            assembly,
            settings,
            model,
            trainables,
            trained_by,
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
    pub fn assembly(&self) -> &Assembly {
        &self.assembly
    }

    /// Turns dropout on or off for the steps that follow.
    pub fn set_dropout(&mut self, dropout: bool) {
        self.settings.dropout = dropout;
    }

    /// The variables that updates change.
    pub fn trainable_variables(&self) -> impl Iterator<Item = &Variable> {
        self.trainables.iter().map(|trainable| &trainable.variable)
    }

    /// [`Self::step_for`] the first head.
    pub fn step(
        &mut self,
        batches: &[&[Example]],
        learning_rate: f64,
    ) -> Result<PendingStep, Error> {
        self.step_for(0, batches, learning_rate)
    }

    /// Starts one update on a head's mean loss over all the examples; the device takes one batch at a time.
    ///
    /// Start the next update before waiting for this one, and the device never idles. Every worker
    /// of a cluster gives the same batches, and takes its own share of each.
    pub fn step_for(
        &mut self,
        head: usize,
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
        let launches = (self.launches(head, batches, learning_rate)?.into_iter())
            .map(|launch| self.launch(head, launch))
            .collect::<Result<_, _>>()?;
        self.updates += 1;
        Ok(PendingStep { launches, step: self.updates })
    }

    /// The loss and gradients that the first head's next update would start from, given this batch.
    pub fn gradients(&mut self, batch: &[Example]) -> Result<Gradients, Error> {
        let mut outputs =
            self.launch(0, self.dealer(0).inspection(batch)?)?.wait()?.into_iter().map(floats);
        let loss = outputs.next().expect("the loss comes first")[0];
        Ok(Gradients {
            loss,
            by_variable: self
                .trainables_of(0)
                .iter()
                .map(|trainable| trainable.variable.clone())
                .zip(outputs)
                .collect(),
        })
    }

    /// The program and inputs behind [`Self::gradients`], for another differentiator to check.
    #[doc(hidden)]
    pub fn gradient_program(&self, batch: &[Example]) -> Result<(Program, Vec<Array>), Error> {
        let Launch { phase, mut inputs } = self.dealer(0).inspection(batch)?;
        Ok((self.program(0, phase), inputs.remove(0)))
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
        head: usize,
        batches: &[&[Example]],
        learning_rate: f64,
    ) -> Result<Vec<Launch>, Error> {
        let launches = self.dealer(head).update(batches, learning_rate)?;
        if launches.len() > 1 {
            self.create_accumulators(head)?;
        }
        Ok(launches)
    }

    pub(super) fn program(&self, head: usize, phase: Phase) -> Program {
        self.recipe(head).program(phase, &self.trainables_of(head))
    }

    fn trainables_of(&self, head: usize) -> Vec<&Trainable> {
        self.trained_by[head].iter().map(|&index| &self.trainables[index]).collect()
    }

    fn recipe(&self, head: usize) -> Recipe<'_> {
        let (weights, replicas) = (self.model.weights(), self.replicas.total());
        Recipe { assembly: &self.assembly, head, settings: &self.settings, weights, replicas }
    }

    fn dealer(&self, head: usize) -> Dealer<'_> {
        let Self { replicas, is_accelerator, updates, .. } = *self;
        Dealer { recipe: self.recipe(head), replicas, is_accelerator, updates }
    }

    fn create_accumulators(&mut self, head: usize) -> Result<(), Error> {
        for &index in &self.trained_by[head] {
            let Trainable { variable, accumulator, .. } = &mut self.trainables[index];
            if accumulator.is_none() {
                *accumulator = Some(
                    self.model
                        .with_executor(|executor| executor.create_variable(zeros(variable)))?,
                );
            }
        }
        Ok(())
    }

    fn launch(
        &mut self,
        head: usize,
        Launch { phase, inputs }: Launch,
    ) -> Result<Box<dyn PendingOutputs>, Error> {
        let key = (head, phase, self.settings.dropout);
        if !self.programs.contains_key(&key) {
            log::debug!("compiling {phase:?}");
            let program = self.program(head, phase);
            self.programs
                .insert(key, self.model.with_executor(|executor| executor.compile(&program))?);
        }
        Ok(self
            .model
            .with_executor(|executor| executor.launch_each(self.programs[&key], inputs))?)
    }
}
