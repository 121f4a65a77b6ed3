//! A model with whatever head it has.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use diptych_artifact::layout;
use diptych_data::{Columns, Input, TextRecords};
use diptych_encoder::{OpenedModel, Precision};
use diptych_ops::Matrix;
use diptych_qa::metrics::{Metric, Report};
use diptych_qa::{Member, QaOptions, QuestionAnswerer, Settings, load_answerer, settings_of};
use diptych_stream::{Job, Shard, Sink, TextItem};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::masked_lm::{DEFAULT_CANDIDATES, MaskFiller};
use crate::metrics::Scores;
use crate::options::HeadOptions;
use crate::output::FileJob;
use crate::sequence::Classifier;
use crate::tagging::Tagger;

const NOT_AN_ANSWERER: &str = "the head does not answer questions";

/// The kinds of head that Diptych defines. Each displays as its name in a manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HeadKind {
    /// The head of a [`QuestionAnswerer`].
    Span,
    /// The head of a [`Classifier`].
    Sequence,
    /// The head of a [`Tagger`].
    Token,
    /// The head of a [`MaskFiller`].
    MaskedLm,
}

impl HeadKind {
    pub(crate) const ALL: [Self; 4] = [Self::Span, Self::Sequence, Self::Token, Self::MaskedLm];

    /// The kind as a manifest spells it, such as `masked_lm`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Span => layout::SPAN,
            Self::Sequence => layout::SEQUENCE,
            Self::Token => layout::TOKEN,
            Self::MaskedLm => layout::MASKED_LM,
        }
    }
}

impl fmt::Display for HeadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl HeadOptions {
    /// Finds a model and chooses its head, whatever the kind: the one that was named, or else the only one.
    /// No weight is read until [`ResolvedModel::load`].
    pub fn open(&self, handle: impl AsRef<Path>) -> Result<ResolvedModel> {
        let handle = handle.as_ref();
        let model = OpenedModel::open::<diptych_encoder::Error>(
            handle,
            self.head.as_deref(),
            None,
            &self.encoder,
        )?;
        self.resolve(handle, model)
    }

    /// The `model` of this `handle`, if Diptych defines the kind of its head.
    pub(crate) fn resolve(&self, handle: &Path, model: OpenedModel) -> Result<ResolvedModel> {
        let kind = HeadKind::ALL.into_iter().find(|kind| kind.name() == model.head().kind());
        let kind = kind.ok_or_else(|| diptych_encoder::Error::unknown_kind(model.head()))?;
        let (options, settings, others) = (self.clone(), Settings::default(), Vec::new());
        Ok(ResolvedModel { handle: handle.to_owned(), model, kind, options, settings, others })
    }
}

/// A model whose files are found and verified, and whose head is chosen. [`HeadOptions::open`] gives one.
#[derive(Debug)]
#[must_use]
pub struct ResolvedModel {
    handle: PathBuf,
    model: OpenedModel,
    kind: HeadKind,
    options: HeadOptions,
    settings: Settings,
    others: Vec<PathBuf>,
}

impl ResolvedModel {
    /// The kind of its head.
    pub fn kind(&self) -> HeadKind {
        self.kind
    }

    /// Takes the window and answer settings of `options`. The engine and the head are already chosen.
    pub fn answering(self, options: &QaOptions) -> Self {
        Self { settings: settings_of(options), ..self }
    }

    /// Answers by the mean logits of this model and of `others`, as [`QaOptions::load_ensemble`] does.
    pub fn averaged_with(self, others: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        Self { others: others.into_iter().map(|other| other.as_ref().to_owned()).collect(), ..self }
    }

    /// Loads the weights. A setting that only question answering has is an error with any other head.
    pub fn load(self) -> Result<Predictor> {
        let Self { handle, model, kind, options, mut settings, others } = self;
        let (encoder, head) = (&options.encoder, options.head.as_deref());
        let length = settings.max_seq_length.take().or(options.max_seq_length);
        if kind != HeadKind::Span {
            let has_settings = settings != Settings::default();
            Error::if_set(has_settings, "a window or answer option", NOT_AN_ANSWERER)?;
            Error::if_set(!others.is_empty(), "averaged_with", NOT_AN_ANSWERER)?;
        }
        if kind != HeadKind::Token {
            options.refuse_tag_settings()?;
        }
        Ok(match kind {
            HeadKind::Span => {
                let others = others.iter().map(|other| Member::open(other, head, encoder));
                let members = [Member::new(&handle, model)].into_iter().chain(others);
                let members = members.collect::<Result<_, _>>()?;
                let settings = Settings { max_seq_length: length, ..settings };
                Predictor::Answerer(load_answerer(members, &settings, encoder)?)
            }
            HeadKind::Sequence => {
                Predictor::Classifier(Classifier::new(model.load(encoder)?, length)?)
            }
            HeadKind::Token => {
                Predictor::Tagger(Tagger::new(model.load(encoder)?, length)?.reading(options.tags)?)
            }
            HeadKind::MaskedLm => {
                Predictor::MaskFiller(MaskFiller::new(model.load(encoder)?, length)?)
            }
        })
    }
}

