//! The sequence head's layers, and its four losses.

use diptych_artifact::layout::SEQUENCE;
use diptych_artifact::{Pooling, SequenceHeadConfig, SequenceInput, SequenceOutput};
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::heads::{self, Transform};
use diptych_graph::{GraphOps, Tensor};
use diptych_ops::{Activation, Dense, Ops, Schema};
use diptych_trainer::step::{LabelSpec, Loss, LossInputs, Objective};

const LABEL: &str = "label";

/// Dropout and a dense layer on one vector for each sequence: `[S, H]` to `[S, C]`.
#[derive(Debug)]
pub struct SequenceHead {
    pub(super) config: SequenceHeadConfig,
    transform: Option<Transform>,
    classifier: Dense,
    dropout: f32,
    /// The rate before `transform`, if dropout comes there too.
    input_dropout: Option<f32>,
    /// How the tokens become the input of `transform`.
    pooling: Pooling,
}

/// Whether the head learns from a better and a worse pair, and not from labels.
pub(super) fn is_pairwise(config: &SequenceHeadConfig) -> bool {
    matches!(config.output, SequenceOutput::Relevance { margin: Some(_), .. })
}

impl Head for SequenceHead {
    const KIND: &'static str = SEQUENCE;
    type Config = SequenceHeadConfig;

    fn declare(
        config: &SequenceHeadConfig,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        if let SequenceOutput::Classes { labels, positive } = &config.output
            && (labels.len() < 2
                || positive.is_some_and(|positive| positive > 1 || labels.len() > 2))
        {
            return Err("it needs two labels or more, and only one of two can be positive".into());
        }
        let BackboneSpec { prediction_head, width, dropouts, .. } = *backbone;
        let pooling = match (config.input, prediction_head) {
            (SequenceInput::PredictionHead { pooling }, Some(_)) => pooling,
            (SequenceInput::PredictionHead { .. }, None) => {
                return Err("it begins with a prediction head, which its encoder lacks".into());
            }
            _ => Pooling::First,
        };
        let (transform, classifier) = heads::sequence(config, prediction_head, width, schema);
        // Dropout must come before the pooler where that is the first layer, so the head then runs the pooler itself.
        let pooler = backbone.pooler.clone().filter(|_| dropouts.before_transform);
        let transform = transform.or(pooler.map(|pooler| Transform::new(pooler, Activation::Tanh)));
        let dropout = dropouts.sequence_head.unwrap_or(backbone.dropout);
        let input_dropout =
            dropouts.before_transform.then(|| dropouts.transform_input.unwrap_or(dropout));
        Ok(Self { config: config.clone(), transform, classifier, dropout, input_dropout, pooling })
    }

    fn features(&self) -> Vec<Feature> {
        vec![match (&self.transform, self.pooling) {
            (None, _) => Feature::PooledOutput,
            (Some(_), Pooling::First) => Feature::FirstToken,
            (Some(_), _) => Feature::SequenceOutput,
        }]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let transformed = self.transform.as_ref().map(|transform| {
            let pooled = (self.pooling != Pooling::First)
                .then(|| ops.pool(features.get(Feature::SequenceOutput), self.pooling));
            let x = pooled.as_ref().unwrap_or_else(|| features.get(Feature::FirstToken));
            let dropped = self.input_dropout.map(|rate| ops.dropout(x, rate));
            transform.forward(ops, dropped.as_ref().unwrap_or(x))
        });
        let pooled = transformed.as_ref().unwrap_or_else(|| features.get(Feature::PooledOutput));
        let pooled = ops.dropout(pooled, self.dropout);
        vec![ops.dense(&pooled, &self.classifier, Activation::Identity)]
    }
}

impl Objective for SequenceHead {
    fn labels(&self) -> Vec<LabelSpec> {
        match self.config.output {
            SequenceOutput::Relevance { margin: Some(_), .. } => Vec::new(),
            SequenceOutput::Score => vec![LabelSpec::score(LABEL)],
            _ => vec![LabelSpec::index(LABEL)],
        }
    }

    fn takes_pairs(&self) -> bool {
        is_pairwise(&self.config)
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let logits = self.forward(ops, inputs.features())[0].values();
        let (zero, every) = (logits.constant(0.0), logits.constant(1.0));
        let logits = match self.config.output {
            SequenceOutput::Classes { .. } => logits,
            // Beside a logit of 0 for no, the softmax is the sigmoid.
            SequenceOutput::Relevance { margin: None, .. } => {
                Tensor::concat(&[logits * 0.0, logits], 1)
            }
            SequenceOutput::Relevance { margin: Some(margin), .. } => {
                let (better, worse) = (logits, inputs.of_second(logits));
                let shortfall = margin - better.sigmoid() + worse.sigmoid();
                return Loss::per_example(shortfall.maximum(zero))
                    .with_accuracy(worse.less(better).to_f32(), every);
            }
            SequenceOutput::Score => {
                let error = logits - inputs.label(LABEL).insert_axis(1);
                return Loss::per_example(error * error);
            }
        };
        let classes = inputs.label(LABEL);
        Loss::per_example(logits.cross_entropy(classes))
            .with_accuracy(logits.predicts(classes), every)
    }
}
