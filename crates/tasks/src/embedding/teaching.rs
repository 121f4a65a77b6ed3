//! An embedder's teachers: other embedders, whose vectors it learns, or rerankers, whose margins it learns.

use std::path::PathBuf;

use diptych_artifact::layout::SEQUENCE;
use diptych_encoder::Embedder;
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{ContentDigest, Examples, Reader, TaskContext, Teacher, Ticker};
use ndarray::{Array2, Axis};
use serde_json::json;

use super::data::Role;
use super::examples::Row;
use super::loss::EmbeddingLoss;
use super::retrieval::unit_rows;
use super::scores::{embed_all, embedding_with};
use crate::error::{Error, Result};
use crate::model::CHUNK_RECORDS;
use crate::options::HeadOptions;
use crate::sequence::Classifier;

/// Changes whenever the same inputs would give other cached examples.
const VERSION: &str = "an embedder's teacher 1";

/// Models that have been found, and not yet loaded.
pub(super) struct EmbeddingTeachers {
    /// Each one's handle and folder.
    models: Vec<(PathBuf, PathBuf)>,
    pub loss: EmbeddingLoss,
    pub digest: String,
}

/// What a student's embeddings are like.
#[derive(Clone, Copy)]
pub(super) struct Student {
    pub width: usize,
    pub normalizes: bool,
}

impl EmbeddingTeachers {
    /// Finds the models. They rerank if the `chosen` loss says so, or else if the first has a head to do it with.
    pub fn open(
        teacher: &Teacher,
        chosen: Option<EmbeddingLoss>,
        context: &TaskContext<'_>,
    ) -> Result<Self> {
        let [has_weight, has_temperature] = teacher.has_weight_and_temperature();
        Error::if_set(has_weight, "teacher_weight", "an embedder learns from its teacher alone")?;
        Error::if_set(has_temperature, "temperature", "an embedder does not learn probabilities")?;
        let (mut models, mut digest, mut loss) = (Vec::new(), ContentDigest::default(), chosen);
        for handle in teacher.handles() {
            let folder = context.open_helper(handle)?;
            let heads = folder.heads_of_kind(SEQUENCE).map_err(diptych_trainer::Error::from)?;
            let usual =
                if heads.is_empty() { EmbeddingLoss::Mse } else { EmbeddingLoss::MarginMse };
            digest.add(TaskContext::digest_of(&folder)?);
            if *loss.get_or_insert(usual) == EmbeddingLoss::MarginMse {
                let unfit = || {
                    unfit(
                        handle,
                        "it has no head that scores a pair".into(),
                        "use a cross-encoder, or --loss mse",
                    )
                };
                let head = folder
                    .head(heads.first().ok_or_else(unfit)?)
                    .map_err(diptych_trainer::Error::from)?;
                digest.add(json!(head.manifest()).to_string());
            }
            models.push((handle.clone(), folder.dir().to_owned()));
        }
        let loss = loss.expect("a teacher has a model");
        let is_taught = matches!(loss, EmbeddingLoss::Mse | EmbeddingLoss::MarginMse);
        Error::unless(
            is_taught,
            "loss",
            format!("{loss}, and there is a teacher"),
            "mse or margin-mse, or leave it out",
        )?;
        Ok(Self { models, loss, digest: digest.finish() })
    }

    /// The `examples` of these `rows`, each with the mean of the teachers' outputs as its label. They are cached.
    pub fn teach(
        &self,
        rows: &[Row<'_>],
        examples: &Examples,
        student: Student,
        context: &TaskContext<'_>,
    ) -> Result<Examples> {
        Ok(Examples::cached(
            &Outputs { teachers: self, rows, examples, student, context },
            context.options(),
        )?
        .0)
    }
}

fn unfit(handle: &std::path::Path, problem: String, remedy: &'static str) -> Error {
    diptych_trainer::Error::unfit_teacher(handle, problem, remedy).into()
}

/// Gives a row of outputs for each of a few rows of texts.
type Model<'a> = Box<dyn Fn(&[Row<'_>]) -> Result<Array2<f32>> + 'a>;

struct Outputs<'a> {
    teachers: &'a EmbeddingTeachers,
    rows: &'a [Row<'a>],
    examples: &'a Examples,
    student: Student,
    context: &'a TaskContext<'a>,
}

