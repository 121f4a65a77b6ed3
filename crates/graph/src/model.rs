//! Inference on an executor, with few shapes if it must compile each.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use diptych_artifact::WeightSource;
use diptych_ops::{Matrix, Schema, TokenBatch, Variable};

use crate::launches::Planner;
use crate::{
    Activations, Array, DeviceWeights, Elements, EngineError, Error, Executor, Graph, GraphOps,
    PackedShape, PackedTokens, Packing, PendingOutputs, Precision, Program, ProgramId,
};

/// A pass reads its oldest outputs back while it has more than this many values on the device.
const MOST_PENDING_VALUES: usize = 1 << 27;

type Recording<'a> = &'a dyn for<'g> Fn(&mut GraphOps<'g>) -> Vec<Activations<'g>>;

/// A function that is called with true when an engine starts to compile a program, and with false when it is done.
pub type CompileObserver = Arc<dyn Fn(bool) + Send + Sync>;

/// A model's weights on an executor, and the programs compiled for them so far.
/// Clones share both.
#[derive(Clone)]
pub struct CompiledModel {
    device: Arc<Mutex<Device>>,
    planner: Arc<Planner>,
    weights: DeviceWeights,
    precision: Precision,
    /// The traces on these `weights`, by the key of their pass.
    traces: Arc<Mutex<HashMap<String, Arc<Traces>>>>,
}

/// One pass, recorded for each shape that it has met.
type Traces = Mutex<HashMap<PackedShape, Arc<Trace>>>;

struct Device {
    executor: Box<dyn Executor>,
    programs: Vec<(Arc<Program>, ProgramId)>,
    on_compile: Option<CompileObserver>,
}

impl CompiledModel {
    /// Copies the weights of `schema` to the executor's device.
    pub fn load(
        executor: Box<dyn Executor>,
        schema: &Schema,
        source: &dyn WeightSource,
        precision: Precision,
    ) -> Result<Self, Error> {
        let planner = Arc::new(Planner::new(executor.as_ref()));
        let device = Device { executor, programs: Vec::new(), on_compile: None };
        let (device, weights) = (Arc::new(Mutex::new(device)), DeviceWeights::default());
        Self { device, planner, weights, precision, traces: Arc::default() }
            .extended(schema, source)
    }

    /// The element type of its matrix products.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// A model that shares this one's weights, and reads from `source` those that `schema` adds.
    pub fn extended(&self, schema: &Schema, source: &dyn WeightSource) -> Result<Self, Error> {
        let mut weights = self.weights.clone();
        weights.load(self.device().executor.as_mut(), schema, source)?;
        Ok(self.with_weights(weights))
    }

    /// The engine and its device, for people to read.
    pub fn describe(&self) -> String {
        self.device().executor.describe()
    }

    /// Which of the executor's variables holds each weight.
    pub fn weights(&self) -> &DeviceWeights {
        &self.weights
    }

    /// A model on the same device that reads other variables, such as the weights' moving average.
    pub fn with_weights(&self, weights: DeviceWeights) -> Self {
        let (device, planner) = (Arc::clone(&self.device), Arc::clone(&self.planner));
        Self { device, planner, weights, precision: self.precision, traces: Arc::default() }
    }

    /// Whether it runs on a GPU or a TPU. There a batch's results do not depend on the batches before it.
    pub fn is_on_accelerator(&self) -> bool {
        self.planner.is_for_accelerator()
    }

    /// Packs later batches into rows that hold a sequence of this many tokens.
    pub fn expect_length(&self, tokens: usize) {
        self.planner.expect_length(tokens);
    }

    /// Keeps to a few shapes for passes of up to `pass_tokens` tokens, in sequences of up to `max_length`. It gives the
    /// lengths of the sequences in batches that use them all. After those, a pass neither traces nor compiles.
    ///
    /// `forward` is any pass through the model's attention. Models that share the device share the shapes.
    pub fn fix_shapes(
        &self,
        pass_tokens: usize,
        max_length: usize,
        forward: Recording<'_>,
    ) -> Vec<Vec<usize>> {
        self.inspect(forward);
        self.planner.fix_shapes(pass_tokens, max_length)
    }

    /// The length that short sequences are packed to: the one expected, or on a CPU that of their longest row so far.
    pub fn packed_length(&self) -> usize {
        self.planner.row_length()
    }

