//! Picks the trace of a saved `tf.function` that a call with one argument runs, and names its tensors.

use std::collections::BTreeMap;

use diptych_formats::saved_model::{
    DataType, FunctionSpec, ObjectKind, SavedObject, SavedObjectGraph, Structure, StructuredValue,
};

const TRAINING: &str = "training";

/// A concrete function, and how to call it for inference.
pub(super) struct Trace<'a> {
    pub function: &'a str,
    /// The name and type of each tensor in the first argument.
    pub inputs: Vec<(String, i32)>,
    /// Whether `training` follows them as a tensor.
    pub takes_training: bool,
    pub outputs: Vec<(String, i32)>,
}

/// The names of a function's traces, and its Python signature.
pub(super) fn traces_of(object: &SavedObject) -> (&[String], Option<&FunctionSpec>) {
    match &object.kind {
        Some(ObjectKind::Function(function)) => {
            (&function.concrete_functions, function.function_spec.as_ref())
        }
        Some(ObjectKind::BareConcreteFunction(bare)) => {
            (std::slice::from_ref(&bare.concrete_function_name), bare.function_spec.as_ref())
        }
        _ => (&[], None),
    }
}

/// The first trace of the root's call with `training` off and every other option at its default.
pub(super) fn inference_trace(objects: &SavedObjectGraph) -> Result<Trace<'_>, String> {
    let (names, spec) = traces_of(objects.find(&["__call__"]).ok_or("it cannot be called")?);
    let parameters = Parameters::of(spec);
    let trace = |function: &'_ String| {
        let concrete = objects.concrete_functions.get(function)?;
        let [positional, keywords] = items(concrete.canonicalized_input_signature.as_ref()?) else {
            return None;
        };
        let (first, rest) = items(positional).split_first()?;
        let rest = rest
            .iter()
            .enumerate()
            .map(|(index, value)| (parameters.names.get(index + 1).copied(), value));
        let keywords = fields(keywords).map(|(name, value)| (Some(name), value));
        let mut takes_training = false;
        for (name, value) in rest.chain(keywords) {
            let default = name
                .filter(|&name| name != TRAINING)
                .and_then(|name| parameters.defaults.get(name));
            match (&value.kind, default) {
                (Some(Structure::TensorSpec(spec)), _)
                    if name == Some(TRAINING) && spec.dtype == DataType::Bool as i32 =>
                {
                    takes_training = true;
                }
                (_, Some(&default)) if value == default => {}
                (Some(Structure::None(_) | Structure::Bool(false)), None) => {}
                _ => return None,
            }
        }
        let outputs = tensors(concrete.output_signature.as_ref()?, super::entry::DEFAULT_OUTPUT)?;
        Some((tensors(first, "inputs")?, takes_training, outputs))
    };
    let found = names.iter().find_map(|function| {
        let (inputs, takes_training, outputs) = trace(function)?;
        Some(Trace { function, inputs, takes_training, outputs })
    });
    found.ok_or_else(|| "its call was not saved for inference on plain tensors".into())
}

/// What a Python function declares, without `self`.
#[derive(Default)]
struct Parameters<'a> {
    names: Vec<&'a str>,
    defaults: BTreeMap<&'a str, &'a StructuredValue>,
}

impl<'a> Parameters<'a> {
    fn of(spec: Option<&'a FunctionSpec>) -> Self {
        let declared = spec.and_then(|spec| spec.fullargspec.as_ref()?.kind.as_ref());
        let Some(Structure::NamedTuple(declared)) = declared else { return Self::default() };
        let part = |key| {
            declared.values.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.as_ref())
        };
        let name = |value: &'a StructuredValue| match &value.kind {
            Some(Structure::String(name)) => Some(name.as_str()),
            _ => None,
        };
        let names = part("args").map_or(&[][..], items).iter().filter_map(name);
        let names = Vec::from_iter(names.skip(spec.is_some_and(|spec| spec.is_method).into()));
        let last =
            names.iter().copied().rev().zip(part("defaults").map_or(&[][..], items).iter().rev());
        let defaults = last.chain(part("kwonlydefaults").into_iter().flat_map(fields)).collect();
        Self { names, defaults }
    }
}

fn items(value: &StructuredValue) -> &[StructuredValue] {
    match &value.kind {
        Some(Structure::List(list) | Structure::Tuple(list)) => &list.values,
        _ => &[],
    }
}

fn fields(value: &StructuredValue) -> impl Iterator<Item = (&str, &StructuredValue)> {
    let dict = match &value.kind {
        Some(Structure::Dict(dict)) => Some(&dict.fields),
        _ => None,
    };
    dict.into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

/// The tensors of `value` in TensorFlow's flat order, each under its innermost key or else `name`. `None` if one is
/// ragged or sparse.
fn tensors(value: &StructuredValue, name: &str) -> Option<Vec<(String, i32)>> {
    let parts: Vec<(&str, &StructuredValue)> = match value.kind.as_ref()? {
        Structure::TensorSpec(spec) => return Some(vec![(name.to_owned(), spec.dtype)]),
        Structure::TypeSpec(_) => return None,
        Structure::Dict(_) => fields(value).collect(),
        Structure::NamedTuple(tuple) => tuple
            .values
            .iter()
            .filter_map(|pair| Some((pair.key.as_str(), pair.value.as_ref()?)))
            .collect(),
        _ => items(value).iter().map(|item| (name, item)).collect(),
    };
    Some(
        parts
            .into_iter()
            .map(|(name, part)| tensors(part, name))
            .collect::<Option<Vec<_>>>()?
            .concat(),
    )
}
