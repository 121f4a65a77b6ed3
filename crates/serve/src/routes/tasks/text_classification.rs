//! Text classification, of single texts and of pairs.

use diptych_artifact::ScoreActivation;
use diptych_tasks::{Classification, Classifier, Predictor};

use super::body::{Body, within};
use super::labels::{ClassifyParameters, FunctionToApply, Reply, TextInput, best_first};
use super::task::Task;
use super::zero_shot;
use crate::call::Call;
use crate::readout::Row;
use crate::refusal::{Refusal, Result};
use crate::routes::inputs::{Packer, Truncation};
use crate::routes::one_or_many::OneOrMany;
use crate::routes::tei::SCORE_LABEL;
use crate::work::Work;

pub(super) fn prepare(
    call: &Call<'_>,
    body: Body<TextInput, ClassifyParameters>,
) -> Result<Work<Reply>> {
    let task = Task::of(call, |head| match head {
        Predictor::Classifier(classifier) => Some(classifier),
        _ => None,
    })?;
    let (classifier, mut parameters) = (task.head()?, body.parameters.unwrap_or_default());
    let truncation = Truncation {
        truncate: parameters.truncate.or(body.truncation.truncate),
        ..body.truncation
    };
    let packer =
        Packer::new(call, classifier.model().preprocessor(), classifier.row_length(), truncation);
    check(classifier, &parameters)?;
    if let Some(labels) = parameters.candidate_labels.take() {
        return zero_shot::prepare(call, &task, &packer, body.inputs, labels, parameters);
    }

    let (inputs, form) = body.inputs.checked(call)?;
    let ClassifyParameters { top_k, function_to_apply, .. } = parameters;
    let mut rows = Vec::new();
    for (index, input) in inputs.into_iter().enumerate() {
        let place = || form.place(index);
        let texts = match input {
            TextInput::Text(text) => vec![text],
            TextInput::Object { text, text_pair } => [text].into_iter().chain(text_pair).collect(),
        };
        call.check_text(&texts[0], place)?;
        texts[1..].iter().for_each(|text| call.count_text(text));
        check_pairs(classifier, texts.len() == 2).map_err(|error| form.blame(index, error))?;
        rows.push(Row::new(task.readout, packer.row(&texts, place)?));
    }

    Ok(Work::new(call.scope.first(), rows, move |outputs| {
        let classifier = task.head()?;
        let results = outputs.iter().map(|row| {
            best_first(scores(&classifier.classification(&row[0].values), function_to_apply), top_k)
        });
        Ok(OneOrMany::Many(results.collect()))
    }))
}

/// Refuses a parameter that would have no effect.
fn check(classifier: &Classifier, parameters: &ClassifyParameters) -> Result<()> {
    within("top_k", parameters.top_k, 1..=usize::MAX)?;
    let function = parameters.function_to_apply;
    let is_zero_shot = parameters.candidate_labels.is_some();
    let shapes_hypotheses =
        parameters.multi_label == Some(true) || parameters.hypothesis_template.is_some();
    let (problem, remedy) = if is_zero_shot && function.is_some() {
        ("`function_to_apply` does not apply to `candidate_labels`", "choose with `multi_label`")
    } else if !is_zero_shot && shapes_hypotheses {
        (
            "`multi_label` and `hypothesis_template` are for zero-shot classification",
            "add `candidate_labels`",
        )
    } else if classifier.labels().is_empty() && function == Some(FunctionToApply::Softmax) {
        (
            "the head gives one number, whose softmax is always 1",
            "set `function_to_apply` to sigmoid or none",
        )
    } else if classifier.thresholds().is_some() && function == Some(FunctionToApply::Softmax) {
        (
            "the head gives each label a probability of its own",
            "set `function_to_apply` to sigmoid or none",
        )
    } else {
        return Ok(());
    };
    Err(Refusal::invalid(problem, remedy))
}

/// The library's remedy names a flag of the command line.
fn check_pairs(classifier: &Classifier, is_pair: bool) -> Result<()> {
    let remedy =
        if is_pair { "send a string" } else { "send an object with `text` and `text_pair`" };
    classifier.check_pairs(is_pair).map_err(|error| Refusal::invalid(error.reason(), remedy))
}

fn scores(found: &Classification, function: Option<FunctionToApply>) -> Vec<(&str, f32)> {
    let (probabilities, logits) = (Vec::from_iter(found.probabilities()), found.logits());
    // A head that has one logit for two labels has it for the second.
    let labels = probabilities.iter().map(|&(label, _)| label).chain([SCORE_LABEL]);
    let raw =
        labels.skip(probabilities.len().saturating_sub(logits.len())).zip(logits.iter().copied());
    match (function, found.score()) {
        (Some(FunctionToApply::None), _) => raw.collect(),
        (Some(FunctionToApply::Sigmoid), _) => {
            raw.map(|(label, logit)| (label, ScoreActivation::Sigmoid.apply(logit))).collect()
        }
        (_, Some(score)) if probabilities.is_empty() => vec![(SCORE_LABEL, score)],
        _ => probabilities,
    }
}
