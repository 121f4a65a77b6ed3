//! The token head's layers, and its loss.

use diptych_artifact::TokenHeadConfig;
use diptych_artifact::layout::TOKEN;
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_families::heads::{self, Transform};
use diptych_graph::{GraphOps, PackedShape};
use diptych_ops::{Activation, Dense, Ops, Schema, Table, Variable};
use diptych_trainer::step::{Example, Label, LabelSpec, Loss, LossInputs, Objective, SoftTargets};

use super::crf;
use crate::class_loss::ClassLoss;

const TAGS: &str = "tags";
const PREVIOUS_TAGS: &str = "previous_tags";

/// Dropout and a dense layer on each token: `[T, H]` to `[T, C]`. A word's logits are its first token's.
#[derive(Debug)]
pub struct TokenHead {
    pub(super) config: TokenHeadConfig,
    pub(super) transitions: Option<Table>,
    pub(super) class_loss: ClassLoss,
    transform: Option<Transform>,
    classifier: Dense,
    dropout: f32,
}

impl TokenHead {
    /// The labels of a row whose tokens have these `tags`, or −1 where they start no word, as the last does not.
    pub fn labels_for(config: &TokenHeadConfig, mut tags: Vec<i32>) -> Vec<Label> {
        if config.crf.is_none() {
            return vec![Label::TokenIndices(tags)];
        }
        let boundary = config.labels.len() as i32;
        *tags.last_mut().expect("a row has its special tokens") = boundary;
        let mut last = boundary;
        let previous = tags
            .iter()
            .map(|&tag| if tag < 0 { -1 } else { std::mem::replace(&mut last, tag) })
            .collect();
        vec![Label::TokenIndices(tags), Label::TokenIndices(previous)]
    }
}

impl Head for TokenHead {
    const KIND: &'static str = TOKEN;
    type Config = TokenHeadConfig;

    fn declare(
        config: &TokenHeadConfig,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        let (transform, classifier, transitions) =
            heads::token(config, backbone.prediction_head, backbone.width, schema);
        let dropout = backbone.dropouts.token_head.unwrap_or(backbone.dropout);
        Ok(Self {
            config: config.clone(),
            class_loss: ClassLoss::default(),
            transitions,
            transform,
            classifier,
            dropout,
        })
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        let x = features.get(Feature::SequenceOutput);
        let transformed = self.transform.as_ref().map(|transform| transform.forward(ops, x));
        let x = ops.dropout(transformed.as_ref().unwrap_or(x), self.dropout);
        vec![ops.dense(&x, &self.classifier, Activation::Identity)]
    }
}

impl Objective for TokenHead {
    fn labels(&self) -> Vec<LabelSpec> {
        let names = [TAGS].into_iter().chain(self.config.crf.map(|_| PREVIOUS_TAGS));
        let teacher = self
            .class_loss
            .soft_targets
            .map(|_| SoftTargets::labels(self.config.labels.len(), [true; 2]));
        names
            .map(|name| LabelSpec::index(name).per_token())
            .chain(teacher.into_iter().flatten())
            .collect()
    }

    /// The mean is over words, but a CRF's is over texts.
    fn term_weight(&self, example: &Example) -> f64 {
        match (&example.labels[..], self.config.crf) {
            ([Label::TokenIndices(tags), ..], None) => {
                let tags = tags.iter().filter_map(|&tag| usize::try_from(tag).ok());
                tags.map(|tag| self.class_loss.term_weight(tag, example)).sum()
            }
            _ => 1.0,
        }
    }

    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let (logits, tokens, count) = (
            self.forward(ops, inputs.features())[0].values(),
            ops.tokens(),
            self.classifier.outputs,
        );
        let tags = tokens.presence().select(inputs.label(TAGS), inputs.label(TAGS).constant(-1.0));
        let (own, has_tag) = (&self.class_loss, tags.one_hot(count).to_f32().sum(&[1]));
        let terms = match &self.transitions {
            None => own.with_teacher(inputs, own.cross_entropy(logits, tags), |soft, teacher| {
                soft.divergence(logits, teacher) * has_tag
            }),
            Some(transitions) => {
                let PackedShape { rows, row_length, .. } = tokens.shape();
                let (emissions, transitions) =
                    (logits.reshape(&[rows, row_length, count]), ops.weight(&transitions.weight()));
                crf::negative_log_likelihood(
                    emissions,
                    transitions,
                    tags,
                    inputs.label(PREVIOUS_TAGS),
                )
            }
        };
        let [correct, counted] =
            [logits.predicts(tags), has_tag].map(|it| own.where_labelled(inputs, it));
        Loss::summed(terms).with_accuracy(correct, counted)
    }

    fn rate_factor(&self, variable: &Variable) -> f64 {
        let is_transitions =
            self.transitions.as_ref().is_some_and(|table| table.weight() == *variable);
        self.config.crf.filter(|_| is_transitions).map_or(1.0, |crf| crf.rate_factor)
    }
}
