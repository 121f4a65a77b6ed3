//! Inference on an executor, with few shapes if it must compile each.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use diptych_artifact::WeightSource;
use diptych_ops::{Matrix, Schema, TokenBatch, Variable};

use crate::packing::LONGEST_SHORT_ROW;
use crate::{
    Activations, Array, DeviceWeights, Elements, EngineError, Error, Executor, Graph, GraphOps,
    PackedShape, PackedTokens, Packing, PendingOutputs, Precision, Program, ProgramId, Rows,
};

/// A launch of this many tokens keeps a CPU's matrix products efficient and its buffers small.
const CPU_LAUNCH_TOKENS: usize = 2048;
/// An accelerator needs a launch of this many tokens to be busy.
const ACCELERATOR_LAUNCH_TOKENS: usize = 16_384;

type Recording<'a> = &'a dyn for<'g> Fn(&mut GraphOps<'g>) -> Vec<Activations<'g>>;

/// A function that is called with true when an engine starts to compile a program, and with false when it is done.
pub type CompileObserver = Arc<dyn Fn(bool) + Send + Sync>;

/// A model's weights on an executor, and the programs compiled for them so far.
/// Clones share both.
#[derive(Clone)]
pub struct CompiledModel {
    device: Arc<Mutex<Device>>,
    weights: DeviceWeights,
    precision: Precision,
}

struct Device {
    executor: Box<dyn Executor>,
    programs: Vec<(Program, ProgramId)>,
    longest_row: usize,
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
        let device = Device { executor, programs: Vec::new(), longest_row: 0, on_compile: None };
        let device = Arc::new(Mutex::new(device));
        Self { device, weights: DeviceWeights::default(), precision }.extended(schema, source)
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
        Self { device: Arc::clone(&self.device), weights, precision: self.precision }
    }

    /// Packs later batches as if a sequence of this many tokens had been seen.
    pub fn expect_length(&self, tokens: usize) {
        self.device().row_length_for(tokens, tokens);
    }

    /// The length that short sequences are packed to, which is that of their longest row so far.
    pub fn packed_length(&self) -> usize {
        self.device().longest_row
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
    pub fn run_pass(
        &self,
        batch: &TokenBatch,
        forward: Recording<'_>,
    ) -> Result<Vec<Matrix>, Error> {
        let mut device = self.device();
        let packings = match device.executor.takes_any_shape() {
            true => Packing::exact_parts(batch, 1, CPU_LAUNCH_TOKENS),
            false => device.padded_launches(batch),
        };

        // Every launch starts before the first is awaited, so the device never waits for the host.
        let mut launches = Vec::new();
        let mut layout = None;
        for packing in packings {
            let (program, outputs) = self.trace(packing.shape(), forward);
            layout = Some(outputs);
            launches.push((device.launch(program, packing.input())?, packing));
        }
        drop(device);
        // An empty batch may have no launch, but its outputs still have their widths.
        let layout = layout.unwrap_or_else(|| self.trace(PackedShape::exact(1, 1, 1), forward).1);

        let mut outputs: Vec<_> = layout.iter().map(|layout| layout.zeros(batch)).collect();
        for (pending, packing) in launches {
            for ((packed, output), layout) in pending.wait()?.iter().zip(&mut outputs).zip(&layout)
            {
                layout.unpack(packed, &packing, batch, output);
            }
        }
        Ok(outputs)
    }

    fn trace(&self, shape: PackedShape, forward: Recording<'_>) -> (Program, Vec<OutputLayout>) {
        let graph = Graph::default();
        let mut ops =
            GraphOps::new(&self.weights, PackedTokens::input(&graph, shape), self.precision);
        let (values, layout): (Vec<_>, Vec<_>) = forward(&mut ops)
            .into_iter()
            .map(|output| {
                let values = output.values();
                (
                    values,
                    OutputLayout { width: values.shape()[1], per_sequence: output.per_sequence() },
                )
            })
            .unzip();
        (graph.finish(&values, &[]), layout)
    }

    fn device(&self) -> MutexGuard<'_, Device> {
        // A panic in a caller's forward pass leaves the device as it was.
        self.device.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Device {
    /// One or more launches, of few different shapes.
    ///
    /// Attention's cost grows with the row, so a long sequence shares a launch only with its like.
    fn padded_launches<'b>(&mut self, batch: &'b TokenBatch) -> Vec<Packing<'b>> {
        let length_of = |&sequence: &usize| batch.sequence(sequence).len();
        let mut by_room = BTreeMap::<usize, Vec<usize>>::new();
        for sequence in 0..batch.sequence_count() {
            by_room.entry(Rows::room_for(length_of(&sequence))).or_default().push(sequence);
        }
        let mut launches = Vec::new();
        for (room, sequences) in by_room {
            let lengths = sequences.iter().map(length_of);
            let row_length = match room > LONGEST_SHORT_ROW {
                true => room,
                false => self.row_length_for(lengths.clone().max().unwrap_or(0), lengths.sum()),
            };
            let rows = Rows::of(batch, sequences, row_length, 1);
            let most_rows = self.rows_per_launch(row_length);
            launches.extend((0..rows.count()).step_by(most_rows).map(|first| {
                let count = (rows.count() - first).next_power_of_two().min(most_rows);
                rows.launch(first..first + count)
            }));
        }
        launches
    }

    /// The length of the rows for short sequences.
    fn row_length_for(&mut self, longest: usize, token_count: usize) -> usize {
        let needed = match longest {
            0..=32 if token_count <= 32 => 32,
            longest => longest.next_multiple_of(128).min(LONGEST_SHORT_ROW),
        };
        self.longest_row = self.longest_row.max(needed);
        // Longer rows cost a few percent more attention, which beats compiling another shape.
        if token_count >= self.longest_row { self.longest_row } else { needed }
    }

    fn rows_per_launch(&self, row_length: usize) -> usize {
        let tokens = if self.executor.is_accelerator() {
            ACCELERATOR_LAUNCH_TOKENS
        } else {
            CPU_LAUNCH_TOKENS
        };
        1 << (tokens / row_length).max(1).ilog2()
    }

    fn launch(
        &mut self,
        program: Program,
        input: Array,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        if self.executor.takes_any_shape() {
            return Ok(Box::new(self.executor.run_once(&program, vec![input])?));
        }
        let is_same = |known: &Program| known.inputs == program.inputs && *known == program;
        if let Some(&(_, id)) = self.programs.iter().find(|(known, _)| is_same(known)) {
            return self.executor.launch(id, vec![input]);
        }
        let (id, pending) = self.compile_and_launch(&program, vec![vec![input]])?;
        self.programs.push((program, id));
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
