//! TF Serving's REST API, with the signatures that `export` gives a SavedModel.

mod columns;
mod signature;
mod tensor;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::columns::{Columns, Inputs, Instance};
use self::signature::{DEFAULT_SIGNATURE, Signature};
use self::tensor::{Tensor, TensorSpec};
use super::inputs::Truncation;
use super::openai::ModelObject;
use crate::call::Call;
use crate::catalog::Scope;
use crate::limits::Limits;
use crate::refusal::{Refusal, Result};
use crate::route::Route;
use crate::work::Work;

pub(super) fn routes() -> Vec<Route> {
    let predicting = "Run a signature on strings or on BERT's three inputs, as TF Serving does";
    let (state, signatures) =
        ("Give a model's status, as TF Serving and OpenAI do", "List a model's signatures");
    vec![
        Route::post("/v1/models/{model}:predict", predicting, predict),
        Route::post("/v1/models/{model}/versions/{version}:predict", predicting, predict),
        Route::get("/v1/models/{model}", state, status),
        Route::get("/v1/models/{model}/versions/{version}", state, status),
        Route::get("/v1/models/{model}/metadata", signatures, metadata),
        Route::get("/v1/models/{model}/versions/{version}/metadata", signatures, metadata),
    ]
}

/// It has exactly one of `instances` and `inputs`.
#[derive(Deserialize, JsonSchema)]
struct SignatureRequest {
    /// `serving_default`, `preprocess`, or the name of a head.
    signature_name: Option<String>,
    instances: Option<Vec<Instance>>,
    inputs: Option<Inputs>,
    #[serde(flatten)]
    truncation: Truncation,
}

/// `predictions` answers `instances`, and `outputs` answers `inputs`. A lone output comes without its name.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SignatureReply {
    Predictions(#[schemars(with = "Vec<Value>")] Vec<Tensors>),
    Outputs(#[schemars(with = "Value")] Tensors),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tensors {
    Lone(Tensor),
    Named(BTreeMap<&'static str, Tensor>),
}

impl Tensors {
    fn new(mut named: BTreeMap<&'static str, Tensor>) -> Self {
        match named.len() {
            1 => named.pop_first().map_or(Self::Named(named), |(_, tensor)| Self::Lone(tensor)),
            _ => Self::Named(named),
        }
    }
}

fn predict(call: &Call<'_>, request: SignatureRequest) -> Result<Work<SignatureReply>> {
    let name = request.signature_name.as_deref().filter(|name| !name.is_empty());
    let signature = Signature::named(call.scope.first(), name.unwrap_or(DEFAULT_SIGNATURE))?;
    let (columns, are_rows) = match (request.instances, request.inputs) {
        (Some(instances), None) => (Columns::of_instances(instances)?, true),
        (None, Some(inputs)) => (Columns::of_inputs(inputs), false),
        _ => {
            return Err(Refusal::invalid(
                "the body needs exactly one of `instances` and `inputs`",
                "give one",
            ));
        }
    };
    let batch = columns.into_batch(call, if are_rows { "instances" } else { "inputs" })?;
    let count = batch.len();
    Ok(signature.run(call, batch, request.truncation)?.map(move |outputs| {
        let row = |index| {
            Tensors::new(outputs.iter().map(|(&name, all)| (name, all.row(index))).collect())
        };
        match are_rows {
            true => SignatureReply::Predictions((0..count).map(row).collect()),
            false => SignatureReply::Outputs(Tensors::new(outputs)),
        }
    }))
}

/// The two APIs share this path, so the reply has the fields of both.
#[derive(Serialize, JsonSchema)]
struct ModelStatus {
    model_version_status: Vec<Value>,
    #[serde(flatten)]
    openai: ModelObject,
}

fn status(scope: Scope<'_>, _: &Limits) -> Result<ModelStatus> {
    let status = json!({"error_code": "OK", "error_message": ""});
    let version = json!({"version": "1", "state": "AVAILABLE", "status": status});
    Ok(ModelStatus { model_version_status: vec![version], openai: ModelObject::of(scope.first()) })
}

/// A signature here takes strings or ids. TF Serving's format has room for one set of inputs, so it lists the ids.
fn metadata(scope: Scope<'_>, _: &Limits) -> Result<Value> {
    let model = scope.first();
    let named = |specs: Vec<TensorSpec>| {
        Map::from_iter(specs.iter().map(|it| (it.name.into(), it.metadata())))
    };
    let signatures = Map::from_iter(Signature::all(model).into_iter().map(|(name, signature)| {
        let (inputs, outputs) = signature.specs();
        let method = "tensorflow/serving/predict";
        (
            name.into(),
            json!({"inputs": named(inputs), "outputs": named(outputs), "method_name": method}),
        )
    }));
    Ok(json!({
        "model_spec": {"name": model.name, "signature_name": "", "version": "1"},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }))
}
