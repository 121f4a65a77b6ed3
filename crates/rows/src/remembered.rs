//! The columns that a head remembers from its training file.

use diptych_artifact::TrainingData;
use diptych_data::Columns;
use serde::Deserialize;
use serde_json::{Value, json};

/// The columns of a file to predict: `columns`, with those that a head was trained on wherever they leave
/// the choice open.
pub fn remembered_columns(columns: &Columns, data: &TrainingData) -> Columns {
    let remembered = Columns::deserialize(&data.columns).unwrap_or_else(|error| {
        log::warn!("the columns that the model remembers are not used: {error}");
        Columns::new()
    });
    columns.clone().remembered(remembered).for_predicting()
}

/// What a head remembers of the `columns` that were chosen in its training file, with the shape of that
/// file if any is a number. The other options describe only that one file.
pub fn training_data(columns: &Columns) -> TrainingData {
    let Value::Object(mut columns) = json!(columns) else { return TrainingData::default() };
    let is_kept =
        |key: &str| key.ends_with("_column") || ["shape", "label_separator"].contains(&key);
    columns.retain(|key, value| is_kept(key) && !value.is_null());
    TrainingData { columns, ..TrainingData::default() }
}
