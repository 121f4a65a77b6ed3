//! The folder that predictions are written to, for every kind of head.

use std::path::Path;

use crate::{AtomicFile, Error};

/// Each question's answer, by the question's id.
pub const ANSWERS: &str = "predictions.json";
/// Each question's n best spans.
pub const N_BEST: &str = "nbest_predictions.json";
/// Each question's odds of having no answer.
pub const NULL_ODDS: &str = "null_odds.json";
/// A line for each record, from any head other than a span head.
pub const RECORDS: &str = "predictions.jsonl";
/// The scores, if the input had labels.
pub const METRICS: &str = "metrics.json";
/// Every file that may be written.
pub const FILES: [&str; 5] = [ANSWERS, N_BEST, NULL_ODDS, RECORDS, METRICS];

/// Whether `input` is one of the [`FILES`] in `dir`.
pub fn holds(dir: &Path, input: &Path) -> bool {
    let Ok(input) = input.canonicalize() else { return false };
    FILES.iter().any(|name| dir.join(name).canonicalize().is_ok_and(|path| path == input))
}

/// Saves the scores of the file `predictions`, which is about to be replaced. With none, removes the earlier ones.
pub fn replace_metrics(predictions: &Path, json: Option<String>) -> Result<(), Error> {
    let metrics = predictions.with_file_name(METRICS);
    if let Some(json) = json {
        AtomicFile::save(&metrics, (json + "\n").as_bytes())?;
    } else if metrics.is_file() && predictions.is_file() {
        std::fs::remove_file(&metrics).map_err(Error::io("remove", &metrics))?;
        log::info!("removed {}, which scored earlier predictions", metrics.display());
    }
    Ok(())
}
