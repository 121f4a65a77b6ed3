//! A method's Python signature.

use diptych_formats::saved_model::{
    DictValue, FunctionSpec, NamedTupleValue, NoneValue, PairValue, Structure,
};

use super::nest::list;

/// A parameter's name and its default.
pub type Parameter = (&'static str, Option<Structure>);

/// What Python's `inspect.getfullargspec` would say.
pub(super) fn function_spec(parameters: &[Parameter], keyword_only: &[&str]) -> FunctionSpec {
    let none = || Structure::None(NoneValue {});
    let name = |name: &str| Structure::String(name.to_owned());
    let defaults = list(parameters.iter().filter_map(|(_, default)| default.clone()));
    let members = [
        ("args", Structure::List(list(parameters.iter().map(|(parameter, _)| name(parameter))))),
        ("varargs", none()),
        ("varkw", none()),
        ("defaults", if defaults.values.is_empty() { none() } else { Structure::Tuple(defaults) }),
        ("kwonlyargs", Structure::List(list(keyword_only.iter().copied().map(name)))),
        ("kwonlydefaults", none()),
        ("annotations", Structure::Dict(DictValue::default())),
    ];
    let values = members
        .map(|(key, value)| PairValue { key: key.to_owned(), value: Some(value.into()) })
        .into();
    FunctionSpec {
        fullargspec: Some(
            Structure::NamedTuple(NamedTupleValue { name: "FullArgSpec".into(), values }).into(),
        ),
        is_method: false,
        input_signature: Some(none().into()),
    }
}
