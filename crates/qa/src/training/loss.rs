//! The span head's loss.

use diptych_encoder::Head;
use diptych_graph::{GraphOps, Tensor};
use diptych_trainer::step::{Example, Label, LabelSpec, Loss, LossInputs, Objective, SoftTargets};

use crate::head::SpanHead;

const LABELS: [&str; 2] = ["start_position", "end_position"];
/// A teacher has one weight for a window, and logits for each token.
pub(super) const TEACHER_PER_TOKEN: [bool; 2] = [false, true];

impl Objective for SpanHead {
    /// The indices of the answer's first and last token. Both are 0 where the window holds no answer.
    fn labels(&self) -> Vec<LabelSpec> {
        let teacher =
            self.soft_targets.map(|_| SoftTargets::labels(LABELS.len(), TEACHER_PER_TOKEN));
        LABELS.map(LabelSpec::index).into_iter().chain(teacher.into_iter().flatten()).collect()
    }

    /// The mean of the start's and the end's cross-entropy, each over the window's own tokens.
    /// R = rows, M = sequences in a row, L = tokens in a row.
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let tokens = ops.tokens();
        let ([rows, slots, row_length], membership) = (tokens.grid(), tokens.membership());
        let logits = tokens.in_grid(self.forward(ops, inputs.features())[0].values()); // [R, L, 2]
        let of_windows = |logits: Tensor<'g>, column: usize| {
            logits
                .slice(2, column..column + 1)
                .reshape(&[rows, 1, row_length])
                .hide_unless(membership)
        };
        let [start, end] = [0, 1].map(|column| {
            let log_probabilities = of_windows(logits, column).log_softmax(); // [R, M, L]
            let label = inputs.label(LABELS[column]).reshape(&[rows, slots, 1]);
            tokens
                .indices_in_sequences()
                .equal(label)
                .select(log_probabilities, logits.constant(0.0))
                .sum(&[2])
        });
        let hard = (start + end) * -0.5;
        let Some(soft_targets) = self.soft_targets else { return Loss::per_example(hard) };
        let teacher = tokens.in_grid(SoftTargets::logits(inputs));
        let [start, end] = [0, 1].map(|column| {
            soft_targets.divergence(of_windows(logits, column), of_windows(teacher, column))
        });
        Loss::per_example(SoftTargets::mix(inputs, hard, (start + end) * 0.5))
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        let length = example.word_ids.len();
        let is_outside = |label: &&Label| matches!(label, Label::Index(index) if !(0..length as i32).contains(index));
        example.labels.iter().find(is_outside).map_or(Ok(()), |label| {
            Err(format!("has the label {label:?}, but only {length} tokens"))
        })
    }
}
