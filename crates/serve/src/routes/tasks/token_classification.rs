//! Token classification. A long text's windows are the rows of its request.

use std::collections::HashSet;

use diptych_tasks::{Aggregation, Entity, Predictor};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::body::Body;
use super::task::Task;
use crate::call::Call;
use crate::readout::Row;
use crate::refusal::{Cause, Refusal, Result};
use crate::routes::one_or_many::OneOrMany;
use crate::work::Work;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub(super) struct TagParameters {
    /// How tokens become entities: `first`.
    aggregation_strategy: Option<AggregationStrategy>,
    /// The labels to leave out: `["O"]`.
    ignore_labels: Option<Vec<String>>,
    /// The tokens that each window of a long text shares with the last: about a quarter of it.
    stride: Option<usize>,
    /// A body for zero-shot classification would otherwise pass for one to tag.
    #[schemars(skip)]
    candidate_labels: Option<IgnoredAny>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AggregationStrategy {
    None,
    Simple,
    First,
    Average,
    Max,
}

/// Its offsets are code points.
#[derive(Serialize, JsonSchema)]
pub(super) struct TaggedSpan {
    #[serde(flatten)]
    label: SpanLabel,
    score: f32,
    /// An entity's slice of the text, or a token as the vocabulary spells it.
    word: String,
    start: usize,
    end: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum SpanLabel {
    Group {
        entity_group: String,
    },
    /// A token's tag, and its place among the text's tokens, from 1.
    Token {
        entity: String,
        index: usize,
    },
}

pub(super) fn prepare(
    call: &Call<'_>,
    body: Body<String, TagParameters>,
) -> Result<Work<OneOrMany<Vec<TaggedSpan>>>> {
    let task = Task::of(call, |head| match head {
        Predictor::Tagger(tagger) => Some(tagger),
        _ => None,
    })?;
    let (tagger, parameters) = (task.head()?, body.parameters.unwrap_or_default());
    if parameters.candidate_labels.is_some() {
        let problem =
            "`candidate_labels` is for zero-shot classification, and this head tags words";
        return Err(Refusal::new(
            Cause::WrongModel,
            problem,
            "GET /models lists what each head can do",
        ));
    }
    let (texts, form) = body.inputs.checked(call)?;
    let aggregation = match parameters.aggregation_strategy {
        Some(AggregationStrategy::None) => Aggregation::None,
        Some(AggregationStrategy::Simple) => Aggregation::Simple,
        Some(AggregationStrategy::First) | None => Aggregation::First,
        Some(AggregationStrategy::Average) => Aggregation::Average,
        Some(AggregationStrategy::Max) => Aggregation::Max,
    };
    let ignored: HashSet<_> =
        parameters.ignore_labels.unwrap_or_else(|| vec!["O".to_owned()]).into_iter().collect();

    let (mut all_windows, mut rows, mut tokens) = (Vec::new(), Vec::new(), 0);
    for (index, text) in texts.iter().enumerate() {
        call.check_text(text, || form.place(index))?;
        let mut windows = tagger.windows(text).map_err(|error| form.blame(index, error))?;
        if let Some(stride) = parameters.stride {
            windows = windows.overlapping(stride).map_err(|room| {
                Refusal::invalid(
                    format_args!("`parameters.stride` is {stride}, so windows of {room} tokens would never advance"),
                    format_args!("set it below {room}"),
                )
            })?;
        }
        tokens += windows.token_count();
        call.check_tokens(tokens)?;
        let row = |(row, tagged)| Row {
            places: Some(Vec::from_iter(tagged)),
            ..Row::new(task.readout, row)
        };
        rows.extend(windows.rows().map(row));
        all_windows.push(windows);
    }

    Ok(Work::new(call.scope.first(), rows, move |outputs| {
        let tagger = task.head()?;
        let preprocessor = tagger.model().preprocessor();
        let mut logits = outputs.iter().flat_map(|row| row[0].values.chunks(row[0].width));
        let results = texts.iter().zip(&all_windows).map(|(text, windows)| {
            let logits = Vec::from_iter(logits.by_ref().take(windows.ids.len()));
            let mut code_points = CodePoints { text, byte: 0, count: 0 };
            let span = |Entity { label, text, byte_range, words, probability, .. }| {
                let [start, end] = [byte_range.start, byte_range.end].map(|at| code_points.at(at));
                let (label, word) = if aggregation == Aggregation::None {
                    let id = Some(windows.ids[words.start])
                        .filter(|&id| Some(id) != preprocessor.unknown_id());
                    let token = id.and_then(|id| preprocessor.id_to_token(id));
                    (
                        SpanLabel::Token { entity: label, index: words.start + 1 },
                        token.unwrap_or(text),
                    )
                } else {
                    (SpanLabel::Group { entity_group: label }, text)
                };
                TaggedSpan { label, score: probability, word, start, end }
            };
            let groups = tagger.groups(text, windows, &logits, aggregation).into_iter();
            groups.filter(|group| !ignored.contains(&group.label)).map(span).collect()
        });
        Ok(form.reply(results.collect()))
    }))
}

/// Turns offsets into code points, counting on from the last. It can step back, since tokens may share a character.
struct CodePoints<'a> {
    text: &'a str,
    byte: usize,
    count: usize,
}

impl CodePoints<'_> {
    fn at(&mut self, byte: usize) -> usize {
        let last = std::mem::replace(&mut self.byte, byte);
        let between = self.text[last.min(byte)..last.max(byte)].chars().count();
        self.count = if byte < last { self.count - between } else { self.count + between };
        self.count
    }
}
