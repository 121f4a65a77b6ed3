//! Writes a pipeline's batches: an encoder's inputs, and their labels.

use std::num::NonZeroUsize;

use diptych_pipeline::{Batch, Batches, Feature, InOrder};

use crate::column::Column;
use crate::error::{Error, Result};
use crate::table::TableWriter;

impl TableWriter {
    /// Writes `input_word_ids`, `input_mask`, `input_type_ids` and every feature of `batches`, as
    /// `diptych preprocess` does. The rows are serialized and compressed on `threads` threads.
    pub fn write_batches(
        mut self,
        batches: Batches,
        threads: NonZeroUsize,
        mut on_progress: impl FnMut(usize),
    ) -> Result<()> {
        let destination = self.destination.clone();
        let serialize = move |batch: Result<Batch>| -> Result<_> {
            let batch = batch?;
            let pieces = destination.serialize(&columns(&batch)?, batch.first_row())?;
            Ok((pieces, batch.first_row() + batch.len()))
        };
        let results = InOrder::map(at_least_one(batches), threads.get(), threads.get(), serialize)?;
        for result in results {
            let (pieces, done) = result?;
            self.append(pieces)?;
            on_progress(done);
        }
        self.finish()
    }
}

/// An empty input gives one batch of no rows, so that a tensor file still has every array's name and shape.
pub fn at_least_one(mut batches: Batches) -> impl Iterator<Item = Result<Batch>> + Send {
    let first = batches.next().unwrap_or_else(|| batches.empty_batch());
    std::iter::once(first).chain(batches).map(|batch| Ok(batch?))
}

fn columns(batch: &Batch) -> Result<Vec<Column<'_>>> {
    let inputs = batch.inputs();
    let mut columns = vec![
        Column::ints("input_word_ids", inputs.input_word_ids().view()),
        Column::ints("input_mask", inputs.input_mask().view()),
        Column::ints("input_type_ids", inputs.input_type_ids().view()),
    ];
    for (name, feature) in batch.features() {
        columns.push(match feature {
            Feature::Ints(values) => Column::ints(name, values.view()),
            Feature::Floats(values) => Column::floats(name, values.view()),
            Feature::Texts(values) => Column::texts(name, values),
            _ => return Err(Error::UnwritableArray { name: name.into() }),
        });
    }
    Ok(columns)
}
