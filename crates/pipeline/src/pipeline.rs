//! The settings of a stream, and a way to start one for each kind of file.

use std::num::NonZeroUsize;

use diptych_data::{Columns, Input, LabelledRecords, QaExamples, TaggedRecords, TextRecords};
use diptych_preprocessor::Preprocessor;
use diptych_qa::QaOptions;

use crate::batches::Batches;
use crate::error::{Error, Result};
use crate::labels::Classes;
use crate::questions::Questions;
use crate::tags::Tags;
use crate::texts::{Target, Text, Texts};

/// How to turn a file into [`Batches`]. Rows have the preprocessor's default length, and use its truncator.
///
/// `record_index`, where a batch has it, is the place of each row's record in the file, from 0.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pipeline {
    preprocessor: Preprocessor,
    columns: Option<Columns>,
    labels: Option<Vec<String>>,
    pub(crate) batch_size: usize,
    pub(crate) threads: usize,
    pub(crate) prefetch: usize,
    pub(crate) is_eager: bool,
}

impl Pipeline {
    /// Batches of 32 rows, made on every core.
    pub fn new(preprocessor: Preprocessor) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            preprocessor,
            columns: None,
            labels: None,
            batch_size: 32,
            threads,
            prefetch: 2,
            is_eager: false,
        }
    }

    /// The rows in each batch but the last.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: rows, ..self }
    }

    /// How many threads tokenize. One more reads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// About how many batches may wait, beside those that the threads are working on: 2.
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: batches, ..self }
    }

    /// Which columns are which, where the file does not show it.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// The names of the classes or tags, in the order of their numbers. Without them, a file must give the numbers.
    pub fn labels(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { labels: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Gives rows as soon as they are ready, so that a batch may be smaller than its size.
    #[doc(hidden)]
    pub fn eager(self) -> Self {
        Self { is_eager: true, ..self }
    }

    /// A row for each text or pair, with no other features.
    pub fn texts(&self, input: impl Into<Input>) -> Result<Batches> {
        let input = input.into();
        if self.columns.is_some() {
            return self.labelled(input, Target::Nothing);
        }
        let file = input.name().to_owned();
        self.unlabelled(Some(file), TextRecords::open(input)?.map(|record| record.map(Text::from)))
    }

    /// The same for texts that come from elsewhere, such as a database.
    pub fn strings(
        &self,
        texts: impl IntoIterator<Item: Into<String>, IntoIter: Send + 'static>,
    ) -> Result<Batches> {
        let text = |(text, number): (_, usize)| Ok(Text::new(Into::into(text), None, number));
        self.unlabelled(None, texts.into_iter().zip(1..).map(text))
    }

    /// The same for texts that are being read from `file`, or from a list.
    #[doc(hidden)]
    pub fn unlabelled(
        &self,
        file: Option<String>,
        texts: impl Iterator<Item = Result<Text, diptych_data::Error>> + Send + 'static,
    ) -> Result<Batches> {
        let name = file.clone().unwrap_or("the input".into());
        let recipe = Texts {
            file,
            preprocessor: self.preprocessor.clone(),
            target: Target::Nothing,
            skips_invalid: false,
        };
        Batches::start(self, name, recipe, texts)
    }

    /// A row for each text or pair, with its class in the integers `label_ids`, and `record_index`.
    pub fn classes(&self, input: impl Into<Input>) -> Result<Batches> {
        self.labelled(input.into(), Target::Class(Classes::new(self.labels.as_deref())?))
    }

    /// A row for each text or pair, with its score in the floats `label_ids`, and `record_index`.
    pub fn scores(&self, input: impl Into<Input>) -> Result<Batches> {
        self.labelled(input.into(), Target::Score)
    }

    /// Rows of tagged words, with `record_index`. `label_ids` has each word's tag at its first token, and -1 elsewhere.
    /// A text that is too long goes on in further rows.
    pub fn tags(&self, input: impl Into<Input>) -> Result<Batches> {
        let (input, preprocessor) = (input.into(), self.preprocessor.clone());
        // A row must have room for a token.
        let least = preprocessor.row_layout()?.special_token_count(1) + 1;
        if preprocessor.default_seq_length() < least {
            return Err(Error::NoRoom { least });
        }
        let (file, skips_invalid) = (input.name().to_owned(), input.skipped().is_allowed());
        let recipe = Tags {
            file: file.clone(),
            preprocessor,
            classes: Classes::new(self.labels.as_deref())?,
            skips_invalid,
        };
        Batches::start(
            self,
            file,
            recipe,
            TaggedRecords::open(input, &self.columns.clone().unwrap_or_default())?,
        )
    }

    /// The windows that question answering trains on, of the length and step in `options`, or else the defaults.
    ///
    /// `start_positions` and `end_positions` are those of the answer's first and last token, or 0 if the window does not
    /// hold it. `id` and `record_index` are the question's. One whose answer cannot be placed is dropped, and counted.
    pub fn labelled_windows(
        &self,
        input: impl Into<Input>,
        options: &QaOptions,
    ) -> Result<Batches> {
        self.questions(input.into(), options, true)
    }

    /// The windows of every question, to predict on, with `id` and `record_index`.
    ///
    /// `token_starts` and `token_ends` give the **code points** of each token in the context, and -1 for the others.
    pub fn windows(&self, input: impl Into<Input>, options: &QaOptions) -> Result<Batches> {
        self.questions(input.into(), options, false)
    }

    fn labelled(&self, input: Input, target: Target) -> Result<Batches> {
        let (file, skips_invalid) = (input.name().to_owned(), input.skipped().is_allowed());
        let mut columns = self.columns.clone().unwrap_or_default();
        if matches!(target, Target::Nothing) {
            columns = columns.without_labels();
        }
        let records = LabelledRecords::open(input, &columns)?;
        let recipe = Texts {
            file: Some(file.clone()),
            preprocessor: self.preprocessor.clone(),
            target,
            skips_invalid,
        };
        Batches::start(self, file, recipe, records.map(|record| record.map(Text::from)))
    }

    fn questions(&self, input: Input, options: &QaOptions, is_labelled: bool) -> Result<Batches> {
        let (file, windowing) =
            (input.name().to_owned(), options.windowing(self.preprocessor.clone())?);
        let recipe = Questions { file: file.clone(), windowing, is_labelled };
        Batches::start(self, file, recipe, QaExamples::open(input)?)
    }
}
