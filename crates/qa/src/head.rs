use diptych_artifact::Signature;
use diptych_artifact::layout::SPAN;
use diptych_encoder::{BackboneSpec, Feature, Features, Head};
use diptych_ops::{Activation, Dense, Matrix, Ops, Schema};

use crate::decoder::RowLogits;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::windowing::Row;

/// One dense layer that gives each token a start logit and an end logit: `[T, H]` to `[T, 2]`.
#[derive(Clone, Debug)]
pub struct SpanHead {
    span: Dense,
    pub(crate) settings: Settings,
}

impl SpanHead {
    /// Splits the head's output for `rows`, laid end to end, into each row's logits.
    pub fn split(output: &Matrix, rows: &[Row]) -> Result<Vec<RowLogits>> {
        let (mut pairs, _) = output.values.as_chunks::<2>();
        let split_row = |row: &Row| {
            let (needed, found) = (row.word_ids.len(), pairs.len());
            let own = pairs.split_off(..needed).ok_or(Error::TooFewLogits { needed, found })?;
            let (start, end) = own.iter().map(|&[start, end]| (start, end)).unzip();
            Ok(RowLogits { start, end })
        };
        rows.iter().map(split_row).collect()
    }
}

impl Head for SpanHead {
    const KIND: &'static str = SPAN;
    type Config = Settings;

    fn declare(
        settings: &Settings,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String> {
        Ok(Self { span: schema.dense("span", backbone.width, 2), settings: *settings })
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![ops.dense(features.get(Feature::SequenceOutput), &self.span, Activation::Identity)]
    }

    fn signature(&self) -> Option<Signature> {
        Some(Signature::span_head(self.span.inputs))
    }
}
