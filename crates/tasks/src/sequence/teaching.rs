//! Holds a sequence head against its teachers' heads.

use diptych_artifact::{SequenceHeadConfig, SequenceOutput};
use diptych_rows::are_alike;
use diptych_trainer::{Error, Teachers};

use super::head::{SequenceHead, is_pairwise};
use super::prediction::Meaning;
use crate::teacher_labels;

/// What a student gives that learns from this teacher's `output` alone. Thresholds suit only the teacher's weights.
pub(super) fn inherited(output: &SequenceOutput) -> SequenceOutput {
    match output.clone() {
        SequenceOutput::MultiLabel { labels, .. } => {
            SequenceOutput::MultiLabel { labels, thresholds: Vec::new() }
        }
        SequenceOutput::Relevance { labels, .. } => {
            SequenceOutput::Relevance { labels, margin: None }
        }
        output => output,
    }
}

/// Whether two heads give the same kind of logits, for the same labels.
pub(super) fn are_same(first: &SequenceOutput, second: &SequenceOutput) -> bool {
    let names = |output| Meaning::of(output).labels.names;
    describe(first) == describe(second)
        && (describe(first) == ONE_LOGIT || are_alike(&names(first), &names(second)))
}

const ONE_LOGIT: &str = "one score";

fn describe(output: &SequenceOutput) -> &'static str {
    match output {
        SequenceOutput::Classes { .. } => "one class",
        SequenceOutput::MultiLabel { .. } => "any number of labels",
        SequenceOutput::Score | SequenceOutput::Relevance { .. } => ONE_LOGIT,
    }
}

/// For each teacher, its logit for each of the `student`'s. `is_ordered` says that the user listed the labels.
pub(super) fn columns(
    teachers: &Teachers<SequenceHead>,
    student: &SequenceHeadConfig,
    is_ordered: bool,
) -> Result<Vec<Vec<usize>>, Error> {
    let of_one = |(teacher, handle): (&SequenceHeadConfig, &std::path::PathBuf)| {
        let refuse = |problem: String, remedy| Err(Error::unfit_teacher(handle, problem, remedy));
        let [own, other] = [student, teacher].map(|config| describe(&config.output));
        let remedy = "use a teacher that was trained for the same task";
        if is_pairwise(student) {
            let remedy = "give pairs, with or without labels, and no negatives";
            refuse(
                "a better and a worse second text teach an order, and not a teacher's scores"
                    .into(),
                remedy,
            )
        } else if own != other {
            refuse(
                format!("it gives {other} for a text, and the training file calls for {own}"),
                remedy,
            )
        } else if teacher.pairs.is_some() && teacher.pairs != student.pairs {
            let taken = if teacher.pairs == Some(true) { "pairs" } else { "single texts" };
            refuse(format!("it takes {taken}, and the training file does not have those"), remedy)
        } else if student.output == SequenceOutput::Score
            && teacher.score_activation() != student.activation
        {
            let remedy =
                "leave the scores out of the training file, and learn from the teacher alone";
            refuse(
                "its logits go through an activation, so they are not on the scale of the scores"
                    .into(),
                remedy,
            )
        } else if own == ONE_LOGIT {
            Ok(vec![0])
        } else {
            let [own, other] =
                [student, teacher].map(|config| Meaning::of(&config.output).labels.names);
            teacher_labels::columns(&own, &other, is_ordered, handle)
        }
    };
    teachers.configs.iter().zip(teachers.handles()).map(of_one).collect()
}
