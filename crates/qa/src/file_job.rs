//! Answers a file of questions of any size, as a job that can be resumed or as a pipe.

use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use diptych_artifact::results::{self, ANSWERS, METRICS, N_BEST, NULL_ODDS, REPORT};
use diptych_data::{Columns, GoldAnswer, Input, QaDataset, QaExample, QaExamples};
use diptych_encoder::ModelView;
use diptych_report::Review;
use diptych_rows::remembered_columns;
use diptych_stream::{
    BatchLimits, Job, JobSettings, Outcome, RecordName, Results, Shard, Sink, TextItem, Work,
    arrivals, push_json_line, spool, write_lines,
};
use serde::Serialize;

use crate::answerer::QuestionAnswerer;
use crate::error::{Error, Result};
use crate::file_answerer::{FileAnswerer, FileQuestion, Gold, Retrieval};
use crate::metrics::{Metric, Recall, Report, Traits};
use crate::output::{Answer, Collected, HITS, Predicted, PredictionWriter, member, n_best_entries};
use crate::parallel;
use crate::stream::SpanScorer;

/// How to answer a file.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "`PredictOptions` has a method of each name")]
pub struct FileJob<'a> {
    pub columns: &'a Columns,
    pub metric: Option<Metric>,
    pub shard: Shard,
    pub resume: bool,
}

