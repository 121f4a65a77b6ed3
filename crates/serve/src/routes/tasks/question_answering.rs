//! Question answering. A context's windows are the rows of its request.

use std::ops::Range;

use diptych_qa::{Error, PlannedQuestion, Prediction, QuestionAnswerer, Settings};
use diptych_tasks::Predictor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::{Body, within};
use super::task::Task;
use crate::call::Call;
use crate::limits::{MAX_ANSWER_TOKENS, MAX_ANSWERS};
use crate::readout::Row;
use crate::refusal::{Refusal, Result};
use crate::routes::one_or_many::OneOrMany;
use crate::work::Work;

/// An answer can be as long as its context, so `top_k` of them may take this many times the largest body.
const MAX_REPLY_BODIES: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object with `question` and `context`")]
pub(super) struct QuestionInput {
    question: String,
    context: String,
}

/// What is not set is as the model remembers it from training.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub(super) struct QuestionParameters {
    /// The most answers: 1, which is an object. More are a list.
    #[schemars(range(min = 1, max = MAX_ANSWERS))]
    #[serde(alias = "topk")]
    top_k: Option<usize>,
    /// The tokens that each window shares with the last.
    doc_stride: Option<usize>,
    /// The most tokens in an answer.
    #[schemars(range(min = 1, max = MAX_ANSWER_TOKENS))]
    max_answer_len: Option<usize>,
    /// The tokens in a window, the question included.
    #[schemars(range(min = 1))]
    max_seq_len: Option<usize>,
    /// The tokens that are kept of a question.
    #[schemars(range(min = 1))]
    max_question_len: Option<usize>,
    /// Whether the answer may be "", which means that the context has none.
    handle_impossible_answer: Option<bool>,
    /// Whether an answer that starts or ends inside a word grows to hold all of it: false.
    align_to_words: Option<bool>,
    /// Whether a question that is too long is cut, and not refused.
    #[serde(alias = "truncation")]
    truncate: Option<bool>,
}

/// A slice of the context, in code points. No answer is "" from 0 to 0.
#[derive(Serialize, JsonSchema)]
pub(super) struct Answer {
    answer: String,
    score: f64,
    start: usize,
    end: usize,
}

pub(super) fn prepare(
    call: &Call<'_>,
    body: Body<QuestionInput, QuestionParameters>,
) -> Result<Work<OneOrMany<OneOrMany<Answer>>>> {
    let task = Task::of(call, |head| match head {
        Predictor::Answerer(answerer) => Some(answerer),
        _ => None,
    })?;
    let (answerer, parameters) = (task.head()?, body.parameters.unwrap_or_default());
    if body.truncation.is_left() == Some(true) {
        let problem = "a question is always cut at its end, and a context is never cut";
        return Err(Refusal::invalid(problem, "leave `truncation_direction` out"));
    }
    let (inputs, form) = body.inputs.checked(call)?;
    let top_k = within("top_k", parameters.top_k, 1..=MAX_ANSWERS)?.unwrap_or(1);
    let chosen = settings(call, answerer, &parameters, top_k)?;
    check_reply_size(call, &inputs, top_k)?;

    let (mut questions, mut tokens) = (Vec::new(), 0);
    for (index, QuestionInput { question, context }) in inputs.into_iter().enumerate() {
        let place = || format!("{}.question", form.place(index));
        call.check_text(&question, place)?;
        call.count_text(&context);
        let planned = answerer.plan(&question, context, &chosen);
        let planned = planned.map_err(|error| form.blame(index, in_own_terms(error)))?;
        if let Some(kept) = planned.question_cut_to() {
            let all = answerer.model().preprocessor().tokenize(&[question])?[0].len();
            call.truncate(parameters.truncate.or(body.truncation.truncate), place, all, kept)?;
        }
        tokens += planned.token_count();
        call.check_tokens(tokens)?;
        questions.push(planned);
    }
    let mut rows = Vec::new();
    for question in &questions {
        let own = question.rows()?;
        rows.extend(own.map(|row| Row::from_ids(task.readout, row.word_ids, row.type_ids)));
    }

    let aligns = parameters.align_to_words == Some(true);
    Ok(Work::new(call.scope.first(), rows, move |outputs| {
        let mut logits = outputs.iter().map(|row| &row[0].values[..]);
        let results = questions.iter().map(|question| {
            let prediction = question.decode(logits.by_ref().take(question.window_count()))?;
            Ok(OneOrMany::new(answers(question, &prediction, aligns, top_k), top_k > 1))
        });
        Ok(form.reply(results.collect::<Result<_>>()?))
    }))
}

