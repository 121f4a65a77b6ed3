//! The progress bars of a training job.

use diptych::trainer;
use indicatif::HumanDuration;

use crate::notices::Progress;

pub struct Display {
    steps: Progress,
    /// The job's state after its latest step.
    latest: trainer::Progress,
    /// Present during an evaluation.
    records: Option<Progress>,
}

impl Display {
    pub fn new(progress: trainer::Progress) -> Self {
        let steps = Progress::detailed("steps", progress.total_steps as usize);
        Self { steps, latest: progress, records: None }
    }

    pub fn show(&mut self, progress: trainer::Progress) {
        if let Some((done, total)) = progress.predicting {
            self.records.get_or_insert_with(|| Progress::new("records", Some(total))).set(done);
            self.records.take_if(|_| done == total);
            return;
        }
        self.latest = progress;
        self.draw(false);
    }

    pub fn show_compiling(&mut self, is_compiling: bool) {
        self.records.iter().for_each(Progress::restart_estimate);
        self.draw(is_compiling);
    }

    fn draw(&mut self, is_compiling: bool) {
        let trainer::Progress { step, learning_rate, examples_per_second, .. } = self.latest;
        let loss = self.latest.loss.map(|loss| format!("loss {loss:.3}, lr {learning_rate:.1e}"));
        let speed = (self.latest.time_left).map(|left| {
            format!("{examples_per_second:.1} examples/s, {:#} left", HumanDuration(left))
        });
        let parts = [loss, speed, is_compiling.then(|| "compiling".to_owned())];
        let detail = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        self.steps.set_detailed(step as usize, &detail);
    }
}
