//! A job whose tasks are prepared. With several tasks its reports go under each one's name, and
//! with one they stand alone.

use std::path::Path;

use diptych_graph::{CompileObserver, Executor};
use serde_json::Value;

use super::description::{Description, Identity};
use super::evaluation::Evaluation;
use super::history::History;
use super::mix;
use super::plan::{Plan, Stage};
use super::prepared_task::PreparedTask;
use super::task::OnProgress;
use crate::step::{Checkpoint, Example, TrainState};
use crate::{Error, TrainableModel, TrainingOptions};

pub(super) struct PreparedJob<'a> {
    pub out: &'a Path,
    pub options: &'a TrainingOptions,
    pub tasks: Vec<PreparedTask>,
    pub plan: Plan,
    pub description: Description,
    pub history: History,
    pub on_compile: Option<CompileObserver>,
}

/// The examples of one update, all of one task.
pub(super) struct Update<'a> {
    pub task: &'a PreparedTask,
    pub examples: Vec<Example>,
}

pub(super) type Updates<'a> = Box<dyn Iterator<Item = Result<Update<'a>, Error>> + 'a>;

type DrawnExamples = Box<dyn Iterator<Item = Result<(usize, Vec<Example>), Error>> + Send>;

impl Update<'_> {
    pub fn batches(&self) -> Vec<&[Example]> {
        self.examples.chunks(self.task.quota.batch_size).collect()
    }
}

impl<'a> PreparedJob<'a> {
    /// Plans and describes a job that starts from `model`, which was opened from `handle`.
    pub fn new(
        handle: &Path,
        model: &TrainableModel,
        out: &'a Path,
        options: &'a TrainingOptions,
        tasks: Vec<PreparedTask>,
    ) -> Result<Self, Error> {
        let mut description = Description::of_job(&model.engine, options)?;
        description.add_input("model", handle, Some(model.digest()?));
        for PreparedTask { head, description: own, quota, .. } in &tasks {
            if tasks.len() > 1 {
                description.add_section(&head.name, own, &quota.mix);
            } else {
                description.add_only_task(&head.name, own, &quota.mix);
            }
        }
        let has_dev = tasks.iter().any(|task| task.evaluate.is_some());
        let plan =
            Plan::new(options, &Vec::from_iter(tasks.iter().map(|task| &task.quota)), has_dev)?;
        Ok(Self {
            out,
            options,
            tasks,
            plan,
            description,
            history: History::default(),
            on_compile: None,
        })
    }

    /// Puts `model` on the executor, or else the `checkpoint` of it.
    pub fn start<P>(
        &self,
        executor: Box<dyn Executor>,
        model: TrainableModel,
        checkpoint: Option<&Checkpoint<P>>,
    ) -> Result<TrainState, Error> {
        let mut state = TrainState::start(executor, model, checkpoint)?;
        if let Some(observer) = self.on_compile.clone() {
            state.observe_compiling(observer);
        }
        Ok(state)
    }

    pub fn is_multi_task(&self) -> bool {
        self.tasks.len() > 1
    }

    pub fn has_tests(&self) -> bool {
        self.tasks.iter().any(|task| task.predict.is_some())
    }

    /// Whether evaluations decide which model is saved.
    pub fn chooses_best(&self) -> bool {
        self.tasks.iter().any(|task| task.evaluate.is_some() && !task.quota.mix.auxiliary)
    }

    /// Whether the dev data is scored before the first step: to show what training adds to an embedder, or to refuse
    /// a score to select by that does not exist.
    pub fn scores_start(&self) -> bool {
        let is_embedder = |task: &PreparedTask| !task.head.is_saved && task.evaluate.is_some();
        self.options.select_by.is_some() || self.tasks.iter().any(is_embedder)
    }

    /// The steps of the job `saved`, which is this one but for its length.
    pub fn planned_by(&self, saved: &Identity) -> Vec<Stage> {
        let tasks = Vec::from_iter(self.tasks.iter().map(|task| &task.quota));
        let (quotas, _) = Plan::count_steps(&saved.with_own_ending(self.options), &tasks);
        vec![Stage { after_step: 0, quotas }]
    }

