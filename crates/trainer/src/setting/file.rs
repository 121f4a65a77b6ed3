//! Reading the settings of a TOML job file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::ValueKind;
use super::table::{Table, Values, refusal};
use crate::Error;

type Keys = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
struct Sections {
    #[serde(default)]
    tasks: BTreeMap<String, Keys>,
}

/// Reads the `text` of the job file at `path`. It gives the settings at its top, which must be in
/// `top`, and in the file's order those of each `[tasks.NAME]`, which must be in `section`.
pub fn read_toml<T: Default, S: Default>(
    path: &Path,
    text: &str,
    top: &Table<T>,
    section: &Table<S>,
) -> Result<(Values, Vec<(String, Values)>), Error> {
    let place = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}: ", path.display())
    };
    let refuse = |error: toml::de::Error| {
        let problem = place(error.span().unwrap_or_default().start) + error.message().trim_end();
        let remedy = "write a `key = value` a line, with text in quotes (single ones around backslashes) \
             and `true` and `false` in lower case";
        refusal(problem, remedy)
    };
    let mut keys: Keys = toml::from_str(text).map_err(refuse)?;
    let mut tasks = Vec::from_iter(toml::from_str::<Sections>(text).map_err(refuse)?.tasks);
    keys.remove("tasks");
    tasks.sort_by_key(|(_, keys)| keys.values().map(|value| value.span().start).min());

    let values = values_of(keys, top, &place)?;
    let mut sections = Vec::new();
    for (name, keys) in tasks {
        let values = values_of(keys, section, &place)?;
        if let Some(key) = ["task", "train"].into_iter().find(|key| !values.contains_key(key)) {
            let problem = format!("{}: [tasks.{name}] has no `{key}`", path.display());
            return Err(refusal(problem, "give each task a `task` and a `train`"));
        }
        sections.push((name, values));
    }
    Ok((values, sections))
}

/// Values are kept as text, as flags give them, so that `8` and `"8"` mean the same.
fn values_of<T: Default>(
    keys: Keys,
    table: &Table<T>,
    place: &dyn Fn(usize) -> String,
) -> Result<Values, Error> {
    let mut values = Values::new();
    for (key, value) in keys {
        let place = place(value.span().start);
        let spell = |value: Value| match value {
            Value::String(text) => Ok(OsString::from(text)),
            Value::Table(_) | Value::Array(_) => {
                let remedy = "only `labels`, `teacher` and `matryoshka_dims` are lists, and only [tasks.NAME] a section";
                Err(refusal(format!("{place}`{key}` is not a single value"), remedy))
            }
            value => Ok(value.to_string().into()),
        };
        let is_list = table
            .find(&key, &place)
            .is_ok_and(|field| matches!(field.setting.value, ValueKind::List(_)));
        let texts = match value.into_inner() {
            Value::Array(names) if is_list && names.is_empty() => continue,
            Value::Array(names) if is_list => names.into_iter().map(spell).collect(),
            value => spell(value).map(|text| vec![text]),
        }?;
        let field = table.find(&key, &place)?;
        field.check(&texts, &place)?;
        if values.insert(field.setting.name, texts).is_some() {
            let problem = format!("{place}`{}` is set twice, under two names", field.setting.name);
            return Err(refusal(problem, "keep one"));
        }
    }
    Ok(values)
}
