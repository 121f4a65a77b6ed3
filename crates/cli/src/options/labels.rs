//! The flags that put labels in order.

use std::path::Path;

use anyhow::Result;
use diptych::data::read_label_map;

use super::reading::EncodingArg;

/// The names that `--labels` or `--label-map` gives.
pub fn listed_labels(
    list: Option<Vec<String>>,
    map: Option<&Path>,
    encoding: EncodingArg,
) -> Result<Option<Vec<String>>> {
    Ok(match (map, list) {
        (Some(file), _) => Some(read_label_map(encoding.input(file))?),
        // Labels that are given with one flag each may hold commas.
        (_, Some(list)) if list.len() == 1 => {
            Some(list[0].split(',').map(|name| name.trim().to_owned()).collect())
        }
        (_, list) => list,
    })
}
