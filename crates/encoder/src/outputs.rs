//! An encoder's outputs: choosing them, computing them and padding them.

use diptych_ops::{Matrix, Ops, TokenBatch};
use ndarray::{Array2, Array3, Array4, ArrayView2, ArrayViewMut3, s};

use crate::model::Readout;
use crate::network::Network;
use crate::{BackboneSpec, Error, Feature, Features, Output};

/// The outputs of an encoder that were asked for. Reading any other is an error.
#[derive(Clone, Debug)]
pub struct EncoderOutputs {
    sequence: Option<Array3<f32>>,
    pooled: Option<Array2<f32>>,
    default: Option<Array2<f32>>,
    layers: Option<Array4<f32>>,
    has_pooler: bool,
    mask: Option<Array2<i32>>,
}

/// Compares the outputs alone, and not the mask.
impl PartialEq for EncoderOutputs {
    fn eq(&self, other: &Self) -> bool {
        (&self.sequence, &self.pooled, &self.default, &self.layers, self.has_pooler)
            == (&other.sequence, &other.pooled, &other.default, &other.layers, other.has_pooler)
    }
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

    /// The `input_mask` of the rows. Only a SavedModel that does its own preprocessing has none.
    pub fn input_mask(&self) -> Option<&Array2<i32>> {
        self.mask.as_ref()
    }

    pub(crate) fn zeros(
        backbone: &BackboneSpec,
        wanted: &[Output],
        mask: &Array2<i32>,
    ) -> Result<Self, Error> {
        check_offered(backbone, wanted)?;
        let (batch, length) = mask.dim();
        let (wants, hidden) = (|output| wanted.contains(&output), backbone.width);
        Ok(Self {
            sequence: wants(Output::SequenceOutput).then(|| Array3::zeros((batch, length, hidden))),
            pooled: wants(Output::PooledOutput).then(|| Array2::zeros((batch, hidden))),
            default: wants(Output::Default)
                .then(|| Array2::zeros((batch, backbone.shape_of(Feature::Default).width))),
            layers: wants(Output::EncoderOutputs)
                .then(|| Array4::zeros((backbone.num_layers, batch, length, hidden))),
            has_pooler: backbone.offers(Output::PooledOutput),
            mask: mask.clone().into(),
        })
    }

    /// Keeps the first `dimensions` numbers of each row of `default`.
    pub(crate) fn truncate_default(&mut self, dimensions: usize) {
        if let Some(default) = self.default.as_mut().filter(|all| all.ncols() > dimensions) {
            *default = default.slice(s![.., ..dimensions]).to_owned();
        }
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
    pub(crate) fn none(has_pooler: bool, mask: Option<Array2<i32>>) -> Self {
        Self { sequence: None, pooled: None, default: None, layers: None, has_pooler, mask }
    }

    /// Takes an array whose first axis is the row, and clears its padding. `None` if it has the wrong rank.
    pub(crate) fn set(&mut self, output: Output, values: ndarray::ArrayD<f32>) -> Option<()> {
        let mask = self.mask.as_ref();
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

/// Refuses an output that `backbone` does not compute.
pub(crate) fn check_offered(backbone: &BackboneSpec, wanted: &[Output]) -> Result<(), Error> {
    match wanted.iter().find(|&&output| !backbone.offers(output)) {
        Some(Output::PooledOutput) => Err(Error::NoPooler),
        Some(&output) => Err(Error::MissingOutput { output, offered: backbone.offered() }),
        None => Ok(()),
    }
}

fn computed<T>(value: &Option<T>, output: Output) -> Result<&T, Error> {
    value.as_ref().ok_or(Error::NotComputed { output })
}

fn view(matrix: &Matrix) -> ArrayView2<'_, f32> {
    let shape = (matrix.values.len() / matrix.width, matrix.width);
    ArrayView2::from_shape(shape, &matrix.values).expect("a matrix holds whole rows")
}

/// Reads the wanted outputs in this order: `pooled_output`, `default`, the earlier layers, and the last layer.
pub(crate) struct Selection<'a> {
    pub wanted: &'a [Output],
    /// The network and a number of tokens, if pooling for `default` is to skip that many.
    pub skipping: Option<(&'a Network, usize)>,
}

impl Selection<'_> {
    /// The results of a pass that reads no earlier layers, in the order of `wanted`.
    pub fn in_wanted_order(&self, results: Vec<Matrix>) -> Vec<Matrix> {
        let mut results = Features::from_iter(self.results().zip(results));
        let result = |(index, output): (usize, &Output)| {
            let is_wanted_again = self.wanted[index + 1..].contains(output);
            let result = match is_wanted_again {
                true => results.find(output.feature()).cloned(),
                false => results.take(output.feature()),
            };
            result.expect("a pass gives each output that is wanted")
        };
        self.wanted.iter().enumerate().map(result).collect()
    }

    fn results(&self) -> impl Iterator<Item = Feature> {
        let is_wanted =
            |&feature: &Feature| self.wanted.iter().any(|output| output.feature() == feature);
        [Feature::PooledOutput, Feature::Default, Feature::SequenceOutput]
            .into_iter()
            .filter(is_wanted)
    }
}

impl Readout for Selection<'_> {
    fn key(&self) -> String {
        let skipped = self.skipping.map(|(_, skipped)| skipped);
        format!("{:?}", (Vec::from_iter(self.results()), self.reads_layers(), skipped))
    }

    fn features(&self) -> Vec<Feature> {
        let source = |feature| match feature {
            Feature::Default if self.skipping.is_some() => Feature::SequenceOutput,
            _ => feature,
        };
        self.results().map(source).collect()
    }

    fn reads_layers(&self) -> bool {
        self.wanted.contains(&Output::EncoderOutputs)
    }

    fn read<O: Ops>(
        &self,
        ops: &mut O,
        mut features: Features<O::Tensor>,
        mut layers: Vec<O::Tensor>,
    ) -> Vec<O::Tensor> {
        let mut results = Vec::new();
        for feature in self.results() {
            if feature == Feature::SequenceOutput {
                results.append(&mut layers);
            }
            let result = match self.skipping {
                Some((network, skipped)) if feature == Feature::Default => {
                    network.default_output(ops, features.get(Feature::SequenceOutput), skipped)
                }
                _ => features.take(feature),
            };
            results.push(result.expect("a backbone computes the features wanted"));
        }
        results
    }
}
