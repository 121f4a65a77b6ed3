//! Zero-shot classification. Each text is paired with a hypothesis for each candidate label.

use diptych_preprocessor::{Tokenized, row_layout};
use diptych_tasks::Classifier;

use super::labels::{ClassifyParameters, Reply, TextInput, best_first};
use super::task::Task;
use crate::call::Call;
use crate::readout::Row;
use crate::refusal::{Cause, Refusal, Result, quoted};
use crate::routes::inputs::Packer;
use crate::routes::one_or_many::OneOrMany;
use crate::work::Work;

const DEFAULT_TEMPLATE: &str = "This example is {}.";
/// The template is repeated for each label, so a small body could spell out megabytes. This bounds them together.
const MAX_HYPOTHESES_BYTES: usize = 128 << 10;

pub(super) fn prepare(
    call: &Call<'_>,
    task: &Task<Classifier>,
    packer: &Packer<'_>,
    inputs: OneOrMany<TextInput>,
    labels: OneOrMany<String>,
    ClassifyParameters { top_k, multi_label, hypothesis_template, .. }: ClassifyParameters,
) -> Result<Work<Reply>> {
    let classifier = task.head()?;
    let entailment = classifier.entailment().ok_or_else(|| {
        let problem = "zero-shot classification needs a head for pairs with the label `entailment`";
        Refusal::new(Cause::WrongModel, problem, "serve a model that was trained on NLI")
    })?;
    let labels = match labels {
        OneOrMany::Many(labels) => labels,
        OneOrMany::One(joined) => {
            joined.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect()
        }
    };
    call.check_inputs("parameters.candidate_labels", labels.len())?;
    let (inputs, form) = inputs.checked(call)?;
    call.check_inputs("inputs × candidate_labels", inputs.len().saturating_mul(labels.len()))?;

    let (preprocessor, length) = (classifier.model().preprocessor(), classifier.row_length());
    let layout = row_layout(preprocessor)?;
    let room = length - layout.special_token_count(2);
    let template = hypothesis_template.as_deref().unwrap_or(DEFAULT_TEMPLATE);
    let hypotheses = hypotheses(call, classifier, template, &labels, room)?;
    let longest = hypotheses.iter().map(|hypothesis| hypothesis.len()).max().unwrap_or(0);

    let (mut rows, mut tokens) = (Vec::new(), 0);
    for (index, input) in inputs.into_iter().enumerate() {
        let place = || form.place(index);
        let (TextInput::Text(text) | TextInput::Object { text, text_pair: None }) = input else {
            let problem = "the hypothesis is the second text of each pair";
            return Err(form.blame(index, Refusal::invalid(problem, "leave out `text_pair`")));
        };
        call.check_text(&text, place)?;
        let premise = preprocessor.tokenize(&[text])?;
        let ids = premise[0].ids();
        packer.cut(ids, room - longest, place)?;
        // Only the text is cut, since a hypothesis without its label would say nothing.
        for hypothesis in &hypotheses {
            let kept = packer.kept(ids, ids.len().min(room - hypothesis.len()));
            let row = layout.lay_out(&[kept, hypothesis.ids()]);
            tokens += row.word_ids.len();
            call.check_tokens(tokens)?;
            rows.push(Row::new(task.readout, row));
        }
    }

    Ok(Work::new(call.scope.first(), rows, move |outputs| {
        let results = outputs.chunks(labels.len()).map(|rows| {
            let logits = Vec::from_iter(rows.iter().map(|row| &row[0].values[..]));
            let scores = entailment.scores(&logits, multi_label == Some(true));
            best_first(labels.iter().map(String::as_str).zip(scores).collect(), top_k)
        });
        Ok(form.reply(results.collect()))
    }))
}

/// Each label's hypothesis, which must leave some of a row's `room` to the text.
fn hypotheses(
    call: &Call<'_>,
    classifier: &Classifier,
    template: &str,
    labels: &[String],
    room: usize,
) -> Result<Tokenized> {
    let Some((before, after)) =
        template.split_once("{}").filter(|(_, after)| !after.contains("{}"))
    else {
        let problem = format!("`parameters.hypothesis_template` is {}", quoted(template));
        return Err(Refusal::invalid(problem, "put {} in it once, where the label goes"));
    };
    let bytes = labels.iter().map(|label| template.len() + label.len()).sum::<usize>();
    if bytes > MAX_HYPOTHESES_BYTES {
        return Err(Refusal::invalid(
            format_args!(
                "the hypotheses have {bytes} bytes together, and the limit is {MAX_HYPOTHESES_BYTES}"
            ),
            "send fewer labels, or shorten `hypothesis_template`",
        ));
    }
    let mut texts = Vec::new();
    for (index, label) in labels.iter().enumerate() {
        call.check_text(label, || format!("parameters.candidate_labels[{index}]"))?;
        texts.push([before, label, after].concat());
    }
    let hypotheses = classifier.model().preprocessor().tokenize(&texts)?;
    match hypotheses.iter().position(|hypothesis| hypothesis.len() >= room) {
        Some(index) => Err(Refusal::invalid(
            format_args!(
                "the hypothesis for the label {} has more than {} tokens",
                quoted(&labels[index]),
                room - 1
            ),
            "shorten the label or `hypothesis_template`",
        )),
        None => Ok(hypotheses),
    }
}
