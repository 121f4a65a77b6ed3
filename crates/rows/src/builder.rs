//! Texts, pairs and tagged words as rows.

use std::borrow::Cow;
use std::ops::Range;

use diptych_data::{LabelledText, TaggedText, TextRecord};
use diptych_preprocessor::{
    Error, PackedRow, Preprocessor, TokenizedText, pack_row, prompted, row_layout,
};

use crate::fault::{Fault, UNKNOWN_SHARE_LIMIT, unknown_share};
use crate::report::Report;
use crate::words::{Spaced, WordWindows, words};

/// One text or a pair, borrowed from its record.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// The text, or the first of the pair.
    pub text: &'a str,
    /// The second text of a pair.
    pub text_b: Option<&'a str>,
    /// The bytes of each word, if the text came in words.
    pub words: Option<&'a [Range<usize>]>,
    /// Its line in the file, or its place in a list, from 1.
    pub line: usize,
}

impl<'a> Text<'a> {
    /// A text or a pair that is not cut into words.
    pub fn new(text: &'a str, text_b: Option<&'a str>, line: usize) -> Self {
        Self { text, text_b, words: None, line }
    }

    /// A list of single texts.
    pub fn list(texts: &'a [impl AsRef<str>]) -> Vec<Self> {
        texts.iter().zip(1..).map(|(text, line)| Self::new(text.as_ref(), None, line)).collect()
    }

    /// Its bytes of text.
    pub fn size(&self) -> usize {
        self.segments().map(str::len).sum()
    }

    /// The text, and the second text if there is one.
    pub fn segments(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [self.text].into_iter().chain(self.text_b)
    }
}

impl<'a> From<&'a TextRecord> for Text<'a> {
    fn from(record: &'a TextRecord) -> Self {
        Self::new(&record.text, record.text_b.as_deref(), record.line)
    }
}

impl<'a> From<&'a LabelledText> for Text<'a> {
    fn from(record: &'a LabelledText) -> Self {
        Self::new(&record.text, record.text_b.as_deref(), record.line)
    }
}

impl<'a> From<&'a TaggedText> for Text<'a> {
    fn from(record: &'a TaggedText) -> Self {
        Self { words: record.words.as_deref(), ..Self::new(&record.text, None, record.line) }
    }
}

/// Makes unpadded rows of one input's texts, and notes their faults. A row must have room for a token.
#[derive(Debug)]
pub struct RowBuilder<'a> {
    preprocessor: &'a Preprocessor,
    length: usize,
    file: Option<&'a str>,
    /// The faults so far.
    pub report: Report,
    /// The number of tagged words so far that have no token.
    pub words_without_tokens: usize,
}

impl<'a> RowBuilder<'a> {
    /// A builder of rows of up to `length` tokens. Texts from a list have no `file`.
    pub fn new(preprocessor: &'a Preprocessor, length: usize, file: Option<&'a str>) -> Self {
        Self { preprocessor, length, file, report: Report::default(), words_without_tokens: 0 }
    }

    /// Counts a `fault` of the record on this `line`.
    pub fn note(&mut self, fault: Fault, line: usize) {
        self.report.note(fault, || match self.file {
            Some(file) => format!("line {line} of {file}"),
            None => format!("record {line}"),
        });
    }

    /// The row of `text`, and the number of tokens that did not fit. It uses no thread but the caller's.
    pub fn truncated_row(&mut self, text: Text<'_>) -> Result<(PackedRow, usize), Error> {
        let segments = self.prompted(&text).map(|segment| self.preprocessor.tokenize(&[segment]));
        let segments = segments.collect::<Result<Vec<_>, _>>()?;
        let ids = self.count(segments.iter().flatten(), text.line);
        self.truncate(&ids, text.line)
    }

