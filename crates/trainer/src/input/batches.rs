//! Batches, read on a thread of their own ahead of the step.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use super::cache::Examples;
use super::distinct::TextKeys;
use super::reader::ContentDigest;
use super::shuffle::Shuffle;
use crate::Error;
use crate::step::Example;

/// The batches that may wait in the queue.
const QUEUE_LENGTH: usize = 4;

/// A stream of batches. Its thread ends when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Batches(Receiver<Result<Vec<Example>, Error>>);

impl Iterator for Batches {
    type Item = Result<Vec<Example>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.recv().ok()
    }
}

impl Examples {
    /// The batches with these `numbers`, counted from 0 through epoch after epoch.
    ///
    /// An epoch has every example once, so its last batch may be short. With a `seed` each epoch has
    /// an order of its own, and otherwise that of the data. With in-batch negatives no text occurs twice
    /// in a batch, so an epoch may end with several short ones.
    pub fn batches(
        &self,
        batch_size: usize,
        seed: Option<u64>,
        numbers: Range<u64>,
    ) -> Result<Batches, Error> {
        Error::unless(batch_size > 0, "batch_size", batch_size, "1 or more")?;
        Error::unless(!self.is_empty(), "the number of examples", 0, "1 or more")?;
        let (examples, (sender, receiver)) = (self.clone(), sync_channel(QUEUE_LENGTH));
        std::thread::spawn(move || {
            let Some(keys) = &examples.text_keys else {
                let batch = |number| examples.batch(batch_size as u64, seed, number);
                return numbers.map(batch).try_for_each(|batch| sender.send(batch));
            };
            let of_epoch =
                |epoch| keys.epoch(batch_size, seed, epoch).map(move |batch| (epoch, batch));
            let batches =
                (0..).flat_map(of_epoch).take(numbers.end as usize).skip(numbers.start as usize);
            let read = |(epoch, batch): (u64, Vec<u64>)| {
                batch.into_iter().map(|index| examples.read(epoch, index)).collect()
            };
            batches.map(read).try_for_each(|batch| sender.send(batch))
        });
        Ok(Batches(receiver))
    }

    /// The number of [batches](Self::batches) in the first epoch.
    pub fn batches_per_epoch(&self, batch_size: usize, seed: Option<u64>) -> u64 {
        match &self.text_keys {
            Some(keys) => keys.epoch(batch_size, seed, 0).count() as u64,
            None => self.len().div_ceil(batch_size.max(1)) as u64,
        }
    }

    /// The same examples, in batches where no two have a sequence in common.
    #[doc(hidden)]
    pub fn without_duplicates(mut self) -> Result<Self, Error> {
        let key =
            |word_ids: &[i32]| ContentDigest::key_of([bytemuck::cast_slice::<_, u8>(word_ids)]);
        let keys =
            self.iter().map(|example| Ok(example?.sequences().map(|(ids, _)| key(ids)).collect()));
        self.text_keys = Some(Arc::new(TextKeys(keys.collect::<Result<_, Error>>()?)));
        Ok(self)
    }

    fn batch(&self, size: u64, seed: Option<u64>, number: u64) -> Result<Vec<Example>, Error> {
        let count = self.len() as u64;
        let per_epoch = count.div_ceil(size);
        let shuffle = seed.map(|seed| Shuffle::new(count, seed, number / per_epoch));
        let first = number % per_epoch * size;
        (first..first.saturating_add(size).min(count))
            .map(|position| {
                self.read(
                    number / per_epoch,
                    shuffle.as_ref().map_or(position, |shuffle| shuffle.index(position)),
                )
            })
            .collect()
    }
}
