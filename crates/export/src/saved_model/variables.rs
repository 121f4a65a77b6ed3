//! Diptych's weights as variables with Model Garden's names and shapes.

use std::collections::BTreeMap;

use diptych_artifact::{Part, WeightSource};
use diptych_formats::saved_model::{StoredPart, StoredWeight};
use diptych_ops::{Layer, Role, Variable};

use super::graph::{Builder, Resource};
use crate::error::Result;
use crate::head::NamedHead;
use crate::model::Model;

/// The variables that hold each weight: three for the joint query, key and value, and one for any other.
#[derive(Clone, Default)]
pub(super) struct Variables {
    by_weight: BTreeMap<String, Vec<Resource>>,
    /// In Model Garden's order.
    pub all: Vec<Resource>,
}

/// Where one share of a layer goes.
struct Place {
    stem: String,
    /// The axes that stand for a kernel's inputs and outputs, where attention splits one into heads.
    inputs: Option<[usize; 2]>,
    outputs: Option<[usize; 2]>,
}

impl Variables {
    pub fn of_encoder(builder: &mut Builder, model: &Model) -> Result<(Self, StoredPart)> {
        let config = model.config();
        let heads = [config.num_heads, config.hidden_size / config.num_heads];
        Self::default().extended(builder, &model.encoder, model.schema.layers(), |layer| {
            encoder_places(layer, heads)
        })
    }

    /// These, and a head's own.
    pub fn with_head(
        &self,
        builder: &mut Builder,
        model: &Model,
        head: &NamedHead,
    ) -> Result<(Self, StoredPart)> {
        let is_model_gardens = model.masked_lm().is_some_and(|first| first.name == head.name);
        let place = |layer: &str| match layer {
            "transform" if is_model_gardens => "bert/cls/predictions/transform/dense".to_owned(),
            "norm" if is_model_gardens => "bert/cls/predictions/transform/LayerNorm".to_owned(),
            "decoder" if is_model_gardens => "bert/cls/predictions/output_bias".to_owned(),
            _ => format!("heads/{}/{layer}", node_name(&head.name)),
        };
        self.clone()
            .extended(builder, &head.part, &head.layers, |layer| vec![Place::plain(place(layer))])
    }

    pub fn of(&self, weight: &Variable) -> &[Resource] {
        &self.by_weight[&weight.name]
    }

    fn extended(
        mut self,
        builder: &mut Builder,
        part: &Part,
        layers: &[Layer],
        places_of: impl Fn(&str) -> Vec<Place>,
    ) -> Result<(Self, StoredPart)> {
        let (source, mut weights) = (part.weights()?, Vec::new());
        for layer in layers {
            let own = layer.variables();
            let places = places_of(own[0].name.rsplit_once('.').map_or("", |(stem, _)| stem));
            let mut read = Vec::new();
            for weight in own {
                let stored = StoredWeight {
                    name: weight.name.clone(),
                    shape: weight.shape.clone(),
                    variables: places.iter().map(|place| place.name(layer, weight.role)).collect(),
                    transposed: weight.role == Role::Kernel,
                };
                read.push((source.read(&weight.name, &weight.shape)?, weight, stored));
            }
            for (index, place) in places.iter().enumerate() {
                for (values, weight, stored) in &read {
                    let share = stored
                        .stored(&values[index * stored.share_size()..][..stored.share_size()]);
                    let variable =
                        builder.variable(&stored.variables[index], &place.shape(weight), &share)?;
                    self.by_weight.entry(weight.name.clone()).or_default().push(variable.clone());
                    self.all.push(variable);
                }
            }
            weights.extend(read.into_iter().map(|(_, _, stored)| stored));
        }
        let manifest = part.manifest().clone();
        let stored = StoredPart {
            kind: manifest.kind,
            config: manifest.config,
            preprocessor_fingerprint: manifest.preprocessor_fingerprint,
            signature: manifest.signature,
            weights,
        };
        Ok((self, stored))
    }
}

impl Place {
    fn plain(stem: String) -> Self {
        Self { stem, inputs: None, outputs: None }
    }

    fn name(&self, layer: &Layer, role: Role) -> String {
        let suffix = match (layer, role) {
            (Layer::Table(_), _) => "embeddings",
            (Layer::Dense(_), Role::Kernel) => "kernel",
            (Layer::Dense(_), _) => "bias",
            (Layer::Norm(_), Role::Scale) => "gamma",
            (Layer::Norm(_), _) => "beta",
        };
        format!("{}/{suffix}", self.stem)
    }

    fn shape(&self, weight: &Variable) -> Vec<usize> {
        let axes = |split: Option<[usize; 2]>, axis: usize| {
            split.map_or(vec![weight.shape[axis]], Vec::from)
        };
        match weight.role {
            Role::Kernel => [axes(self.inputs, 1), axes(self.outputs, 0)].concat(),
            Role::Bias => axes(self.outputs, 0),
            _ => weight.shape.clone(),
        }
    }
}

/// `heads` is their number and the width of each.
fn encoder_places(layer: &str, heads: [usize; 2]) -> Vec<Place> {
    let (scope, member) = match layer.strip_prefix("layers.").and_then(|rest| rest.split_once('.'))
    {
        Some((index, member)) => (format!("transformer/layer_{index}/"), member),
        None => (String::new(), layer),
    };
    let place = |name: &str| Place::plain(format!("{scope}{name}"));
    vec![match member {
        "attention.qkv" => {
            let share =
                |name| Place { outputs: Some(heads), ..place(&format!("self_attention/{name}")) };
            return ["query", "key", "value"].map(share).into();
        }
        "attention.output" => {
            Place { inputs: Some(heads), ..place("self_attention/attention_output") }
        }
        "attention.norm" => place("self_attention_layer_norm"),
        "feed_forward.expand" => place("intermediate"),
        "feed_forward.contract" => place("output"),
        "feed_forward.norm" => place("output_layer_norm"),
        "embeddings.word" => place("word_embeddings"),
        "embeddings.position" => place("position_embedding"),
        "embeddings.type" => place("type_embeddings"),
        "embeddings.task" => place("task_embeddings"),
        "embeddings.norm" => place("embeddings/layer_norm"),
        "embeddings.projection" => place("embedding_projection"),
        "pooler" => place("pooler_transform"),
        other => place(other),
    }]
}

/// TensorFlow allows few characters in a name. The others are spelled in hexadecimal between dots, so names stay distinct.
fn node_name(name: &str) -> String {
    let spell = |character: char| match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => character.to_string(),
        _ => format!(".{:x}.", u32::from(character)),
    };
    name.chars().map(spell).collect()
}