impl Outputs<'_> {
    fn load(&self, (handle, dir): &(PathBuf, PathBuf)) -> Result<Model<'static>> {
        let engine = self.context.helper_engine()?;
        if self.teachers.loss == EmbeddingLoss::MarginMse {
            let reranker = HeadOptions::new().encoder(engine).load_classifier(dir)?;
            let checked = reranker.check_can_rank().and_then(|()| reranker.check_pairs(true));
            checked.map_err(|error| {
                unfit(
                    handle,
                    error.reason(),
                    "use a cross-encoder that scores a query and a document",
                )
            })?;
            return Ok(Box::new(move |rows| margins(&reranker, rows)));
        }
        let embedder: Embedder = engine.load_embedder(dir)?;
        let (own, width) = (embedder.dimensions(), self.student.width);
        if own != width {
            let problem =
                format!("its embeddings have {own} dimensions, and the student's {width}");
            return Err(unfit(
                handle,
                problem,
                "use a teacher of the student's width, or start the student from its layers",
            ));
        }
        let embed = embedding_with(&embedder)?;
        Ok(Box::new(move |rows| {
            let mut all = Array2::zeros((rows.len(), width));
            for role in [Role::Query, Role::Document] {
                let own = rows.iter().enumerate().filter(|(_, row)| row.texts[0].1 == role);
                let (indices, texts): (Vec<_>, Vec<_>) =
                    own.map(|(index, row)| (index, row.texts[0].0)).unzip();
                let [vectors] = embed_all([(&texts, role)], &embed, &mut |_, _| {})?;
                indices
                    .into_iter()
                    .zip(vectors.outer_iter())
                    .for_each(|(index, it)| all.row_mut(index).assign(&it));
            }
            Ok(all)
        }))
    }
}

/// How far each row's positive outscores each of its negatives, in logits.
fn margins(reranker: &Classifier, rows: &[Row<'_>]) -> Result<Array2<f32>> {
    let pairs =
        rows.iter().flat_map(|row| row.texts[1..].iter().map(|(text, _)| (row.texts[0].0, *text)));
    let (found, _) = reranker.classify_pairs_unlogged(&Vec::from_iter(pairs))?;
    let count = rows[0].texts.len() - 1;
    let margin = |(row, negative): (usize, usize)| {
        found[row * count].odds() - found[row * count + 1 + negative].odds()
    };
    Ok(Array2::from_shape_fn((rows.len(), count - 1), |place| margin(place) as f32))
}

impl Reader for Outputs<'_> {
    type Error = Error;
    type Findings = ();

    fn identify(&self, digest: &mut ContentDigest) {
        let Student { width, normalizes } = self.student;
        let settings =
            json!([self.teachers.loss, width, normalizes, self.context.is_dry_run()]).to_string();
        [VERSION, &self.teachers.digest, &settings, self.examples.digest()]
            .iter()
            .for_each(|it| digest.add(it));
        // The teacher may tell apart texts that are the same tokens to its student.
        for (text, role) in self.rows.iter().flat_map(|row| &row.texts) {
            digest.add(text);
            digest.add([*role as u8]);
        }
    }

    fn read(
        &self,
        emit: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
    ) -> Result<()> {
        let models = self.teachers.models.iter().filter(|_| !self.context.is_dry_run());
        let models = models.map(|model| self.load(model)).collect::<Result<Vec<_>>>()?;
        let is_mse = self.teachers.loss == EmbeddingLoss::Mse;
        let (mut ticker, mut examples) =
            (Ticker::new("computing the teacher's outputs", self.rows.len()), self.examples.iter());
        for (chunk, rows) in self.rows.chunks(CHUNK_RECORDS).enumerate() {
            ticker.tick(chunk * CHUNK_RECORDS);
            let width = if is_mse { self.student.width } else { rows[0].texts.len() - 2 };
            let mut mean = Array2::zeros((rows.len(), width));
            for model in &models {
                mean.scaled_add((models.len() as f32).recip(), &model(rows)?);
            }
            // A student that normalizes can only learn the direction.
            if is_mse && self.student.normalizes {
                mean = unit_rows(mean.view());
            }
            for (outputs, example) in mean.axis_iter(Axis(0)).zip(examples.by_ref()) {
                let mut example = example?;
                example.labels.push(Label::Scores(outputs.to_vec()));
                emit(example)?;
            }
        }
        Ok(())
    }
}