/// How a [`Predictor`] reads and predicts a file. A setting that the head cannot use is an error.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PredictOptions {
    columns: Columns,
    metric: Option<Metric>,
    top_k: Option<usize>,
    labels: Option<Vec<String>>,
    shard: Shard,
    resume: bool,
}

impl PredictOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the file is laid out, where it does not show that.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// The metric for answers, in place of the one that suits the file's layout and language.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// The number of candidates to list for each mask: 5.
    pub fn top_k(self, candidates: usize) -> Self {
        Self { top_k: Some(candidates), ..self }
    }

    /// The names that the file's numbered classes or tags stand for, in the order of the numbers.
    pub fn labels(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { labels: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Predicts and scores only this part of the input, so that other machines can do the rest.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// Whether to carry on from an earlier run into the same folder, which gives the files of an unbroken run.
    /// A finished job is left as it is. Another model, input or setting is an error.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Refuses what a head cannot use, given whether it `answers` questions or `fills` masks.
    fn check(&self, answers: bool, fills: bool) -> Result<()> {
        let Self { metric, top_k, labels, .. } = self;
        Error::if_set(!answers && metric.is_some(), "metric", NOT_AN_ANSWERER)?;
        Error::if_set(!fills && top_k.is_some(), "top_k", "the head does not fill masks")?;
        Error::if_set((answers || fills) && labels.is_some(), "labels", "the head has none")?;
        Error::unless(*top_k != Some(0), "top_k", 0, "1 or more")
    }
}

/// The job that answers a file of questions with these `options`, unless one of them does not apply to questions.
pub fn question_job(options: &PredictOptions) -> Result<diptych_qa::FileJob<'_>> {
    options.check(true, false)?;
    let &PredictOptions { ref columns, metric, shard, resume, .. } = options;
    Ok(diptych_qa::FileJob { columns, metric, shard, resume })
}

/// The `texts` of the shard that `options` choose. An option that only a file can use is refused.
pub fn texts_to_predict(texts: TextRecords, options: &PredictOptions) -> Result<Vec<TextItem>> {
    let has_file_settings =
        options.columns != Columns::new() || options.metric.is_some() || options.labels.is_some();
    let reason = "the texts have no labels and no file";
    Error::if_set(has_file_settings, "columns, labels or metric", reason)?;
    Job::streaming(options.resume)?;
    let mut texts = texts.map(|text| Ok(TextItem::from(text?))).collect::<Result<Vec<_>>>()?;
    texts.retain(|item| options.shard.holds(item.index));
    Ok(texts)
}

/// How well a file's predictions agree with its labels. In JSON it is what `metrics.json` holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Metrics {
    /// The exact match and F1 of answers.
    Answers(Report),
    /// The scores of classes, numbers, tags, masked tokens or embeddings.
    Labels(Scores),
}

/// A loaded model with a head of any kind.
///
/// ```no_run
/// use diptych_tasks::{PredictOptions, Predictor};
///
/// let predictor = Predictor::load("dslim/bert-base-NER")?;
/// predictor.predict_to_folder("news.txt", "entities", &PredictOptions::new(), |_, _| {})?;
/// # Ok::<(), diptych_tasks::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Predictor {
    /// The head answers questions.
    Answerer(QuestionAnswerer),
    /// The head classifies, scores or ranks.
    Classifier(Classifier),
    /// The head tags words.
    Tagger(Tagger),
    /// The head fills masks.
    MaskFiller(MaskFiller),
}

