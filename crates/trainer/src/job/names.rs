//! The names of what a job writes in its output folder.

use std::path::{Path, PathBuf};

use diptych_artifact::results;

use crate::logs::{CHART, LOG};

pub(super) const METRICS: &str = "metrics.json";
pub(super) const TEST: &str = "test";
pub(super) const MODEL: &str = "model";
pub(super) const CHECKPOINTS: &str = "checkpoints";
/// The best model so far, and those that were the best at a kept checkpoint.
pub(super) const BEST: &str = "best";
pub(super) const JOB: &str = "job.toml";
pub(super) const DATA_REPORT: &str = "data_report.json";
pub(super) const STATUS: &str = "status.json";
/// The first file that a job writes. It marks the folder as that job's.
pub(super) const IDENTITY: &str = "identity.json";
pub(super) const LOCK: &str = ".lock";
/// The files that every job writes.
pub(super) const FILES: [&str; 6] = [LOG, CHART, DATA_REPORT, JOB, STATUS, IDENTITY];
/// The folders that hold nothing but checkpoints and models, unless a user adds to them.
pub(super) const ARTIFACTS: [&str; 3] = [CHECKPOINTS, BEST, MODEL];

/// The folders in `dir` for the test predictions of these heads.
pub(super) fn test_dirs(dir: &Path, heads: &[String]) -> Vec<PathBuf> {
    match heads {
        [] | [_] => vec![dir.join(TEST)],
        _ => heads.iter().map(|name| dir.join(TEST).join(name)).collect(),
    }
}

/// The scores and predictions that a job with these heads may write in `dir`.
pub(super) fn result_names(dir: &Path, heads: &[String]) -> impl Iterator<Item = PathBuf> + use<> {
    let tests = test_dirs(dir, heads).into_iter();
    tests
        .flat_map(|dir| results::FILES.map(|name| dir.join(name)))
        .chain([METRICS, results::REPORT].map(|name| dir.join(name)))
}