    /// The present values of a weight.
    pub fn read(&self, weight: &Variable) -> Result<Vec<f32>, EngineError> {
        let array = self.device().executor.read_variable(self.weights.id(weight))?;
        Ok(array.into_f32().expect("weights are f32"))
    }

    /// Lends out the executor, for programs that train the weights.
    pub fn with_executor<R>(&self, work: impl FnOnce(&mut dyn Executor) -> R) -> R {
        work(self.device().executor.as_mut())
    }

    /// Tells `observer` of every compilation from now on, by this model or by one that shares its device.
    pub fn observe_compiling(&self, observer: CompileObserver) {
        self.device().on_compile = Some(observer);
    }

    /// Compiles a program and starts its first launch, with inputs for each device that runs it.
    pub fn compile_and_launch(
        &self,
        program: &Program,
        inputs: Vec<Vec<Array>>,
    ) -> Result<(ProgramId, Box<dyn PendingOutputs>), EngineError> {
        self.device().compile_and_launch(program, inputs)
    }

    /// Runs `forward` on a batch whose ids have been checked.
    ///
    /// `forward` is traced once for each shape and `key`, so calls with one key must compute the same thing.
    /// It holds the device only while it starts its launches, so other threads can keep the device busy meanwhile.
    pub fn run_pass<'b>(
        &self,
        batch: &'b TokenBatch,
        key: &str,
        forward: Recording<'_>,
    ) -> Result<Vec<Matrix>, Error> {
        self.inspect(forward);
        // Exact shapes seldom come again, so their traces would only pile up.
        let traces = match self.planner.is_exact() {
            true => Arc::default(),
            false => Arc::clone(lock(&self.traces).entry(key.to_owned()).or_default()),
        };
        let trace_of = |shape| {
            let known = lock(&traces).get(&shape).cloned();
            known.unwrap_or_else(|| {
                let trace = Arc::new(self.trace(shape, forward));
                Arc::clone(lock(&traces).entry(shape).or_insert(trace))
            })
        };
        let prepare = |packing: Packing<'b>| (trace_of(packing.shape()), packing.input(), packing);
        let launches = Vec::from_iter(self.planner.launches(batch).into_iter().map(prepare));
        // Fixed shapes will all be needed, so the first pass compiles them side by side.
        let fixed = Vec::from_iter(self.planner.fixed_shapes().map(trace_of));
        // An empty batch has no launch, but its outputs still have their widths.
        let layouts = match launches.iter().map(|(trace, ..)| trace).chain(&fixed).next() {
            Some(trace) => trace.layouts.clone(),
            None => trace_of(PackedShape::exact(1, 1, 1)).layouts.clone(),
        };
        let mut outputs: Vec<_> = layouts.iter().map(|layout| layout.zeros(batch)).collect();
        let mut read = |launch: Launched<'_>| {
            let packed = launch.outputs.wait()?;
            for ((packed, output), layout) in packed.iter().zip(&mut outputs).zip(&layouts) {
                layout.unpack(packed, &launch.packing, batch, output);
            }
            Ok::<_, EngineError>(())
        };

        // Launches start well before they are awaited, so the device never waits for the host.
        let (mut device, mut pending) = (self.device(), VecDeque::<Launched<'_>>::new());
        device.compile_side_by_side(launches.iter().map(|(trace, ..)| trace).chain(&fixed))?;
        for (trace, input, packing) in launches {
            let outputs = device.launch(&trace, input)?;
            pending.push_back(Launched { outputs, values: trace.output_values, packing });
            while pending.iter().map(|launch| launch.values).sum::<usize>() > MOST_PENDING_VALUES {
                pending.pop_front().map_or(Ok(()), &mut read)?;
            }
        }
        drop(device);
        pending.into_iter().try_for_each(read)?;
        Ok(outputs)
    }

    fn inspect(&self, forward: Recording<'_>) {
        self.planner.inspect(|| self.trace(PackedShape::padded(1, 8), forward).program);
    }

    fn trace(&self, shape: PackedShape, forward: Recording<'_>) -> Trace {
        let graph = Graph::default();
        let mut ops =
            GraphOps::new(&self.weights, PackedTokens::input(&graph, shape), self.precision);
        let (values, layouts): (Vec<_>, Vec<_>) = forward(&mut ops)
            .into_iter()
            .map(|output| {
                let values = output.values();
                (
                    values,
                    OutputLayout { width: values.shape()[1], per_sequence: output.per_sequence() },
                )
            })
            .unzip();
        let output_values = values.iter().map(|output| output.shape()[0] * output.shape()[1]).sum();
        let program = Arc::new(graph.finish(&values, &[]));
        Trace { program, id: OnceLock::new(), layouts, output_values }
    }

    fn device(&self) -> MutexGuard<'_, Device> {
        lock(&self.device)
    }
}

