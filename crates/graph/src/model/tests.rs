use std::cell::Cell;

use diptych_ops::{Lookup, Ops, Table};

use super::*;
use crate::{AttentionTest, PendingProgram, Replicas, VariableId};

/// What an [`Echo`] was asked to do. A program goes by the height of its output.
#[derive(Debug, PartialEq)]
enum Call {
    Compile(usize),
    Launch(usize),
}

type Calls = Arc<Mutex<Vec<Call>>>;

/// An accelerator on which every program gives each token's word id.
struct Echo {
    heights: Vec<usize>,
    fused_attention: Option<AttentionTest>,
    calls: Calls,
}

impl Executor for Echo {
    fn describe(&self) -> String {
        "echo".into()
    }

    fn is_accelerator(&self) -> bool {
        true
    }

    fn attention_within_sequences(&self) -> Option<AttentionTest> {
        self.fused_attention
    }

    fn replicas(&self) -> Replicas {
        Replicas::local(1)
    }

    fn create_variable(&mut self, _: Array) -> Result<VariableId, EngineError> {
        Ok(VariableId(0))
    }

    fn read_variable(&mut self, _: VariableId) -> Result<Array, EngineError> {
        unreachable!("inference reads no weights")
    }

    fn compile(&mut self, _: &Program) -> Result<ProgramId, EngineError> {
        unreachable!("it compiles ahead")
    }

    fn compiles_ahead(&self) -> bool {
        true
    }

    fn compile_ahead(&mut self, program: Program) -> Result<Arc<dyn PendingProgram>, EngineError> {
        let height = program.type_of(program.outputs[0]).shape[0];
        self.calls.lock().unwrap().push(Call::Compile(height));
        self.heights.push(height);
        Ok(Arc::new(ProgramId(self.heights.len() - 1)))
    }

    fn launch_each(
        &mut self,
        program: ProgramId,
        inputs: Vec<Vec<Array>>,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        let height = self.heights[program.0];
        self.calls.lock().unwrap().push(Call::Launch(height));
        let Elements::I32(input) = inputs[0][0].elements() else { unreachable!("ids are i32") };
        let ids = input[..height].iter().map(|&id| id as f32).collect();
        Ok(Box::new(vec![Array::f32([height, 1], ids)]))
    }
}

struct Zeros;

impl WeightSource for Zeros {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(vec![0.0; shape.iter().product()])
    }
}

struct Fixture {
    model: CompiledModel,
    table: Table,
    calls: Calls,
}

impl Fixture {
    fn new() -> Self {
        Self::with(None)
    }

    fn with(fused_attention: Option<AttentionTest>) -> Self {
        let (mut schema, calls) = (Schema::default(), Calls::default());
        let table = schema.table("words", 1 << 16, 1);
        let executor =
            Box::new(Echo { heights: Vec::new(), fused_attention, calls: Arc::clone(&calls) });
        let model = CompiledModel::load(executor, &schema, &Zeros, Precision::F32).unwrap();
        Self { model, table, calls }
    }

    /// The traces and the calls of a pass over sequences of these `lengths`, whose tokens must all come back in order.
    fn run(&self, lengths: impl IntoIterator<Item = i32>, lookup: Lookup) -> (usize, Vec<Call>) {
        let (mut batch, traces) = (TokenBatch::default(), Cell::new(0));
        for (length, id) in lengths.into_iter().zip(1..) {
            batch.push((0..length).map(|position| (id, 0, position)));
        }
        let outputs = self.model.run_pass(&batch, &format!("{lookup:?}"), &|ops| {
            traces.update(|count| count + 1);
            vec![ops.embed(&[(self.table.clone(), lookup)])]
        });
        let ids = batch.word_ids().iter().map(|&id| id as f32);
        assert!(outputs.unwrap()[0].values.iter().copied().eq(ids));
        (traces.get(), std::mem::take(&mut self.calls.lock().unwrap()))
    }
}