impl FileJob<'_> {
    /// Writes the answers to `sink`, and scores them if the file is labelled.
    /// `on_progress` takes the questions that are done, and their total if that is known.
    pub fn run<A: FileAnswerer>(
        self,
        source: &A,
        input: Input,
        sink: Sink<'_>,
        on_progress: &mut dyn FnMut(usize, Option<usize>),
    ) -> Result<Option<Report>, A::Error> {
        let (answerer, retrieval) = (source.reader(), source.retrieval());
        let name = &input.name().to_owned();
        let hits = retrieval.filter(|retrieval| retrieval.writes_hits).map(|_| HITS);
        let is_output = |dir: &Path, file: &Path| {
            let hits = hits.and_then(|hits| dir.join(hits).canonicalize().ok());
            results::holds(dir, file) || hits.is_some() && hits == file.canonicalize().ok()
        };
        let mut job = match sink {
            Sink::Folder(dir) if is_output(dir, Path::new(name)) => {
                return Err(Error::OutputIsInput { path: name.into() }.into());
            }
            Sink::Folder(dir) => Job::for_folder(dir, self.resume)?,
            Sink::Writer(_) => Job::streaming(self.resume)?,
        };
        let is_awaited = job.awaits(input.is_live());
        let columns = remembered_columns(self.columns, &answerer.models.0[0].head().config.data);
        let examples = match retrieval {
            Some(retrieval) => QaExamples::open_questions(input, &columns)
                .map(|examples| examples.with_question_limit(retrieval.max_question_bytes)),
            None => QaExamples::open_with(input, &columns),
        };
        let mut examples = examples.map_err(Error::from)?.refusing_none();
        if !job.is_streaming() {
            // The files have an entry for each id.
            examples = examples.with_unique_ids();
        }
        let examples = std::iter::from_fn(move || {
            Some(examples.next()?.map(|next| (next, examples.layout())))
        });
        let size =
            |(example, _): &(QaExample, _)| example.question().len() + example.context().len();
        let survey = RefCell::new(answerer.survey(name));
        let check = |(example, layout): (QaExample, _)| {
            // Every shard surveys the whole file, so that all choose one metric.
            survey.borrow_mut().push(&example, layout)?;
            self.question(answerer, retrieval, &example)
        };
        let questions = arrivals(examples, is_awaited, size)?;
        let questions = questions.filter_map(|next| {
            next.map_err(Error::from)
                .and_then(|next| next.checked(check))
                .map_err(A::Error::from)
                .transpose()
        });
        let conclude = || -> Result<_> {
            let survey = survey.borrow();
            let metric = self.metric.unwrap_or_else(|| survey.traits.metric());
            survey.traits.check_can_score(metric, name)?;
            survey.warn(answerer.allows_no_answer());
            Ok((metric, survey.traits, survey.is_labelled()))
        };

        let usual = BatchLimits::for_model(answerer.models.0[0].view());
        let limits = BatchLimits { token_budget: answerer.models.batch_tokens(), ..usual };
        let dir = match sink {
            Sink::Folder(dir) => dir,
            Sink::Writer(writer) => {
                let work = Answering::new(source, None);
                let mut writing = Writing::new(Output::Lines(writer), true, retrieval);
                let write = |bytes, facts| Ok(writing.write(bytes, facts)?);
                let batches = job.batches(questions, limits);
                let outcome =
                    job.run(&work, name, batches, write, &mut |done| on_progress(done, None))?;
                if let Outcome::Written(faults) = outcome {
                    faults.warn_of_repeats();
                }
                let (metric, traits, is_labelled) = conclude()?;
                let scored = if is_labelled { writing.score(name, metric, traits)? } else { None };
                return Ok(scored.map(|(report, _)| report));
            }
        };
        let (total, questions) = spool(questions, dir)?;
        let (metric, traits, is_labelled) = conclude()?;
        job.begin(source.settings(self.settings(answerer, metric)))?;
        on_progress(0, Some(total));
        let work = Answering::new(source, Some(metric));
        let files = Output::Files { dir, metric, writer: None };
        let mut writing = Writing::new(files, is_labelled, retrieval);
        let write = |bytes, facts| Ok(writing.write(bytes, facts)?);
        let batches = job.batches(questions, limits);
        let outcome =
            job.run(&work, name, batches, write, &mut |done| on_progress(done, Some(total)))?;
        match outcome {
            Outcome::Written(faults) => faults.warn_of_repeats(),
            Outcome::AlreadyFinished(files) => {
                let saved = results::saved_metrics(&files).map_err(Error::from)?;
                return Ok(saved.as_ref().and_then(Report::from_json));
            }
        }
        let scored = writing.score(name, metric, traits)?;
        if let Output::Files { writer: Some(writer), .. } = writing.output {
            writer.finish(scored.as_ref().map(|scored| (&**name, scored)))?;
        }
        if retrieval.is_some() && hits.is_none() && dir.join(HITS).exists() {
            log::warn!("{} is not from this run, which lists no hits", dir.join(HITS).display());
        }
        let names = [ANSWERS, N_BEST, NULL_ODDS]
            .into_iter()
            .chain(hits)
            .chain(scored.iter().flat_map(|_| [METRICS, REPORT]));
        job.finish(&Vec::from_iter(names.map(|name| dir.join(name))))?;
        Ok(scored.map(|(report, _)| report))
    }

    /// The question to answer, unless another shard has it. One that the windows cannot fit is refused.
    fn question(
        self,
        answerer: &QuestionAnswerer,
        retrieval: Option<Retrieval>,
        example: &QaExample,
    ) -> Result<Option<FileQuestion>> {
        let index = example.index().expect("the example was read from a file");
        if !self.shard.holds(index) {
            return Ok(None);
        }
        answerer.windowing.check_question(example)?;
        let answers = example.answers().iter().map(|answer| answer.text().to_owned());
        Ok(Some(FileQuestion {
            question: example.question().to_owned(),
            context: example.context().to_owned(),
            title: answerer.windowing.title(example).map(str::to_owned),
            has_own_id: example.has_own_id(),
            retrieved_bytes: retrieval.map(Retrieval::usual_bytes),
            gold: Gold {
                index,
                id: example.id().to_owned(),
                answers: example.is_labelled().then(|| answers.collect()),
                tag: example.tag().map(str::to_owned),
                question: if example.is_labelled() { example.question() } else { "" }.to_owned(),
            },
        }))
    }

    fn settings(self, answerer: &QuestionAnswerer, metric: Metric) -> JobSettings {
        let QuestionAnswerer { windowing, decoder, models, .. } = answerer;
        let mut members = models.0.iter().map(|model| model.view().settings(model.preprocessor()));
        JobSettings::new(members.next().unwrap_or_default())
            .with("ensemble", Vec::from_iter(members))
            .with("max_seq_length", windowing.max_seq_length())
            .with("max_query_length", windowing.max_query_length())
            .with("doc_stride or doc_overlap", format!("{:?}", windowing.stride()))
            .with("use_title", windowing.uses_title())
            .with("max_answer_length", decoder.max_answer_length)
            .with("n_best_size", decoder.n_best_size)
            .with("allow_no_answer", answerer.allows_no_answer())
            .with("null_score_diff_threshold", decoder.no_answer_threshold())
            .with("metric", metric.to_string())
            .with("shard", self.shard.to_string())
    }
}

/// Writes a JSON line for each pair of a question and its context.
pub fn answer_pairs(
    answerer: &QuestionAnswerer,
    pairs: &[TextItem],
    writer: &mut dyn Write,
) -> Result<()> {
    for pair in pairs {
        let prediction = answerer.answer(&pair.text, pair.text_b.as_deref().unwrap_or_default())?;
        write_lines(writer, &json_line(pair.name(), &prediction))?;
    }
    Ok(())
}

fn json_line(name: RecordName<'_>, prediction: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    push_json_line(&mut line, &name.with(prediction)).expect("a prediction is an object");
    line
}

struct Answering<'a, A> {
    source: &'a A,
    /// The metric for which n-best lists are written. Without one, each question gets a JSON line.
    metric: Option<Metric>,
    /// The faults of this run, so that it announces only the first of each kind.
    faults: Mutex<diptych_rows::Report>,
}

impl<'a, A> Answering<'a, A> {
    fn new(source: &'a A, metric: Option<Metric>) -> Self {
        Self { source, metric, faults: Mutex::default() }
    }
}