/// A panic in a caller's forward pass leaves the device and the traces as they were.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Device {
    /// The compiled program of `trace`. A new trace may find an equal program, such as that of an earlier evaluation.
    fn find(&self, Trace { program, id, .. }: &Trace) -> Option<ProgramId> {
        id.get().copied().or_else(|| {
            let is_same = |known: &Program| known.inputs == program.inputs && *known == **program;
            let &(_, found) = self.programs.iter().find(|(known, _)| is_same(known))?;
            Some(*id.get_or_init(|| found))
        })
    }

    /// Compiles the programs that are new, if the engine can do several at once. A failure shows at the launch.
    fn compile_side_by_side<'t>(
        &mut self,
        traces: impl Iterator<Item = &'t Arc<Trace>>,
    ) -> Result<(), EngineError> {
        if !self.executor.compiles_ahead() {
            return Ok(());
        }
        let mut compiling = Vec::new();
        for trace in traces {
            if self.find(trace).is_none() {
                let pending = self.executor.compile_ahead(Program::clone(&trace.program))?;
                self.programs.push((Arc::clone(&trace.program), pending.id()));
                compiling.push(pending);
            }
        }
        let observer = self.on_compile.as_ref().filter(|_| !compiling.is_empty());
        observer.inspect(|observer| observer(true));
        compiling.iter().for_each(|pending| pending.finish());
        observer.inspect(|observer| observer(false));
        Ok(())
    }

    fn launch(
        &mut self,
        trace: &Trace,
        input: Array,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        let program = &trace.program;
        if self.executor.takes_any_shape() {
            return Ok(Box::new(self.executor.run_once(program, vec![input])?));
        }
        if let Some(id) = self.find(trace) {
            return self.executor.launch(id, vec![input]);
        }
        let (id, pending) = self.compile_and_launch(program, vec![vec![input]])?;
        self.programs.push((Arc::clone(program), id));
        Ok(pending)
    }

    /// The launch counts as compiling too, because TensorFlow leaves XLA's work until then.
    fn compile_and_launch(
        &mut self,
        program: &Program,
        inputs: Vec<Vec<Array>>,
    ) -> Result<(ProgramId, Box<dyn PendingOutputs>), EngineError> {
        let Self { executor, on_compile, .. } = self;
        let observer = on_compile.as_ref().filter(|_| !executor.takes_any_shape());
        observer.inspect(|observer| observer(true));
        let launched =
            executor.compile(program).and_then(|id| Ok((id, executor.launch_each(id, inputs)?)));
        observer.inspect(|observer| observer(false));
        launched
    }
}

/// A pass recorded for one shape.
struct Trace {
    program: Arc<Program>,
    /// The compiled program, once it has been found on the device.
    id: OnceLock<ProgramId>,
    layouts: Vec<OutputLayout>,
    /// The size of its outputs, with their padding.
    output_values: usize,
}

struct Launched<'b> {
    outputs: Box<dyn PendingOutputs>,
    values: usize,
    packing: Packing<'b>,
}

#[derive(Clone)]
struct OutputLayout {
    width: usize,
    per_sequence: bool,
}

impl OutputLayout {
    fn zeros(&self, batch: &TokenBatch) -> Matrix {
        let height = if self.per_sequence { batch.sequence_count() } else { batch.token_count() };
        Matrix { width: self.width, values: vec![0.0; height * self.width] }
    }

    fn unpack(
        &self,
        packed: &Array,
        packing: &Packing<'_>,
        batch: &TokenBatch,
        output: &mut Matrix,
    ) {
        let Elements::F32(packed) = packed.elements() else {
            unreachable!("outputs are traced in f32")
        };
        for place in packing.places() {
            let (from, to) = if self.per_sequence {
                (place.slot..place.slot + 1, place.sequence)
            } else {
                (place.tokens.clone(), batch.sequence(place.sequence).start)
            };
            let values = &packed[from.start * self.width..from.end * self.width];
            output.values[to * self.width..][..values.len()].copy_from_slice(values);
        }
    }
}
