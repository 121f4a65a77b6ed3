//! What Keras recorded of a model's layers. It tells networks apart whose variables are alike.

use serde_json::Value;

use super::SavedModel;
use crate::Error;

/// The class of each model and layer.
pub(super) fn classes(model: &SavedModel) -> impl Iterator<Item = &str> {
    model.outline.keras_objects().iter().map(class)
}

/// The settings of each model or layer that is of one of these classes.
pub(super) fn configs<'a>(
    model: &'a SavedModel,
    classes: &'a [&str],
) -> impl Iterator<Item = &'a Value> {
    let objects = model.outline.keras_objects().iter();
    objects.filter(|object| classes.contains(&class(object))).map(|object| &object["config"])
}

/// The settings of the outermost model, which must be of the `allowed` classes, or have only such layers.
pub(super) fn root<'a>(model: &'a SavedModel, allowed: &[&str]) -> Result<&'a Value, Error> {
    let root = model.outline.keras_objects().first();
    let root = root.ok_or_else(|| {
        model.not_bert("it has no Keras settings that would say what it computes")
    })?;
    let layers = root["config"]["layers"].as_array().filter(|_| !allowed.contains(&class(root)));
    let layers = layers.map_or(std::slice::from_ref(root), Vec::as_slice);
    match layers.iter().map(class).find(|class| *class != "InputLayer" && !allowed.contains(class))
    {
        Some(other) => Err(model.not_bert(format!("it has a layer of the class {other:?}"))),
        None => Ok(&root["config"]),
    }
}

/// A registered name without its package: `gelu` for `Text>gelu`.
pub(super) fn short_name(name: &Value) -> Option<&str> {
    name.as_str()?.rsplit('>').next()
}

fn class(object: &Value) -> &str {
    short_name(&object["class_name"]).unwrap_or_default()
}
