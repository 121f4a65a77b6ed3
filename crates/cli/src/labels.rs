//! The flags that put labels in order.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};

use crate::reading::EncodingArg;

/// The names that `--labels` or `--label-map` gives.
pub fn listed_labels(
    list: Option<Vec<String>>,
    map: Option<&Path>,
    encoding: EncodingArg,
) -> Result<Option<Vec<String>>> {
    Ok(match (map, list) {
        (Some(file), _) => Some(read_label_map(file, encoding)?),
        // A job file lists them one by one, so a label there may hold a comma.
        (_, Some(list)) if list.len() == 1 => {
            Some(list[0].split(',').map(|name| name.trim().to_owned()).collect())
        }
        (_, list) => list,
    })
}

fn read_label_map(file: &Path, encoding: EncodingArg) -> Result<Vec<String>> {
    let refuse = |problem: String| {
        anyhow!(
            "{}: {problem}\nhelp: give each label its own index from 0, as in {{\"O\": 0, \"B-PER\": 1}}",
            file.display()
        )
    };
    let indices: BTreeMap<String, usize> =
        serde_json::from_str(&encoding.read(file)?).map_err(|cause| refuse(cause.to_string()))?;
    let names = BTreeMap::from_iter(indices.iter().map(|(name, &index)| (index, name.clone())));
    if !names.keys().copied().eq(0..indices.len()) {
        return Err(refuse("its indices repeat, or leave a gap".into()));
    }
    Ok(names.into_values().collect())
}
