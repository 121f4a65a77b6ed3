//! An encoder's outputs: choosing them, computing them and padding them.

use diptych_artifact::{DefaultOutput, EncoderConfig};
use diptych_ops::{Forward, Matrix, Ops, TokenBatch};
use ndarray::{Array2, Array3, Array4, ArrayView2, ArrayViewMut3, s};

use crate::Error;
use crate::choices::named_choice;
use crate::network::Network;

named_choice! {
    /// One of an encoder's outputs.
    Output, "output" {
        /// The last layer's vector for each token.
        SequenceOutput = "sequence_output",
        /// The pooler's vector for each row, if the checkpoint has a pooler.
        PooledOutput = "pooled_output",
        /// The model's own embedding of each row.
        Default = "default",
        /// Every layer's vector for each token.
        EncoderOutputs = "encoder_outputs",
    }
}

/// The outputs that were asked for. Reading any other is an error.
#[derive(Clone, Debug, PartialEq)]
pub struct EncoderOutputs {
    sequence: Option<Array3<f32>>,
    pooled: Option<Array2<f32>>,
    default: Option<Array2<f32>>,
    layers: Option<Array4<f32>>,
    has_pooler: bool,
}

impl EncoderOutputs {
    /// The last layer: `[batch, seq_length, hidden]`, with zeros where `input_mask` is 0.
    pub fn sequence_output(&self) -> Result<&Array3<f32>, Error> {
        computed(&self.sequence, Output::SequenceOutput)
    }

    /// The pooler's reading of the first token: `[batch, hidden]`.
    pub fn pooled_output(&self) -> Result<&Array2<f32>, Error> {
        if self.has_pooler {
            computed(&self.pooled, Output::PooledOutput)
        } else {
            Err(Error::NoPooler)
        }
    }

    /// The output `default`: `[batch, hidden]`, pooled as the model's manifest says.
    pub fn default_output(&self) -> Result<&Array2<f32>, Error> {
        computed(&self.default, Output::Default)
    }

    /// Each layer, without the embeddings: `[layers, batch, seq_length, hidden]`, padded with zeros.
    pub fn encoder_outputs(&self) -> Result<&Array4<f32>, Error> {
        computed(&self.layers, Output::EncoderOutputs)
    }

    pub(crate) fn zeros(
        config: &EncoderConfig,
        wanted: &[Output],
        (batch, length): (usize, usize),
    ) -> Result<Self, Error> {
        if wanted.contains(&Output::PooledOutput) && !config.has_pooler {
            return Err(Error::NoPooler);
        }
        let (wants, hidden) = (|output| wanted.contains(&output), config.hidden_size);
        Ok(Self {
            sequence: wants(Output::SequenceOutput).then(|| Array3::zeros((batch, length, hidden))),
            pooled: wants(Output::PooledOutput).then(|| Array2::zeros((batch, hidden))),
            default: wants(Output::Default).then(|| Array2::zeros((batch, hidden))),
            layers: wants(Output::EncoderOutputs)
                .then(|| Array4::zeros((config.num_layers, batch, length, hidden))),
            has_pooler: config.has_pooler,
        })
    }

    /// Stores the results of [`Selection`] for a batch that starts at `first_row`.
    pub(crate) fn fill(&mut self, first_row: usize, batch: &TokenBatch, results: &[Matrix]) {
        let mut results = results.iter().map(view);
        let rows = first_row..first_row + batch.sequence_count();
        for (output, result) in
            [&mut self.pooled, &mut self.default].into_iter().flatten().zip(&mut results)
        {
            output.slice_mut(s![rows.clone(), ..]).assign(&result);
        }
        let pad = |mut output: ArrayViewMut3<'_, f32>, result: &ArrayView2<'_, f32>| {
            for (row, tokens) in rows.clone().zip(batch.sequences()) {
                output.slice_mut(s![row, ..tokens.len(), ..]).assign(&result.slice(s![tokens, ..]));
            }
        };
        let layers: Vec<_> = results.collect();
        if let (Some(output), Some(last)) = (&mut self.sequence, layers.last()) {
            pad(output.view_mut(), last);
        }
        for (output, layer) in
            self.layers.iter_mut().flat_map(|all| all.outer_iter_mut()).zip(&layers)
        {
            pad(output, layer);
        }
    }
}

/// Outputs that another program computed.
#[cfg(feature = "tensorflow")]
impl EncoderOutputs {
    pub(crate) fn none(has_pooler: bool) -> Self {
        Self { sequence: None, pooled: None, default: None, layers: None, has_pooler }
    }

    /// Takes an array whose first axis is the row, and clears its padding. `None` if it has the wrong rank.
    pub(crate) fn set(
        &mut self,
        output: Output,
        values: ndarray::ArrayD<f32>,
        mask: Option<&Array2<i32>>,
    ) -> Option<()> {
        let clear = |mut values: ArrayViewMut3<'_, f32>| {
            let mask = mask.filter(|mask| mask.shape() == &values.shape()[..2]);
            let tokens = values.rows_mut().into_iter().zip(mask.into_iter().flatten());
            tokens.filter(|&(_, &mask)| mask == 0).for_each(|(mut token, _)| token.fill(0.0));
        };
        match output {
            Output::Default => self.default = Some(values.into_dimensionality().ok()?),
            Output::PooledOutput => self.pooled = Some(values.into_dimensionality().ok()?),
            Output::SequenceOutput => {
                clear(self.sequence.insert(values.into_dimensionality().ok()?).view_mut());
            }
            Output::EncoderOutputs => {
                let by_row: Array4<f32> = values.into_dimensionality().ok()?;
                let layers = by_row.permuted_axes([1, 0, 2, 3]).as_standard_layout().into_owned();
                self.layers.insert(layers).outer_iter_mut().for_each(clear);
            }
        }
        Some(())
    }
}

fn computed<T>(value: &Option<T>, output: Output) -> Result<&T, Error> {
    value.as_ref().ok_or(Error::NotComputed { output })
}

fn view(matrix: &Matrix) -> ArrayView2<'_, f32> {
    let shape = (matrix.values.len() / matrix.width, matrix.width);
    ArrayView2::from_shape(shape, &matrix.values).expect("a matrix holds whole rows")
}

/// Computes those wanted of: `pooled_output`, `default`, the earlier layers, and the last layer.
pub(crate) struct Selection<'a> {
    pub network: &'a Network,
    pub wanted: &'a [Output],
}

impl Forward for Selection<'_> {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let wants = |output| self.wanted.contains(&output);
        let default_is_pooled = self.network.config().default_output == DefaultOutput::PooledOutput;
        let is_pooled = |&output: &Output| {
            output == Output::PooledOutput || output == Output::Default && default_is_pooled
        };
        if self.wanted.iter().all(is_pooled) {
            let first = self.network.first_tokens(ops);
            let wanted =
                [Output::PooledOutput, Output::Default].into_iter().filter(|&output| wants(output));
            return wanted.filter_map(|_| self.network.pooler_output(ops, &first)).collect();
        }
        let mut layers = Vec::new();
        let last = self.network.sequence_output(ops, |layer| {
            if wants(Output::EncoderOutputs) {
                layers.push(layer);
            }
        });
        let mut results = Vec::new();
        if wants(Output::PooledOutput) {
            results.extend(self.network.pooled_output(ops, &last));
        }
        if wants(Output::Default) {
            results.extend(self.network.default_output(ops, &last));
        }
        results.append(&mut layers);
        if wants(Output::SequenceOutput) || wants(Output::EncoderOutputs) {
            results.push(last);
        }
        results
    }
}
