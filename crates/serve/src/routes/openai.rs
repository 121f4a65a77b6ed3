//! OpenAI's embeddings and its list of models.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::embedding::{Reading, normalized};
use super::inputs::{Sequence, Sequences};
use crate::call::Call;
use crate::catalog::Scope;
use crate::limits::Limits;
use crate::model::Model;
use crate::refusal::{Refusal, Result};
use crate::route::Route;
use crate::work::Work;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/v1/embeddings", "Embed texts, as OpenAI does", embeddings),
        // A client's base URL may be that of one model, and may lack `/v1`.
        Route::post("/embeddings", "The same as /v1/embeddings", embeddings).scoped(),
        Route::get("/v1/models", "List the models, as OpenAI does", models),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct EmbeddingsRequest {
    /// A text, or a list of texts.
    #[schemars(with = "super::one_or_many::OneOrMany<String>")]
    input: Sequences,
    /// The default is the first model that embeds.
    model: Option<String>,
    encoding_format: Option<EncodingFormat>,
    /// Keeps only the first numbers of each vector, which is then normalized.
    #[schemars(range(min = 1))]
    dimensions: Option<usize>,
    #[serde(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EncodingFormat {
    Float,
    Base64,
}

#[derive(Serialize, JsonSchema)]
struct EmbeddingsReply {
    object: &'static str,
    data: Vec<Embedding>,
    model: String,
    usage: Usage,
}

#[derive(Serialize, JsonSchema)]
struct Embedding {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

/// Numbers, or their little-endian f32 bytes in base64.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Vector {
    Float(Vec<f32>),
    Base64(String),
}

/// Both count every token that the network read.
#[derive(Serialize, JsonSchema)]
struct Usage {
    prompt_tokens: usize,
    total_tokens: usize,
}

fn embeddings(call: &Call<'_>, request: EmbeddingsRequest) -> Result<Work<EmbeddingsReply>> {
    let EmbeddingsRequest { input, model, encoding_format, dimensions, reading } = request;
    let input = input.into_vec("input")?;
    if input.iter().any(|sequence| matches!(sequence, Sequence::Ids(_))) {
        return Err(Refusal::invalid(
            "`input` has token ids, which clients of this route take from OpenAI's vocabulary and not this model's",
            "send texts, which LangChain does with check_embedding_ctx_length=False, or send this model's ids to /embed",
        ));
    }
    let model = call.scope.named(model.as_deref())?.embedder()?;
    let work = reading.embed(call, model, ("input", &input), dimensions)?;
    let (model, tokens) = (model.name.clone(), work.token_count());
    let embedding = move |(index, vector): (usize, Vec<f32>)| {
        let embedding = match encoding_format {
            None | Some(EncodingFormat::Float) => Vector::Float(vector),
            Some(EncodingFormat::Base64) => {
                let bytes = Vec::from_iter(vector.iter().flat_map(|value| value.to_le_bytes()));
                Vector::Base64(BASE64_STANDARD.encode(bytes))
            }
        };
        Embedding { object: "embedding", index, embedding }
    };
    Ok(work.map(move |vectors| EmbeddingsReply {
        object: "list",
        data: normalized(vectors).into_iter().enumerate().map(embedding).collect(),
        model,
        usage: Usage { prompt_tokens: tokens, total_tokens: tokens },
    }))
}

#[derive(Serialize, JsonSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<ModelObject>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ModelObject {
    id: String,
    object: &'static str,
    /// When the model was loaded, in seconds since 1970.
    created: u64,
    owned_by: &'static str,
}

impl ModelObject {
    pub fn of(model: &Model) -> Self {
        let created =
            model.loaded.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs();
        Self { id: model.name.clone(), object: "model", created, owned_by: "diptych" }
    }
}

fn models(scope: Scope<'_>, _: &Limits) -> Result<ModelList> {
    Ok(ModelList {
        object: "list",
        data: scope.models.iter().map(|it| ModelObject::of(it)).collect(),
    })
}
