//! Training with no device, to learn which programs a job would run and how much memory they take.

use std::collections::{BTreeMap, HashMap};
use std::mem::{Discriminant, discriminant};

use diptych_artifact::WeightSource;
use diptych_graph::{
    Array, AttentionTest, EngineError, Executor, PendingOutputs, Program, ProgramId, Replicas,
    Sizer, TensorType, VariableId,
};

use super::example::Example;
use super::head::TrainedHead;
use super::program::{Batching, Phase};
use super::state::TrainState;
use crate::{Error, TrainableModel};

pub(crate) struct DryRun<'a> {
    state: TrainState,
    /// The largest program of each kind so far.
    largest: HashMap<Kind<'a>, (&'a TrainedHead, Phase)>,
}

/// A head, a phase and the length of its rows where that matters. Among such programs, more tokens take more memory.
type Kind<'a> = (&'a str, Discriminant<Phase>, Option<usize>);

impl<'a> DryRun<'a> {
    pub fn new(model: TrainableModel, sizer: &dyn Sizer) -> Result<Self, Error> {
        let (replicas, attention) = (model.options.replicas, sizer.attention_within_sequences());
        let executor = Box::new(NoDevice { replicas, attention, variables: Vec::new() });
        let state = TrainState::load(executor, model, &Zeros, None)?;
        Ok(Self { state, largest: HashMap::new() })
    }

    /// Notes what an update on these batches would launch.
    pub fn step(&mut self, head: &'a TrainedHead, batches: &[&[Example]]) -> Result<(), Error> {
        for launch in self.state.launches(head, batches, 0.0)? {
            let row_length = launch
                .phase
                .shape()
                .map(|shape| shape.row_length)
                .filter(|_| self.state.batching != Batching::Dense);
            let kind = (head.name.as_str(), discriminant(&launch.phase), row_length);
            let (_, largest) = self.largest.entry(kind).or_insert((head, launch.phase));
            *largest = std::cmp::max_by_key(*largest, launch.phase, |phase| phase.tokens());
        }
        Ok(())
    }

    /// The most tokens that one device takes at once.
    pub fn most_tokens(&self) -> usize {
        self.largest.values().map(|(_, phase)| phase.tokens()).max().unwrap_or(0)
    }

    /// The most bytes that a device holds, found by compiling the largest programs.
    pub fn peak_memory(&self, sizer: &dyn Sizer) -> Result<u64, Error> {
        let mut peak = 0;
        for &(head, phase) in self.largest.values() {
            let program = self.state.step_of(head).program(phase);
            peak = peak.max(sizer.memory_of(&program)? + self.bytes_unused_by(&program));
        }
        Ok(peak)
    }

    /// The compiler counts only a program's own variables, but the others stay on the device too.
    fn bytes_unused_by(&self, program: &Program) -> u64 {
        let saved = self.state.variables_and_state();
        let mut shapes = BTreeMap::from_iter(saved.map(|(id, spec)| (id, spec.shape)));
        for trainable in &self.state.trainables {
            shapes.extend(trainable.accumulator.map(|id| (id, trainable.variable.shape.clone())));
        }
        for (id, _) in program.variable_reads() {
            shapes.remove(&id);
        }
        let values: usize = shapes.values().map(|shape| shape.iter().product::<usize>()).sum();
        (values * size_of::<f32>()) as u64
    }
}

struct Zeros;

impl WeightSource for Zeros {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(vec![0.0; shape.iter().product()])
    }
}

/// An accelerator that keeps only its variables' types, and runs nothing.
struct NoDevice {
    replicas: usize,
    attention: Option<AttentionTest>,
    variables: Vec<TensorType>,
}

impl Executor for NoDevice {
    fn describe(&self) -> String {
        "no device".into()
    }

    fn is_accelerator(&self) -> bool {
        true
    }

    fn attention_within_sequences(&self) -> Option<AttentionTest> {
        self.attention
    }

    fn replicas(&self) -> Replicas {
        Replicas::local(self.replicas)
    }

    fn create_variable(&mut self, value: Array) -> Result<VariableId, EngineError> {
        self.variables.push(value.tensor_type());
        Ok(VariableId(self.variables.len() - 1))
    }

    fn read_variable(&mut self, variable: VariableId) -> Result<Array, EngineError> {
        Ok(Array::zeros(&self.variables[variable.0]).expect("the type is an array's"))
    }

    fn compile(&mut self, _: &Program) -> Result<ProgramId, EngineError> {
        unreachable!("a dry run compiles through its sizer")
    }

    fn launch_each(
        &mut self,
        _: ProgramId,
        _: Vec<Vec<Array>>,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        unreachable!("a dry run launches nothing")
    }
}