/// The library's settings for these `parameters`.
fn settings(
    call: &Call<'_>,
    answerer: &QuestionAnswerer,
    parameters: &QuestionParameters,
    top_k: usize,
) -> Result<Settings> {
    let &QuestionParameters { max_seq_len, max_question_len, max_answer_len, .. } = parameters;
    let longest_row = call.scope.first().served_encoder()?.max_row_length;
    Ok(Settings {
        max_seq_length: within("max_seq_len", max_seq_len, 1..=longest_row)?,
        doc_overlap: within("doc_stride", parameters.doc_stride, 0..=longest_row)?,
        max_query_length: within("max_question_len", max_question_len, 1..=usize::MAX)?,
        max_answer_length: within("max_answer_len", max_answer_len, 1..=MAX_ANSWER_TOKENS)?,
        // A score is a share of the n-best list, so a shorter list would change it.
        n_best_size: answerer.settings().n_best_size.max(Some(top_k)),
        allow_no_answer: parameters.handle_impossible_answer,
        ..Settings::default()
    })
}

fn check_reply_size(call: &Call<'_>, inputs: &[QuestionInput], top_k: usize) -> Result<()> {
    let bytes = inputs.iter().map(|input| input.context.len()).sum::<usize>();
    let most = call.limits.max_body_bytes.saturating_mul(MAX_REPLY_BODIES) / bytes.max(1);
    if top_k <= most {
        return Ok(());
    }
    Err(Refusal::invalid(
        format_args!("`parameters.top_k` is {top_k}, which is too many answers from {bytes} bytes"),
        format_args!("lower it to {most}, or send less context"),
    ))
}

/// The library's messages name its own settings, and its `doc_stride` is a step.
fn in_own_terms(error: Error) -> Refusal {
    match error {
        Error::OverlapTooLarge { overlap, room, .. } => Refusal::invalid(
            format_args!(
                "windows overlap by {overlap} tokens, but have room for {room} of the context"
            ),
            format_args!("set `doc_stride` below {room}, or raise `max_seq_len`"),
        ),
        Error::NoRoom { max_seq_length, .. } => Refusal::invalid(
            format_args!(
                "a window of {max_seq_length} tokens has no room for the context beside the question"
            ),
            "raise `max_seq_len`, or lower `max_question_len`",
        ),
        error => error.into(),
    }
}

/// The model's answer, and then the others by their scores.
fn answers(
    question: &PlannedQuestion,
    prediction: &Prediction,
    aligns: bool,
    top_k: usize,
) -> Vec<Answer> {
    let words = if aligns { question.words() } else { Vec::new() };
    let mut spans = Vec::<(Range<usize>, Range<usize>, f64)>::new();
    let context = question.context();
    for span in prediction.n_best() {
        let (own, bytes) = (span.byte_range(), whole_words(span.byte_range(), &words));
        let start = span.char_range().start - context[bytes.start..own.start].chars().count();
        let end = span.char_range().end + context[own.end..bytes.end].chars().count();
        match spans.iter_mut().find(|(earlier, ..)| *earlier == bytes) {
            Some((.., score)) => *score += span.probability(),
            None => spans.push((bytes, start..end, span.probability())),
        }
    }
    spans.sort_by(|(.., a), (.., b)| b.total_cmp(a));

    // The model's threshold, and not the scores, decides whether "no answer" comes first.
    let none = prediction.no_answer_probability();
    if prediction.answer().is_none() {
        spans.insert(0, (0..0, 0..0, none.unwrap_or(0.0)));
    } else if let Some(none) = none {
        spans
            .insert(spans.partition_point(|&(.., score)| score >= none).max(1), (0..0, 0..0, none));
    }
    let answer = |(bytes, Range { start, end }, score): (Range<usize>, _, _)| Answer {
        answer: context[bytes].to_owned(),
        score,
        start,
        end,
    };
    spans.into_iter().take(top_k).map(answer).collect()
}

/// These `bytes`, and the rest of any of `words` that they start or end in.
fn whole_words(bytes: Range<usize>, words: &[Range<usize>]) -> Range<usize> {
    let around = |byte: usize| {
        words.get(words.partition_point(|word| word.end <= byte)).filter(|word| word.start < byte)
    };
    let start = around(bytes.start).map_or(bytes.start, |word| word.start);
    start..around(bytes.end).map_or(bytes.end, |word| word.end)
}
