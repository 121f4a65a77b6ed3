//! What a job tells of its result: `metrics.json`, `report.html`, and warnings.

use diptych_report::{BEFORE_TRAINING, Page, Review, Section};
use serde_json::Value;

use super::evaluation::is_cost;
use super::prepared::PreparedJob;
use super::state::LoopState;

impl PreparedJob<'_> {
    /// What `metrics.json` holds: the best model's scores, with the starting model's among each task's own.
    pub fn metrics(&self, state: &LoopState) -> Option<Value> {
        let mut metrics = state.best.as_ref()?.evaluation.report.clone();
        match state.before_training.as_ref().map(|before| &before.report) {
            Some(Value::Object(tasks)) if self.is_multi_task() => {
                tasks
                    .iter()
                    .for_each(|(name, before)| metrics[name][BEFORE_TRAINING] = before.clone());
            }
            Some(before) => metrics[BEFORE_TRAINING] = before.clone(),
            None => {}
        }
        Some(metrics)
    }

    /// Warns of labels that the best model never predicts, and if it is no better than the starting model.
    pub fn warn_of_result(state: &LoopState) {
        let Some(best) = state.best.as_ref().map(|best| &best.evaluation) else { return };
        for (task, review) in &best.reviews {
            review.warn(&if task.is_empty() {
                "the dev data".into()
            } else {
                format!("the dev data of {task}")
            });
        }
        if let Some(before) =
            state.before_training.as_ref().filter(|before| before.score >= best.score)
        {
            let [before, best] = [before.score, best.score].map(f64::abs);
            log::warn!(
                "training did not help: the starting model scores {before:.2} on the dev data, and the saved one \
                 {best:.2}; try a lower learning rate, or more data"
            );
        }
    }

    /// `report.html` for a job that ended after `steps`, with this `chart` and these `metrics`.
    pub fn report(
        &self,
        state: &LoopState,
        steps: u64,
        chart: String,
        metrics: Option<&Value>,
    ) -> String {
        let (none, mut sections) = (Review::default(), Vec::new());
        let reviews = state.best.as_ref().map(|best| &best.evaluation.reviews);
        for name in
            self.tasks.iter().filter(|task| task.evaluate.is_some()).map(|task| &task.head.name)
        {
            let Some((metrics, reviews)) = metrics.zip(reviews) else { break };
            let (title, scores, review) = match self.is_multi_task() {
                true => (format!("Dev scores of {name}"), &metrics[name], reviews.get(name)),
                false => ("Dev scores".to_owned(), metrics, reviews.get("")),
            };
            sections.push(Section { title, scores, review: review.unwrap_or(&none) });
        }
        let choice = match (state.best_step(), &self.options.select_by) {
            (Some(step), Some(score)) => {
                let extreme = if is_cost(score) { "lowest" } else { "highest" };
                format!("The saved model is that of step {step}, which had the {extreme} {score} on the dev data.")
            }
            (Some(step), None) => format!("The saved model is that of step {step}, which did best on the dev data."),
            (None, _) => "The saved model is the last one. With dev data, this page would show its scores and errors.".into(),
        };
        let names = Vec::from_iter(self.tasks.iter().map(|task| task.head.name.as_str()));
        let (title, summary) = (
            format!("Training: {}", names.join(", ")),
            format!("The job took {steps} steps. {choice}"),
        );
        Page { title, summary, chart: Some(chart), sections }.to_html()
    }
}
