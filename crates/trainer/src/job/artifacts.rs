//! The files that make up a job's checkpoints and models, as against what a user has put among them.

use std::path::{Path, PathBuf};

use diptych_artifact::layout::{ADAPTER, ENCODER, HEADS, MANIFEST, PREPROCESSOR, WEIGHTS};
use diptych_artifact::{Manifest, Part};

use crate::files::{is_dir, is_file};

/// The files of the part in `dir`. It has none if `dir` is a link, since no job makes one.
pub(super) fn part_files(dir: &Path) -> Vec<PathBuf> {
    if !is_dir(dir) {
        return Vec::new();
    }
    let names = match Manifest::read(dir) {
        Ok(manifest) => manifest.files.into_keys().collect(),
        Err(_) => vec![WEIGHTS.to_owned()],
    };
    // The manifest is last, so that a removal that is cut short can be finished.
    let files = names.iter().map(String::as_str).chain([MANIFEST]).map(|name| dir.join(name));
    files.filter(|file| is_file(file)).collect()
}

/// The files of the model in `dir`, whose heads have these names.
pub(super) fn model_files(dir: &Path, heads: &[String]) -> Vec<PathBuf> {
    let is_unlinked = |part: &PathBuf| is_dir(dir) && part.parent().is_some_and(is_dir);
    parts(dir, heads).filter(is_unlinked).flat_map(|part| part_files(&part)).collect()
}

/// Whether every file of the model in `dir` is as it was saved.
pub(super) fn is_intact(dir: &Path, heads: &[String]) -> bool {
    parts(dir, heads).all(|part| Part::open(part).is_ok())
}

fn parts(dir: &Path, heads: &[String]) -> impl Iterator<Item = PathBuf> {
    let heads = heads.iter().map(|name| dir.join(HEADS).join(name));
    let adapter = Some(dir.join(ADAPTER)).filter(|adapter| adapter.join(MANIFEST).exists());
    [dir.join(PREPROCESSOR), dir.join(ENCODER)].into_iter().chain(adapter).chain(heads)
}
