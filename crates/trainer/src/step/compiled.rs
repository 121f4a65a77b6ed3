//! The programs that an engine has compiled for training steps, and those that it is compiling ahead.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use diptych_graph::{CompileObserver, CompiledModel, PendingOutputs, PendingProgram, ProgramId};

use super::launches::Launch;
use super::program::{Phase, Step};
use crate::Error;

/// How often a step that waits for the compiler asks whether the job is to stop.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// What tells programs apart: the head's name, the phase, whether dropout is on, and whether it evaluates.
type Key = (String, Phase, bool, bool);

#[derive(Default)]
pub(super) struct CompiledSteps {
    /// The programs that a step has needed so far.
    needed: Mutex<HashMap<Key, ProgramId>>,
    /// Every program that was handed to an engine that compiles ahead.
    started: Arc<Mutex<HashMap<Key, Arc<dyn PendingProgram>>>>,
    pub on_compile: Option<CompileObserver>,
}

impl CompiledSteps {
    /// Another thread's means to [start](Self::start) programs that this one will need.
    pub fn for_compiling(&self) -> Self {
        Self { started: Arc::clone(&self.started), ..Self::default() }
    }

    /// The number of programs that steps have needed.
    pub fn count(&self) -> usize {
        lock(&self.needed).len()
    }

    /// Starts compiling a program ahead, unless that has been done.
    pub fn start(
        &self,
        device: &CompiledModel,
        step: &Step<'_>,
        phase: Phase,
    ) -> Result<Arc<dyn PendingProgram>, Error> {
        Ok(match lock(&self.started).entry(key(step, phase)) {
            Entry::Occupied(entry) => Arc::clone(entry.get()),
            Entry::Vacant(entry) => {
                let program = step.program(phase);
                log::debug!("recorded the program of {} for {phase:?}", step.head.name);
                let pending = device.with_executor(|executor| executor.compile_ahead(program))?;
                Arc::clone(entry.insert(pending))
            }
        })
    }

    /// Compiles the launches' new programs side by side, and returns false if it `is_stopped` first.
    pub fn wait_for(
        &self,
        device: &CompiledModel,
        step: &Step<'_>,
        launches: &[Launch],
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<bool, Error> {
        let (mut needed, mut new) = (lock(&self.needed), Vec::new());
        for &Launch { phase, .. } in launches {
            let key = key(step, phase);
            if !needed.contains_key(&key) {
                new.push((key, self.start(device, step, phase)?));
            }
        }
        if new.is_empty() {
            return Ok(true);
        }
        self.on_compile.iter().for_each(|observer| observer(true));
        let are_done = new.iter().all(|(_, pending)| {
            while !pending.wait(STOP_CHECK_INTERVAL) {
                if is_stopped() {
                    return false;
                }
            }
            true
        });
        self.on_compile.iter().for_each(|observer| observer(false));
        if are_done {
            needed.extend(new.into_iter().map(|(key, pending)| (key, pending.id())));
        }
        Ok(are_done)
    }

    /// Starts a launch. An exact shape seldom recurs, so its program is recorded anew and not kept.
    /// Any other program is compiled at its first launch, unless it has been awaited.
    pub fn launch(
        &self,
        device: &CompiledModel,
        step: &Step<'_>,
        Launch { phase, mut inputs, .. }: Launch,
    ) -> Result<Box<dyn PendingOutputs>, Error> {
        if phase.shape().is_some_and(|shape| shape.is_exact) {
            let (program, inputs) = (step.program(phase), inputs.remove(0));
            let outputs = device.with_executor(|executor| executor.run_once(&program, inputs))?;
            return Ok(Box::new(outputs));
        }
        let (mut needed, key) = (lock(&self.needed), key(step, phase));
        if let Some(&id) = needed.get(&key) {
            return Ok(device.with_executor(|executor| executor.launch_each(id, inputs))?);
        }
        log::debug!("compiling {phase:?}");
        let (id, pending) = device.compile_and_launch(&step.program(phase), inputs)?;
        needed.insert(key, id);
        Ok(pending)
    }
}

fn key(step: &Step<'_>, phase: Phase) -> Key {
    (step.head.name.clone(), phase, step.dropout, step.is_evaluating)
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
