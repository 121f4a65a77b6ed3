//! What the server says of itself: its models, its health and its metrics.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use diptych_artifact::{DefaultOutput, Pooling};
use diptych_tasks::Predictor;
use schemars::JsonSchema;
use serde::Serialize;

use super::scoring::ranking_fitness;
use super::tei::SCORE_LABEL;
use crate::catalog::Scope;
use crate::exchange::Exchange;
use crate::limits::{Limits, core_count};
use crate::model::{Head, Model, ServedEncoder};
use crate::refusal::{Cause, Refusal, Result};
use crate::route::Route;

const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn routes(exchange: &Exchange, has_index: bool) -> [Route; 6] {
    let (metrics, all) = (Arc::clone(&exchange.metrics), exchange.catalog.all().to_vec());
    let health = {
        let all = all.clone();
        move |scope: Scope<'_>, _: &Limits| health(if scope.is_named { scope.models } else { &all })
    };
    let models = move |scope: Scope<'_>, _: &Limits| ready(Ok(models(scope, has_index)));
    let report = move |_: Scope<'_>, _: &Limits| {
        let queues =
            all.iter().filter_map(|it| Some((&*it.name, it.encoder.as_ref()?.queue.size())));
        Ok(metrics.text(queues).into_bytes())
    };
    [
        Route::get_async("/models", "List the models and their heads", models),
        Route::get("/info", "Describe a model and the limits, as TEI does", info).scoped(),
        Route::open("/health", "Say whether the engines work", TEXT, health.clone()).scoped(),
        Route::open("/ping", "The same as /health", TEXT, health.clone()),
        Route::open("/", "The same as /health", TEXT, health),
        Route::open("/metrics", "Give the metrics, for Prometheus", PROMETHEUS, report),
    ]
}

fn health(models: &[Arc<Model>]) -> Result<Vec<u8>> {
    let is_failing =
        |model: &&Arc<Model>| model.encoder.as_ref().is_some_and(|it| !it.queue.is_healthy());
    let Some(model) = models.iter().find(is_failing) else { return Ok(Vec::new()) };
    let problem = format_args!("the engine of the model {} fails on every input", model.name);
    Err(Refusal::new(Cause::Unhealthy, problem, "see the server's log, and restart it"))
}

#[derive(Serialize, JsonSchema)]
struct Models {
    models: Vec<ModelInfo>,
    /// Whether an index is served, which `GET /index` then describes.
    has_index: bool,
}

#[derive(Serialize, JsonSchema)]
struct ModelInfo {
    name: String,
    /// A preprocessor that is served alone has no engine and no precision.
    engine: Option<&'static str>,
    precision: Option<&'static str>,
    /// The tokens of a text to embed.
    max_input_length: usize,
    /// Whether it gives embeddings to a request that does not name it.
    embeds: bool,
    dimensions: Option<usize>,
    prompts: Vec<String>,
    mask_token: Option<String>,
    heads: Vec<HeadInfo>,
}

#[derive(Serialize, JsonSchema)]
struct HeadInfo {
    name: String,
    /// As Hugging Face names it.
    task: &'static str,
    /// The tokens in a row, or in a window.
    max_input_length: usize,
    /// A classifier that has none gives a score.
    labels: Vec<String>,
    /// Whether a classifier was trained on pairs, if that is known.
    pairs: Option<bool>,
    ranks: bool,
    zero_shot: bool,
}

fn models(scope: Scope<'_>, has_index: bool) -> Models {
    let describe = |model: &Arc<Model>| {
        let (preprocessor, served) = (&model.preprocessor, model.encoder.as_ref());
        let prompts = served.iter().flat_map(|it| it.embeddings.prompt_names());
        ModelInfo {
            name: model.name.clone(),
            engine: served.map(|it| it.encoder().engine().name()),
            precision: served.map(|it| it.encoder().precision().name()),
            max_input_length: preprocessor.default_seq_length(),
            embeds: model.embeds(),
            dimensions: served.map(|it| it.embeddings.usual.embedder.dimensions()),
            prompts: prompts.map(str::to_owned).collect(),
            mask_token: preprocessor
                .special_tokens()
                .mask_id
                .and_then(|id| preprocessor.id_to_token(id)),
            heads: model.heads.iter().map(describe_head).collect(),
        }
    };
    Models { models: scope.models.iter().map(describe).collect(), has_index }
}

