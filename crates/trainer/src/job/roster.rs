//! A job's prepared tasks. What is said of several goes under their names, and of one stands alone.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::task::{Subject, Work};
use super::{Description, Evaluation, Mix, OnProgress};
use crate::{Error, Trainer, TrainingOptions};

pub(super) struct Member {
    pub name: String,
    pub mix: Mix,
    pub work: Work,
}

/// In the order of the heads.
pub(super) struct Roster(pub Vec<Member>);

impl Roster {
    pub fn is_mixed(&self) -> bool {
        self.0.len() > 1
    }

    pub fn has_dev(&self) -> bool {
        self.0.iter().any(|member| member.work.evaluate.is_some())
    }

    /// Whether evaluations tell one model from another.
    pub fn chooses_best(&self) -> bool {
        self.0.iter().any(|member| member.work.evaluate.is_some() && !member.mix.auxiliary)
    }

    pub fn describe(&self, description: &mut Description) {
        for Member { name, mix, work } in &self.0 {
            if self.is_mixed() {
                description.add_section(name, &work.description, mix);
            } else {
                description.add_only_task(name, &work.description, mix);
            }
        }
    }

    pub fn findings(&self) -> Value {
        self.by_name(self.0.iter().map(|member| (member, member.work.findings.clone())))
    }

    pub fn test_dir(&self, tests: &Path, member: &Member) -> PathBuf {
        if self.is_mixed() { tests.join(&member.name) } else { tests.to_owned() }
    }

    /// Each head's config, with whatever an evaluation tuned.
    pub fn head_configs(&self, trainer: &Trainer, evaluation: Option<&Evaluation>) -> Vec<Value> {
        let tuned = |name: &str| {
            let all = &evaluation?.head_config;
            Some(if self.is_mixed() { &all[name] } else { all }).filter(|config| !config.is_null())
        };
        trainer
            .parts
            .heads
            .iter()
            .map(|head| tuned(&head.name).unwrap_or(&head.config).clone())
            .collect()
    }

    /// Scores the present weights on each task's dev data. The score is the mean of those that are not auxiliary.
    pub fn evaluate(
        &self,
        trainer: &Trainer,
        options: &TrainingOptions,
        on_progress: OnProgress<'_>,
    ) -> Result<Evaluation, Error> {
        let mut found = Vec::new();
        for (head, member) in self.0.iter().enumerate() {
            let Some(evaluate) = &member.work.evaluate else { continue };
            let (config, weights) = (&trainer.parts.heads[head].config, trainer.learner.model());
            let evaluation =
                evaluate(Subject { trainer, head, config, weights, options }, on_progress)?;
            if !evaluation.score.is_finite() {
                let quantity = format!("dev score of {}", member.name);
                return Err(Error::NotFinite { quantity, step: trainer.steps_done() });
            }
            found.push((member, evaluation));
        }
        if !self.is_mixed() {
            return Ok(found.remove(0).1);
        }
        let deciding = Vec::from_iter(found.iter().filter(|(member, _)| !member.mix.auxiliary));
        let scores = found.iter().flat_map(|(member, evaluation)| {
            evaluation
                .scores
                .iter()
                .map(|(name, &score)| (format!("{}/{name}", member.name), score))
        });
        Ok(Evaluation {
            score: deciding
                .iter()
                .map(|(_, evaluation)| evaluation.score / deciding.len() as f64)
                .sum(),
            scores: scores.collect(),
            report: self
                .by_name(found.iter().map(|(member, found)| (*member, found.report.clone()))),
            head_config: self
                .by_name(found.iter().map(|(member, found)| (*member, found.head_config.clone()))),
        })
    }

    fn by_name<'a>(&self, mut values: impl Iterator<Item = (&'a Member, Value)>) -> Value {
        if self.is_mixed() {
            values.map(|(member, value)| (member.name.clone(), value)).collect()
        } else {
            values.next().map_or(Value::Null, |(_, value)| value)
        }
    }
}
