//! The recipe's steps and thresholds.

use diptych_qa::{Error, invalid_corpus_setting};

macro_rules! options {
    ($($(#[doc = $doc:literal])* $name:ident: $type:ty = $default:expr,)*) => {
        /// How to build a corpus. Lengths are in code points, and the defaults suit Chinese.
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct CorpusOptions {
            $(pub(crate) $name: $type,)*
        }

        impl Default for CorpusOptions {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl CorpusOptions {
            $(
                $(#[doc = $doc])*
                pub fn $name(self, $name: $type) -> Self {
                    Self { $name, ..self }
                }
            )*
        }
    };
}

options! {
    /// Whether records are dropped for their lengths, their markup or being duplicates: true.
    filter: bool = true,
    /// The longest context: 1,024.
    max_context_length: usize = 1024,
    /// The longest question: 64.
    max_question_length: usize = 64,
    /// The greatest share of a context, or of a question, that may be HTML tags: 0.3.
    max_markup_share: f64 = 0.3,
    /// Whether a record stays that repeats an earlier one's question, context and answers: false.
    keep_duplicates: bool = false,
    /// Whether a record with no answer is dropped, rather than kept as unanswerable: false.
    drop_unanswerable: bool = false,

    /// Whether a long answer that is not in its context becomes the closest span: true.
    repair: bool = true,
    /// An answer must be longer than this to be repaired: 64.
    repair_min_length: usize = 64,
    /// The span's F1 with the answer must be above this: 0.8.
    repair_min_f1: f64 = 0.8,

    /// Whether the question chooses among an answer's occurrences: true. Otherwise it is the first.
    locate: bool = true,
    /// The text on each side of an occurrence that is compared with the question: 48.
    locate_radius: usize = 48,

    /// The unanswerable questions to make for each answerable one, which may be fractional: 1.
    negatives: f64 = 1.0,
    /// The weight of negatives with a random context: 50.
    random_share: f64 = 50.0,
    /// The weight of negatives with their own context, less the answer's sentences: 20.
    deleted_share: f64 = 20.0,
    /// The weight of negatives with a context that BM25 retrieves: 30.
    retrieved_share: f64 = 30.0,
    /// How many of BM25's best contexts a negative is drawn from: 10.
    retrieved_candidates: usize = 10,
    /// The seed of the random choice of negatives: 42.
    seed: u64 = 42,
}

impl CorpusOptions {
    /// The defaults, which suit Chinese.
    pub fn new() -> Self {
        Self::default()
    }

    /// The recipe with lengths for English, which takes about four letters where Chinese takes one.
    pub fn english() -> Self {
        Self::new().max_context_length(4096).max_question_length(256).locate_radius(96)
    }

    /// Refuses a setting that is out of range, as [`build`](Self::build) would, before any file is read.
    pub fn check(&self) -> Result<(), Error> {
        let shares = self.random_share + self.deleted_share + self.retrieved_share;
        let ranges = [
            ("max_markup_share", self.max_markup_share, 0.0..=1.0, "0 to 1"),
            ("repair_min_f1", self.repair_min_f1, 0.0..=1.0, "0 to 1"),
            ("negatives", self.negatives, 0.0..=100.0, "0 to 100"),
            ("random_share", self.random_share, 0.0..=100.0, "0 to 100"),
            ("deleted_share", self.deleted_share, 0.0..=100.0, "0 to 100"),
            ("retrieved_share", self.retrieved_share, 0.0..=100.0, "0 to 100"),
            (
                "the sum of the negatives' shares",
                shares,
                f64::MIN_POSITIVE..=f64::MAX,
                "more than 0",
            ),
            ("retrieved_candidates", self.retrieved_candidates as f64, 1.0..=1000.0, "1 to 1000"),
        ];
        match ranges.into_iter().find(|(_, value, range, _)| !range.contains(value)) {
            Some((name, value, _, allowed)) => Err(invalid_corpus_setting(name, value, allowed)),
            None => Ok(()),
        }
    }

    pub(crate) fn drops_duplicates(&self) -> bool {
        self.filter && !self.keep_duplicates
    }
}
