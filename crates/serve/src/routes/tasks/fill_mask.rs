//! Filling masks. Of a row's logits, only those at its masks are kept.

use diptych_preprocessor::{Preprocessor, decode};
use diptych_tasks::{Candidate, Predictor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::{Body, within};
use super::task::Task;
use crate::call::Call;
use crate::readout::Row;
use crate::refusal::{Refusal, Result, quoted};
use crate::routes::one_or_many::OneOrMany;
use crate::work::Work;

const DEFAULT_TOP_K: usize = 5;
/// Each candidate's `sequence` spells out its whole text. This bounds their tokens together.
const MAX_SEQUENCE_TOKENS: usize = 1 << 20;
/// A candidate counts as at least this many tokens, for its other fields.
const LEAST_SEQUENCE_TOKENS: usize = 32;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub(super) struct FillParameters {
    /// The most candidates for each mask: 5.
    #[schemars(range(min = 1))]
    top_k: Option<usize>,
    /// The tokens to choose among, in place of the whole vocabulary. Each must be one token.
    targets: Option<OneOrMany<String>>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FilledMask {
    /// The token's share of the softmax over the whole vocabulary.
    score: f32,
    token: i32,
    token_str: String,
    /// The text with this token in the mask's place, as the tokenizer decodes it.
    sequence: String,
}

/// The candidates for a text's only mask, or a list of them for each of its masks.
type Candidates = OneOrMany<Vec<FilledMask>>;

pub(super) fn prepare(
    call: &Call<'_>,
    body: Body<String, FillParameters>,
) -> Result<Work<OneOrMany<Candidates>>> {
    let task = Task::of(call, |head| match head {
        Predictor::MaskFiller(filler) => Some(filler),
        _ => None,
    })?;
    let (filler, parameters) = (task.head()?, body.parameters.unwrap_or_default());
    let (texts, form) = body.inputs.checked(call)?;
    let preprocessor = filler.model().preprocessor();
    let vocab_size = preprocessor.special_tokens().vocab_size;
    let targets =
        parameters.targets.map(|it| target_ids(preprocessor, &it.into_vec())).transpose()?;
    let top_k = within("top_k", parameters.top_k, 1..=usize::MAX)?.unwrap_or(DEFAULT_TOP_K);
    let top_k = top_k.min(targets.as_ref().map_or(vocab_size, Vec::len));

    let (mut all_windows, mut rows) = (Vec::new(), Vec::new());
    let (mut masks, mut tokens, mut spelled) = (0, 0, 0);
    for (index, text) in texts.iter().enumerate() {
        call.check_text(text, || form.place(index))?;
        let windows = filler.windows(text).map_err(|error| form.blame(index, error))?;
        masks += windows.masks.len();
        call.check_output(masks * vocab_size)?;
        tokens += windows.token_count();
        call.check_tokens(tokens)?;
        spelled += windows.masks.len() * top_k * windows.ids.len().max(LEAST_SEQUENCE_TOKENS);
        check_sequences(spelled)?;
        let row = |(row, masks)| Row { places: Some(masks), ..Row::new(task.readout, row) };
        rows.extend(windows.rows().map(row));
        all_windows.push(windows);
    }

    let work = Work::new(call.scope.first(), rows, move |outputs| {
        let filler = task.head()?;
        let preprocessor = filler.model().preprocessor();
        let mut logits = outputs.iter().flat_map(|row| row[0].values.chunks(row[0].width));
        let results = all_windows.iter().map(|windows| {
            // Leaving out the special tokens would also hide a text's other masks.
            let has_one_mask = windows.masks.len() == 1;
            let of_mask = |(mask, logits)| {
                let filled = |Candidate { id, probability, .. }| {
                    Ok(FilledMask {
                        score: probability,
                        token: id,
                        token_str: decode(preprocessor, &[id], false)?,
                        sequence: decode(preprocessor, &windows.filled(mask, id), has_one_mask)?,
                    })
                };
                filler.best(logits, targets.as_deref(), top_k).into_iter().map(filled).collect()
            };
            let masks = logits.by_ref().take(windows.masks.len()).enumerate().map(of_mask);
            Ok(OneOrMany::new(masks.collect::<Result<_>>()?, !has_one_mask))
        });
        Ok(form.reply(results.collect::<Result<_>>()?))
    });
    Ok(Work { extra_values: spelled, ..work })
}

fn check_sequences(tokens: usize) -> Result<()> {
    if tokens <= MAX_SEQUENCE_TOKENS {
        return Ok(());
    }
    Err(Refusal::invalid(
        format_args!(
            "the candidates' sequences would have {tokens} tokens or more, and the limit is {MAX_SEQUENCE_TOKENS}"
        ),
        "lower `top_k`, or send fewer masks or shorter texts",
    ))
}

/// The distinct ids of `targets`, each of which is an entry of the vocabulary or a text of one token.
fn target_ids(preprocessor: &Preprocessor, targets: &[String]) -> Result<Vec<usize>> {
    if targets.is_empty() {
        return Err(Refusal::invalid(
            "`parameters.targets` is empty",
            "list a token, or leave it out",
        ));
    }
    let id_of = |target: &String| match preprocessor.token_to_id(target) {
        Some(id) => Ok(id as usize),
        None => match *preprocessor.tokenize(&[target])?[0].ids() {
            [id] if Some(id) != preprocessor.unknown_id() => Ok(id as usize),
            _ => Err(Refusal::invalid(
                format_args!(
                    "the target {} is not one token of the model's vocabulary",
                    quoted(target)
                ),
                "a mask stands for one token, and /tokenize shows how a word is cut",
            )),
        },
    };
    let mut ids = targets.iter().map(id_of).collect::<Result<Vec<_>>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}
