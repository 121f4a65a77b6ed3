//! Defines a head with its loss and its reader, trains it, and predicts with the saved model on `native`.
//!
//! Usage: `own_head MODEL OUT`. The head gives each text any number of topics.

use std::path::PathBuf;

use anyhow::{Result, bail};
use diptych::custom::{
    Activation, BackboneSpec, Dense, Feature, Features, GraphOps, Head, HeadedModel, LabelSpec,
    Loss, LossInputs, Objective, Ops, Pooling, Prepared, Schema, Task, TaskContext, TaskError,
    Tensor,
};
use diptych::encoder::EncoderOptions;
use diptych::trainer::{Example, Examples, Job, Label, TrainingOptions};

const LENGTH: usize = 32;
const TOPICS: [&str; 2] = ["travel", "weather"];
const TEXTS: [(&str, [f32; 2]); 4] = [
    ("The ferry left at dawn.", [1.0, 0.0]),
    ("Snow fell on the old town.", [0.0, 1.0]),
    ("The ferry was late in the snow.", [1.0, 1.0]),
    ("The soup is on the table.", [0.0, 0.0]),
];

/// A logit for each topic, from the mean of a text's tokens.
struct Topics(Dense);

impl Head for Topics {
    const KIND: &'static str = "topics";
    /// The number of topics.
    type Config = usize;

    fn declare(
        &count: &usize,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        Ok(Self(schema.dense("topics", backbone.width, count)))
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let mean = ops.pool(features.get(Feature::SequenceOutput), Pooling::Mean);
        vec![ops.dense(&mean, &self.0, Activation::Identity)]
    }
}

impl Objective for Topics {
    fn labels(&self) -> Vec<LabelSpec> {
        TOPICS.map(LabelSpec::score).into()
    }

    /// Binary cross-entropy, in the form that cannot overflow.
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let logits = self.forward(ops, inputs.features())[0].values();
        let gold = Tensor::concat(&TOPICS.map(|topic| inputs.label(topic).insert_axis(1)), 1);
        let above = logits.maximum(logits.constant(0.0));
        let softplus = above + ((-above).exp() + (logits - above).exp()).ln();
        Loss::per_example((softplus - logits * gold).sum(&[1]))
    }
}

struct TopicTask;

impl Task for TopicTask {
    type Head = Topics;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<Topics>, TaskError> {
        let preprocessor = context.preprocessor();
        // A reader is any iterator of examples.
        let reader = TEXTS.iter().map(|(text, topics)| {
            let inputs =
                preprocessor.bert_pack_inputs(&[preprocessor.tokenize(&[text])?], LENGTH)?;
            Ok::<_, TaskError>(Example::from_inputs(&inputs, 0, topics.map(Label::Score).into()))
        });
        Ok(Prepared::new(TOPICS.len(), Examples::collect(reader, context.options())?, LENGTH))
    }
}

fn main() -> Result<()> {
    let [model, out] = &Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from))[..] else {
        bail!("usage: own_head MODEL OUT");
    };
    let outcome = Job::new(model, out)
        .task("topics", TopicTask)
        .training(TrainingOptions::new().epochs(80.0).learning_rate(3e-3))
        .run()?;

    let model = HeadedModel::<Topics>::load(outcome.model_dir(), None, &EncoderOptions::new())?;
    let texts = TEXTS.map(|(text, _)| text);
    let logits = model.run(&model.preprocessor().preprocess(&texts)?)?.remove(0);
    for (text, logits) in texts.iter().zip(logits.outer_iter()) {
        let topics =
            TOPICS.iter().zip(logits).filter(|&(_, &logit)| logit > 0.0).map(|(topic, _)| topic);
        println!("{text} {:?}", Vec::from_iter(topics));
    }
    Ok(())
}
