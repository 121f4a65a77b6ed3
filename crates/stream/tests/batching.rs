//! How records become batches. The binary's tests cover the journal, for every command and format.

use std::sync::mpsc::channel;

use diptych_stream::{Arrival, BatchLimits, Batches, Record, arrivals};

struct Bytes(usize);

impl Record for Bytes {
    fn size(&self) -> usize {
        self.0
    }
}

fn lengths(sizes: impl Iterator<Item = usize>, limits: BatchLimits) -> Vec<usize> {
    let records = sizes.map(|size| Ok::<_, ()>(Arrival::Record(Bytes(size))));
    Batches::new(records, limits).map(|batch| batch.unwrap().len()).collect()
}

#[test]
fn a_pipe_gives_one_record_at_once_and_all_that_wait_together() {
    let ((feed, fed), (on_asking, asking)) = (channel(), channel());
    let records = std::iter::from_fn(move || {
        on_asking.send(()).ok()?;
        fed.recv().ok().map(Ok::<_, ()>)
    });
    let arrivals = arrivals(records, true, Bytes::size).unwrap();
    let mut batches = Batches::new(arrivals, BatchLimits::new(8192));
    asking.recv().unwrap();
    for count in [1, 50, 1] {
        // Once the reader asks for the next record, it has passed the last one on.
        for _ in 0..count {
            feed.send(Bytes(20)).unwrap();
            asking.recv().unwrap();
        }
        assert_eq!(batches.next().unwrap().unwrap().len(), count);
    }
    drop(feed);
    assert!(batches.next().is_none());
}

#[test]
#[should_panic(expected = "the second")]
fn a_dead_reader_is_not_the_end_of_the_input() {
    let records = (0..3).inspect(|&number| assert_ne!(number, 1, "the second")).map(Ok::<_, ()>);
    arrivals(records, true, |_| 0).unwrap().for_each(drop);
}

#[test]
fn batches_grow_to_whole_passes_and_stay_a_small_share_of_the_work_done() {
    // Each record counts as 16 tokens, so a pass has 512.
    let lengths = lengths(std::iter::repeat_n(56, 200_000), BatchLimits::new(8192));
    assert_eq!((lengths[0], lengths.iter().max()), (64, Some(&2048)));
    let mut done = 0;
    for length in lengths {
        assert!(length <= 64.max(done / 30), "{length} after {done}");
        done += length;
    }
    assert_eq!(done, 200_000);
}

#[test]
fn steady_batches_do_not_grow() {
    let records = (0..200 * 512).map(|_| Ok::<_, ()>(Arrival::Record(Bytes(56))));
    let batches = Batches::new(records, BatchLimits::new(8192)).steady();
    assert_eq!(Vec::from_iter(batches.map(|batch| batch.unwrap().len())), [512; 200]);
}

#[test]
fn texts_that_are_truncated_are_batched_by_their_bytes_too() {
    let limits = BatchLimits { record_tokens: 16, ..BatchLimits::new(8192) };
    assert_eq!(lengths([100_000; 7].into_iter(), limits), [3, 3, 1]);
    assert_eq!(lengths([].into_iter(), limits), [0]);
}
