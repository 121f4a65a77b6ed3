//! The preprocessor alone: TEI's routes for tokens, and one that gives an encoder's three inputs.

use diptych_preprocessor::{
    EncoderInputs, Preprocessor, decode, is_special, pad_rows, prompted, row_layout,
};
use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::embedding::Reading;
use super::inputs::{Packer, Segments};
use super::one_or_many::OneOrMany;
use crate::call::Call;
use crate::refusal::{Refusal, Result};
use crate::route::Route;
use crate::work::Work;

/// A token's object takes about as much memory as this many numbers.
const VALUES_IN_A_TOKEN: usize = 8;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/tokenize", "Cut texts into tokens", tokenize),
        Route::post("/decode", "Turn token ids into texts", decode_ids),
        Route::post(
            "/preprocess",
            "Turn texts or pairs into an encoder's three inputs",
            preprocess,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct TokenizeRequest {
    inputs: OneOrMany<String>,
    /// The default is true.
    add_special_tokens: Option<bool>,
    /// The name of a prompt that the model saves, such as `query`.
    prompt_name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Token {
    id: i32,
    /// The slice of the text, or the spelling of a special token that was added.
    text: String,
    special: bool,
    /// In UTF-8 bytes of the text with its prompt. A token that was added has none.
    start: Option<usize>,
    stop: Option<usize>,
}

fn tokenize(call: &Call<'_>, request: TokenizeRequest) -> Result<Work<Vec<Vec<Token>>>> {
    let (model, (texts, form)) = (call.scope.first(), request.inputs.checked(call)?);
    let preprocessor = model.prompted_preprocessor(request.prompt_name.as_deref())?;
    for (index, text) in texts.iter().enumerate() {
        call.check_text(text, || form.place(index))?;
    }
    let texts = Vec::from_iter(texts.iter().map(|text| prompted(preprocessor, text).into_owned()));
    let tokenized = preprocessor.tokenize(&texts)?;
    let count: usize = tokenized.iter().map(|text| text.len()).sum();
    let added = match request.add_special_tokens {
        Some(false) => Vec::new(),
        _ => row_layout(preprocessor)?.lay_out(&[&[]]).word_ids,
    };
    let preprocessor = preprocessor.clone();
    Ok(Work::after_admission(model, count * VALUES_IN_A_TOKEN, move || {
        let mut all = Vec::new();
        for (text, tokens) in texts.iter().zip(tokenized) {
            let own = tokens.ids().iter().zip(tokens.offsets()).map(|(&id, bytes)| Token {
                id,
                text: text[bytes.clone()].to_owned(),
                special: is_special(&preprocessor, id),
                start: Some(bytes.start),
                stop: Some(bytes.end),
            });
            let mut added = added.iter().map(|&id| added_token(&preprocessor, id));
            all.push(added.next().into_iter().chain(own).chain(added).collect());
        }
        Ok(all)
    }))
}

fn added_token(preprocessor: &Preprocessor, id: i32) -> Token {
    let text = preprocessor.id_to_token(id).unwrap_or_default();
    Token { id, text, special: true, start: None, stop: None }
}

#[derive(Deserialize, JsonSchema)]
struct DecodeRequest {
    ids: Ids,
    /// The default is true.
    skip_special_tokens: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of token ids, or a list of such lists")]
enum Ids {
    Many(Vec<Vec<i32>>),
    One(Vec<i32>),
}

fn decode_ids(call: &Call<'_>, request: DecodeRequest) -> Result<Work<Vec<String>>> {
    let rows = match request.ids {
        Ids::One(ids) => vec![ids],
        Ids::Many(rows) => rows,
    };
    call.check_inputs("ids", rows.len())?;
    let (model, skips) = (call.scope.first(), request.skip_special_tokens.unwrap_or(true));
    let (preprocessor, count) =
        (model.preprocessor.clone(), rows.iter().map(Vec::len).sum::<usize>());
    Ok(Work::after_admission(model, count * VALUES_IN_A_TOKEN, move || {
        rows.iter().map(|ids| Ok(decode(&preprocessor, ids, skips)?)).collect()
    }))
}

#[derive(Deserialize, JsonSchema)]
struct PreprocessRequest {
    inputs: Segments,
    /// The length that rows are cut or padded to. The default is the model's own.
    seq_length: Option<usize>,
    #[serde(flatten)]
    reading: Reading,
}

/// Each has the shape `[batch, seq_length]`. The whole object can be TF Serving's `inputs`.
#[derive(Serialize, JsonSchema)]
struct PreprocessReply {
    input_word_ids: Vec<Vec<i32>>,
    input_mask: Vec<Vec<i32>>,
    input_type_ids: Vec<Vec<i32>>,
}

fn preprocess(call: &Call<'_>, request: PreprocessRequest) -> Result<Work<PreprocessReply>> {
    let PreprocessRequest { inputs, seq_length, reading } = request;
    let nested = |ids: &Array2<i32>| ids.outer_iter().map(|row| row.to_vec()).collect();
    Ok(encoder_inputs(call, &inputs.checked(call)?, seq_length, &reading)?.map(move |inputs| {
        PreprocessReply {
            input_word_ids: nested(inputs.input_word_ids()),
            input_mask: nested(inputs.input_mask()),
            input_type_ids: nested(inputs.input_type_ids()),
        }
    }))
}

/// What the first model's preprocessor makes of these texts or pairs.
pub(super) fn encoder_inputs(
    call: &Call<'_>,
    inputs: &[Vec<String>],
    seq_length: Option<usize>,
    reading: &Reading,
) -> Result<Work<EncoderInputs>> {
    let model = call.scope.first();
    let preprocessor = model.prompted_preprocessor(reading.prompt_name.as_deref())?.clone();
    if reading.prompt_name.is_some() && inputs.iter().any(|segments| segments.len() > 1) {
        return Err(Refusal::invalid(
            "a prompt cannot go before a pair",
            "leave `prompt_name` out",
        ));
    }
    let length = seq_length.unwrap_or(preprocessor.default_seq_length());
    let packer = Packer::new(call, &preprocessor, length, reading.truncation);
    let rows =
        inputs.iter().enumerate().map(|(index, it)| packer.row(it, || format!("inputs[{index}]")));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    Ok(Work::after_admission(model, 3 * rows.len() * length, move || {
        Ok(pad_rows(&preprocessor, rows.iter().map(|row| (row, 0)), length)?)
    }))
}
