//! A head's own loss on dev examples, without dropout and without its teacher.

use super::head::TrainedHead;
use super::program::Step;
use super::report::floats;
use super::state::TrainState;
use crate::{Error, Examples};

/// The examples that are read at a time, where the loss does not depend on that.
const CHUNK_EXAMPLES: usize = 256;

impl TrainState {
    /// The mean loss over `examples`, of the weights that are evaluated. A loss that compares examples takes them
    /// `batch_size` at a time, in the same order in every job. Labels that they lack at their end are 0.
    pub(crate) fn dev_loss(
        &self,
        head: &TrainedHead,
        examples: &Examples,
        batch_size: usize,
    ) -> Result<f64, Error> {
        let evaluated = self.evaluated_weights();
        let step = Step {
            weights: evaluated.weights(),
            dropout: false,
            is_evaluating: true,
            ..self.step_of(head)
        };
        let step = step.on_one_device();
        let (size, seed) = match head.objective.comparison() {
            Some(_) => (batch_size, Some(0)),
            None => (CHUNK_EXAMPLES, None),
        };
        let (mut sum, mut total_weight) = (0.0, 0.0);
        for batch in examples.batches(size, seed, 0..examples.batches_per_epoch(size, seed))? {
            if self.model.options.is_stopped() {
                return Err(diptych_encoder::Error::Stopped.into());
            }
            let mut batch = batch?;
            for example in &mut batch {
                let (lacking, tokens) =
                    (head.labels.iter().skip(example.labels.len()), example.word_ids.len());
                example.labels.extend(lacking.map(|spec| spec.zeros(tokens)));
            }
            let weight = step.total_weight(&batch);
            for part in self.launch_all(&step, step.loss_launches(&batch)?)? {
                sum += weight * f64::from(floats(part.wait()?.remove(0))[0]);
            }
            total_weight += weight;
        }
        Ok(sum / total_weight)
    }
}
