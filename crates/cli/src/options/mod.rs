//! The groups of options that several commands share, and helpers for passing options to the library.

pub mod columns;
pub mod engine;
pub mod job;
pub mod model;
pub mod reading;
pub mod search;
pub mod table;
pub mod texts;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use diptych::data::{Input, read_label_map};
use diptych::qa::metrics::Metric;

use crate::failure::Usage;

pub const MODEL_HELP: &str =
    "The model: a folder, an archive, a URL, or ORG/NAME[@REVISION] on huggingface.co";

/// Calls a builder's `setter` if the user gave a value.
pub fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

/// For each named flag that the user gave, calls the builder's setter of that name.
macro_rules! set_each {
    ($builder:ident, $args:ident: $($name:ident),+) => {
        $(if let Some(value) = $args.$name {
            $builder = $builder.$name(value.into());
        })+
    };
}
pub(crate) use set_each;

/// The names of those flags that the user gave.
macro_rules! given {
    ($args:ident: $($name:ident),+) => {
        [$($args.$name.is_some().then_some(stringify!($name))),+].into_iter().flatten()
    };
}
pub(crate) use given;

/// Refuses the first of `flags`, none of which applies to `what`.
pub fn refuse_flags<'a>(flags: impl IntoIterator<Item = &'a str>, what: &str) -> Result<(), Usage> {
    let Some(flag) = flags.into_iter().next() else { return Ok(()) };
    Err(Usage(format!("--{} does not apply to {what}\nhelp: leave it out", flag.replace('_', "-"))))
}

/// Parses the name of one of `choices` into its value. The help lists the names.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let (names, values): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
    PossibleValuesParser::new(names.clone()).try_map(move |given| {
        names.iter().position(|&name| name == given).map(|index| values[index]).ok_or("unknown")
    })
}

/// The names that `--labels` gives, or else the file of `--label-map`.
pub fn label_names(labels: Option<&[String]>, map: Option<Input>) -> Result<Option<Vec<String>>> {
    Ok(match (map, labels) {
        (Some(map), _) => Some(read_label_map(map)?),
        (_, Some([list])) => Some(list.split(',').map(|name| name.trim().to_owned()).collect()),
        // Labels that are given with one flag each may hold commas.
        _ => labels.map(<[_]>::to_vec),
    })
}

pub fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(["squad", "cmrc", "dureader"]).try_map(|name| name.parse::<Metric>())
}

/// Holds rayon's global pool, on which texts are tokenized, to `threads`.
pub fn limit_tokenizer_threads(threads: Option<NonZeroUsize>) -> Result<()> {
    if let (Some(threads), Ok(cores)) = (threads, std::thread::available_parallelism())
        && threads < cores
    {
        rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global()?;
    }
    Ok(())
}
