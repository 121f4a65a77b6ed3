//! The routes of text-embeddings-inference (TEI) that run the network.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use diptych_encoder::Output;
use diptych_tasks::Classification;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::cohere;
use super::embedding::{Reading, cosine, normalized};
use super::inputs::{Segments, Sequence, Sequences, Truncation};
use super::scoring::{Chunking, Scorer, relevance};
use crate::call::Call;
use crate::readout::Outputs;
use crate::refusal::{Refusal, Result};
use crate::route::Route;
use crate::work::Work;

/// transformers' name for the output of a head that has no labels.
pub(super) const SCORE_LABEL: &str = "LABEL_0";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/embed", "Embed texts", embed),
        Route::post("/embed_all", "Give the last layer's vector for each token", embed_all),
        Route::post(
            "/similarity",
            "Compare a text with others, by the cosine of their embeddings",
            similarity,
        ),
        Route::post("/predict", "Classify texts or pairs", predict),
        Route::dispatching(
            "/rerank",
            "Rank `texts` as TEI does, or `documents` as Cohere does",
            rerank_either,
        )
        .taking(rerank)
        .taking(cohere::rerank),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct EmbedRequest {
    inputs: Sequences,
    /// Whether each vector is scaled to unit length, after any cut to `dimensions`. The default is true.
    normalize: Option<bool>,
    /// Keeps only the first numbers of each vector.
    #[schemars(range(min = 1))]
    dimensions: Option<usize>,
    /// Other tasks have their settings here, so any that come are refused and not ignored.
    #[schemars(skip)]
    parameters: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(flatten)]
    reading: Reading,
}

pub(super) fn embed(call: &Call<'_>, request: EmbedRequest) -> Result<Work<Vec<Vec<f32>>>> {
    let EmbedRequest { inputs, normalize, dimensions, parameters, reading } = request;
    if parameters.is_some_and(|parameters| !parameters.is_empty()) {
        let remedy = "put `normalize`, `dimensions`, `prompt_name` and `truncate` beside `inputs`";
        return Err(Refusal::invalid("this URL embeds, which takes no `parameters`", remedy));
    }
    let work = reading.embed(
        call,
        call.scope.embedder()?,
        ("inputs", &inputs.into_vec("inputs")?),
        dimensions,
    )?;
    Ok(if normalize.unwrap_or(true) { work.map(normalized) } else { work })
}

#[derive(Deserialize, JsonSchema)]
struct EmbedAllRequest {
    inputs: Sequences,
    #[serde(flatten)]
    reading: Reading,
}

