//! Predicts a file of texts or words of any size, as a job that can be resumed or as a pipe.

use std::path::Path;

use diptych_artifact::results::{self, METRICS, RECORDS, REPORT};
use diptych_data::{Input, Skipped};
use diptych_encoder::ModelView;
use diptych_rows::Report;
use diptych_stream::{
    Arrival, BatchLimits, Job, JobSettings, Outcome, Results, Shard, Sink, TextItem, Work,
    arrivals, push_json_line, spool, write_lines,
};
use diptych_trainer::OnProgress;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::file::PredictionFile;
use crate::error::{Error, Result};
use crate::files::WRONG_FILE;
use crate::labelled::LabelledFile;
use crate::metrics::{Assessment, Scores};
use crate::model::CHUNK_RECORDS;

/// The fields of each item's line with its fact, and the faults of the items.
pub(crate) type Predicted<F> = (Vec<(Value, F)>, Report);

/// A head at work on one input.
pub(crate) trait Predicting: Sync {
    /// What a record has beside its texts, such as its label.
    type Extra: Serialize + DeserializeOwned + Send;
    /// What the scores need of one record.
    type Fact: Serialize + DeserializeOwned + Send;
    /// What the scores need of the records so far.
    type Scorer;

    fn view(&self) -> ModelView<'_>;

    /// All that decides the results.
    fn settings(&self) -> JobSettings;

    fn limits(&self) -> BatchLimits {
        BatchLimits::for_model(self.view())
    }

    /// Predicts items that are from this `file`, or else from a list.
    fn predict(
        &self,
        items: &[TextItem<Self::Extra>],
        file: Option<&str>,
    ) -> Result<Predicted<Self::Fact>>;

    /// A scorer that has seen no record.
    fn scorer(&self) -> Self::Scorer;

    fn score(&self, scorer: &mut Self::Scorer, fact: Self::Fact);

    fn scores(scorer: &Self::Scorer) -> Option<Assessment>;
}

/// Holds a file's records against a head.
pub(crate) trait Checker {
    type Record: Send + 'static;
    type Extra: Serialize + DeserializeOwned;

    /// The record's bytes of text.
    fn size(record: &Self::Record) -> usize;

    /// The item to predict, or nothing if the record is bad and is to be skipped.
    fn check(&mut self, record: Self::Record) -> Result<Option<TextItem<Self::Extra>>>;

    /// Logs what was found in the file.
    fn finish(&self) -> Result<()>;
}

/// Where the predictions for a file go, and which of them.
pub(crate) struct FileJob<'a> {
    pub sink: Sink<'a>,
    pub shard: Shard,
    pub resume: bool,
    /// The names that the user gave for the file's numbered labels.
    pub labels: Option<Vec<String>>,
    /// Takes the records that are done, and their total if that is known.
    pub on_progress: &'a mut dyn FnMut(usize, Option<usize>),
}

/// An open file. Its first record is read, since only then does a reader know the names of its labels.
pub(crate) struct Opened<I: Iterator> {
    name: String,
    skipped: Skipped,
    pub records: I,
    first: I::Item,
    is_live: bool,
}

impl<R, I: Iterator<Item = Result<R, diptych_data::Error>>> Opened<I> {
    pub fn new(
        input: Input,
        open: impl FnOnce(Input) -> Result<I, diptych_data::Error>,
    ) -> Result<Self> {
        let (name, skipped, is_live) = (input.name().to_owned(), input.skipped(), input.is_live());
        let mut records = open(input)?;
        let first =
            records.next().ok_or_else(|| Error::file(&name, "it holds no records", WRONG_FILE))?;
        Ok(Self { first: Ok(first?), name, skipped, records, is_live })
    }
}

impl<'a> FileJob<'a> {
    /// A job that writes every record's prediction into `dir`, afresh.
    pub fn whole(dir: &'a Path, on_progress: &'a mut dyn FnMut(usize, Option<usize>)) -> Self {
        let (sink, shard) = (Sink::Folder(dir), Shard::default());
        Self { sink, shard, resume: false, labels: None, on_progress }
    }

    /// What it takes to read the labels of `file`, whose metadata may give them `own_names`.
    pub fn labelled<I: Iterator>(
        &self,
        file: &Opened<I>,
        own_names: Option<&[String]>,
    ) -> LabelledFile {
        LabelledFile {
            name: file.name.clone(),
            skipped: file.skipped.clone(),
            chosen_names: self.labels.clone(),
            own_names: own_names.map(<[_]>::to_vec),
        }
    }

