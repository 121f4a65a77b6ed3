//! Unanswerable questions, made by pairing a question with a context that lacks its answer.

use std::collections::{HashSet, VecDeque};

use diptych_data::QaExample;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::sentences::without_answers;
use super::{Bm25, CorpusOptions, Kept, NegativeCounts, Report};

/// After this many contexts that hold its answer, a question is taken to have no random negative.
const RANDOM_DRAWS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Deleted,
    Retrieved,
    Random,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Retrieved => "retrieved",
            Self::Random => "random",
        }
    }

    fn count_in(self, counts: &mut NegativeCounts) -> &mut usize {
        match self {
            Self::Deleted => &mut counts.deleted,
            Self::Retrieved => &mut counts.retrieved,
            Self::Random => &mut counts.random,
        }
    }
}

#[derive(Debug)]
pub(super) struct Negative {
    /// The kept record whose question it asks.
    pub record: usize,
    pub kind: Kind,
    pub context: Context,
}

#[derive(Debug)]
pub(super) enum Context {
    Passage(usize),
    /// The record's own, less some sentences. Its title goes too if that holds the answer.
    Shortened {
        text: String,
        has_title: bool,
    },
}

/// Deals out turns, as many to each question, and lets the kinds take them from the hardest to make
/// to the easiest. A turn that one kind cannot use passes to the next, which keeps the shares.
pub(super) fn draw(
    kept: &[Kept<'_>],
    passages: &[&QaExample],
    options: &CorpusOptions,
    report: &mut Report,
) -> Vec<Negative> {
    let mut positives =
        Vec::from_iter((0..kept.len()).filter(|&record| !kept[record].labels.spans.is_empty()));
    let wanted = (options.negatives * positives.len() as f64).round() as usize;
    if wanted == 0 {
        return Vec::new();
    }
    let mut drawer = Drawer::new(kept, passages, options);
    positives.shuffle(&mut drawer.random);
    let mut turns = VecDeque::from_iter(positives.iter().copied().cycle().take(wanted));

    let shares = [
        (Kind::Deleted, options.deleted_share),
        (Kind::Retrieved, options.retrieved_share),
        (Kind::Random, options.random_share),
    ];
    let mut negatives = Vec::with_capacity(wanted);
    for (index, &(kind, share)) in shares.iter().enumerate().filter(|(_, (_, share))| *share > 0.0)
    {
        let shares_left: f64 = shares[index..].iter().map(|(_, share)| share).sum();
        let quota = ((wanted - negatives.len()) as f64 * share / shares_left).round() as usize;
        let (mut made, mut failed) = drawer.take_turns(kind, quota, &mut turns);
        turns.extend(&failed);
        // If the questions that are left cannot fill the quota, others get a turn more.
        let (extra, failed_too) =
            drawer.take_turns(kind, quota - made.len(), &mut positives.iter().copied().collect());
        made.extend(extra);
        failed.extend(failed_too);

        let served: HashSet<usize> = made.iter().map(|negative| negative.record).collect();
        let unserved: HashSet<usize> =
            failed.into_iter().filter(|record| !served.contains(record)).collect();
        *kind.count_in(&mut report.negatives) = made.len();
        *kind.count_in(&mut report.negatives_not_possible) = unserved.len();
        if made.len() < quota {
            log::warn!(
                "these records allow only {} of the {quota} {} negatives that were wanted, so the shares are not kept",
                made.len(),
                kind.name()
            );
        }
        negatives.extend(made);
    }
    negatives.sort_by_key(|negative| (negative.record, negative.kind));
    negatives
}

struct Drawer<'a> {
    kept: &'a [Kept<'a>],
    passages: &'a [&'a QaExample],
    /// Each passage's title and context, in lower case.
    lowercase: Vec<String>,
    index: Option<Bm25>,
    candidates: usize,
    /// The pairs of a question and a passage that the corpus has, under any label.
    pairs: HashSet<(&'a str, usize)>,
    shortened: HashSet<usize>,
    random: ChaCha8Rng,
}

