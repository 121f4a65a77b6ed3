//! Runs a task's teachers over its examples, once, and keeps their logits as labels.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use diptych_encoder::{EncoderOptions, Head, HeadedModel, OpenedModel};
use diptych_preprocessor::Preprocessor;
use serde_json::json;

use crate::step::{Example, Label, SoftTargets};
use crate::{ContentDigest, Description, Error, Examples, Reader, TaskContext, TaskError, Teacher};

/// Changes whenever the same inputs would give other cached examples.
const VERSION: &str = "teacher's logits 1";
const DEFAULT_WEIGHT: f64 = 0.5;
const DEFAULT_TEMPERATURE: f64 = 2.0;
/// Beyond these, a temperature or its square is lost in f32.
const TEMPERATURES: std::ops::RangeInclusive<f64> = 0.01..=100.0;
const CHUNK_EXAMPLES: usize = 256;
const NOTICE_PERIOD: Duration = Duration::from_secs(30);

/// A task's teachers, which have heads of its own kind. No weight has been read yet.
pub struct Teachers<H: Head> {
    teacher: Teacher,
    models: Vec<OpenedModel>,
    /// The config of each one's head.
    pub configs: Vec<H::Config>,
    digest: String,
}

/// What a student is taught on.
pub struct Lesson<'a> {
    /// Its examples, with their own labels.
    pub examples: Examples,
    /// How many of the first are labelled. The others have placeholders.
    pub labelled: usize,
    /// The same examples as a teacher's preprocessor makes them.
    pub retokenized: &'a dyn Fn(&Preprocessor) -> Result<Examples, TaskError>,
    /// For each teacher, its column for each of the student's logits.
    pub columns: Vec<Vec<usize>>,
    /// Whether the teacher's weight, and whether its logits, are for each token.
    pub per_token: [bool; 2],
}

impl<H: Head> Teachers<H> {
    /// Finds each model, and its head of this kind: the one with the task's name, or the only one.
    pub fn open(teacher: &Teacher, context: &TaskContext<'_>) -> Result<Self, Error> {
        let weight = teacher.weight.unwrap_or(DEFAULT_WEIGHT);
        Error::unless(
            weight > 0.0 && weight <= 1.0,
            "teacher_weight",
            weight,
            "above 0 and at most 1",
        )?;
        let temperature = teacher.temperature.unwrap_or(DEFAULT_TEMPERATURE);
        Error::unless(
            TEMPERATURES.contains(&temperature),
            "temperature",
            temperature,
            "0.01 to 100",
        )?;
        let (engine, mut digest) = (context.helper_engine()?, ContentDigest::default());
        let (mut models, mut configs) = (Vec::new(), Vec::new());
        for handle in &teacher.handles {
            let folder = context.open_helper(handle)?;
            let mut names = folder.heads_of_kind(H::KIND)?;
            let count = names.len();
            if count > 1 {
                names.retain(|name| name == context.name());
            }
            let problem = match count {
                0 => format!("it has no head of the kind {} to learn from", H::KIND),
                _ => format!(
                    "it has {count} heads of the kind {}, and none is called {:?}",
                    H::KIND,
                    context.name()
                ),
            };
            let remedy = "use a model that was fine-tuned for this task; of several heads, the one with the task's name is taken";
            let name =
                names.first().ok_or_else(|| Error::unfit_teacher(handle, problem, remedy))?;
            let model =
                OpenedModel::open::<Error>(folder.dir(), Some(name), Some(H::KIND), &engine)?;
            digest.add(TaskContext::digest_of(&folder)?);
            digest.add(json!(model.head().manifest()).to_string());
            configs.push(model.head().config()?);
            models.push(model);
        }
        Ok(Self { teacher: teacher.clone(), models, configs, digest: digest.finish() })
    }

    /// Each one's handle.
    pub fn handles(&self) -> &[PathBuf] {
        &self.teacher.handles
    }

    /// How the student's loss reads the logits.
    pub fn soft_targets(&self) -> SoftTargets {
        SoftTargets { temperature: self.teacher.temperature.unwrap_or(DEFAULT_TEMPERATURE) }
    }

    /// The lesson's examples, each with the two labels of [`SoftTargets`] after its own. The teachers join the
    /// task's `description`.
    pub fn teach(
        &self,
        lesson: Lesson<'_>,
        description: &mut Description,
        context: &TaskContext<'_>,
    ) -> Result<Examples, TaskError> {
        description.add_teacher(&self.teacher, &self.digest, lesson.examples.digest());
        let mut rows = Vec::new();
        for (model, handle) in self.models.iter().zip(self.handles()) {
            let own =
                match model.preprocessor().fingerprint() == context.preprocessor().fingerprint() {
                    true => lesson.examples.clone(),
                    false => (lesson.retokenized)(model.preprocessor())?,
                };
            if lesson.per_token[1] {
                check_same_tokens(&lesson.examples, &own, handle)?;
            }
            rows.push(own);
        }
        let (engine, options) = (context.helper_engine()?, context.options());
        let reader = Logits {
            teachers: self,
            lesson: &lesson,
            rows,
            engine,
            is_dry_run: context.is_dry_run(),
        };
        let (examples, ()) = Examples::cached(&reader, options)?;
        // The weight is not in the cache, so that jobs with other weights share it.
        let (weight, labelled) =
            (self.teacher.weight.unwrap_or(DEFAULT_WEIGHT) as f32, lesson.labelled as u64);
        let is_per_token = lesson.per_token[0];
        Ok(examples.varied(move |example, _, index| {
            let weight = if index < labelled { weight } else { 1.0 };
            let label = match is_per_token {
                true => Label::TokenScores(vec![weight; example.word_ids.len()]),
                false => Label::Score(weight),
            };
            example.labels.insert(example.labels.len() - 1, label);
        }))
    }
}

