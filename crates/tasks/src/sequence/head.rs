//! The sequence head's layers, and its losses.

use diptych_artifact::layout::SEQUENCE;
use diptych_artifact::{Pooling, SequenceHeadConfig, SequenceInput, SequenceOutput};
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::heads::{self, Transform};
use diptych_graph::{GraphOps, Tensor};
use diptych_ops::{Activation, Dense, Ops, Schema};
use diptych_trainer::step::{Example, Label, LabelSpec, Loss, LossInputs, Objective, SoftTargets};

use crate::class_loss::{ClassLoss, against_zero};

const LABEL: &str = "label";

/// Dropout and a dense layer on one vector for each sequence: `[S, H]` to `[S, C]`.
#[derive(Debug)]
pub struct SequenceHead {
    pub(super) config: SequenceHeadConfig,
    pub(super) class_loss: ClassLoss,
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
        if let SequenceOutput::MultiLabel { labels, thresholds } = &config.output
            && (labels.is_empty() || ![0, labels.len()].contains(&thresholds.len()))
        {
            return Err("it needs labels, and a threshold for each or for none".into());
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
        let (config, class_loss) = (config.clone(), ClassLoss::default());
        Ok(Self { config, class_loss, transform, classifier, dropout, input_dropout, pooling })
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
        let width = self.config.logit_count();
        let own = match self.config.output {
            SequenceOutput::Relevance { margin: Some(_), .. } => None,
            SequenceOutput::Score => Some(LabelSpec::score(LABEL)),
            SequenceOutput::MultiLabel { .. } => Some(LabelSpec::scores(LABEL, width)),
            _ => Some(LabelSpec::index(LABEL)),
        };
        let teacher = self.class_loss.soft_targets.map(|_| SoftTargets::labels(width, [false; 2]));
        own.into_iter().chain(teacher.into_iter().flatten()).collect()
    }

    fn term_weight(&self, example: &Example) -> f64 {
        match example.labels.first() {
            Some(&Label::Index(class)) => self.class_loss.term_weight(class as usize, example),
            _ => 1.0,
        }
    }

    fn takes_pairs(&self) -> bool {
        is_pairwise(&self.config)
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let logits = self.forward(ops, inputs.features())[0].values();
        let (zero, every) = (logits.constant(0.0), logits.constant(1.0));
        let own = &self.class_loss;
        let of_classes: fn(Tensor<'g>) -> Tensor<'g> = match self.config.output {
            SequenceOutput::Classes { .. } => |logits| logits,
            // Beside a logit of 0 for no, the softmax is the sigmoid.
            SequenceOutput::Relevance { margin: None, .. } => {
                |logits| Tensor::concat(&[logits * 0.0, logits], 1)
            }
            SequenceOutput::MultiLabel { .. } => {
                let hard = own.binary_cross_entropy(logits, inputs.label(LABEL));
                return Loss::per_example(own.with_teacher(inputs, hard, |soft, teacher| {
                    soft.divergence(against_zero(logits), against_zero(teacher)).row_mean()
                }));
            }
            SequenceOutput::Relevance { margin: Some(margin), .. } => {
                let (better, worse) = (logits, inputs.of_second(logits));
                let shortfall = margin - better.sigmoid() + worse.sigmoid();
                return Loss::per_example(shortfall.maximum(zero))
                    .with_accuracy(worse.less(better).to_f32(), every);
            }
            SequenceOutput::Score => {
                let squared = |error: Tensor<'g>| error * error;
                let hard = squared(logits - inputs.label(LABEL).insert_axis(1));
                return Loss::per_example(
                    own.with_teacher(inputs, hard, |_, teacher| squared(logits - teacher)),
                );
            }
        };
        let (logits, classes) = (of_classes(logits), inputs.label(LABEL));
        let hard = own.cross_entropy(logits, classes);
        let terms = own.with_teacher(inputs, hard, |soft, teacher| {
            soft.divergence(logits, of_classes(teacher))
        });
        let [correct, counted] =
            [logits.predicts(classes), every].map(|it| own.where_labelled(inputs, it));
        Loss::per_example(terms).with_accuracy(correct, counted)
    }
}
