//! Diptych's weights as variables with Model Garden's names and shapes.

use std::collections::BTreeMap;

use diptych_artifact::{EncoderConfig, Part, WeightSource};
use diptych_families::model_garden::{self, ATTENTION_OUTPUT};
use diptych_formats::saved_model::{StoredPart, StoredWeight};
use diptych_ops::{Layer, Role, Variable};

use super::graph::{Builder, Resource};
use crate::error::Result;
use crate::head::NamedHead;
use crate::model::Model;

/// The variables that hold each weight: three for the joint query, key and value, and one for any other.
#[derive(Clone, Default)]
pub(super) struct Variables {
    pub(super) by_weight: BTreeMap<String, Vec<Resource>>,
    /// Every variable, in Model Garden's order.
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
        Self::default().extended(builder, &model.encoder, model.schema.layers(), |layer| {
            encoder_places(layer, model.config())
        })
    }

    /// The encoder's variables, followed by the head's own.
    pub fn with_head(
        &self,
        builder: &mut Builder,
        model: &Model,
        head: &NamedHead,
    ) -> Result<(Self, StoredPart)> {
        let is_model_gardens = model.masked_lm().is_some_and(|first| first.name == head.name);
        self.clone().extended(builder, &head.part, &head.layers, |layer| {
            let known = model_garden::masked_lm_layer(layer).filter(|_| is_model_gardens);
            let stem = known.unwrap_or_else(|| format!("heads/{}/{layer}", node_name(&head.name)));
            vec![Place { stem, inputs: None, outputs: None }]
        })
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
            let Some((stem, _)) = own.first().and_then(|first| first.name.rsplit_once('.')) else {
                continue;
            };
            let places = places_of(stem);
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

/// Where an encoder's `layer` goes.
fn encoder_places(layer: &str, config: &EncoderConfig) -> Vec<Place> {
    let heads = [config.num_heads, config.hidden_size / config.num_heads];
    let mut stems = model_garden::layers(config).of(layer);
    if stems.is_empty() {
        stems.push(layer.to_owned());
    }
    // Only the joint query, key and value are several layers there.
    let outputs = (stems.len() > 1).then_some(heads);
    let place = |stem: String| Place {
        inputs: stem.ends_with(ATTENTION_OUTPUT).then_some(heads),
        outputs,
        stem,
    };
    stems.into_iter().map(place).collect()
}

/// TensorFlow allows few characters in a name. The others are spelled in hexadecimal between dots, so names stay distinct.
fn node_name(name: &str) -> String {
    let spell = |character: char| match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => character.to_string(),
        _ => format!(".{:x}.", u32::from(character)),
    };
    name.chars().map(spell).collect()
}
