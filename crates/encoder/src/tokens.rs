//! Checks rows of ids and gives them positions. No engine checks ids for itself.

use diptych_ops::TokenBatch;
use diptych_preprocessor::EncoderInputs;

use crate::{BackboneSpec, Error};

/// One sequence without padding: its word ids and its type ids.
pub type Row = (Vec<i32>, Vec<i32>);

/// Refuses a sequence that the encoder's tables cannot look up. `row` names it in the error.
pub fn check_row(
    backbone: &BackboneSpec,
    row: usize,
    word_ids: &[i32],
    type_ids: &[i32],
) -> Result<(), Error> {
    if word_ids.len() != type_ids.len() {
        return Err(Error::UnequalRow { row, word_ids: word_ids.len(), type_ids: type_ids.len() });
    }
    if word_ids.is_empty() {
        return Err(Error::EmptyRow { row });
    }
    let (vocab_size, type_count) = (backbone.word_table.rows, backbone.type_count);
    check_length(backbone, word_ids.len())?;
    if let Some((position, id)) = first_outside(word_ids, vocab_size) {
        return Err(Error::WordIdOutOfRange { row, position, id, vocab_size });
    }
    match first_outside(type_ids, type_count) {
        Some((position, id)) if type_count > 0 => {
            Err(Error::TypeIdOutOfRange { row, position, id, type_count })
        }
        _ => Ok(()),
    }
}

/// Appends a sequence whose ids have been checked against the backbone's tables.
pub fn push_row(
    backbone: &BackboneSpec,
    batch: &mut TokenBatch,
    word_ids: &[i32],
    type_ids: &[i32],
) {
    // RoBERTa counts on from its padding id. A literal `<pad>` takes that position and is not counted.
    let padding_id = backbone.first_position as i32 - 1;
    let mut last = padding_id;
    batch.push(word_ids.iter().zip(type_ids).map(|(&word_id, &type_id)| {
        if word_id == padding_id {
            return (word_id, type_id, padding_id);
        }
        last += 1;
        (word_id, type_id, last)
    }));
}

/// Checks every row, and then groups them in order into batches of at most `budget` tokens, or of
/// one longer row.
pub fn batches<'a>(
    backbone: &'a BackboneSpec,
    rows: &'a [(impl AsRef<[i32]>, impl AsRef<[i32]>)],
    budget: usize,
) -> Result<impl Iterator<Item = TokenBatch> + 'a, Error> {
    let rows = rows.iter().map(|(word_ids, type_ids)| (word_ids.as_ref(), type_ids.as_ref()));
    for (row, (word_ids, type_ids)) in rows.clone().enumerate() {
        check_row(backbone, row, word_ids, type_ids)?;
    }
    let mut rows = rows.peekable();
    Ok(std::iter::from_fn(move || {
        let mut batch = TokenBatch::default();
        while let Some((word_ids, type_ids)) = rows.next_if(|(word_ids, _)| {
            batch.token_count() == 0 || batch.token_count() + word_ids.len() <= budget
        }) {
            push_row(backbone, &mut batch, word_ids, type_ids);
        }
        (batch.token_count() > 0).then_some(batch)
    }))
}

/// Strips the padding, which must follow each row's tokens. Families disagree on the positions that
/// follow a gap, and the pooler would read padding that came first.
pub fn unpadded_rows(backbone: &BackboneSpec, inputs: &EncoderInputs) -> Result<Vec<Row>, Error> {
    check_length(backbone, inputs.input_mask().ncols())?;
    let masks = inputs.input_mask().outer_iter().enumerate();
    masks
        .map(|(row, mask)| {
            let length = mask.iter().take_while(|&&kept| kept == 1).count();
            if let Some(gap) = mask.iter().skip(length).position(|&kept| kept == 1) {
                return Err(Error::PaddingBeforeToken { row, position: length + gap });
            }
            let [word_ids, type_ids] = [inputs.input_word_ids(), inputs.input_type_ids()]
                .map(|ids| ids.row(row).iter().take(length).copied().collect());
            Ok((word_ids, type_ids))
        })
        .collect()
}

/// Refuses a length beyond the position table.
pub(crate) fn check_length(backbone: &BackboneSpec, length: usize) -> Result<(), Error> {
    let limit = backbone.max_seq_length;
    if length > limit { Err(Error::TooLong { length, limit }) } else { Ok(()) }
}

fn first_outside(ids: &[i32], table_rows: usize) -> Option<(usize, i32)> {
    let is_inside = |id: i32| usize::try_from(id).is_ok_and(|id| id < table_rows);
    ids.iter().copied().enumerate().find(|&(_, id)| !is_inside(id))
}
