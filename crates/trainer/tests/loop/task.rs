use std::cell::Cell;

use diptych_artifact::{DataType, TensorSpec};
use diptych_graph::{GraphOps, Tensor};
use diptych_ops::{Activation, Dense, Ops};
use diptych_trainer::step::{Example, Label, LossInputs, Objective};
use diptych_trainer::{ContentDigest, Error, Reader};

/// Gives its examples, and counts how often it is asked to.
pub struct ListReader {
    pub examples: Vec<Example>,
    pub reads: Cell<usize>,
}

impl ListReader {
    /// Example `i` is a row of the token `i`, to be scored `i`.
    pub fn numbered(count: i32) -> Self {
        let example =
            |index| Example::new(vec![index; 8], vec![0; 8], vec![Label::Score(index as f32)]);
        Self { examples: (0..count).map(example).collect(), reads: Cell::new(0) }
    }
}

impl Reader for ListReader {
    type Error = Error;
    type Findings = String;

    fn identify(&self, digest: &mut ContentDigest) {
        digest.add(format!("{:?}", self.examples));
    }

    fn read(&self, emit: &mut dyn FnMut(Example) -> Result<(), Error>) -> Result<String, Error> {
        self.reads.set(self.reads.get() + 1);
        self.examples.iter().cloned().try_for_each(emit)?;
        Ok("all is well".into())
    }
}

pub struct Regression(pub Dense);

pub fn score_spec() -> TensorSpec {
    TensorSpec::new("score", DataType::F32, ["batch".into()])
}

impl Objective for Regression {
    fn inputs(&self) -> Vec<TensorSpec> {
        vec![
            TensorSpec::new("default", DataType::F32, ["batch".into(), self.0.inputs.into()]),
            score_spec(),
        ]
    }

    fn losses<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Tensor<'g> {
        let (scores, predicted) = (
            inputs.label("score"),
            ops.dense(&inputs.feature("default"), &self.0, Activation::Identity),
        );
        let error = predicted.values().reshape(&scores.shape()) - scores;
        error * error
    }
}
