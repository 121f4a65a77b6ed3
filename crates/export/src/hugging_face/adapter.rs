//! PEFT's `adapter_config.json` and `adapter_model.safetensors`.

use std::collections::BTreeSet;
use std::path::Path;

use diptych_artifact::{AdapterConfig, Part, WeightSpec, Weights};
use diptych_families::{Family, Mapping};
use serde_json::json;

use super::json::save_json;
use super::{config, weights};
use crate::error::{Error, Result};
use crate::head::{Kind, NamedHead};
use crate::model::Model;

pub(super) fn write(
    model: &Model,
    adapter: &Part,
    family: &Family,
    head: Option<&NamedHead>,
    out: &Path,
) -> Result<()> {
    let task = match head.map(|head| &head.kind) {
        None => "FEATURE_EXTRACTION",
        Some(Kind::Span(..)) => "QUESTION_ANS",
        Some(Kind::Sequence(..)) => "SEQ_CLS",
        Some(Kind::Token(..)) => "TOKEN_CLS",
        Some(Kind::MaskedLm(..)) => {
            let remedy = "leave it out with --no-head, or export the whole model with --format hf";
            return Err(Error::unsupported("PEFT has no task for its masked-LM head", remedy));
        }
    };
    let AdapterConfig { base, base_digest, rank, alpha, dropout } = adapter.config()?;
    let mut parts = weights::parts(model, &family.as_loaded(), head)?;
    let ((_, encoder), stored) = (parts.remove(0), adapter.weights()?);
    let factors =
        Vec::from_iter(encoder.iter().flat_map(|kernel| factors(kernel, family, &stored, rank)));
    let targets = factors
        .iter()
        .flat_map(|mapping| &mapping.tensors)
        .filter_map(|it| it.strip_suffix(".lora_A.weight"));
    let targets =
        Vec::from_iter(targets.map(|module| module.strip_prefix(family.prefix).unwrap_or(module)));
    // The base has a pooler that a head reads, unless the family keeps that layer in its head.
    let is_in_base = |own: &Mapping| {
        encoder.iter().any(|it| (&it.weight, &it.tensors) == (&own.weight, &own.tensors))
    };
    parts.iter_mut().for_each(|(_, mappings)| mappings.retain(|own| !is_in_base(own)));
    let saved =
        parts.iter().flat_map(|(_, mappings)| mappings).flat_map(|mapping| &mapping.tensors);
    let saved = BTreeSet::from_iter(
        saved.filter_map(|name| name.strip_prefix(family.prefix).unwrap_or(name).split('.').next()),
    );

    let (name, revision) = match base.split_once('@').filter(|_| !Path::new(&base).is_absolute()) {
        Some((name, revision)) => (name, Some(revision)),
        None => (base.as_str(), None),
    };
    if !is_checkpoint(name) {
        log::warn!(
            "the adapter's base, {base}, is not a plain checkpoint of transformers, so adapter_config.json names none; \
             export that model with --format hf, and give the result to PEFT as the base"
        );
    }
    let settings = json!({
        "peft_type": "LORA",
        "task_type": task,
        "base_model_name_or_path": is_checkpoint(name).then_some(name),
        "revision": revision,
        "r": rank,
        "lora_alpha": alpha,
        "lora_dropout": dropout,
        "target_modules": targets,
        "modules_to_save": (!saved.is_empty()).then_some(saved),
        "inference_mode": true,
    });
    save_json(&out.join("adapter_config.json"), &settings)?;
    let (_, described) = config::of_head(head)?;
    if let Some(labels) = described["id2label"].as_object() {
        log::info!(
            "PEFT must be told num_labels={}; the labels' names are in {}",
            labels.len(),
            AdapterConfig::NOTES
        );
    }
    save_json(
        &out.join(AdapterConfig::NOTES),
        &json!({"base_digest": base_digest, "head": described}),
    )?;
    parts.push((stored, factors));
    let tensors = parts
        .iter_mut()
        .flat_map(|(_, mappings)| mappings)
        .flat_map(|mapping| &mut mapping.tensors);
    tensors.for_each(|name| name.insert_str(0, AdapterConfig::PEFT_PREFIX));
    Ok(weights::save(&out.join("adapter_model.safetensors"), &parts)?)
}

/// Where the `stored` factors of this `kernel` go, if it has any. A layer that the `family` saves whole may be several
/// modules in transformers, which then have the same A and a part of B each.
fn factors(kernel: &Mapping, family: &Family, stored: &Weights, rank: usize) -> Vec<Mapping> {
    let (Some(layer), &[outputs, inputs]) =
        (kernel.weight.name.strip_suffix(".weight"), &kernel.weight.shape[..])
    else {
        return Vec::new();
    };
    let (shares, mut factors) = (family.layers.of(layer).len().max(1), Vec::new());
    for (share, tensors) in kernel.tensors.chunks(kernel.tensors.len() / shares).enumerate() {
        let [a, b] = AdapterConfig::stems(layer, share).map(|stem| stem + ".weight");
        let named = |factor| {
            tensors.iter().map(move |it| it.replace(".weight", &format!(".lora_{factor}.weight")))
        };
        if stored.specs().iter().any(|spec| spec.name == a) {
            factors.extend(named("A").map(|name| Mapping {
                weight: WeightSpec::new(&a, [rank, inputs]),
                tensors: vec![name],
            }));
            factors.push(Mapping {
                weight: WeightSpec::new(b, [outputs / shares, rank]),
                tensors: named("B").collect(),
            });
        }
    }
    factors
}

/// Whether transformers may load the model that `handle` names, as it is. PEFT would pass over an adapter in it.
fn is_checkpoint(handle: &str) -> bool {
    let has = |name| Path::new(handle).join(name).exists();
    if Path::new(handle).exists() {
        has("config.json") && !has("adapter_config.json")
    } else {
        !handle.contains("://")
    }
}
