//! The native kernels as an [`Executor`] of `graph` programs, which is how they train.
//!
//! Nothing is compiled. `lowering` turns a program's nodes into steps, `fusion` gathers elementwise
//! operations into loops and behind products, `memory` gives each buffer a place in one arena, and
//! `launch` calls the kernels. Planning takes microseconds for each node, so every batch can have
//! a program of its exact shape.

mod fusion;
mod group;
mod launch;
mod lowering;
mod memory;
mod operands;
mod plan;
#[cfg(test)]
mod tests;
mod validation;
mod variables;
mod view;

use diptych_graph::{
    Array, Cause, Elements, EngineError, Executor, PendingOutputs, Program, ProgramId, Replicas,
    VariableId,
};
use rayon::ThreadPool;

use self::launch::Resources;
use self::plan::Plan;
use self::variables::Variables;
use crate::buffer::{Aligned, Scratch};
use crate::kernels::Method;
use crate::kernels::pairs::PairSet;
use crate::{Error, threads};

/// Variables in this process's memory, and the threads that run programs on them.
///
/// A result is the same to the bit on any number of threads.
pub struct NativeExecutor {
    plans: Vec<Plan>,
    device: Device,
}

struct Device {
    method: Method,
    threads: ThreadPool,
    variables: Variables,
    /// Every launch's buffers lie in this, which grows to what the largest needs.
    arena: Aligned,
    scratch: Scratch,
}

impl NativeExecutor {
    /// Starts this many threads, or one for each core.
    pub fn open(threads: Option<usize>) -> Result<Self, Error> {
        Self::open_for(Method::fastest(), threads)
    }

    /// [`Self::open`] with one of [`Method::available`].
    pub fn open_for(method: Method, threads: Option<usize>) -> Result<Self, Error> {
        let threads = threads::start(threads)?;
        let (scratch, variables) =
            (Scratch::new(threads.current_num_threads()), Variables::default());
        let device = Device { method, threads, variables, arena: Aligned::zeros(0), scratch };
        Ok(Self { plans: Vec::new(), device })
    }

    /// Whether this processor has AVX512-BF16. Without it, a bf16 program is right but no faster than f32.
    pub fn has_bf16() -> bool {
        PairSet::of(Method::fastest().set).is_some()
    }

    fn plan(&self, program: &Program) -> Result<Plan, EngineError> {
        validation::check(program, &self.device.variables)
            .map_err(|cause| failure("plan a program", cause))?;
        Ok(lowering::plan(program))
    }
}

impl Device {
    fn run(&mut self, plan: &Plan, inputs: &[Vec<Array>]) -> Result<Vec<Array>, EngineError> {
        let action = "run a program";
        Program::check_inputs(&plan.inputs, inputs, 1).map_err(|cause| failure(action, cause))?;
        if self.arena.len() < plan.arena_len {
            // Pages cost nothing until they are used, and with room to spare the arena is seldom replaced.
            self.arena = Aligned::zeros(0);
            self.arena = Aligned::try_zeros(plan.arena_len + plan.arena_len / 2)
                .or_else(|_| Aligned::try_zeros(plan.arena_len))
                .map_err(|cause| failure(action, cause).with_memory_help())?;
        }
        let Self { method, threads, variables, arena, scratch } = self;
        let resources =
            Resources { set: method.set, inputs: &inputs[0], variables, arena, scratch };
        // All of it runs inside the pool, so no step waits for the caller to wake.
        Ok(threads.install(|| launch::run(plan, resources)))
    }
}

impl Executor for NativeExecutor {
    fn describe(&self) -> String {
        threads::describe(self.device.method, &self.device.threads)
    }

    fn takes_any_shape(&self) -> bool {
        true
    }

    fn replicas(&self) -> Replicas {
        Replicas::local(1)
    }

    fn create_variable(&mut self, value: Array) -> Result<VariableId, EngineError> {
        let Elements::F32(values) = value.elements() else {
            return Err(failure(
                "create a variable",
                format!("{} is not f32", value.tensor_type()),
            ));
        };
        let variable = self.create_zeros(value.shape())?;
        self.device.variables.assign(variable, values);
        Ok(variable)
    }

    fn create_zeros(&mut self, shape: &[usize]) -> Result<VariableId, EngineError> {
        self.device.variables.create(shape).map_err(|cause| failure("create a variable", cause))
    }

    fn read_variable(&mut self, variable: VariableId) -> Result<Array, EngineError> {
        let unknown = || failure("read a variable", format!("there is no variable {}", variable.0));
        let shape = self.device.variables.type_of(variable).ok_or_else(unknown)?.shape.clone();
        Ok(Array::f32(shape, self.device.variables.values(variable).to_vec()))
    }

    fn compile(&mut self, program: &Program) -> Result<ProgramId, EngineError> {
        self.plans.push(self.plan(program)?);
        Ok(ProgramId(self.plans.len() - 1))
    }

    fn launch_each(
        &mut self,
        program: ProgramId,
        inputs: Vec<Vec<Array>>,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        let unknown = || failure("run a program", format!("there is no program {}", program.0));
        let plan = self.plans.get(program.0).ok_or_else(unknown)?;
        Ok(Box::new(self.device.run(plan, &inputs)?))
    }

    fn run_once(
        &mut self,
        program: &Program,
        inputs: Vec<Array>,
    ) -> Result<Vec<Array>, EngineError> {
        let plan = self.plan(program)?;
        self.device.run(&plan, &[inputs])
    }
}

fn failure(action: &str, cause: impl Into<Cause>) -> EngineError {
    EngineError::new("native", action, cause)
}
