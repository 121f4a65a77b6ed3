//! Splits dev records off a training file, and counts those that are in both.
//!
//! A record is known here by a key of its texts, from [`ContentDigest::key_of`](crate::ContentDigest::key_of).

use std::collections::{BTreeMap, HashMap, HashSet};

use diptych_graph::split_mix;

use crate::Error;

/// Refuses a `share` that is out of range, or that comes with a dev file.
pub fn check_share(share: Option<f64>, has_dev_file: bool) -> Result<(), Error> {
    let Some(share) = share else { return Ok(()) };
    Error::unless(
        !has_dev_file,
        "dev_share",
        "set, and there is a dev file",
        "nothing, or give no dev file",
    )?;
    Error::unless(share > 0.0 && share < 1.0, "dev_share", share, "above 0 and below 1")
}

/// What messages call the dev records of the file `train`.
pub fn name_of_share(train: &str) -> String {
    format!("the dev share of {train}")
}

/// Whether each record goes to the dev data, given its key and its stratum, such as its label.
///
/// Each stratum gives about `share` of its records, and keeps at least one. Records with one key stay together. The
/// draw depends on the `seed` and the keys, and not on the file's order. Checkpoints rely on it, so it never changes.
pub fn split(records: &[(u64, usize)], share: f64, seed: u64) -> Result<Vec<bool>, Error> {
    Error::unless(
        !records.is_empty(),
        "dev_share",
        "set, and no record is labelled",
        "nothing, and give a labelled dev file",
    )?;
    let mut groups = HashMap::<u64, (usize, usize)>::new();
    for &(key, stratum) in records {
        let (least, size) = groups.entry(key).or_insert((stratum, 0));
        (*least, *size) = (stratum.min(*least), *size + 1);
    }
    let mut strata = BTreeMap::<usize, Vec<_>>::new();
    for (key, (stratum, size)) in groups {
        strata.entry(stratum).or_default().push((split_mix(split_mix(seed) ^ key), key, size));
    }
    // What one stratum is owed carries over to the next, so that many small ones still give their share.
    let (mut chosen, mut owed) = (HashSet::new(), 0.0);
    for mut groups in strata.into_values() {
        groups.sort_unstable();
        let own = share * groups.iter().map(|&(.., size)| size as f64).sum::<f64>();
        owed = f64::clamp(owed, -0.5, 0.5) + own;
        for &(_, key, size) in &groups[1..] {
            if size as f64 <= 2.0 * owed {
                chosen.insert(key);
                owed -= size as f64;
            }
        }
    }
    let value = format!("{share}, which gives none of the {} records", records.len());
    Error::unless(!chosen.is_empty(), "dev_share", value, "more, or give a dev file")?;
    Ok(records.iter().map(|(key, _)| chosen.contains(key)).collect())
}

/// Warns of the `dev` records whose keys are among those of `train`, and counts them. Each comes with what a message
/// calls it, and the two files have these `names`.
pub fn count_overlap(
    train: impl IntoIterator<Item = u64>,
    dev: impl IntoIterator<Item = (u64, String)>,
    [train_name, dev_name]: [&str; 2],
) -> usize {
    let (train, mut total) = (HashSet::<u64>::from_iter(train), 0);
    let mut shared = dev.into_iter().inspect(|_| total += 1).filter(|(key, _)| train.contains(key));
    let Some((_, first)) = shared.next() else { return 0 };
    let count = 1 + shared.count();
    log::warn!(
        "{count} of the {total} records in {dev_name} are also in {train_name}, starting with {first}; the dev scores \
         will be too high"
    );
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(records: &[(u64, usize)], share: f64, seed: u64) -> Vec<(u64, usize)> {
        let is_dev = split(records, share, seed).unwrap();
        let mut chosen =
            Vec::from_iter(records.iter().zip(is_dev).filter(|(_, is)| *is).map(|(it, _)| *it));
        chosen.sort_unstable();
        chosen
    }

    #[test]
    fn each_label_gives_its_share_whatever_the_order() {
        let mut records = Vec::from_iter((0..1000).map(|key| (key, usize::from(key % 20 == 0))));
        let dev = chosen(&records, 0.1, 1);
        assert_eq!([0, 1].map(|label| dev.iter().filter(|it| it.1 == label).count()), [95, 5]);
        assert_ne!(dev, chosen(&records, 0.1, 2));
        records.reverse();
        assert_eq!(dev, chosen(&records, 0.1, 1));
    }

    #[test]
    fn equal_keys_stay_together_and_every_label_stays_in_training() {
        let passages = Vec::from_iter((0..500).map(|index| (index / 5, 0)));
        let dev = chosen(&passages, 0.2, 7);
        assert!(
            dev.len() == 100 && dev.chunks(5).all(|group| group.iter().all(|it| *it == group[0]))
        );
        let tiny_classes = Vec::from_iter((0..200).map(|key| (key, key as usize / 2)));
        assert_eq!([0.1, 0.9].map(|share| chosen(&tiny_classes, share, 7).len()), [20, 100]);
        assert!(split(&[(1, 0), (2, 1)], 0.5, 7).is_err());
    }
}
