//! The URLs that stand for one model or one head. A client does not name its task, so the head and the body tell it.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::one_or_many::OneOrMany;
use super::{tasks, tei};
use crate::call::Call;
use crate::catalog::{Scope, several_heads};
use crate::refusal::{Dialect, Result};
use crate::route::Route;
use crate::work::Work;

pub(crate) const HEAD_PATH: &str = "/models/{model}/{head}";

pub(super) fn routes() -> [Route; 4] {
    let task = |path, summary, is_root| {
        let route = Route::dispatching(path, summary, move |call| dispatch(call, is_root));
        let route =
            tasks::declare(route.taking(tei::embed).taking(tei::similarity)).taking(tei::rerank);
        if is_root { route.taking(tei::predict) } else { route.speaking(Dialect::HuggingFace) }
    };
    [
        task(
            "/models/{model}",
            "Run a model's only head on a Hugging Face task's body, or embed if it has none",
            false,
        ),
        task(HEAD_PATH, "Run a head on a Hugging Face task's body", false),
        task(
            "/",
            "As /embed, /rerank, /predict or a Hugging Face task, by the kind of the first model",
            true,
        ),
        task("/invocations", "The same as POST /, for SageMaker", true),
    ]
}

/// The fields that tell bodies apart.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Fields<'a> {
    #[serde(borrow)]
    inputs: Option<&'a RawValue>,
    parameters: Option<IgnoredAny>,
    texts: Option<IgnoredAny>,
    normalize: Option<IgnoredAny>,
    dimensions: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct NamedInputs {
    source_sentence: Option<IgnoredAny>,
    question: Option<IgnoredAny>,
}

fn dispatch(call: &Call<'_>, is_root: bool) -> Result<Work<Vec<u8>>> {
    let Fields { inputs, parameters, texts, normalize, dimensions } = call.parse()?;
    let inputs = inputs.map_or("", RawValue::get);
    let named = inputs.starts_with('{').then(|| serde_json::from_str::<NamedInputs>(inputs));
    let named = named.and_then(Result::ok).unwrap_or_default();
    if named.source_sentence.is_some() {
        return call.dispatch(tei::similarity);
    } else if texts.is_some() {
        return call.dispatch(tei::rerank);
    }

    let model = call.scope.first();
    let (model, head) = match (call.scope.head, model.lone_task(), &model.heads[..]) {
        _ if named.question.is_some() => {
            call.scope.head_for("answer questions", |it| it.answers().into())?
        }
        (Some(head), ..) | (None, Some(head), _) | (None, None, [head]) => (model, head),
        (None, None, []) => return call.dispatch(tei::embed),
        (None, None, heads) => return Err(several_heads(model, "take a body", heads)),
    };
    // Hugging Face's client sends `parameters`, even if they are empty, with every task but feature extraction.
    let may_be_from_tei = parameters.is_none() && call.scope.head.is_none();
    let scope = Scope { head: Some(head), ..Scope::of(model) };
    let call = &call.within(scope);
    let asks_for_masks = || {
        let texts = serde_json::from_str(inputs).map_or(Vec::new(), OneOrMany::<String>::into_vec);
        normalize.or(dimensions).is_none()
            && !texts.is_empty()
            && texts.iter().all(|text| head.has_mask_in(text))
    };
    match may_be_from_tei {
        true if is_root && head.classifier().is_some() => call.dispatch(tei::predict),
        // An encoder that kept its masked LM is still an embedding model.
        true if head.fills_masks() && !asks_for_masks() => call.dispatch(tei::embed),
        _ => tasks::dispatch(call, head),
    }
}
