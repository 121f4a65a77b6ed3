//! The progress bars of a training job.

use diptych::trainer;
use indicatif::HumanDuration;

use crate::notices::Progress;

pub struct Display {
    steps: Progress,
    /// Present during an evaluation.
    records: Option<Progress>,
}

impl Display {
    pub fn new(progress: trainer::Progress) -> Self {
        Self { steps: Progress::detailed("steps", progress.total_steps as usize), records: None }
    }

    pub fn show(&mut self, progress: trainer::Progress) {
        if let Some((done, total)) = progress.predicting {
            self.records.get_or_insert_with(|| Progress::new("records", Some(total))).set(done);
            self.records.take_if(|_| done == total);
            return;
        }
        let detail = match (progress.loss, progress.time_left) {
            (Some(loss), Some(left)) => format!(
                "loss {loss:.3}, lr {:.1e}, {:.1} examples/s, {:#} left",
                progress.learning_rate,
                progress.examples_per_second,
                HumanDuration(left)
            ),
            _ => "compiling".to_owned(),
        };
        self.steps.set_detailed(progress.step as usize, &detail);
    }
}