#[test]
fn a_long_job_has_two_shapes_which_compile_together_and_are_traced_once() {
    use Call::{Compile, Launch};
    let (fixture, full, tail) = (Fixture::new(), 88 * 384, 22 * 384);
    fixture.model.expect_length(384);
    let run = |length, count| fixture.run(vec![length; count], Lookup::Word);
    let calls =
        [Compile(full), Compile(tail), Launch(full), Launch(full), Launch(tail), Launch(tail)];
    assert_eq!(run(192, 2 * 200), (2, calls.into()));
    assert_eq!(run(384, 80), (0, vec![Launch(full)]));
    assert_eq!(run(48, 8 * 7), (0, vec![Launch(tail)]));
    // A single question is not made to wait for a tail.
    assert_eq!(run(48, 1), (1, vec![Compile(2 * 384), Launch(2 * 384)]));
}

#[test]
fn an_accelerators_launches_do_not_depend_on_earlier_batches() {
    let fixture = Fixture::new();
    let launches = |length| {
        let (_, calls) = fixture.run([length; 400], Lookup::Word);
        Vec::from_iter(calls.into_iter().filter(|call| matches!(call, Call::Launch(_))))
    };
    let before = launches(20);
    assert_ne!(launches(700), before);
    assert_eq!((launches(20), fixture.model.packed_length()), (before, 0));
}

#[test]
fn another_pass_of_the_same_shape_gets_its_own_program() {
    let fixture = Fixture::new();
    for (lookup, new) in [(Lookup::Word, 1), (Lookup::Position, 1), (Lookup::Word, 0)] {
        let (traces, calls) = fixture.run([9], lookup);
        assert_eq!((traces, calls.len()), (new, new + 1));
    }
}

#[test]
fn other_weights_are_traced_again_and_compiled_only_if_their_variables_differ() {
    let mut fixture = Fixture::new();
    fixture.run([9], Lookup::Word);
    for (variable, compiles) in [(1, 1), (0, 0)] {
        let mut weights = fixture.model.weights().clone();
        weights.redirect(&fixture.table.weight(), VariableId(variable));
        fixture.model = fixture.model.with_weights(weights);
        let (traces, calls) = fixture.run([9], Lookup::Word);
        assert_eq!((traces, calls.len()), (1, compiles + 1));
    }
}

#[test]
fn fixed_shapes_compile_together_and_no_later_pass_traces_or_compiles() {
    let fixture = Fixture::new();
    let batches = fixture
        .model
        .fix_shapes(8000, 384, &|ops| vec![ops.embed(&[(fixture.table.clone(), Lookup::Word)])]);
    let work = |lengths: &[usize]| {
        let (traces, calls) = fixture.run(lengths.iter().map(|&it| it as i32), Lookup::Word);
        (traces, calls.iter().filter(|call| matches!(call, Call::Compile(_))).count())
    };
    assert_eq!(work(&batches[0]), (4, 4));
    for lengths in [vec![], vec![1; 8000], vec![384; 20], vec![3, 300, 129, 40]] {
        assert_eq!(work(&lengths), (0, 0));
    }
    // A sequence beyond the promise still runs, in a shape of its own.
    assert_eq!(work(&[1100]), (1, 1));
}

#[test]
fn rows_are_the_longest_if_the_models_attention_is_fused() {
    let tests: [(AttentionTest, _); 2] = [(|_, _| true, 1056), (|_, _| false, 2 * 384)];
    for (test, tokens) in tests {
        let (Fixture { model, table, calls }, mut batch) =
            (Fixture::with(Some(test)), TokenBatch::default());
        model.expect_length(384);
        batch.push([(1, 0, 0)]);
        let outputs = model.run_pass(&batch, "attention", &|ops| {
            let x = ops.embed(&[(table.clone(), Lookup::Word)]);
            let pair = ops.concat(&x, &x);
            let qkv = ops.concat(&pair, &x);
            vec![ops.self_attention(&qkv, 1, 0.0)]
        });
        assert_eq!(outputs.unwrap()[0].values, [1.0]);
        assert_eq!(*calls.lock().unwrap(), [Call::Compile(tokens), Call::Launch(tokens)]);
    }
}