impl<'a> Drawer<'a> {
    fn new(kept: &'a [Kept<'a>], passages: &'a [&'a QaExample], options: &CorpusOptions) -> Self {
        let lowercase = |passage: &&QaExample| {
            format!("{}\n{}", passage.title().unwrap_or_default(), passage.context()).to_lowercase()
        };
        let contexts = Vec::from_iter(passages.iter().map(|passage| passage.context()));
        Self {
            kept,
            passages,
            lowercase: passages.par_iter().map(lowercase).collect(),
            index: (options.retrieved_share > 0.0).then(|| Bm25::new(&contexts)),
            candidates: options.retrieved_candidates,
            pairs: kept.iter().map(|record| (record.example.question(), record.passage)).collect(),
            shortened: HashSet::new(),
            random: ChaCha8Rng::seed_from_u64(options.seed),
        }
    }

    /// Uses turns until there are `quota` negatives. Also gives the turns that made none.
    fn take_turns(
        &mut self,
        kind: Kind,
        quota: usize,
        turns: &mut VecDeque<usize>,
    ) -> (Vec<Negative>, Vec<usize>) {
        let (mut made, mut failed) = (Vec::new(), Vec::new());
        while made.len() < quota && !turns.is_empty() {
            let records = Vec::from_iter(turns.drain(..turns.len().min(quota - made.len())));
            // Only the search runs on several threads. Every draw is made in order.
            let questions =
                Vec::from_iter(records.iter().map(|&record| self.kept[record].example.question()));
            let index = self.index.as_ref().filter(|_| kind == Kind::Retrieved);
            let mut retrieved =
                index.map(|index| index.best(&questions, self.candidates)).into_iter().flatten();
            for record in records {
                let context = match kind {
                    Kind::Deleted => self.shorten(record),
                    Kind::Retrieved => self.choose(record, retrieved.next().unwrap_or_default()),
                    Kind::Random => self.draw_any(record),
                };
                match context {
                    Some(context) => made.push(Negative { record, kind, context }),
                    None => failed.push(record),
                }
            }
        }
        (made, failed)
    }

    fn shorten(&mut self, record: usize) -> Option<Context> {
        self.shortened.insert(record).then_some(())?;
        let Kept { example, passage, .. } = self.kept[record];
        let text = without_answers(example.context(), &self.answers(record))?;
        let title = self.passages[passage].title().unwrap_or_default().to_lowercase();
        Some(Context::Shortened { text, has_title: !self.holds_answer(record, &title) })
    }

    fn choose(&mut self, record: usize, mut ranked: Vec<(usize, f32)>) -> Option<Context> {
        // The best match may well give a longer answer in other words, which no search for it would find.
        if !self.kept[record].example.is_entity() && !ranked.is_empty() {
            ranked.remove(0);
        }
        ranked.retain(|&(passage, _)| self.is_free(record, passage));
        let &(passage, _) = ranked.choose_weighted(&mut self.random, |&(_, score)| score).ok()?;
        Some(self.pair(record, passage))
    }

    fn draw_any(&mut self, record: usize) -> Option<Context> {
        for _ in 0..RANDOM_DRAWS {
            let passage = self.random.random_range(0..self.passages.len() as u64) as usize;
            if self.is_free(record, passage) {
                return Some(self.pair(record, passage));
            }
        }
        None
    }

    fn is_free(&self, record: usize, passage: usize) -> bool {
        !self.pairs.contains(&(self.kept[record].example.question(), passage))
            && !self.holds_answer(record, &self.lowercase[passage])
    }

    fn pair(&mut self, record: usize, passage: usize) -> Context {
        self.pairs.insert((self.kept[record].example.question(), passage));
        Context::Passage(passage)
    }

    fn holds_answer(&self, record: usize, lowercase: &str) -> bool {
        self.answers(record).iter().any(|answer| lowercase.contains(&answer.to_lowercase()))
    }

    /// The record's answers as it gave them, and as they were repaired.
    fn answers(&self, record: usize) -> Vec<&'a str> {
        let Kept { example, labels, .. } = &self.kept[record];
        let placed = labels.spans.iter().map(|span| &example.context()[span.clone()]);
        let texts = example.answers().iter().map(|answer| answer.text()).chain(placed);
        let mut answers = Vec::from_iter(texts.map(str::trim).filter(|text| !text.is_empty()));
        answers.dedup();
        answers
    }
}
