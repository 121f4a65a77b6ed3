//! From strings to the rows that a model reads, in the same way for training and prediction.

use diptych_data::QaExample;
use diptych_preprocessor::{Preprocessor, RowLayout};

use crate::error::{Error, Result};
use crate::passage::Passage;
use crate::windows::{Stride, Window, WindowPlan};

/// A question's tokens, cut to `max_query_length`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    /// The ids that are kept.
    pub ids: Vec<i32>,
    /// Whether there were more.
    pub was_cut: bool,
}

/// A question and one window, with the special tokens and no padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The ids.
    pub word_ids: Vec<i32>,
    /// The type of each id.
    pub type_ids: Vec<i32>,
    /// The position of the window's first token.
    pub passage_start: usize,
    /// The passage tokens that the row holds.
    pub window: Window,
}

/// A preprocessor, and window settings that were checked against it.
#[derive(Clone, Debug)]
pub struct Windowing {
    preprocessor: Preprocessor,
    layout: RowLayout,
    max_seq_length: usize,
    max_query_length: usize,
    stride: Stride,
    use_title: bool,
}

impl Windowing {
    pub(crate) fn new(
        preprocessor: Preprocessor,
        max_seq_length: usize,
        max_query_length: usize,
        stride: Stride,
        use_title: bool,
    ) -> Result<Self> {
        let limit = preprocessor.max_seq_length();
        if max_seq_length > limit {
            return Err(Error::WindowTooLong { max_seq_length, limit });
        } else if max_query_length == 0 {
            return Err(Error::ZeroOption { option: "max_query_length" });
        }
        let layout = preprocessor.row_layout()?;
        let windowing =
            Self { preprocessor, layout, max_seq_length, max_query_length, stride, use_title };
        // A stride that is too large depends on the question, and is refused with its true room.
        windowing.room(1)?;
        stride.step(usize::MAX)?;
        Ok(windowing)
    }

    /// The preprocessor.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// The tokens in a window.
    pub fn max_seq_length(&self) -> usize {
        self.max_seq_length
    }

    /// The [`question`](Self::question) of `example`, whose id is in any error.
    pub fn question_of(&self, example: &QaExample) -> Result<Question> {
        self.question(example.question()).map_err(Error::in_question(example.id()))
    }

    /// Its context, after its title if titles are read.
    pub fn passage_of<'t>(&self, example: &'t QaExample) -> Result<Passage<'t>> {
        self.titled_passage(self.title(example), example.context())
            .map_err(Error::in_question(example.id()))
    }

    /// Tokenizes a question, and checks that its windows can cover any passage.
    pub fn question(&self, text: &str) -> Result<Question> {
        let tokenized = self.preprocessor.tokenize(&[text])?;
        let all = tokenized[0].ids();
        let ids = all[..all.len().min(self.max_query_length)].to_vec();
        self.stride.step(self.room(ids.len())?)?;
        Ok(Question { was_cut: ids.len() < all.len(), ids })
    }

    /// Tokenizes a context.
    pub fn passage<'t>(&self, text: &'t str) -> Result<Passage<'t>> {
        let tokenized = self.preprocessor.tokenize(&[text])?;
        let tokens = &tokenized[0];
        Passage::new(text, tokens.ids().iter().copied().zip(tokens.offsets().iter().cloned()))
    }

    /// The example's title, if it has one and titles are read.
    pub(crate) fn title<'t>(&self, example: &'t QaExample) -> Option<&'t str> {
        example.title().filter(|_| self.use_title)
    }

    /// Tokenizes a context, and any title to go before it.
    pub(crate) fn titled_passage<'t>(
        &self,
        title: Option<&'t str>,
        text: &'t str,
    ) -> Result<Passage<'t>> {
        let passage = self.passage(text)?;
        match title {
            Some(title) => Ok(passage.titled(self.passage(title)?)),
            None => Ok(passage),
        }
    }

    /// The windows of `passage` beside `question`.
    pub fn plan(&self, question: &Question, passage: &Passage<'_>) -> Result<WindowPlan> {
        WindowPlan::new(passage.ids().len(), self.room(question.ids.len())?, self.stride)
    }

    /// Lays out a window of the plan for this question and passage.
    pub fn row(&self, question: &Question, passage: &Passage<'_>, window: Window) -> Row {
        let row = self.layout.lay_out(&[&question.ids, &passage.ids()[window.tokens.clone()]]);
        let passage_start = row.segment_starts[1];
        Row { word_ids: row.word_ids, type_ids: row.type_ids, passage_start, window }
    }

    /// The share of `ids` that stand for text which the vocabulary cannot spell.
    pub(crate) fn unknown_share(&self, ids: &[i32]) -> f64 {
        let unknown_id = self.preprocessor.unknown_id();
        let unknown = ids.iter().filter(|&&id| Some(id) == unknown_id).count();
        unknown as f64 / ids.len().max(1) as f64
    }

    /// How many passage tokens fit beside a question of `question` tokens.
    fn room(&self, question: usize) -> Result<usize> {
        let (max_seq_length, special) = (self.max_seq_length, self.layout.special_token_count(2));
        match max_seq_length.saturating_sub(question + special) {
            0 => Err(Error::NoRoom { max_seq_length, question, special }),
            room => Ok(room),
        }
    }
}