impl Predictor {
    /// Loads a model with its only head, from any handle. [`HeadOptions::open`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().open(handle)?.load()
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        match self {
            Self::Answerer(model) => model.precision(),
            Self::Classifier(model) => model.precision(),
            Self::Tagger(model) => model.precision(),
            Self::MaskFiller(model) => model.precision(),
        }
    }

    /// The most tokens in a row.
    #[doc(hidden)]
    pub fn row_length(&self) -> usize {
        match self {
            Self::Answerer(head) => head.row_length(),
            Self::Classifier(head) => head.row_length(),
            Self::Tagger(head) => head.row_length(),
            Self::MaskFiller(head) => head.row_length(),
        }
    }

    /// The head's outputs for rows of word ids and type ids that have no padding. Of an ensemble it runs the first model.
    #[doc(hidden)]
    pub fn run_rows(
        &self,
        rows: &[(&[i32], &[i32])],
    ) -> Result<Vec<Matrix>, diptych_encoder::Error> {
        match self {
            Self::Answerer(head) => head.model().run_rows(rows),
            Self::Classifier(head) => head.model().run_rows(rows),
            Self::Tagger(head) => head.model().run_rows(rows),
            Self::MaskFiller(head) => head.model().run_rows(rows),
        }
    }

    /// Writes the predictions for a file into `dir`, as the method of this name does for each kind, and scores
    /// them if the file is labelled. `on_progress` takes the records that are done, and their total.
    ///
    /// Every record is checked before the work starts. A job that stops leaves a journal to
    /// [resume](PredictOptions::resume) from.
    pub fn predict_to_folder(
        &self,
        input: impl Into<Input>,
        dir: impl AsRef<Path>,
        options: &PredictOptions,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<Option<Metrics>> {
        let on_progress = &mut |done, total: Option<_>| on_progress(done, total.unwrap_or(done));
        self.predict_file(
            input.into().unhurried(),
            Sink::Folder(dir.as_ref()),
            options,
            on_progress,
        )
    }

    /// Writes a JSON line for each record to `writer`, and scores them if the file is labelled. `on_progress` takes the
    /// records that are done. Each record of a [live input](Input::is_live) is answered as soon as it has come.
    ///
    /// A line has the record's `index` and `id`, and then what `predictions.jsonl` has. For a question, it has the
    /// fields of a [`Prediction`](diptych_qa::Prediction).
    pub fn predict_to_writer(
        &self,
        input: impl Into<Input>,
        mut writer: impl Write,
        options: &PredictOptions,
        mut on_progress: impl FnMut(usize),
    ) -> Result<Option<Metrics>> {
        self.predict_file(input.into(), Sink::Writer(&mut writer), options, &mut |done, _| {
            on_progress(done)
        })
    }

    /// [`predict_to_writer`](Self::predict_to_writer) for a few texts without labels, such as those of
    /// [`TextRecords::from_texts`]. A head that answers questions takes pairs of a question and its context.
    pub fn predict_texts(
        &self,
        texts: TextRecords,
        mut writer: impl Write,
        options: &PredictOptions,
    ) -> Result<()> {
        self.check(options)?;
        let texts = texts_to_predict(texts, options)?;
        match self {
            Self::Answerer(answerer) => {
                let are_pairs = texts.iter().all(|item| item.text_b.is_some());
                Error::unless(
                    are_pairs,
                    "a text",
                    "single",
                    "a pair of a question and its context",
                )?;
                Ok(diptych_qa::answer_pairs(answerer, &texts, &mut writer)?)
            }
            Self::Classifier(classifier) => {
                classifier.predict_texts(texts, Sink::Writer(&mut writer))
            }
            Self::Tagger(tagger) => tagger.predict_texts(texts, Sink::Writer(&mut writer)),
            Self::MaskFiller(filler) => {
                let count = options.top_k.unwrap_or(DEFAULT_CANDIDATES);
                filler.predict_texts(texts, count, Sink::Writer(&mut writer))
            }
        }
    }

    fn check(&self, options: &PredictOptions) -> Result<()> {
        options.check(matches!(self, Self::Answerer(_)), matches!(self, Self::MaskFiller(_)))
    }

    fn predict_file<'a>(
        &self,
        input: Input,
        sink: Sink<'a>,
        options: &PredictOptions,
        on_progress: &'a mut dyn FnMut(usize, Option<usize>),
    ) -> Result<Option<Metrics>> {
        self.check(options)?;
        let &PredictOptions { ref columns, ref labels, top_k, shard, resume, .. } = options;
        let job = FileJob { sink, shard, resume, labels: labels.clone(), on_progress };
        Ok(match self {
            Self::Answerer(answerer) => {
                let answering = question_job(options)?;
                answering.run(answerer, input, job.sink, job.on_progress)?.map(Metrics::Answers)
            }
            Self::Classifier(classifier) => {
                classifier.predict_file(input, columns, job)?.map(Metrics::Labels)
            }
            Self::Tagger(tagger) => tagger.predict_file(input, columns, job)?.map(Metrics::Labels),
            Self::MaskFiller(filler) => {
                filler.predict_file(input, columns, top_k.unwrap_or(DEFAULT_CANDIDATES), job)?;
                None
            }
        })
    }
}
