//! One way through a model's network: the encoder, and then a head or some of the encoder's own outputs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use diptych_ops::{Matrix, Shape};
use diptych_preprocessor::PackedRow;

use crate::limits::MAX_ROW_VALUES;
use crate::refusal::{Cause, Refusal, Result};

/// A pass whose outputs are wider than this for each token, as a masked LM's are, takes few tokens.
const WIDE_OUTPUT: usize = 8192;
const WIDE_PASS_TOKENS: usize = 512;

/// The index of a readout in its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReadoutId(pub usize);

/// One sequence for the network, without padding.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub readout: ReadoutId,
    pub word_ids: Vec<i32>,
    pub type_ids: Vec<i32>,
    /// If this is set, an output that has a vector for each token keeps only those at these positions.
    pub places: Option<Vec<usize>>,
}

impl Row {
    pub fn new(readout: ReadoutId, row: PackedRow) -> Self {
        Self::from_ids(readout, row.word_ids, row.type_ids)
    }

    pub fn from_ids(readout: ReadoutId, word_ids: Vec<i32>, type_ids: Vec<i32>) -> Self {
        Self { readout, word_ids, type_ids, places: None }
    }

    /// A row that every encoder can look up.
    pub fn blank(readout: ReadoutId, length: usize) -> Self {
        Self::from_ids(readout, vec![0; length], vec![0; length])
    }

    pub fn len(&self) -> usize {
        self.word_ids.len()
    }
}

/// A row's part of each output of its readout. A matrix has one vector, or one for each token or place.
pub(crate) type Outputs = Vec<Matrix>;

/// Runs the network on rows of word ids and type ids.
pub(crate) type Network =
    Box<dyn Fn(&[(&[i32], &[i32])]) -> Result<Vec<Matrix>, diptych_encoder::Error> + Send + Sync>;

pub(crate) struct Readout {
    network: Network,
    pub shapes: Vec<Shape>,
    /// The most tokens in a pass, unless it has one longer row.
    pub token_budget: usize,
}

impl Readout {
    /// Learns the shapes of the outputs from a pass over two tokens.
    pub fn new(network: Network, token_budget: usize) -> Result<Self, diptych_encoder::Error> {
        let shape = |Matrix { width, values }: &Matrix| Shape {
            per_token: values.len() > *width,
            width: *width,
        };
        let shapes = Vec::from_iter(network(&[(&[0, 0], &[0, 0])])?.iter().map(shape));
        let is_wide = shapes.iter().any(|shape| shape.per_token && shape.width > WIDE_OUTPUT);
        let token_budget = if is_wide { token_budget.min(WIDE_PASS_TOKENS) } else { token_budget };
        Ok(Self { network, shapes, token_budget })
    }

    /// Runs blank rows of these `lengths`, so that an engine compiles their shape.
    pub fn warm_up(&self, lengths: &[usize]) -> Result<(), diptych_encoder::Error> {
        // No pass of this readout is padded to more than twice its budget. A masked LM's logits would take gigabytes.
        if lengths.len() > 1 && lengths.iter().sum::<usize>() > 2 * self.token_budget {
            return Ok(());
        }
        let lengths =
            Vec::from_iter(lengths.iter().map(|&length| length.min(self.max_row_length())));
        let blank = vec![0; lengths.iter().copied().max().unwrap_or(0)];
        let rows = lengths.iter().map(|&length| (&blank[..length], &blank[..length]));
        (self.network)(&Vec::from_iter(rows)).map(drop)
    }

    /// The most tokens in a row whose outputs fit in memory.
    pub fn max_row_length(&self) -> usize {
        let widths = self.shapes.iter().filter(|shape| shape.per_token).map(|shape| shape.width);
        MAX_ROW_VALUES / widths.sum::<usize>().max(1)
    }

    /// The numbers that are kept of this `row`'s outputs.
    pub fn output_values(&self, row: &Row) -> usize {
        let vectors = row.places.as_ref().map_or(row.len(), Vec::len);
        self.shapes
            .iter()
            .map(|shape| shape.width * if shape.per_token { vectors } else { 1 })
            .sum()
    }

    /// Runs `rows` as one pass. The outer error is that of the pass, and an inner one is that of its row alone.
    pub fn run(&self, rows: &[&Row]) -> Result<Vec<Result<Outputs>>> {
        catching_panics(|| {
            let ids = Vec::from_iter(rows.iter().map(|row| (&row.word_ids[..], &row.type_ids[..])));
            let outputs = (self.network)(&ids).map_err(|error| {
                log::warn!("a pass of the network failed: {error}");
                Refusal::failed(error.reason())
            })?;
            let mut first_token = 0;
            let of_row = |(index, row): (usize, &&Row)| {
                first_token += row.len();
                self.part(&outputs, row, index, first_token - row.len())
            };
            Ok(rows.iter().enumerate().map(of_row).collect())
        })
    }

    fn part(&self, all: &[Matrix], row: &Row, index: usize, first_token: usize) -> Result<Outputs> {
        let part = |(Matrix { width, values }, shape): (&Matrix, &Shape)| {
            let vectors = |first: usize, count: usize| &values[first * width..][..count * width];
            let values = match &row.places {
                _ if !shape.per_token => vectors(index, 1).to_vec(),
                None => vectors(first_token, row.len()).to_vec(),
                Some(places) => places
                    .iter()
                    .flat_map(|place| vectors(first_token + place, 1))
                    .copied()
                    .collect(),
            };
            if values.iter().all(|value| value.is_finite()) {
                return Ok(Matrix { width: *width, values });
            }
            let remedy = "its weights may be damaged, or need the precision f32";
            Err(Refusal::new(Cause::Backend, "the model gave a number that is not finite", remedy))
        };
        all.iter().zip(&self.shapes).map(part).collect()
    }
}

/// A custom backbone may panic, and that must cost only the request.
pub(crate) fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Refusal::failed("the server panicked on this request")))
}
