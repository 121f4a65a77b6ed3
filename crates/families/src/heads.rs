//! The layers of the heads that Diptych brings. The heads and the importer both declare them here.
//!
//! `width` is that of the encoder's output, and `first` is the encoder's prediction head, if its family has one.

use diptych_artifact::{
    Activation, MaskedLmConfig, PredictionHead, SequenceHeadConfig, SequenceInput, TokenHeadConfig,
};
use diptych_ops::{Dense, Norm, Ops, Schema, Table};

use crate::declare::{dense, norm_with};

const TRANSFORM: &str = "transform";
const NORM: &str = "norm";

/// A head's first dense layer, its activation, and the norm that may follow.
#[derive(Clone, Debug)]
pub struct Transform {
    dense: Dense,
    activation: Activation,
    norm: Option<Norm>,
}

impl Transform {
    /// A dense layer with no norm.
    pub fn new(dense: Dense, activation: Activation) -> Self {
        Self { dense, activation, norm: None }
    }

    fn declare(head: PredictionHead, [inputs, outputs]: [usize; 2], schema: &mut Schema) -> Self {
        Self {
            dense: dense(schema, TRANSFORM, [inputs, outputs], head.dense_bias),
            activation: head.activation,
            norm: Some(norm_with(schema, NORM, outputs, head.norm_epsilon, head.norm_bias)),
        }
    }

    /// Transforms each row.
    pub fn forward<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let x = ops.dense(x, &self.dense, self.activation);
        match &self.norm {
            Some(norm) => ops.norm(x, norm),
            None => x,
        }
    }

    /// Whether the variable of a head that is saved under this `name` is one of its transform's.
    pub fn owns(name: &str) -> bool {
        name.split_once('.').is_some_and(|(layer, _)| [TRANSFORM, NORM].contains(&layer))
    }
}

/// A span head's transform, and the dense layer that gives each token a start logit and an end logit.
pub fn span(
    first: Option<PredictionHead>,
    width: usize,
    schema: &mut Schema,
) -> (Option<Transform>, Dense) {
    let transform = first.map(|head| Transform::declare(head, [width, width], schema));
    (transform, schema.dense("span", width, 2))
}

/// A sequence head's own first layers, unless it reads the pooler, and its classifier.
pub fn sequence(
    config: &SequenceHeadConfig,
    first: Option<PredictionHead>,
    width: usize,
    schema: &mut Schema,
) -> (Option<Transform>, Dense) {
    let transform = match config.input {
        SequenceInput::PooledOutput => None,
        SequenceInput::FirstToken { activation } => {
            Some(Transform::new(schema.dense(TRANSFORM, width, width), activation))
        }
        SequenceInput::PredictionHead { .. } => {
            first.map(|head| Transform::declare(head, [width, width], schema))
        }
    };
    (transform, schema.dense("classifier", width, config.logit_count()))
}

/// A token head's transform, its classifier, and the transition scores of its CRF if it has one.
pub fn token(
    config: &TokenHeadConfig,
    first: Option<PredictionHead>,
    width: usize,
    schema: &mut Schema,
) -> (Option<Transform>, Dense, Option<Table>) {
    let tags = config.labels.len();
    let transform = first.map(|head| Transform::declare(head, [width, width], schema));
    let classifier = schema.dense("classifier", width, tags);
    (transform, classifier, config.crf.map(|_| schema.table("transitions", tags + 1, tags + 1)))
}

/// A masked-LM head's transform, and its decoder, which is tied to `word_table`.
pub fn masked_lm(
    config: &MaskedLmConfig,
    first: Option<PredictionHead>,
    width: usize,
    word_table: &Table,
    schema: &mut Schema,
) -> (Transform, Dense) {
    let head = PredictionHead {
        activation: config.activation,
        norm_epsilon: config.norm_epsilon,
        ..first.unwrap_or(PredictionHead::BERT)
    };
    let transform = Transform::declare(head, [width, word_table.width], schema);
    let decoder = match head.decoder_bias {
        true => schema.tied_dense("decoder", word_table),
        false => schema.tied_dense_without_bias("decoder", word_table),
    };
    (transform, decoder)
}