impl<A: FileAnswerer> Work for Answering<'_, A> {
    type Record = FileQuestion;
    type Batch = Vec<FileQuestion>;
    type Facts = Vec<(Gold, Answer)>;
    type Error = A::Error;

    fn models(&self) -> Vec<ModelView<'_>> {
        self.source.reader().models.0.iter().map(|model| model.view()).collect()
    }

    /// The bytes are each question's JSON line, or else its n-best list. Any lists of hits follow all of those.
    fn compute(&self, batch: Self::Batch, _: usize) -> Result<Results<Self::Facts>, A::Error> {
        let (predictions, report) = self.source.answer_batch(&batch, &self.faults)?;
        let format = |(question, prediction): (FileQuestion, A::Prediction)| {
            let FileQuestion { gold, has_own_id, .. } = question;
            let name = RecordName { index: gold.index, id: has_own_id.then_some(&gold.id) };
            let (bytes, hits) = match self.metric {
                Some(metric) => (
                    n_best_entries(&prediction, metric),
                    prediction.listed_hits().as_ref().map(member),
                ),
                None => (json_line(name, &prediction), None),
            };
            let answer = prediction.summary(gold.answers.as_deref().unwrap_or_default());
            (bytes, hits, (gold, answer))
        };
        let answered = batch.into_iter().zip(predictions).collect();
        let are_free = self.source.reader().models.leaves_cores_free();
        let (mut bytes, hits, facts): (Vec<_>, Vec<_>, _) =
            parallel::map(answered, are_free, format).into_iter().collect();
        bytes.extend(hits.into_iter().flatten());
        Ok(Results { bytes, facts, report })
    }
}

enum Output<'a> {
    Files { dir: &'a Path, metric: Metric, writer: Option<Box<PredictionWriter>> },
    Lines(&'a mut dyn Write),
}

struct Writing<'a> {
    output: Output<'a>,
    /// The gold answers without their contexts, and the predicted ones, while every question is labelled.
    scored: Option<(Vec<QaExample>, Collected)>,
    retrieval: Option<Retrieval>,
    /// For each answerable question, the rank of the first retrieved passage that holds a gold answer.
    gold_ranks: Vec<Option<usize>>,
}

impl<'a> Writing<'a> {
    fn new(output: Output<'a>, scores: bool, retrieval: Option<Retrieval>) -> Self {
        Self { output, scored: scores.then(Default::default), retrieval, gold_ranks: Vec::new() }
    }

    fn score(
        &mut self,
        name: &str,
        metric: Metric,
        traits: Traits,
    ) -> Result<Option<(Report, Review)>> {
        let scored = self.scored.take().filter(|(examples, _)| !examples.is_empty());
        let Some((examples, collected)) = scored else { return Ok(None) };
        let dataset = QaDataset::new(name, examples)?;
        let evaluation = collected.evaluation(&dataset).metric(metric).part_of(traits);
        let Some(retrieval) = self.retrieval else { return evaluation.run_with_review().map(Some) };
        let (mut report, review) = evaluation.attainable_thresholds().run_with_review()?;
        report.recall = Recall::of(&self.gold_ranks, retrieval.passages);
        Ok(Some((report, review)))
    }

    fn write(&mut self, bytes: Vec<Vec<u8>>, facts: Vec<(Gold, Answer)>) -> Result<()> {
        match &mut self.output {
            Output::Lines(writer) => write_lines(writer, &bytes.concat())?,
            Output::Files { dir, metric, writer } => {
                let writer = match writer {
                    Some(writer) => writer,
                    None => {
                        let writes_hits = self.retrieval.is_some_and(|it| it.writes_hits);
                        writer.insert(
                            PredictionWriter::create(dir, *metric)?.with_hits(writes_hits)?.into(),
                        )
                    }
                };
                for ((gold, answer), n_best) in facts.iter().zip(&bytes) {
                    writer.push_formatted(&gold.id, answer, n_best)?;
                }
                for ((gold, _), hits) in facts.iter().zip(&bytes[facts.len()..]) {
                    writer.push_hits(&gold.id, hits)?;
                }
            }
        }
        for (Gold { index, id, answers, tag, question }, answer) in facts {
            let (Some((examples, collected)), Some(answers)) = (&mut self.scored, answers) else {
                self.scored = None;
                break;
            };
            if self.retrieval.is_some() && !answers.is_empty() {
                self.gold_ranks.push(answer.gold_rank);
            }
            // Ids may repeat in a pipe.
            let key = if matches!(self.output, Output::Lines(_)) { index.to_string() } else { id };
            let answers = answers.into_iter();
            collected.push_answer(&key, &answer);
            let example = QaExample::new(key, question, "")
                .with_answers(answers.map(|text| GoldAnswer::new(text, None)));
            examples.push(tag.into_iter().fold(example, QaExample::with_tag));
        }
        Ok(())
    }
}
