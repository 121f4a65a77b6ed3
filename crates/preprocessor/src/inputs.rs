//! The tensors that pass from a preprocessor to an encoder.

use std::sync::Arc;

use ndarray::Array2;

use crate::Error;

/// An encoder's three inputs, each of shape `[batch, seq_length]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncoderInputs {
    pub(crate) word_ids: Array2<i32>,
    pub(crate) mask: Array2<i32>,
    pub(crate) type_ids: Array2<i32>,
    pub(crate) dropped_tokens: Vec<usize>,
    pub(crate) fingerprint: Option<Arc<str>>,
}

impl EncoderInputs {
    /// Wraps tensors that were made elsewhere. An encoder cannot then tell whether they suit its vocabulary.
    pub fn from_raw_ids(
        input_word_ids: Array2<i32>,
        input_mask: Array2<i32>,
        input_type_ids: Array2<i32>,
    ) -> Result<Self, Error> {
        let expected = input_word_ids.dim();
        for (name, found) in
            [("input_mask", input_mask.dim()), ("input_type_ids", input_type_ids.dim())]
        {
            if found != expected {
                return Err(Error::UnequalShapes { name, found, expected });
            }
        }
        if let Some(((row, position), &value)) =
            input_mask.indexed_iter().find(|(_, value)| !matches!(value, 0 | 1))
        {
            return Err(Error::InvalidMask { row, position, value });
        }
        Ok(Self {
            word_ids: input_word_ids,
            mask: input_mask,
            type_ids: input_type_ids,
            dropped_tokens: vec![0; expected.0],
            fingerprint: None,
        })
    }

    /// Token ids, with the special tokens and the padding.
    pub fn input_word_ids(&self) -> &Array2<i32> {
        &self.word_ids
    }

    /// 1 on tokens and 0 on padding.
    pub fn input_mask(&self) -> &Array2<i32> {
        &self.mask
    }

    /// The index of each token's segment, or 0 throughout for RoBERTa. Padding has 0.
    pub fn input_type_ids(&self) -> &Array2<i32> {
        &self.type_ids
    }

    /// For each row, how many tokens did not fit.
    pub fn dropped_tokens(&self) -> &[usize] {
        &self.dropped_tokens
    }

    /// The fingerprint of the preprocessor that made these inputs; `None` for raw ids.
    pub fn fingerprint(&self) -> Option<&str> {
        self.fingerprint.as_deref()
    }
}
