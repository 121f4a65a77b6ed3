//! Runs an encoder over a stream of texts, and writes its outputs.

use diptych_data::TextRecords;
use diptych_encoder::{Embedder, EncoderOutputs, Output};
use diptych_pipeline::{Batches, Pipeline};
use diptych_preprocessor::{EncoderInputs, Preprocessor};
use ndarray::{Array2, ArrayView1, Axis};

use crate::batches::at_least_one;
use crate::chunks::{CHUNK_RECORDS, chunk_size};
use crate::column::{Column, Values};
use crate::error::{Error, Result};
use crate::table::TableWriter;

/// The most output values that one batch of records may give.
const BATCH_VALUES: usize = 8 << 20;

impl TableWriter {
    /// Encodes each text or pair and writes a column for each of `outputs`, as `diptych encode` does.
    ///
    /// Rows have the default length of the embedder's preprocessor. A file that keeps the padding of per-token
    /// outputs also gets `input_mask`, unless it is a `.npy` file.
    pub fn write_embeddings(
        self,
        embedder: &Embedder,
        records: TextRecords,
        outputs: &[Output],
        on_progress: impl FnMut(usize),
    ) -> Result<()> {
        let (preprocessor, encoder) = (embedder.preprocessor(), embedder.encoder());
        let vectors = distinct(outputs).map(|output| match output {
            Output::SequenceOutput => preprocessor.default_seq_length(),
            Output::EncoderOutputs => preprocessor.default_seq_length() * encoder.num_layers(),
            _ => 1,
        });
        let values_per_record = vectors.sum::<usize>().max(1) * encoder.hidden_size();
        let most = (BATCH_VALUES / values_per_record).clamp(1, CHUNK_RECORDS);
        let encode = |inputs: &EncoderInputs| encoder.encode_outputs(inputs, outputs);
        self.write_encoded(
            tokenize_ahead(preprocessor, records, most)?,
            outputs,
            encode,
            on_progress,
        )
    }

    /// Like [`write_embeddings`](Self::write_embeddings), for a SavedModel that is run as it is.
    ///
    /// `preprocessor` takes the place of the model's own, for example to give the rows another length.
    #[cfg(feature = "tensorflow")]
    pub fn write_saved_model_outputs(
        mut self,
        model: &diptych_encoder::SavedModel,
        preprocessor: Option<&Preprocessor>,
        records: TextRecords,
        outputs: &[Output],
        mut on_progress: impl FnMut(usize),
    ) -> Result<()> {
        /// The sizes of a SavedModel's outputs are not known beforehand, so its batches are small.
        const BATCH_RECORDS: usize = 32;

        if let Some(preprocessor) = preprocessor.or(model.preprocessor()) {
            let batches = tokenize_ahead(preprocessor, records, BATCH_RECORDS)?;
            let encode = |inputs: &EncoderInputs| model.encode_outputs(inputs, outputs);
            return self.write_encoded(batches, outputs, encode, on_progress);
        }
        crate::chunks::for_each_chunk(records, BATCH_RECORDS, |chunk, first| {
            if chunk.iter().any(|record| record.text_b.is_some()) {
                return Err(Error::UnexpectedPairs);
            }
            let texts = Vec::from_iter(chunk.iter().map(|record| &record.text));
            let encoded = model.encode_texts(&texts, outputs)?;
            self.append_encoded(&encoded, outputs, encoded.input_mask(), first)?;
            on_progress(first + chunk.len());
            Ok(())
        })?;
        self.finish()
    }

    fn write_encoded(
        mut self,
        batches: Batches,
        outputs: &[Output],
        encode: impl Fn(&EncoderInputs) -> Result<EncoderOutputs, diptych_encoder::Error>,
        mut on_progress: impl FnMut(usize),
    ) -> Result<()> {
        for batch in at_least_one(batches) {
            let batch = batch?;
            let (inputs, first) = (batch.inputs(), batch.first_row());
            self.append_encoded(&encode(inputs)?, outputs, Some(inputs.input_mask()), first)?;
            on_progress(first + batch.len());
        }
        self.finish()
    }

    fn append_encoded(
        &mut self,
        encoded: &EncoderOutputs,
        outputs: &[Output],
        mask: Option<&Array2<i32>>,
        first_row: usize,
    ) -> Result<()> {
        let lengths = mask.map(|mask| Vec::from_iter(mask.outer_iter().map(unpadded_length)));
        let columns = distinct(outputs).map(|output| column(encoded, output, lengths.as_deref()));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let is_padded =
            |output: &Output| matches!(output, Output::SequenceOutput | Output::EncoderOutputs);
        if self.destination.format.takes_a_mask() && outputs.iter().any(is_padded) {
            columns.extend(mask.map(|mask| Column::ints("input_mask", mask.view())));
        }
        self.append(self.destination.serialize(&columns, first_row)?)
    }
}

/// Batches of up to `most` records, which are read and tokenized while the one before is encoded.
fn tokenize_ahead(
    preprocessor: &Preprocessor,
    records: TextRecords,
    most: usize,
) -> Result<Batches> {
    // One thread tokenizes far faster than any engine encodes.
    let pipeline = Pipeline::new(preprocessor.clone()).threads(1).eager(true);
    Ok(pipeline.batch_size(chunk_size(&records, most)).records(records)?)
}

/// `outputs` in order, without repeats.
fn distinct(outputs: &[Output]) -> impl Iterator<Item = Output> {
    let is_first = |&(index, output): &(usize, &Output)| !outputs[..index].contains(output);
    outputs.iter().enumerate().filter(is_first).map(|(_, &output)| output)
}

fn unpadded_length(mask: ArrayView1<i32>) -> usize {
    mask.iter().rposition(|&value| value != 0).map_or(0, |last| last + 1)
}

fn column<'a>(
    encoded: &'a EncoderOutputs,
    output: Output,
    lengths: Option<&'a [usize]>,
) -> Result<Column<'a>> {
    let name = output.name();
    let column = match output {
        Output::Default => Column::floats(name, encoded.default_output()?.view()),
        Output::PooledOutput => Column::floats(name, encoded.pooled_output()?.view()),
        Output::SequenceOutput => {
            Column::floats(name, encoded.sequence_output()?.view()).unpadded(Axis(0), lengths)
        }
        Output::EncoderOutputs => {
            let by_record = encoded.encoder_outputs()?.view().permuted_axes([1, 0, 2, 3]);
            Column::floats(name, by_record).unpadded(Axis(1), lengths)
        }
        _ => return Err(Error::UnwritableArray { name: name.into() }),
    };
    match &column.values {
        Values::Floats(values) if values.iter().any(|value| !value.is_finite()) => {
            Err(Error::NotFinite)
        }
        _ => Ok(column),
    }
}
