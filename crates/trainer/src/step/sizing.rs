//! A learner with no device, which learns what programs its updates would run.

use std::collections::{BTreeMap, HashSet};

use diptych_graph::{
    Array, EngineError, Executor, Op, PendingOutputs, Program, ProgramId, Replicas, Sizer,
    TensorType, VariableId,
};

use super::program::Phase;
use super::{Assembly, Example, Learner, StepSettings};
use crate::Error;

pub(crate) struct Rehearsal {
    learner: Learner,
    /// Each with its head.
    phases: HashSet<(usize, Phase)>,
}

impl Rehearsal {
    pub fn new(assembly: Assembly, settings: StepSettings, replicas: usize) -> Result<Self, Error> {
        let ledger = Ledger { replicas, variables: Vec::new() };
        Ok(Self {
            learner: Learner::new(Box::new(ledger), assembly, settings, &Zeros)?,
            phases: HashSet::new(),
        })
    }

    /// Notes what an update on these batches would launch.
    pub fn step(&mut self, head: usize, batches: &[&[Example]]) -> Result<(), Error> {
        self.phases.extend(
            self.learner.launches(head, batches, 0.0)?.iter().map(|launch| (head, launch.phase)),
        );
        Ok(())
    }

    /// The most tokens that one device takes at once.
    pub fn most_tokens(&self) -> usize {
        self.phases.iter().map(|(_, phase)| phase.tokens()).max().unwrap_or(0)
    }

    /// The most bytes that a device holds, found by compiling each head's largest program of each kind.
    pub fn peak_memory(&self, sizer: &dyn Sizer) -> Result<u64, Error> {
        let kind = |(head, phase): &(usize, Phase)| (*head, std::mem::discriminant(phase));
        let is_largest = |own: &&(usize, Phase)| {
            self.phases
                .iter()
                .filter(|other| kind(other) == kind(own))
                .all(|other| other.1.tokens() <= own.1.tokens())
        };
        let mut peak = 0;
        for &(head, phase) in self.phases.iter().filter(is_largest) {
            let program = self.learner.program(head, phase);
            peak = peak.max(sizer.memory_of(&program)? + self.bytes_unused_by(&program));
        }
        Ok(peak)
    }

    /// Variables stay on the device whether or not a program takes them.
    fn bytes_unused_by(&self, program: &Program) -> u64 {
        let Learner { assembly, model, trainables, .. } = &self.learner;
        let mut shapes = BTreeMap::from_iter(
            assembly
                .schema
                .variables()
                .map(|variable| (model.weights().id(&variable), variable.shape)),
        );
        for trainable in trainables {
            let ids = trainable.named_state().map(|(_, id)| id).chain(trainable.accumulator);
            shapes.extend(ids.map(|id| (id, trainable.variable.shape.clone())));
        }
        for node in &program.nodes {
            if let Op::Variable(id) = node.op {
                shapes.remove(&id);
            }
        }
        shapes
            .values()
            .map(|shape| (shape.iter().product::<usize>() * size_of::<f32>()) as u64)
            .sum()
    }
}

struct Zeros;

impl diptych_artifact::WeightSource for Zeros {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(vec![0.0; shape.iter().product()])
    }
}

/// An accelerator that keeps only its variables' types, and runs nothing.
struct Ledger {
    replicas: usize,
    variables: Vec<TensorType>,
}

impl Executor for Ledger {
    fn describe(&self) -> String {
        "no device".into()
    }

    fn is_accelerator(&self) -> bool {
        true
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
        unreachable!("a rehearsal compiles through its sizer")
    }

    fn launch_each(
        &mut self,
        _: ProgramId,
        _: Vec<Vec<Array>>,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        unreachable!("a rehearsal launches nothing")
    }
}
