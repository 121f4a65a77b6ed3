//! The settings of a stream, and a way to start one for each kind of file.

use std::num::NonZeroUsize;

use diptych_data::{
    Columns, Input, LabelledRecords, LabelledText, QaExample, QaExamples, TaggedRecords,
    TaggedText, TextRecord, TextRecords,
};
use diptych_preprocessor::{Preprocessor, row_layout};
use diptych_qa::{QaOptions, Settings, settings_of};
use diptych_rows::questions::Windowing;
use diptych_rows::{Labels, Text, required_label, score};

use crate::batches::{Batches, Batching};
use crate::chunk::{Chunk, Features, Layout, Value};
use crate::error::{Error, Result};
use crate::features::{self, class_id};

/// How to turn a file into [`Batches`]. Rows have the preprocessor's default length, and use its truncator.
///
/// `record_index`, where a batch has it, is the place of each row's record in the file, from 0.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pipeline {
    preprocessor: Preprocessor,
    columns: Option<Columns>,
    labels: Option<Vec<String>>,
    batching: Batching,
}

impl Pipeline {
    /// Batches of 32 rows, made on every core.
    pub fn new(preprocessor: Preprocessor) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let batching = Batching { batch_size: 32, threads, prefetch: 2, is_eager: false };
        Self { preprocessor, columns: None, labels: None, batching }
    }

    /// The rows in each batch but the last.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.batching.batch_size = rows;
        self
    }

    /// How many threads tokenize. One more reads.
    pub fn threads(mut self, threads: usize) -> Self {
        self.batching.threads = threads;
        self
    }

    /// About how many batches may wait, beside those that the threads are working on: 2.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.batching.prefetch = batches;
        self
    }

    /// Whether rows are given as soon as they are ready, so that any batch may be smaller than its size: false.
    pub fn eager(mut self, eager: bool) -> Self {
        self.batching.is_eager = eager;
        self
    }

    /// Which columns are which, where the file does not show it.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// The names of the classes or tags, in the order of their numbers. Without them, a file must give the numbers.
    pub fn labels(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { labels: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// A row for each text or pair, with no other features.
    pub fn texts(&self, input: impl Into<Input>) -> Result<Batches> {
        let input = input.into();
        match &self.columns {
            Some(columns) => {
                self.labelled(input, &columns.clone().without_labels(), &[], |_, _| Ok(None))
            }
            None => self.records(TextRecords::open(input)?),
        }
    }

    /// A row for each text or pair of records that are already open, with no other features.
    pub fn records(&self, records: TextRecords) -> Result<Batches> {
        let layout = self.layout(records.file().map(str::to_owned), &[]);
        let size = |record: &TextRecord| Text::from(record).size();
        Batches::start(self.batching, layout, records, size, |chunk, records| {
            records.iter().try_for_each(|record| chunk.add_text(record.into(), Vec::new()))
        })
    }

    /// A row for each text that comes from elsewhere, such as a database.
    pub fn strings(
        &self,
        texts: impl IntoIterator<Item: Into<String>, IntoIter: Send + 'static>,
    ) -> Result<Batches> {
        let texts = texts.into_iter().zip(1..).map(|(text, line)| Ok((text.into(), line)));
        let size = |(text, _): &(String, usize)| text.len();
        Batches::start(self.batching, self.layout(None, &[]), texts, size, |chunk, texts| {
            texts.iter().try_for_each(|(text, line)| {
                chunk.add_text(Text::new(text, None, *line), Vec::new())
            })
        })
    }

    /// A row for each text or pair, with its class in the integers `label_ids`, and `record_index`.
    pub fn classes(&self, input: impl Into<Input>) -> Result<Batches> {
        let (names, columns) = (self.names()?, self.columns.clone().unwrap_or_default());
        self.labelled(input.into(), &columns, features::CLASS, move |record, file| {
            let id = class_id(names.as_ref(), required_label(record, file)?, file, record.line)?;
            Ok(Some(Value::Int(id)))
        })
    }

    /// A row for each text or pair, with its score in the floats `label_ids`, and `record_index`.
    pub fn scores(&self, input: impl Into<Input>) -> Result<Batches> {
        let columns = self.columns.clone().unwrap_or_default();
        self.labelled(input.into(), &columns, features::SCORE, |record, file| {
            Ok(Some(Value::Float(score(record, file)?)))
        })
    }

    /// Rows of tagged words, with `record_index`. `label_ids` has each word's tag at its first token, and -1 elsewhere.
    /// A text that is too long goes on in further rows.
    pub fn tags(&self, input: impl Into<Input>) -> Result<Batches> {
        // A row must have room for a token.
        let least = row_layout(&self.preprocessor)?.special_token_count(1) + 1;
        if self.preprocessor.default_seq_length() < least {
            return Err(Error::NoRoom { least });
        }
        let (input, names) = (input.into(), self.names()?);
        let layout = self.layout(Some(input.name().to_owned()), features::TAGS);
        let may_skip = input.skipped().is_allowed();
        let records = TaggedRecords::open(input, &self.columns.clone().unwrap_or_default())?;
        let size = |record: &TaggedText| record.text.len();
        Batches::start(self.batching, layout, records, size, move |chunk, records| {
            records.iter().try_for_each(|record| chunk.add_tagged(record, names.as_ref(), may_skip))
        })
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
        self.questions(input.into(), options, features::ANSWER, |chunk, examples, windowing| {
            chunk.add_answers(examples, windowing)
        })
    }

    /// The windows of every question, to predict on, with `id` and `record_index`.
    ///
    /// `token_starts` and `token_ends` give the **code points** of each token in the context, and -1 for the others.
    pub fn windows(&self, input: impl Into<Input>, options: &QaOptions) -> Result<Batches> {
        self.questions(input.into(), options, features::OFFSETS, |chunk, examples, windowing| {
            chunk.add_offsets(examples, windowing)
        })
    }

    fn names(&self) -> Result<Option<Labels>> {
        Ok(self.labels.as_deref().map(Labels::chosen).transpose()?)
    }

    fn layout(&self, file: Option<String>, features: Features) -> Layout {
        let preprocessor = self.preprocessor.clone();
        Layout { file, seq_length: preprocessor.default_seq_length(), preprocessor, features }
    }

    /// A row for each text or pair. `label` takes a record and the name of its file.
    fn labelled(
        &self,
        input: Input,
        columns: &Columns,
        features: Features,
        label: impl Fn(&LabelledText, &str) -> Result<Option<Value>> + Send + Sync + 'static,
    ) -> Result<Batches> {
        let layout = self.layout(Some(input.name().to_owned()), features);
        let may_skip = input.skipped().is_allowed();
        let records = LabelledRecords::open(input, columns)?;
        let size = |record: &LabelledText| Text::from(record).size();
        Batches::start(self.batching, layout, records, size, move |chunk, records| {
            for record in records {
                if let Some(label) = chunk.unless_skipped(label(record, chunk.file), may_skip)? {
                    chunk.add_labelled(record, label)?;
                }
            }
            Ok(())
        })
    }

    fn questions(
        &self,
        input: Input,
        options: &QaOptions,
        features: Features,
        add_rows: fn(&mut Chunk<'_>, &[QaExample], &Windowing) -> Result<()>,
    ) -> Result<Batches> {
        let windowing =
            settings_of(options).windowing(&Settings::default(), self.preprocessor.clone())?;
        let layout = self.layout(Some(input.name().to_owned()), features);
        let layout = Layout { seq_length: windowing.max_seq_length(), ..layout };
        let size = |example: &QaExample| example.question().len() + example.context().len();
        Batches::start(
            self.batching,
            layout,
            QaExamples::open(input)?,
            size,
            move |chunk, examples| add_rows(chunk, examples, &windowing),
        )
    }
}