    /// One row for each text, which is truncated if it is too long.
    pub fn truncated_rows(&mut self, texts: &[Text<'_>]) -> Result<Vec<PackedRow>, Error> {
        self.map_tokens(texts, |builder, ids, line| Ok(builder.truncate(ids, line)?.0))
    }

    /// As many rows for each text as hold all of its tokens. A pair has one row, and so may be truncated.
    pub fn continued_rows(&mut self, texts: &[Text<'_>]) -> Result<Vec<Vec<PackedRow>>, Error> {
        let layout = row_layout(self.preprocessor)?;
        let room = self.length - layout.special_token_count(1);
        self.map_tokens(texts, |builder, segments, line| match segments {
            [ids] => Ok(ids.chunks(room).map(|ids| layout.lay_out(&[ids])).collect()),
            pair => Ok(vec![builder.truncate(pair, line)?.0]),
        })
    }

    /// The rows to learn `word_tags` from, each with a tag or -1 for each of its tokens. A word's tag is on its
    /// first token, and a long text goes on in further rows.
    pub fn tagged_rows(
        &mut self,
        records: &[TaggedText],
        word_tags: &[Vec<usize>],
    ) -> Result<Vec<(PackedRow, Vec<i32>)>, Error> {
        let layout = row_layout(self.preprocessor)?;
        let room = self.length - layout.special_token_count(1);
        let texts = Vec::from_iter(records.iter().map(|record| &record.text));
        let (tokenized, mut rows) = (self.preprocessor.tokenize(&texts)?, Vec::new());
        for ((record, tokens), word_tags) in records.iter().zip(&tokenized).zip(word_tags) {
            self.count([tokens], record.line);
            let (mut tags, mut untagged) = (vec![-1; tokens.len()], 0);
            let words = words(&record.text, tokens, record.words.as_deref());
            for (word, &tag) in words.iter().zip(word_tags) {
                word.first_token.map_or_else(|| untagged += 1, |token| tags[token] = tag as i32);
            }
            if untagged > 0 {
                self.words_without_tokens += untagged;
                self.note(Fault::WordsWithoutTokens, record.line);
            }
            let pieces = tokens.ids().chunks(room).zip(tags.chunks(room));
            for (ids, tags) in pieces.filter(|(_, tags)| tags.iter().any(|&tag| tag >= 0)) {
                let row = layout.lay_out(&[ids]);
                let mut padded = vec![-1; row.word_ids.len()];
                padded[row.segment_starts[0]..][..tags.len()].copy_from_slice(tags);
                rows.push((row, padded));
            }
        }
        Ok(rows)
    }

    /// The overlapping windows to predict each text's tags from. With `splits_chinese`, each Chinese character of
    /// plain text is a word.
    pub fn word_windows(
        &mut self,
        texts: &[Text<'_>],
        splits_chinese: bool,
    ) -> Result<Vec<WordWindows>, Error> {
        let layout = row_layout(self.preprocessor)?;
        let room = self.length - layout.special_token_count(1);
        let spaced = Vec::from_iter(
            texts.iter().map(|text| Spaced::new(text.text, splits_chinese && text.words.is_none())),
        );
        let tokenized = self
            .preprocessor
            .tokenize(&Vec::from_iter(spaced.iter().map(|spaced| &spaced.text)))?;
        let texts = texts.iter().zip(&spaced).zip(&tokenized);
        let windows = texts.map(|((text, spaced), tokens)| {
            self.count([tokens], text.line);
            WordWindows::new(spaced, tokens, text.words, layout, room)
        });
        Ok(windows.collect())
    }

    /// The segments of `text`, with any prompt before the first.
    fn prompted<'t>(&self, text: &Text<'t>) -> impl Iterator<Item = Cow<'t, str>> + use<'t> {
        [prompted(self.preprocessor, text.text)].into_iter().chain(text.text_b.map(Cow::from))
    }

    /// Tokenizes `texts` on every core, and calls `lay_out` with the ids of each one's segments and its line.
    fn map_tokens<T>(
        &mut self,
        texts: &[Text<'_>],
        lay_out: impl Fn(&mut Self, &[&[i32]], usize) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let segments = Vec::from_iter(texts.iter().flat_map(|text| self.prompted(text)));
        let tokenized = self.preprocessor.tokenize(&segments)?;
        let mut tokenized = tokenized.iter();
        let one = |text: &Text<'_>| {
            let ids = self.count(tokenized.by_ref().take(text.segments().count()), text.line);
            lay_out(self, &ids, text.line)
        };
        texts.iter().map(one).collect()
    }

    /// Counts a record, notes whether it is mostly unknown, and gives the ids of its segments.
    fn count<'t>(
        &mut self,
        segments: impl IntoIterator<Item = &'t TokenizedText>,
        line: usize,
    ) -> Vec<&'t [i32]> {
        let ids = Vec::from_iter(segments.into_iter().map(TokenizedText::ids));
        self.report.total += 1;
        if unknown_share(self.preprocessor, &ids) > UNKNOWN_SHARE_LIMIT {
            self.note(Fault::MostlyUnknown, line);
        }
        ids
    }

    fn truncate(&mut self, segments: &[&[i32]], line: usize) -> Result<(PackedRow, usize), Error> {
        let (length, limit) = (self.length, self.preprocessor.max_seq_length());
        let (row, dropped_tokens) = pack_row(self.preprocessor, segments, length)?;
        if dropped_tokens > 0 {
            self.note(Fault::Cut { length, limit }, line);
        }
        Ok((row, dropped_tokens))
    }
}
