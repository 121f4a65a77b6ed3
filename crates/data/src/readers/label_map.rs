//! PaddlePALM's `label_map.json`.

use std::collections::BTreeMap;

use crate::error::{Place, Problem, Result};
use crate::input::Input;

/// Reads a JSON object that gives each label its index from 0, and returns the labels in that order.
///
/// ```
/// use diptych_data::{Input, read_label_map};
///
/// let json = r#"{"B-PER": 1, "O": 0}"#;
/// assert_eq!(read_label_map(Input::reader("tags.json", json.as_bytes()))?, ["O", "B-PER"]);
/// # Ok::<(), diptych_data::Error>(())
/// ```
pub fn read_label_map(input: impl Into<Input>) -> Result<Vec<String>> {
    let input = input.into();
    let file = input.name().to_owned();
    let refuse =
        |cause, source| Place::file(&file).error(Problem::InvalidLabelMap { cause, source });
    let indices: BTreeMap<String, usize> = serde_json::from_str(&input.read_to_string()?)
        .map_err(|error| refuse(error.to_string(), Some(error.into())))?;
    let labels = BTreeMap::from_iter(indices.iter().map(|(label, &index)| (index, label.clone())));
    if !labels.keys().copied().eq(0..indices.len()) {
        return Err(refuse("its indices repeat, or leave a gap".into(), None));
    }
    Ok(labels.into_values().collect())
}
