//! The folder that predictions are written to, for every kind of head.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::limits::{MAX_SETTINGS_BYTES, read_limited};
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
/// The scores and the worst errors as a page, if the input had labels.
pub const REPORT: &str = "report.html";
/// Every file that may be written.
pub const FILES: [&str; 6] = [ANSWERS, N_BEST, NULL_ODDS, RECORDS, METRICS, REPORT];
/// What the head of every report has.
const REPORT_MARK: &[u8] = br#"<meta name="generator" content="Diptych">"#;

/// What a file's predictions scored.
#[derive(Debug)]
pub struct Scored {
    /// The content of [`METRICS`].
    pub metrics: String,
    /// The content of [`REPORT`].
    pub report: String,
}

/// Whether `input` is one of the [`FILES`] in `dir`.
pub fn holds(dir: &Path, input: &Path) -> bool {
    let Ok(input) = input.canonicalize() else { return false };
    FILES.iter().any(|name| dir.join(name).canonicalize().is_ok_and(|path| path == input))
}

/// Saves the scores of the file `predictions`, which is about to be replaced. With none, removes the earlier
/// ones. A `metrics.json` or a `report.html` that did not score predictions is never lost.
pub fn replace_scores(predictions: &Path, scored: Option<Scored>) -> Result<(), Error> {
    let (metrics, report) = scored.map(|scored| (scored.metrics + "\n", scored.report)).unzip();
    replace(predictions, METRICS, metrics, holds_scores)?;
    replace(predictions, REPORT, report, is_report)
}

/// Saves or removes the file `name` beside `predictions`. `has_own_form` tells whether Diptych wrote such a file.
fn replace(
    predictions: &Path,
    name: &str,
    content: Option<String>,
    has_own_form: fn(&Path) -> bool,
) -> Result<(), Error> {
    let file = predictions.with_file_name(name);
    // A training job's folder has files of the same form under the same names.
    let is_in_job = file.with_file_name("job.toml").exists();
    if let Some(content) = content {
        if file.is_file() && (!has_own_form(&file) || is_in_job && !predictions.exists()) {
            set_aside(&file)?;
        }
        AtomicFile::save(&file, content.as_bytes())?;
    } else if predictions.is_file() && has_own_form(&file) && !is_in_job {
        std::fs::remove_file(&file).map_err(Error::io("remove", &file))?;
        log::info!("removed {}, which scored earlier predictions", file.display());
    }
    Ok(())
}

/// The scores of a finished job, if they are among its `files`.
pub fn saved_metrics(files: &[PathBuf]) -> Result<Option<Map<String, Value>>, Error> {
    let Some(file) = files.iter().find(|file| file.ends_with(METRICS)) else { return Ok(None) };
    let scores = std::fs::read(file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    scores.map_err(Error::io("read", file))
}

fn set_aside(file: &Path) -> Result<(), Error> {
    let extension = file.extension().unwrap_or_default().display();
    let mut names = (1..).map(|number| file.with_extension(format!("{number}.{extension}")));
    let kept = names.find(|name| !name.exists()).expect("there is no last number");
    std::fs::rename(file, &kept).map_err(Error::io("rename", file))?;
    log::warn!("{} did not score predictions, so it is kept as {}", file.display(), kept.display());
    Ok(())
}

/// Whether `file` has the fields that every head's scores have: a total, and one of the leading measures.
fn holds_scores(file: &Path) -> bool {
    let scores: Value = serde_json::from_slice(&content_of(file)).unwrap_or_default();
    let leading = ["exact_match", "accuracy", "pearson", "ndcg@10"];
    scores["total"].is_u64() && leading.iter().any(|name| scores.get(name).is_some())
}

fn is_report(file: &Path) -> bool {
    content_of(file).windows(REPORT_MARK.len()).any(|part| part == REPORT_MARK)
}

/// The bytes of `file`, or none if it cannot be one of ours.
fn content_of(file: &Path) -> Vec<u8> {
    let bytes = file.is_file().then(|| read_limited(file, MAX_SETTINGS_BYTES).ok());
    bytes.flatten().unwrap_or_default()
}