    /// Each update after the first `done`.
    pub fn updates(&self, done: u64) -> Result<Updates<'_>, Error> {
        Ok(Box::new(self.drawn_examples(done)?.map(|drawn| {
            drawn.map(|(task, examples)| Update { task: &self.tasks[task], examples })
        })))
    }

    /// The task's index and the examples of each update after the first `done`.
    pub fn drawn_examples(&self, done: u64) -> Result<DrawnExamples, Error> {
        let TrainingOptions { shuffle, seed, .. } = *self.options;
        let stages = &self.plan.stages;
        let quotas = Vec::from_iter(stages.iter().map(|stage| stage.quotas.clone()));
        let mut draws = quotas.into_iter().flat_map(move |quotas| mix::draws(quotas, seed));
        let mut taken = vec![0; self.tasks.len()];
        draws.by_ref().take(done as usize).for_each(|task| taken[task] += 1);
        let mut streams = Vec::new();
        for (index, (task, taken)) in self.tasks.iter().zip(taken).enumerate() {
            let steps = stages.iter().map(|stage| stage.quotas[index]).sum();
            let (size, numbers) = (task.quota.update_size, taken..steps);
            streams.push(task.examples.batches(size, shuffle.then_some(seed), numbers)?);
        }
        Ok(Box::new(draws.map(move |task| {
            Ok((task, streams[task].next().expect("there is a batch for every step")?))
        })))
    }

    /// What `data_report.json` holds.
    pub fn findings(&self) -> Value {
        self.by_task(self.tasks.iter().map(|task| (task, &task.findings)))
    }

    /// Scores the present weights on each task's dev data. The overall score is the mean over the
    /// tasks that are not auxiliary, unless one task's own score is selected.
    pub fn evaluate(
        &self,
        state: &TrainState,
        on_progress: OnProgress<'_>,
    ) -> Result<Evaluation, Error> {
        let (mut found, chosen) = (Vec::new(), self.options.select_by.as_deref());
        let mut is_selected_by_all = true;
        for task in &self.tasks {
            let Some(evaluate) = &task.evaluate else { continue };
            let mut evaluation = evaluate(state, on_progress)?;
            is_selected_by_all &=
                chosen.is_none_or(|name| task.quota.mix.auxiliary || evaluation.select(name));
            if !evaluation.score.is_finite() {
                let quantity = format!("dev score of {}", task.head.name);
                return Err(Error::NotFinite { quantity, step: state.updates() });
            }
            found.push((task, evaluation));
        }
        let mut all = if self.is_multi_task() { self.joined(&found) } else { found.remove(0).1 };
        if let Some(name) = chosen.filter(|_| !is_selected_by_all) {
            let is_known = all.select(name);
            Error::unless(
                is_known,
                "select_by",
                format!("{name:?}"),
                format!("one of {}", all.score_names()),
            )?;
        }
        Ok(all)
    }

    fn joined(&self, found: &[(&PreparedTask, Evaluation)]) -> Evaluation {
        let deciding = Vec::from_iter(found.iter().filter(|(task, _)| !task.quota.mix.auxiliary));
        let scores = found.iter().flat_map(|(task, own)| {
            own.scores.iter().map(|(name, &score)| (format!("{}/{name}", task.head.name), score))
        });
        let reviews = found.iter().flat_map(|(task, own)| {
            own.reviews.values().map(|review| (task.head.name.clone(), review.clone()))
        });
        Evaluation {
            reviews: reviews.collect(),
            score: deciding.iter().map(|(_, own)| own.score / deciding.len() as f64).sum(),
            scores: scores.collect(),
            report: self.by_task(found.iter().map(|(task, own)| (*task, &own.report))),
            head_config: self.by_task(found.iter().map(|(task, own)| (*task, &own.head_config))),
        }
    }

    /// The config of the head called `name`, if `evaluation` tuned something in it.
    pub fn tuned_config<'e>(&self, evaluation: &'e Evaluation, name: &str) -> Option<&'e Value> {
        let all = &evaluation.head_config;
        Some(if self.is_multi_task() { &all[name] } else { all }).filter(|config| !config.is_null())
    }

    fn by_task<'t>(
        &self,
        mut values: impl Iterator<Item = (&'t PreparedTask, &'t Value)>,
    ) -> Value {
        if self.is_multi_task() {
            values.map(|(task, value)| (task.head.name.clone(), value.clone())).collect()
        } else {
            values.next().map_or(Value::Null, |(_, value)| value.clone())
        }
    }
}
