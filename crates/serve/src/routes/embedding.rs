//! Embeddings, for every route that gives them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::inputs::{Packer, Sequence, Truncation};
use crate::call::{Call, empty};
use crate::embeddings::Prompted;
use crate::model::Model;
use crate::readout::{Outputs, ReadoutId, Row};
use crate::refusal::{Cause, Refusal, Result};
use crate::work::Work;

/// A vector whose length is this close to 1 was normalized by its model. Dividing again would only change its last bits.
const UNIT_TOLERANCE: f64 = 1e-5;

/// How texts become rows.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Reading {
    /// The name of a prompt that the model saves, such as `query`.
    pub prompt_name: Option<String>,
    #[serde(flatten)]
    pub truncation: Truncation,
}

impl Reading {
    /// A row for each of `sequences`, the list called `field`. `readout` chooses what the network gives for them.
    pub fn rows(
        &self,
        call: &Call<'_>,
        model: &Model,
        (field, sequences): (&str, &[Sequence]),
        readout: impl Fn(&Prompted) -> Option<ReadoutId>,
    ) -> Result<Vec<Row>> {
        call.check_inputs(field, sequences.len())?;
        let embeddings = &model.served_encoder()?.embeddings;
        let prompted = embeddings.prompted(self.prompt_name.as_deref())?;
        let readout = |prompted| {
            let problem =
                format_args!("the backbone of {} does not compute this output", model.name);
            readout(prompted)
                .ok_or_else(|| Refusal::new(Cause::WrongModel, problem, "use its heads"))
        };
        let preprocessor = prompted.embedder.preprocessor();
        let length = preprocessor.default_seq_length();
        let packer = Packer::new(call, preprocessor, length, self.truncation);
        let row = |(index, sequence): (usize, &Sequence)| {
            let place =
                || if sequences.len() > 1 { format!("{field}[{index}]") } else { field.into() };
            match sequence {
                Sequence::Text(text) => {
                    call.check_text(text, place)?;
                    Ok(Row::new(readout(prompted)?, packer.row(&[text], place)?))
                }
                Sequence::Ids(_) if self.prompt_name.is_some() => Err(Refusal::invalid(
                    "a prompt cannot go before token ids",
                    "send texts, or leave `prompt_name` out",
                )),
                Sequence::Ids(ids) if ids.is_empty() => Err(empty(&place())),
                Sequence::Ids(ids) => {
                    let ids = packer.cut(ids, length, place)?;
                    Ok(Row::from_ids(readout(&embeddings.bare)?, ids.to_vec(), vec![0; ids.len()]))
                }
            }
        };
        sequences.iter().enumerate().map(row).collect()
    }

    /// The model's own embedding of each of `sequences`, cut to `dimensions`.
    pub fn embed(
        &self,
        call: &Call<'_>,
        model: &Arc<Model>,
        sequences: (&str, &[Sequence]),
        dimensions: Option<usize>,
    ) -> Result<Work<Vec<Vec<f32>>>> {
        let embedder = &model.served_encoder()?.embeddings.usual.embedder;
        let dimensions = match dimensions {
            Some(dimensions) => embedder.clone().with_dimensions(dimensions)?.dimensions(),
            None => embedder.dimensions(),
        };
        let rows = self.rows(call, model, sequences, |prompted| prompted.default_output)?;
        embedder.warn_if_untrained();
        let vector = move |mut outputs: Outputs| {
            let mut values = outputs.swap_remove(0).values;
            values.truncate(dimensions);
            values
        };
        Ok(Work::new(model, rows, move |outputs| Ok(outputs.into_iter().map(vector).collect())))
    }
}

/// The `vectors`, each scaled to unit length. A vector of zeros stays as it is.
pub(super) fn normalized(mut vectors: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
    for vector in &mut vectors {
        let length = dot(vector, vector).sqrt();
        if length > 0.0 && (length - 1.0).abs() > UNIT_TOLERANCE {
            vector.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
        }
    }
    vectors
}

/// It is 0 if either vector is all zeros.
pub(super) fn cosine(a: &[f32], b: &[f32]) -> f32 {
    (dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::MIN_POSITIVE)) as f32
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
