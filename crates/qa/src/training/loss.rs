//! The span head's loss.

use diptych_encoder::Head;
use diptych_graph::GraphOps;
use diptych_trainer::step::{Example, Label, LabelSpec, Loss, LossInputs, Objective};

use crate::head::SpanHead;

const LABELS: [&str; 2] = ["start_position", "end_position"];

impl Objective for SpanHead {
    /// The indices of the answer's first and last token. Both are 0 where the window holds no answer.
    fn labels(&self) -> Vec<LabelSpec> {
        LABELS.map(LabelSpec::index).into()
    }

    /// The mean of the start's and the end's cross-entropy, each over the window's own tokens.
    /// R = rows, M = sequences in a row, L = tokens in a row.
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        let tokens = ops.tokens();
        let ([rows, slots, row_length], membership) = (tokens.grid(), tokens.membership());
        let logits = tokens.in_grid(self.forward(ops, inputs.features())[0].values()); // [R, L, 2]
        let [start, end] = [0, 1].map(|column| {
            let logits = logits.slice(2, column..column + 1).reshape(&[rows, 1, row_length]);
            let log_probabilities = logits.hide_unless(membership).log_softmax(); // [R, M, L]
            let label = inputs.label(LABELS[column]).reshape(&[rows, slots, 1]);
            tokens
                .indices_in_sequences()
                .equal(label)
                .select(log_probabilities, logits.constant(0.0))
                .sum(&[2])
        });
        Loss::per_example((start + end) * -0.5)
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        let length = example.word_ids.len();
        let is_outside = |label: &&Label| matches!(label, Label::Index(index) if !(0..length as i32).contains(index));
        example.labels.iter().find(is_outside).map_or(Ok(()), |label| {
            Err(format!("has the label {label:?}, but only {length} tokens"))
        })
    }
}