fn embed_all(call: &Call<'_>, request: EmbedAllRequest) -> Result<Work<Vec<Vec<Vec<f32>>>>> {
    let (model, inputs) = (call.scope.embedder()?, request.inputs.into_vec("inputs")?);
    let outputs = &model.served_encoder()?.embeddings.outputs;
    let place = outputs.iter().position(|&output| output == Output::SequenceOutput);
    let rows = request
        .reading
        .rows(call, model, ("inputs", &inputs), |it| place.and(Some(it.all_outputs)))?;
    let vectors = move |outputs: Outputs| {
        let tokens = &outputs[place.unwrap_or_default()];
        tokens.values.chunks(tokens.width).map(<[f32]>::to_vec).collect()
    };
    Ok(Work::new(model, rows, move |outputs| Ok(outputs.into_iter().map(vectors).collect())))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SimilarityRequest {
    inputs: SimilarityInputs,
    parameters: Option<Reading>,
}

#[derive(Deserialize, JsonSchema)]
struct SimilarityInputs {
    source_sentence: String,
    sentences: Vec<String>,
}

pub(super) fn similarity(call: &Call<'_>, request: SimilarityRequest) -> Result<Work<Vec<f32>>> {
    let SimilarityInputs { source_sentence, sentences } = request.inputs;
    let (model, reading) = (call.scope.embedder()?, request.parameters.unwrap_or_default());
    let source = reading.embed(
        call,
        model,
        ("inputs.source_sentence", &[Sequence::Text(source_sentence)]),
        None,
    )?;
    let sentences = Vec::from_iter(sentences.into_iter().map(Sequence::Text));
    let others = reading.embed(call, model, ("inputs.sentences", &sentences), None)?;
    Ok(source
        .and(others)
        .map(|(source, others)| others.iter().map(|it| cosine(&source[0], it)).collect()))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PredictRequest {
    inputs: Segments,
    /// Whether scores are logits, and not probabilities.
    raw_scores: Option<bool>,
    #[serde(flatten)]
    truncation: Truncation,
}

/// Every label, best first; for a batch, a list of those.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum PredictReply {
    One(Vec<Prediction>),
    Batch(Vec<Vec<Prediction>>),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Prediction {
    score: f32,
    label: String,
}

pub(super) fn predict(call: &Call<'_>, request: PredictRequest) -> Result<Work<PredictReply>> {
    let (is_batch, are_raw) = (request.inputs.is_batch(), request.raw_scores.unwrap_or(false));
    let inputs = request.inputs.checked(call)?;
    let are_pairs = inputs[0].len() == 2;
    let scorer = Scorer::for_predicting(call.scope, are_pairs)?;
    if inputs.iter().any(|segments| (segments.len() == 2) != are_pairs) {
        scorer.check_takes_both()?;
    }
    let packer = scorer.packer(call, request.truncation);
    let rows =
        inputs.iter().enumerate().map(|(index, it)| packer.row(it, || format!("inputs[{index}]")));
    Ok(scorer.classify(rows.collect::<Result<_>>()?).map(move |found| {
        let mut all = found.iter().map(|found| predictions(found, are_raw));
        if is_batch {
            PredictReply::Batch(all.collect())
        } else {
            PredictReply::One(all.next().unwrap_or_default())
        }
    }))
}

fn predictions(found: &Classification, are_raw: bool) -> Vec<Prediction> {
    if found.label().is_none() {
        let score = if are_raw { found.logits()[0] } else { relevance(found) };
        return vec![Prediction { score, label: SCORE_LABEL.into() }];
    }
    // Of two labels that share one logit, the first has the logit 0.
    let logits = if let &[yes] = found.logits() { &[0.0, yes] } else { found.logits() };
    let mut labels = Vec::from_iter(found.probabilities().zip(logits));
    labels.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let prediction = |((label, probability), &logit): ((&str, f32), &f32)| Prediction {
        score: if are_raw { logit } else { probability },
        label: label.into(),
    };
    labels.into_iter().map(prediction).collect()
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RerankRequest {
    query: String,
    texts: Vec<String>,
    /// Whether scores are logits, and not from 0 to 1.
    raw_scores: Option<bool>,
    return_text: Option<bool>,
    /// The number of results. The default is all.
    top_n: Option<NonZeroUsize>,
    #[serde(flatten)]
    truncation: Truncation,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Rank {
    index: usize,
    score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

pub(super) fn rerank(call: &Call<'_>, request: RerankRequest) -> Result<Work<Vec<Rank>>> {
    let RerankRequest { query, mut texts, raw_scores, return_text, top_n, truncation } = request;
    let scorer = Scorer::for_ranking(call.scope)?;
    let ranking = scorer.rank(call, &query, ("texts", &texts), truncation, Chunking::default())?;
    Ok(ranking.map(move |ranking| {
        let ranks =
            ranking.into_iter().take(top_n.map_or(usize::MAX, usize::from)).map(|ranked| Rank {
                index: ranked.index,
                score: if raw_scores == Some(true) { ranked.logit } else { ranked.score },
                text: (return_text == Some(true)).then(|| std::mem::take(&mut texts[ranked.index])),
            });
        ranks.collect()
    }))
}

pub(super) fn rerank_either(call: &Call<'_>) -> Result<Work<Vec<u8>>> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object")]
    struct Fields {
        texts: Option<IgnoredAny>,
        documents: Option<IgnoredAny>,
    }

    match call.parse()? {
        Fields { texts: None, documents: Some(_) } => call.dispatch(cohere::rerank),
        _ => call.dispatch(rerank),
    }
}
