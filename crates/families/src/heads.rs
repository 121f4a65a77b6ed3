//! The layers of the heads that Diptych brings. The heads and the importer both declare them here.
//!
//! `width` is that of the encoder's output.

use diptych_artifact::{
    Activation, MaskedLmConfig, SequenceHeadConfig, SequenceInput, TokenHeadConfig,
};
use diptych_ops::{Dense, Norm, Schema, Table};

/// The dense layer that gives each token a start logit and an end logit.
pub fn span(width: usize, schema: &mut Schema) -> Dense {
    schema.dense("span", width, 2)
}

/// A sequence head's own first layer with its activation, unless it reads the pooler, and its classifier.
pub fn sequence(
    config: &SequenceHeadConfig,
    width: usize,
    schema: &mut Schema,
) -> (Option<(Dense, Activation)>, Dense) {
    let transform = match config.input {
        SequenceInput::PooledOutput => None,
        SequenceInput::FirstToken { activation } => {
            Some((schema.dense("transform", width, width), activation))
        }
    };
    (transform, schema.dense("classifier", width, config.logit_count()))
}

/// A token head's classifier, and the transition scores of its CRF if it has one.
pub fn token(
    config: &TokenHeadConfig,
    width: usize,
    schema: &mut Schema,
) -> (Dense, Option<Table>) {
    let tags = config.labels.len();
    let classifier = schema.dense("classifier", width, tags);
    (classifier, config.crf.map(|_| schema.table("transitions", tags + 1, tags + 1)))
}

/// A masked-LM head's dense layer, its norm, and its decoder, which is tied to `word_table`.
pub fn masked_lm(
    config: &MaskedLmConfig,
    width: usize,
    word_table: &Table,
    schema: &mut Schema,
) -> (Dense, Norm, Dense) {
    (
        schema.dense("transform", width, word_table.width),
        schema.norm("norm", word_table.width, config.norm_epsilon),
        schema.tied_dense("decoder", word_table),
    )
}
