//! Scores an embedder in training.

use std::path::Path;

use diptych_artifact::results::{self, RECORDS};
use diptych_encoder::HeadedModel;
use diptych_ops::Matrix;
use diptych_report::Review;
use diptych_rows::{Report, Text};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{Evaluation, Examples, OnProgress, Prepared};
use ndarray::{Array2, ArrayView1, s};
use serde_json::Value;

use super::data::{Groups, Role, Shape};
use super::examples::Prompted;
use super::head::EmbeddingHead;
use super::scores::{assess, main_score};
use crate::error::Result;
use crate::metrics::{Assessment, Scores};
use crate::model::CHUNK_RECORDS;

/// How the model that is being trained will embed once it is saved.
#[derive(Clone)]
pub(super) struct Scoring {
    pub prompted: Prompted,
    /// The numbers that are kept of an embedding.
    pub dimensions: usize,
    /// The widths of a Matryoshka loss.
    pub widths: Vec<usize>,
}

impl Scoring {
    /// Gives a task its `dev` and `test` files. Plain texts are scored by the teacher's labels in `dev_examples`.
    pub fn attach(
        self,
        mut task: Prepared<EmbeddingHead>,
        dev: Option<Groups>,
        dev_examples: Option<Examples>,
        test: Option<Groups>,
    ) -> Prepared<EmbeddingHead> {
        if let Some(dev) = dev {
            let (scoring, imitated) =
                (self.clone(), dev_examples.filter(|_| dev.shape() == Shape::Texts));
            task = task.dev(move |model, on_progress| {
                Ok(match &imitated {
                    Some(examples) => evaluate_imitation(&model, examples, on_progress),
                    None => scoring.evaluate(&model, &dev, on_progress),
                }?)
            });
        }
        match test {
            Some(test) => task.test(move |model, dir, on_progress| {
                Ok(self.test(&model, &test, dir, on_progress)?)
            }),
            None => task,
        }
    }

    fn evaluate(
        &self,
        model: &HeadedModel<EmbeddingHead>,
        dev: &Groups,
        on_progress: OnProgress<'_>,
    ) -> Result<Evaluation> {
        Ok(self.assess(model, dev, on_progress)?.evaluation(main_score(dev.shape()), Value::Null))
    }

    /// Writes `metrics.json` and `report.html` for `test` in `dir`.
    fn test(
        &self,
        model: &HeadedModel<EmbeddingHead>,
        test: &Groups,
        dir: &Path,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        let files = self.assess(model, test, on_progress)?.files(&test.name);
        Ok(results::replace_scores(&dir.join(RECORDS), Some(files))?)
    }

    fn assess(
        &self,
        model: &HeadedModel<EmbeddingHead>,
        groups: &Groups,
        on_progress: OnProgress<'_>,
    ) -> Result<Assessment> {
        let embed = |texts: &[&str], role: Role| {
            let rows =
                self.prompted.rows(&Text::list(texts), role, None, &mut Report::default())?;
            let rows = Vec::from_iter(rows.iter().map(|row| (&row.word_ids, &row.type_ids)));
            Ok(embeddings(model, &rows, role)?.slice_move(s![.., ..self.dimensions]))
        };
        assess(groups, &embed, &self.widths, on_progress)
    }
}

/// Scores plain texts by how near their embeddings are to the teacher's, which are the labels of `examples`.
fn evaluate_imitation(
    model: &HeadedModel<EmbeddingHead>,
    examples: &Examples,
    on_progress: OnProgress<'_>,
) -> Result<Evaluation> {
    const SCORE: &str = "teacher_cosine";
    let (mut sum, mut done) = (0.0, 0);
    for batch in
        examples.batches(CHUNK_RECORDS, None, 0..examples.batches_per_epoch(CHUNK_RECORDS, None))?
    {
        on_progress(done, examples.len());
        let batch: Vec<Example> = batch?;
        let rows =
            Vec::from_iter(batch.iter().map(|example| (&example.word_ids, &example.type_ids)));
        for (own, example) in embeddings(model, &rows, Role::Document)?.outer_iter().zip(&batch) {
            let [Label::Scores(teacher)] = &example.labels[..] else {
                unreachable!("the label is the teacher's embedding")
            };
            let teacher = ArrayView1::from(teacher);
            sum += f64::from(
                own.dot(&teacher)
                    / (own.dot(&own) * teacher.dot(&teacher)).sqrt().max(f32::MIN_POSITIVE),
            );
        }
        done += batch.len();
    }
    on_progress(done, done);
    let scores = Scores::default().with(SCORE, 100.0 * sum / done as f64).with("total", done);
    Ok(Assessment { scores, review: Review::default() }.evaluation(SCORE, Value::Null))
}

fn embeddings(
    model: &HeadedModel<EmbeddingHead>,
    rows: &[(&Vec<i32>, &Vec<i32>)],
    role: Role,
) -> Result<Array2<f32>> {
    let mut outputs = model.run_rows(rows)?;
    let Matrix { width, values } = outputs.swap_remove((role as usize).min(outputs.len() - 1));
    Ok(Array2::from_shape_vec((rows.len(), width), values)
        .expect("there is an embedding for each row"))
}
