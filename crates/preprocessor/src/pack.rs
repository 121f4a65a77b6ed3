//! Truncates, joins and pads a batch of segments.

use std::borrow::Borrow;
use std::sync::Arc;

use diptych_artifact::preprocessor::PreprocessorConfig;
use ndarray::{Array2, aview1, s};

use crate::truncate::kept_lengths;
use crate::{EncoderInputs, Error, PackedRow, RowLayout, Tokenized};

pub(crate) fn pack(
    config: &PreprocessorConfig,
    fingerprint: &Arc<str>,
    segments: &[Tokenized],
    seq_length: usize,
) -> Result<EncoderInputs, Error> {
    let batch = segments.first().ok_or(Error::NoSegments)?.len();
    let budget = budget(config, segments.len(), seq_length)?;
    let layout = RowLayout::new(config)?;
    for (index, segment) in segments.iter().enumerate() {
        check_segment(index, segment, batch, fingerprint, config.vocab_size)?;
    }

    let rows = (0..batch).map(|row| {
        let ids = Vec::from_iter(segments.iter().map(|segment| segment[row].ids()));
        pack_row(config, layout, &ids, budget)
    });
    pad(config, fingerprint, rows, seq_length)
}

/// Stacks rows of at most `seq_length` tokens. Each comes with the number of tokens that it lost.
pub(crate) fn pad(
    config: &PreprocessorConfig,
    fingerprint: &Arc<str>,
    rows: impl ExactSizeIterator<Item = (impl Borrow<PackedRow>, usize)>,
    seq_length: usize,
) -> Result<EncoderInputs, Error> {
    let padding = config
        .special_ids
        .padding
        .ok_or(Error::MissingSpecialToken { role: "padding", setting: "pad_token" })?;
    let shape = (rows.len(), seq_length);
    let mut inputs = EncoderInputs {
        word_ids: Array2::from_elem(shape, padding),
        mask: Array2::zeros(shape),
        type_ids: Array2::zeros(shape),
        dropped_tokens: Vec::with_capacity(rows.len()),
        fingerprint: Some(fingerprint.clone()),
    };
    for (row, (packed, dropped)) in rows.enumerate() {
        let packed = packed.borrow();
        let tokens = s![row, ..packed.word_ids.len()];
        inputs.word_ids.slice_mut(tokens).assign(&aview1(&packed.word_ids));
        inputs.type_ids.slice_mut(tokens).assign(&aview1(&packed.type_ids));
        inputs.mask.slice_mut(tokens).fill(1);
        inputs.dropped_tokens.push(dropped);
    }
    Ok(inputs)
}

/// The room that a row of `seq_length` leaves for the tokens of `segments` segments.
pub(crate) fn budget(
    config: &PreprocessorConfig,
    segments: usize,
    seq_length: usize,
) -> Result<usize, Error> {
    if seq_length > config.max_seq_length {
        return Err(Error::SeqLengthTooLong { seq_length, maximum: config.max_seq_length });
    }
    let minimum = RowLayout::new(config)?.special_token_count(segments);
    seq_length.checked_sub(minimum).ok_or(Error::SeqLengthTooShort { seq_length, minimum })
}

fn check_segment(
    index: usize,
    segment: &Tokenized,
    batch: usize,
    fingerprint: &str,
    vocab_size: usize,
) -> Result<(), Error> {
    if segment.len() != batch {
        return Err(Error::UnequalBatches {
            segment: index,
            found: segment.len(),
            expected: batch,
        });
    }
    if segment.fingerprint.as_deref().is_some_and(|origin| origin != fingerprint) {
        return Err(Error::ForeignSegment { segment: index });
    }
    for (row, text) in segment.iter().enumerate() {
        if let Some(&id) =
            text.ids().iter().find(|&&id| !usize::try_from(id).is_ok_and(|id| id < vocab_size))
        {
            return Err(Error::IdOutOfRange { segment: index, row, id, vocab_size });
        }
    }
    Ok(())
}

/// One row with at most `budget` of the segments' tokens, and the number that did not fit.
pub(crate) fn pack_row(
    config: &PreprocessorConfig,
    layout: RowLayout,
    segments: &[&[i32]],
    budget: usize,
) -> (PackedRow, usize) {
    let lengths = Vec::from_iter(segments.iter().map(|ids| ids.len()));
    let kept = kept_lengths(config.truncator, &lengths, budget);
    let prefixes = Vec::from_iter(segments.iter().zip(&kept).map(|(ids, &kept)| &ids[..kept]));
    (layout.lay_out(&prefixes), lengths.iter().sum::<usize>() - kept.iter().sum::<usize>())
}