/// Refuses a teacher whose logits would be for other tokens than the student's.
fn check_same_tokens(student: &Examples, teacher: &Examples, handle: &Path) -> Result<(), Error> {
    let mut are_same = student.len() == teacher.len();
    for (own, other) in student.iter().zip(teacher.iter()) {
        are_same &= own?.word_ids == other?.word_ids;
    }
    let problem = "it cuts the texts into other tokens than the model in training does, and its logits are for each token";
    let remedy = "use a teacher with the student's vocabulary, or start the student from the teacher's own layers";
    if are_same { Ok(()) } else { Err(Error::unfit_teacher(handle, problem, remedy)) }
}

/// Gives a lesson's examples, each with the mean of the teachers' logits.
struct Logits<'a, H: Head> {
    teachers: &'a Teachers<H>,
    lesson: &'a Lesson<'a>,
    /// The examples as each teacher reads them.
    rows: Vec<Examples>,
    engine: EncoderOptions,
    is_dry_run: bool,
}

impl<H: Head> Logits<'_, H> {
    fn load(&self) -> Result<Vec<HeadedModel<H>>, Error> {
        let models = self.teachers.models.iter().filter(|_| !self.is_dry_run);
        Ok(models.map(|model| model.load(&self.engine)).collect::<Result<_, _>>()?)
    }
}

impl<H: Head> Reader for Logits<'_, H> {
    type Error = Error;
    type Findings = ();

    fn identify(&self, digest: &mut ContentDigest) {
        let precision = format!("{:?}", self.engine.graph_precision());
        let settings = json!([self.lesson.columns, precision, self.is_dry_run]).to_string();
        let fields = [VERSION, &self.teachers.digest, &settings, self.lesson.examples.digest()];
        fields
            .into_iter()
            .chain(self.rows.iter().map(Examples::digest))
            .for_each(|field| digest.add(field));
    }

    fn read(&self, emit: &mut dyn FnMut(Example) -> Result<(), Error>) -> Result<(), Error> {
        let Lesson { examples, columns, per_token: [_, per_token], .. } = self.lesson;
        let (models, width) = (self.load()?, columns[0].len());
        let mut ticker = Ticker::new("computing the teacher's outputs", examples.len());
        let mut streams =
            Vec::from_iter([examples].into_iter().chain(&self.rows).map(Examples::iter));
        for done in (0..examples.len()).step_by(CHUNK_EXAMPLES) {
            ticker.tick(done);
            let chunks = streams.iter_mut().map(|stream| stream.take(CHUNK_EXAMPLES).collect());
            let mut chunks = chunks.collect::<Result<Vec<Vec<Example>>, _>>()?.into_iter();
            let own = chunks.next().expect("the student's examples come first");
            let size =
                |example: &Example| width * if *per_token { example.word_ids.len() } else { 1 };
            let mut means = vec![0.0; own.iter().map(size).sum()];
            for (((model, chunk), columns), handle) in
                models.iter().zip(chunks).zip(columns).zip(self.teachers.handles())
            {
                let rows = Vec::from_iter(chunk.iter().map(|row| (&row.word_ids, &row.type_ids)));
                let logits = model
                    .run_rows(&rows)
                    .map_err(|error| {
                        let remedy =
                            "lower max_seq_length if its rows are shorter, or use another teacher";
                        Error::unfit_teacher(handle, error.reason(), remedy)
                    })?
                    .remove(0);
                if logits.values.iter().any(|logit| !logit.is_finite()) {
                    return Err(Error::unfit_teacher(
                        handle,
                        "a logit is not finite",
                        "use another teacher",
                    ));
                }
                for (means, logits) in
                    means.chunks_mut(width).zip(logits.values.chunks(logits.width))
                {
                    means
                        .iter_mut()
                        .zip(columns)
                        .for_each(|(mean, &at)| *mean += logits[at] / models.len() as f32);
                }
            }
            let mut means = means.into_iter();
            for mut example in own {
                example.labels.push(Label::Scores(means.by_ref().take(size(&example)).collect()));
                emit(example)?;
            }
        }
        Ok(())
    }
}

/// Logs how far a long computation before the first step has come.
pub struct Ticker {
    work: &'static str,
    total: usize,
    last: Instant,
}

impl Ticker {
    /// Announces `work` on `total` items.
    pub fn new(work: &'static str, total: usize) -> Self {
        log::info!("{work}: {total} to do");
        Self { work, total, last: Instant::now() }
    }

    /// Logs the items that are `done`, if it is time to.
    pub fn tick(&mut self, done: usize) {
        if self.last.elapsed() >= NOTICE_PERIOD {
            log::info!("{}: {done} of {}", self.work, self.total);
            self.last = Instant::now();
        }
    }
}
