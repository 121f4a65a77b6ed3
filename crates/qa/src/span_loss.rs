//! The span head's training half.

use diptych_artifact::{DataType, TensorSpec};
use diptych_graph::{GraphOps, PackedShape, Tensor};
use diptych_trainer::step::{Example, Label, LossInputs, Objective};

use crate::head::SpanHead;

const LABELS: [&str; 2] = ["start_position", "end_position"];

impl SpanHead {
    /// What a reader gives to train this head: the encoder's inputs, then the indices of the
    /// answer's first and last token. Both are 0 where the window holds no answer.
    pub fn reader_outputs() -> Vec<TensorSpec> {
        TensorSpec::encoder_inputs().into_iter().chain(label_specs()).collect()
    }
}

fn label_specs() -> [TensorSpec; 2] {
    LABELS.map(|name| TensorSpec::new(name, DataType::I32, ["batch".into()]))
}

impl Objective for SpanHead {
    fn inputs(&self) -> Vec<TensorSpec> {
        let features = TensorSpec::new(
            "sequence_output",
            DataType::F32,
            ["batch".into(), "seq_length".into(), self.span.inputs.into()],
        );
        [features].into_iter().chain(label_specs()).collect()
    }

    /// The mean of the start's and the end's cross-entropy, each over the window's own tokens.
    /// R = rows, M = sequences in a row, L = tokens in a row.
    fn losses<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Tensor<'g> {
        let tokens = ops.tokens();
        let shape @ PackedShape { rows, row_length } = tokens.shape();
        let logits = self.logits(ops, &inputs.feature("sequence_output")).values(); // [R × L, 2]
        let [start, end] = [0, 1].map(|column| {
            let logits = logits.slice(1, column..column + 1).reshape(&[rows, 1, row_length]);
            let log_probabilities = logits.hide_unless(tokens.membership()).log_softmax(); // [R, M, L]
            let label = inputs.label(LABELS[column]).reshape(&[rows, shape.slots_per_row(), 1]);
            tokens
                .indices_in_sequences()
                .equal(label)
                .select(log_probabilities, logits.constant(0.0))
                .sum(&[2])
        });
        ((start + end) * -0.5).reshape(&[shape.slots()])
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        let length = example.word_ids.len();
        let is_outside = |label: &&Label| matches!(label, Label::Index(index) if !(0..length as i32).contains(index));
        example.labels.iter().find(is_outside).map_or(Ok(()), |label| {
            Err(format!("has the label {label:?}, but only {length} tokens"))
        })
    }
}
