//! From strings to the rows that a model reads, in the same way for training and prediction.

use std::sync::Arc;

use diptych_data::QaExample;
use diptych_preprocessor::{Preprocessor, RowLayout, row_layout};

use super::passage::Passage;
use super::plan::{Stride, Window, WindowPlan};
use crate::error::WindowError;
use crate::fault::{QuestionFault, UNKNOWN_SHARE_LIMIT, unknown_share};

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

/// A question, its passage, and the windows that cover the passage.
#[derive(Clone, Debug)]
pub struct Windows<'t> {
    /// The question's tokens.
    pub question: Question,
    /// The context's tokens, which its other questions share.
    pub passage: Arc<Passage<'t>>,
    /// Where each window lies.
    pub plan: WindowPlan,
    /// The share of unknown tokens in the question or in the passage, whichever is greater.
    pub unknown_share: f64,
}

impl Windows<'_> {
    /// What tokenizing lost of the question or of the passage.
    pub fn faults(&self) -> impl Iterator<Item = QuestionFault> + use<> {
        let is_unknown = self.unknown_share > UNKNOWN_SHARE_LIMIT;
        let cut = self.question.was_cut.then_some(QuestionFault::QuestionCut);
        cut.into_iter().chain(is_unknown.then_some(QuestionFault::ManyUnknownTokens))
    }
}

/// Whether two questions have the same context and title, and so can share a [`Passage`].
pub fn same_paragraph(a: &QaExample, b: &QaExample) -> bool {
    (a.context(), a.title()) == (b.context(), b.title())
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
    /// Refuses settings that no question could fit.
    pub fn new(
        preprocessor: Preprocessor,
        max_seq_length: usize,
        max_query_length: usize,
        stride: Stride,
        use_title: bool,
    ) -> Result<Self, WindowError> {
        let limit = preprocessor.max_seq_length();
        if max_seq_length > limit {
            return Err(WindowError::WindowTooLong { max_seq_length, limit });
        } else if max_query_length == 0 {
            return Err(WindowError::ZeroOption { option: "max_query_length" });
        }
        let layout = row_layout(&preprocessor)?;
        let windowing =
            Self { preprocessor, layout, max_seq_length, max_query_length, stride, use_title };
        // A stride that is too large depends on the question, and is refused with its true room.
        windowing.room(1)?;
        stride.step(usize::MAX)?;
        Ok(windowing)
    }

    /// The most tokens that are kept of a question.
    pub fn max_query_length(&self) -> usize {
        self.max_query_length
    }

    /// How far one window is from the next.
    pub fn stride(&self) -> Stride {
        self.stride
    }

    /// Whether a context's title is part of its passage.
    pub fn uses_title(&self) -> bool {
        self.use_title
    }

    /// The preprocessor.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// The tokens in a window.
    pub fn max_seq_length(&self) -> usize {
        self.max_seq_length
    }

    /// The windows of each question of one `paragraph`. Their context is tokenized once.
    pub fn paragraph<'t>(
        &self,
        paragraph: &'t [QaExample],
    ) -> impl Iterator<Item = Result<Windows<'t>, WindowError>> {
        let mut shared = None;
        paragraph.iter().map(move |example| {
            let passage = match &shared {
                Some(passage) => Ok(Arc::clone(passage)),
                None => self.titled_passage(self.title(example), example.context()).map(Arc::new),
            };
            let passage = shared.insert(passage.map_err(in_question(example))?);
            self.windows(self.question_of(example)?, Arc::clone(passage))
        })
    }

    /// The [`question`](Self::question) of `example`, whose id is in any error.
    pub fn question_of(&self, example: &QaExample) -> Result<Question, WindowError> {
        self.question(example.question()).map_err(in_question(example))
    }

    /// Refuses `example` if its windows could not cover a passage. With settings that suit the longest question,
    /// that needs no tokenizing.
    pub fn check_question(&self, example: &QaExample) -> Result<(), WindowError> {
        match self.room(self.max_query_length).and_then(|room| self.stride.step(room)) {
            Ok(_) => Ok(()),
            Err(_) => self.question_of(example).map(drop),
        }
    }

    /// Tokenizes a question, and checks that its windows can cover any passage.
    pub fn question(&self, text: &str) -> Result<Question, WindowError> {
        let tokenized = self.preprocessor.tokenize(&[text])?;
        let all = tokenized[0].ids();
        let ids = all[..all.len().min(self.max_query_length)].to_vec();
        self.stride.step(self.room(ids.len())?)?;
        Ok(Question { was_cut: ids.len() < all.len(), ids })
    }

    /// Tokenizes a context.
    pub fn passage<'t>(&self, text: &'t str) -> Result<Passage<'t>, WindowError> {
        Passage::of(text, &self.preprocessor.tokenize(&[text])?[0])
    }

    /// The example's title, if it has one and titles are read.
    pub fn title<'t>(&self, example: &'t QaExample) -> Option<&'t str> {
        example.title().filter(|_| self.use_title)
    }

    /// Tokenizes a context, and any title to go before it.
    pub fn titled_passage<'t>(
        &self,
        title: Option<&'t str>,
        text: &'t str,
    ) -> Result<Passage<'t>, WindowError> {
        let passage = self.passage(text)?;
        match title {
            Some(title) => Ok(passage.titled(self.passage(title)?)),
            None => Ok(passage),
        }
    }

    /// The windows of `passage` beside `question`.
    pub fn plan(
        &self,
        question: &Question,
        passage: &Passage<'_>,
    ) -> Result<WindowPlan, WindowError> {
        WindowPlan::new(passage.ids().len(), self.room(question.ids.len())?, self.stride)
    }

    /// The tokens in all the rows of this `plan`.
    pub fn token_count(&self, question: &Question, plan: &WindowPlan) -> usize {
        let repeated = question.ids.len() + self.layout.special_token_count(2);
        plan.window_count() * repeated + plan.held_tokens()
    }

    /// Lays out a window of the plan for this question and passage.
    pub fn row(&self, question: &Question, passage: &Passage<'_>, window: Window) -> Row {
        let row = self.layout.lay_out(&[&question.ids, &passage.ids()[window.tokens.clone()]]);
        let passage_start = row.segment_starts[1];
        Row { word_ids: row.word_ids, type_ids: row.type_ids, passage_start, window }
    }

    /// Plans the windows of `passage` beside `question`.
    pub fn windows<'t>(
        &self,
        question: Question,
        passage: Arc<Passage<'t>>,
    ) -> Result<Windows<'t>, WindowError> {
        let share = |ids: &[i32]| unknown_share(&self.preprocessor, &[ids]);
        let unknown_share = share(&question.ids).max(share(passage.ids()));
        Ok(Windows { plan: self.plan(&question, &passage)?, question, passage, unknown_share })
    }

    /// The row of each window, in order.
    pub fn rows(&self, windows: &Windows<'_>) -> impl Iterator<Item = Row> {
        windows.plan.windows().map(|window| self.row(&windows.question, &windows.passage, window))
    }

    /// How many passage tokens fit beside a question of `question` tokens.
    fn room(&self, question: usize) -> Result<usize, WindowError> {
        let (max_seq_length, special) = (self.max_seq_length, self.layout.special_token_count(2));
        match max_seq_length.saturating_sub(question.saturating_add(special)) {
            0 => Err(WindowError::NoRoom { max_seq_length, question, special }),
            room => Ok(room),
        }
    }
}

fn in_question(example: &QaExample) -> impl FnOnce(WindowError) -> WindowError {
    |cause| WindowError::InQuestion { id: example.id().to_owned(), cause: Box::new(cause) }
}