fn describe_head(head: &Head) -> HeadInfo {
    let (task, labels) = match &*head.predictor {
        Predictor::Answerer(_) => ("question-answering", &[][..]),
        Predictor::Classifier(classifier) => ("text-classification", classifier.labels()),
        Predictor::Tagger(tagger) => ("token-classification", tagger.labels()),
        _ => ("fill-mask", &[][..]),
    };
    HeadInfo {
        name: head.name.clone(),
        task,
        max_input_length: head.predictor.row_length(),
        labels: labels.to_vec(),
        pairs: head.classifier().and_then(|it| it.takes_pairs()),
        ranks: head.classifier().is_some_and(|it| ranking_fitness(it, false) > 0),
        zero_shot: head.classifier().is_some_and(|it| it.entailment().is_some()),
    }
}

/// TEI's description. Its fields for things that Diptych does not have are null.
#[derive(Serialize, JsonSchema)]
struct Info {
    model_id: String,
    model_sha: (),
    model_dtype: Option<&'static str>,
    served_model_name: String,
    /// It is null for a task that TEI does not have.
    model_type: Option<ModelType>,
    max_concurrent_requests: usize,
    max_input_length: usize,
    max_batch_tokens: Option<usize>,
    max_batch_requests: (),
    max_client_batch_size: usize,
    auto_truncate: bool,
    tokenization_workers: usize,
    version: &'static str,
    sha: (),
    docker_label: (),
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ModelType {
    Embedding { pooling: Option<String> },
    Classifier(LabelMaps),
    Reranker(LabelMaps),
}

#[derive(Serialize, JsonSchema)]
struct LabelMaps {
    id2label: BTreeMap<usize, String>,
    label2id: BTreeMap<String, usize>,
}

fn info(scope: Scope<'_>, limits: &Limits) -> Result<Info> {
    scope.check_has_model()?;
    let (model, served) = (scope.first(), scope.first().encoder.as_ref());
    let head = scope.head.or(model.lone_task());
    let model_type = match head {
        Some(head) => head.classifier().map(|_| classifier_type(head)),
        None => served.map(embedding_type),
    };
    let length = head.map(|head| head.predictor.row_length());
    let dtype = |served: &ServedEncoder| match served.encoder().precision().name() {
        "f32" => "float32",
        "bf16" => "bfloat16",
        name => name,
    };
    Ok(Info {
        model_id: model.name.clone(),
        model_sha: (),
        model_dtype: served.map(dtype),
        served_model_name: model.name.clone(),
        model_type,
        max_concurrent_requests: limits.max_concurrent_requests,
        max_input_length: length.unwrap_or(model.preprocessor.default_seq_length()),
        max_batch_tokens: served.map(|it| it.token_budget),
        max_batch_requests: (),
        max_client_batch_size: limits.max_inputs,
        auto_truncate: limits.auto_truncate,
        tokenization_workers: core_count(),
        version: env!("CARGO_PKG_VERSION"),
        sha: (),
        docker_label: (),
    })
}

fn classifier_type(head: &Head) -> ModelType {
    let mut names = describe_head(head).labels;
    if names.is_empty() {
        names.push(SCORE_LABEL.into());
    }
    let label2id = names.iter().cloned().zip(0..).collect();
    let labels = LabelMaps { id2label: names.into_iter().enumerate().collect(), label2id };
    if head.is_reranker() { ModelType::Reranker(labels) } else { ModelType::Classifier(labels) }
}

fn embedding_type(served: &ServedEncoder) -> ModelType {
    let pooling =
        served.encoder().backbone().bert.as_ref().map(|config| match config.default_output {
            DefaultOutput::PooledOutput
            | DefaultOutput::SequenceOutput { pooling: Pooling::First, .. } => "cls".into(),
            DefaultOutput::SequenceOutput { pooling, .. } => {
                serde_json::json!(pooling).as_str().unwrap_or_default().to_owned()
            }
        });
    ModelType::Embedding { pooling }
}
