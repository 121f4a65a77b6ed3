//! Dev questions that are split off the training file, or that are also in it.

use diptych_data::{QaDataset, QaExample};
use diptych_trainer::{ContentDigest, dev_data};

use crate::error::Result;

/// The questions to train on, and the `share` to evaluate on. A passage's questions stay together.
pub(super) fn split(all: &QaDataset, share: f64, seed: u64) -> Result<[QaDataset; 2]> {
    let labelled = || all.examples().iter().filter(|example| example.is_labelled());
    let keys = labelled().map(|example| (ContentDigest::key_of([example.context()]), 0));
    let mut chosen = dev_data::split(&Vec::from_iter(keys), share, seed)?.into_iter();
    let is_dev = |example: &QaExample| example.is_labelled() && chosen.next() == Some(true);
    let is_dev = Vec::from_iter(all.examples().iter().map(is_dev));
    let train = all.part(all.name().to_owned(), is_dev.iter().map(|is_dev| !is_dev));
    Ok([train, all.part(dev_data::name_of_share(all.name()), is_dev)])
}

/// Warns of the `dev` questions that `train` also asks of the same passage, and counts them.
pub(super) fn count_overlap(train: &QaDataset, dev: &QaDataset) -> usize {
    let key = |example: &QaExample| ContentDigest::key_of([example.question(), example.context()]);
    let named =
        dev.examples().iter().map(|example| (key(example), format!("question {:?}", example.id())));
    dev_data::count_overlap(train.examples().iter().map(key), named, [train.name(), dev.name()])
}
