use std::cell::Cell;

use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_graph::GraphOps;
use diptych_ops::{Activation, Dense, Ops, Schema};
use diptych_trainer::step::{Example, Label, LabelSpec, Loss, LossInputs, Objective};
use diptych_trainer::{ContentDigest, Error, Reader};
use serde_json::Value;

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

/// Its config may misdeclare its `name`, `width` or `feature`.
pub struct Regression(Dense, Feature);

impl Head for Regression {
    const KIND: &'static str = "regression";
    type Config = Value;

    fn declare(
        config: &Value,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        let width = config["width"].as_u64().map_or(backbone.width, |width| width as usize);
        let feature = config["feature"].as_str().unwrap_or("default").parse().unwrap();
        Ok(Self(schema.dense(config["name"].as_str().unwrap_or("scorer"), width, 1), feature))
    }

    fn features(&self) -> Vec<Feature> {
        vec![self.1]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![ops.dense(features.get(self.1), &self.0, Activation::Identity)]
    }
}

impl Objective for Regression {
    fn labels(&self) -> Vec<LabelSpec> {
        vec![LabelSpec::score("score")]
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let error =
            self.forward(ops, inputs.features())[0].values() - inputs.label("score").insert_axis(1);
        Loss::per_example(error * error)
    }
}
