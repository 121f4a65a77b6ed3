//! What a head is to the backbone under it.

use std::collections::HashSet;

use diptych_artifact::{Signature, TensorSpec};
use diptych_ops::{Ops, Schema, ShapeCheck};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BackboneSpec, Error, Feature, Features};

/// A task's layers. Their forward pass runs on every engine.
pub trait Head: Send + Sync + Sized + 'static {
    /// The kind in the manifest of the head's folder.
    const KIND: &'static str;

    /// The settings that are saved in that manifest.
    type Config: Serialize + DeserializeOwned;

    /// Declares the weights, or says what is wrong with `config`.
    fn declare(
        config: &Self::Config,
        backbone: &BackboneSpec,
        schema: &mut Schema,
    ) -> Result<Self, String>;

    /// The features that the head reads. A backbone that lacks one of these refuses the head.
    fn features(&self) -> Vec<Feature>;

    /// Computes the outputs.
    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor>;

    /// What its manifest says in place of the features and shapes that [`Self::forward`] shows.
    #[doc(hidden)]
    fn signature(&self) -> Option<Signature> {
        None
    }
}

/// Declares a head in its backbone's `schema`, checks that they fit, and gives its signature too.
pub fn declare_head<H: Head>(
    config: &H::Config,
    backbone: &BackboneSpec,
    schema: &mut Schema,
) -> Result<(H, Signature), Error> {
    let refuse = |problem| Error::Misdeclared { part: "head", kind: H::KIND, problem };
    let head = H::declare(config, backbone, schema).map_err(refuse)?;
    let wanted = head.features();
    if let Some(&feature) = wanted.iter().find(|feature| !backbone.features.contains(feature)) {
        return Err(Error::MissingFeature { kind: H::KIND, feature, offered: backbone.offered() });
    }
    let mut shapes = ShapeCheck::default();
    let features = wanted.iter().map(|&feature| (feature, backbone.shape_of(feature))).collect();
    let outputs = head.forward(&mut shapes, &features);
    shapes.finish().and_then(|()| check_names(schema)).map_err(refuse)?;

    let signature = head.signature().unwrap_or_else(|| Signature {
        inputs: backbone.tensor_specs(&wanted),
        outputs: Vec::from_iter(outputs.iter().enumerate().map(|(index, shape)| {
            let name = if index == 0 { "logits".to_owned() } else { format!("output_{index}") };
            TensorSpec::features(&name, shape.per_token, shape.width)
        })),
    });
    Ok((head, signature))
}

/// Engines and files know weights by name.
pub(crate) fn check_names(schema: &Schema) -> Result<(), String> {
    let mut names = HashSet::new();
    let repeated = schema.variables().find(|variable| !names.insert(variable.name.clone()));
    repeated.map_or(Ok(()), |variable| Err(format!("the name {} is taken", variable.name)))
}
