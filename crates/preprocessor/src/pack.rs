//! Truncates, joins and pads a batch of segments.
//!
//! The free functions serve Diptych's other crates. They are not methods, so that the facade does not export them.

use std::borrow::{Borrow, Cow};

use ndarray::{Array2, aview1, s};

use crate::truncate::kept_lengths;
use crate::{EncoderInputs, Error, PackedRow, Preprocessor, RowLayout, Tokenized};

impl Preprocessor {
    /// Changes the length that [`preprocess`](Self::preprocess) packs to.
    pub fn with_seq_length(mut self, seq_length: usize) -> Result<Self, Error> {
        budget(&self, 1, seq_length)?;
        self.config.default_seq_length = seq_length;
        Ok(self)
    }

    /// Tokenizes each text and packs it as one segment, at the default length.
    pub fn preprocess(&self, texts: &[impl AsRef<str>]) -> Result<EncoderInputs, Error> {
        let texts = Vec::from_iter(texts.iter().map(|text| prompted(self, text.as_ref())));
        self.bert_pack_inputs(&[self.tokenize(&texts)?], self.config.default_seq_length)
    }

    /// Joins the segments of each row with the special tokens, and truncates or pads the row to `seq_length`.
    /// [`EncoderInputs::dropped_tokens`] tells what did not fit.
    pub fn bert_pack_inputs(
        &self,
        segments: &[Tokenized],
        seq_length: usize,
    ) -> Result<EncoderInputs, Error> {
        let batch = segments.first().ok_or(Error::NoSegments)?.len();
        let (budget, layout) = (budget(self, segments.len(), seq_length)?, row_layout(self)?);
        for (index, segment) in segments.iter().enumerate() {
            check_segment(self, index, segment, batch)?;
        }
        let rows = (0..batch).map(|row| {
            let ids = Vec::from_iter(segments.iter().map(|segment| segment[row].ids()));
            truncate_and_join(self, layout, &ids, budget)
        });
        pad_rows(self, rows, seq_length)
    }
}

/// How `preprocessor` joins segments into a row, without truncation or padding.
pub fn row_layout(preprocessor: &Preprocessor) -> Result<RowLayout, Error> {
    RowLayout::new(&preprocessor.config)
}

/// A copy of `preprocessor` that puts `prompt` before the first text of each row.
pub fn with_prompt(preprocessor: &Preprocessor, prompt: &str) -> Preprocessor {
    let mut copy = preprocessor.clone();
    copy.prompt = Some(prompt.into());
    copy
}

/// A copy of `preprocessor` that drops the start of a text that is too long if `is_left`, and otherwise its end.
pub fn truncating_left(preprocessor: &Preprocessor, is_left: bool) -> Preprocessor {
    let mut copy = preprocessor.clone();
    copy.config.truncates_left = is_left;
    copy
}

/// The prompt that was chosen for `preprocessor`, if one was. It may be empty.
pub fn prompt_of(preprocessor: &Preprocessor) -> Option<&str> {
    preprocessor.prompt.as_deref()
}

/// The first `text` of a row, after the prompt.
pub fn prompted<'t>(preprocessor: &Preprocessor, text: &'t str) -> Cow<'t, str> {
    match prompt_of(preprocessor) {
        None | Some("") => text.into(),
        Some(prompt) => [prompt, text].concat().into(),
    }
}

/// One row without padding, and the number of tokens that did not fit `seq_length`.
pub fn pack_row(
    preprocessor: &Preprocessor,
    segments: &[&[i32]],
    seq_length: usize,
) -> Result<(PackedRow, usize), Error> {
    let budget = budget(preprocessor, segments.len(), seq_length)?;
    Ok(truncate_and_join(preprocessor, row_layout(preprocessor)?, segments, budget))
}

/// Pads and stacks rows of at most `seq_length` ids. Each comes with the number of tokens that it lost.
pub fn pad_rows(
    preprocessor: &Preprocessor,
    rows: impl ExactSizeIterator<Item = (impl Borrow<PackedRow>, usize)>,
    seq_length: usize,
) -> Result<EncoderInputs, Error> {
    let padding = preprocessor
        .config
        .special_ids
        .padding
        .ok_or(Error::MissingSpecialToken { role: "padding", setting: "pad_token" })?;
    let shape = (rows.len(), seq_length);
    let mut inputs = EncoderInputs {
        word_ids: Array2::from_elem(shape, padding),
        mask: Array2::zeros(shape),
        type_ids: Array2::zeros(shape),
        dropped_tokens: Vec::with_capacity(rows.len()),
        fingerprint: Some(preprocessor.fingerprint.clone()),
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

/// [`pad_rows`] to the longest of the rows, for outputs whose shape does not depend on the length.
pub fn pad_to_longest(
    preprocessor: &Preprocessor,
    rows: Vec<(PackedRow, usize)>,
) -> Result<EncoderInputs, Error> {
    let longest = rows.iter().map(|(row, _)| row.word_ids.len()).max().unwrap_or(0);
    pad_rows(preprocessor, rows.into_iter(), longest)
}

/// The room that a row of `seq_length` leaves for the tokens of `segments` segments.
fn budget(preprocessor: &Preprocessor, segments: usize, seq_length: usize) -> Result<usize, Error> {
    let maximum = preprocessor.max_seq_length();
    if seq_length > maximum {
        return Err(Error::SeqLengthTooLong { seq_length, maximum });
    }
    let minimum = row_layout(preprocessor)?.special_token_count(segments);
    seq_length.checked_sub(minimum).ok_or(Error::SeqLengthTooShort { seq_length, minimum })
}

fn check_segment(
    preprocessor: &Preprocessor,
    index: usize,
    segment: &Tokenized,
    batch: usize,
) -> Result<(), Error> {
    let vocab_size = preprocessor.config.vocab_size;
    if segment.len() != batch {
        return Err(Error::UnequalBatches {
            segment: index,
            found: segment.len(),
            expected: batch,
        });
    }
    if segment.fingerprint.as_deref().is_some_and(|origin| origin != preprocessor.fingerprint()) {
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
fn truncate_and_join(
    preprocessor: &Preprocessor,
    layout: RowLayout,
    segments: &[&[i32]],
    budget: usize,
) -> (PackedRow, usize) {
    let lengths = Vec::from_iter(segments.iter().map(|ids| ids.len()));
    let kept = kept_lengths(preprocessor.config.truncator, &lengths, budget);
    let parts = Vec::from_iter(segments.iter().zip(&kept).map(|(ids, &kept)| {
        if preprocessor.config.truncates_left { &ids[ids.len() - kept..] } else { &ids[..kept] }
    }));
    (layout.lay_out(&parts), lengths.iter().sum::<usize>() - kept.iter().sum::<usize>())
}