    /// Writes the predictions, and scores them if the file is labelled. For a folder, every record is checked first.
    pub fn run<C, P, I>(self, file: Opened<I>, mut checker: C, head: P) -> Result<Option<Scores>>
    where
        C: Checker,
        P: Predicting<Extra = C::Extra>,
        I: Iterator<Item = Result<C::Record, diptych_data::Error>> + Send + 'static,
    {
        let Self { sink, shard, resume, labels, on_progress } = self;
        let Opened { name, records, first, is_live, .. } = file;
        let mut job = match sink {
            Sink::Folder(dir) => {
                PredictionFile::check(dir, &name)?;
                Job::for_folder(dir, resume)?
            }
            Sink::Writer(_) => Job::streaming(resume)?,
        };
        job.begin(head.settings().with("labels", labels).with("shard", shard.to_string()))?;
        let records = arrivals([first].into_iter().chain(records), job.awaits(is_live), C::size)?;
        // Every shard checks the whole file, so that all read it alike.
        let items = records.map(Some).chain([None]).filter_map(|next| {
            let Some(next) = next else { return checker.finish().err().map(Err) };
            let check = |record| Ok(checker.check(record)?.filter(|item| shard.holds(item.index)));
            next.map_err(Error::from).and_then(|next| next.checked(check)).transpose()
        });
        let (total, items): (_, Box<dyn Iterator<Item = Result<Arrival<_>>>>) = match sink {
            Sink::Folder(dir) => {
                let (total, items) = spool(items, dir)?;
                (Some(total), Box::new(items))
            }
            Sink::Writer(_) => (None, Box::new(items)),
        };

        on_progress(0, total);
        let batches = job.batches(items, head.limits());
        let (work, mut writing) =
            (Lines { head: &head, name: Some(&name) }, Writing::new(&head, sink));
        let write = |bytes, facts| writing.write(bytes, facts);
        let report = match job
            .run(&work, &name, batches, write, &mut |done| on_progress(done, total))?
        {
            Outcome::Written(report) => report,
            Outcome::AlreadyFinished(files) => {
                let with = |scores: Scores, (name, value): (String, _)| scores.with(&name, value);
                let saved = results::saved_metrics(&files)?;
                return Ok(saved.map(|saved| saved.into_iter().fold(Scores::default(), with)));
            }
        };
        let scores = writing.finish(&name, &report)?.map(|assessment| assessment.scores);
        if let Sink::Folder(dir) = writing.sink {
            let names = [RECORDS].into_iter().chain(scores.iter().flat_map(|_| [METRICS, REPORT]));
            job.finish(&Vec::from_iter(names.map(|name| dir.join(name))))?;
        }
        Ok(scores)
    }
}

/// Predicts `items` that are in memory and checked, which are from the file called `name` if they have one.
/// With no `sink` it only scores them.
pub(crate) fn predict_all<P: Predicting>(
    head: P,
    name: Option<&str>,
    mut items: impl ExactSizeIterator<Item = TextItem<P::Extra>>,
    sink: Option<Sink<'_>>,
    on_progress: OnProgress<'_>,
) -> Result<Option<Assessment>> {
    let total = items.len();
    on_progress(0, total);
    let batches = std::iter::from_fn(|| {
        Some(Vec::from_iter(items.by_ref().take(CHUNK_RECORDS))).filter(|batch| !batch.is_empty())
    });
    let Some(sink) = sink else {
        let (mut scorer, mut done) = (head.scorer(), 0);
        for batch in batches {
            let (found, _) = head.predict(&batch, name)?;
            found.into_iter().for_each(|(_, fact)| head.score(&mut scorer, fact));
            done += batch.len();
            on_progress(done, total);
        }
        return Ok(P::scores(&scorer));
    };
    if let (Sink::Folder(dir), Some(name)) = (&sink, name) {
        PredictionFile::check(dir, name)?;
    }
    let (work, mut writing) = (Lines { head: &head, name }, Writing::new(&head, sink));
    let write = |bytes, facts| writing.write(bytes, facts);
    match Job::default()
        .run(&work, "", batches.map(Ok), write, &mut |done| on_progress(done, total))?
    {
        Outcome::Written(report) => writing.finish(name.unwrap_or_default(), &report),
        Outcome::AlreadyFinished(_) => Ok(None),
    }
}

/// Makes the JSON line of each record of the file called `name`.
struct Lines<'a, P> {
    head: &'a P,
    name: Option<&'a str>,
}

impl<P: Predicting> Work for Lines<'_, P> {
    type Record = TextItem<P::Extra>;
    type Batch = Vec<Self::Record>;
    type Facts = Vec<P::Fact>;
    type Error = Error;

    fn models(&self) -> Vec<ModelView<'_>> {
        vec![self.head.view()]
    }

    fn compute(&self, batch: Self::Batch, _: usize) -> Result<Results<Self::Facts>> {
        let (mut lines, mut facts) = (Vec::new(), Vec::new());
        if batch.is_empty() {
            return Ok(Results { bytes: vec![lines], facts, report: Report::default() });
        }
        let (found, report) = self.head.predict(&batch, self.name)?;
        for (item, (fields, fact)) in batch.iter().zip(found) {
            push_json_line(&mut lines, &item.name().with(fields))
                .expect("the fields are an object");
            facts.push(fact);
        }
        Ok(Results { bytes: vec![lines], facts, report })
    }
}

/// Writes the lines, and scores their records.
struct Writing<'h, 's, P: Predicting> {
    head: &'h P,
    scorer: P::Scorer,
    sink: Sink<'s>,
    file: Option<PredictionFile>,
}

impl<'h, 's, P: Predicting> Writing<'h, 's, P> {
    fn new(head: &'h P, sink: Sink<'s>) -> Self {
        Self { head, scorer: head.scorer(), sink, file: None }
    }

    fn finish(&mut self, name: &str, report: &Report) -> Result<Option<Assessment>> {
        report.warn("texts", "max_seq_length");
        let assessment = P::scores(&self.scorer).inspect(|assessment| assessment.review.warn(name));
        self.file
            .take()
            .map(|file| file.finish(assessment.as_ref().map(|it| it.files(name))))
            .transpose()?;
        Ok(assessment)
    }

    fn write(&mut self, bytes: Vec<Vec<u8>>, facts: Vec<P::Fact>) -> Result<()> {
        facts.into_iter().for_each(|fact| self.head.score(&mut self.scorer, fact));
        match (&mut self.sink, &mut self.file) {
            (Sink::Writer(writer), _) => Ok(write_lines(writer, &bytes.concat())?),
            (_, Some(file)) => file.write(&bytes.concat()),
            (Sink::Folder(dir), file) => {
                file.insert(PredictionFile::create(dir)?).write(&bytes.concat())
            }
        }
    }
}
