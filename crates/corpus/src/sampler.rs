//! Finds or makes, for one question at a time, a context that lacks its answers.

use std::collections::{HashMap, HashSet};

use diptych_data::QaExample;
use diptych_segmentation::fold;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::answers::Answers;
use crate::bm25::Bm25;
use crate::labels::Kept;
use crate::options::CorpusOptions;
use crate::report::NegativeCounts;
use crate::sentences::without_answers;

/// After this many contexts that hold its answer, a question is taken to have no random negative.
const RANDOM_DRAWS: usize = 100;

/// How a negative's context is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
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

    pub fn count_in(self, counts: &mut NegativeCounts) -> &mut usize {
        match self {
            Self::Deleted => &mut counts.deleted,
            Self::Retrieved => &mut counts.retrieved,
            Self::Random => &mut counts.random,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Context {
    Passage(usize),
    /// The record's own, less some sentences. Its title goes too if that holds the answer.
    Shortened {
        text: String,
        has_title: bool,
    },
}

/// Questions and the passages that they are paired with.
pub(crate) type Pairs<'a> = HashSet<(&'a str, usize)>;

pub(crate) struct Sampler<'a> {
    kept: &'a [Kept<'a>],
    passages: &'a [&'a QaExample],
    folded: Vec<String>,
    /// The answers of every record that asks each question, as they were given and as they were repaired.
    answers: HashMap<&'a str, Answers>,
    index: Option<Bm25>,
    candidates: usize,
    rankings: HashMap<&'a str, Vec<(usize, f32)>>,
    pairs: Pairs<'a>,
    shortened: Pairs<'a>,
    random: ChaCha8Rng,
}

impl<'a> Sampler<'a> {
    /// None of the inputs' `pairs` is made again, whatever its label was.
    pub fn new(
        kept: &'a [Kept<'a>],
        passages: &'a [&'a QaExample],
        pairs: Pairs<'a>,
        options: &CorpusOptions,
        random: ChaCha8Rng,
    ) -> Self {
        let mut answers: HashMap<_, Vec<&str>> = HashMap::new();
        for Kept { example, labels, .. } in kept {
            let placed = labels.spans.iter().map(|span| &example.context()[span.clone()]);
            answers
                .entry(example.question())
                .or_default()
                .extend(example.answers().iter().map(|answer| answer.text()).chain(placed));
        }
        let contexts = Vec::from_iter(passages.iter().map(|passage| passage.context()));
        Self {
            kept,
            passages,
            folded: contexts.par_iter().map(|context| fold(context)).collect(),
            answers: answers
                .into_iter()
                .map(|(question, texts)| (question, Answers::new(texts)))
                .collect(),
            index: (options.retrieved_share > 0.0).then(|| Bm25::new(&contexts)),
            candidates: options.retrieved_candidates,
            rankings: HashMap::new(),
            pairs,
            shortened: HashSet::new(),
            random,
        }
    }

    /// A context of this kind for each of the kept `records` that can have one.
    pub fn contexts(&mut self, kind: Kind, records: &[usize]) -> Vec<Option<Context>> {
        // Only the search runs on several threads. Every draw is made in order.
        if let Some(index) = self.index.as_ref().filter(|_| kind == Kind::Retrieved) {
            let questions = records.iter().map(|&record| self.kept[record].example.question());
            let new = Vec::from_iter(
                questions
                    .filter(|question| !self.rankings.contains_key(question))
                    .collect::<HashSet<_>>(),
            );
            self.rankings.extend(new.iter().copied().zip(index.best(&new, self.candidates)));
        }
        let kept = self.kept;
        let context = |&record: &usize| match kind {
            Kind::Deleted => self.shorten(&kept[record]),
            Kind::Retrieved => self.choose(kept[record].example),
            Kind::Random => self.draw_any(kept[record].example.question()),
        };
        records.iter().map(context).collect()
    }

    fn shorten(&mut self, Kept { example, passage, labels }: &Kept<'a>) -> Option<Context> {
        self.shortened.insert((example.question(), *passage)).then_some(())?;
        let answers = &self.answers[example.question()];
        let text = without_answers(example.context(), &labels.spans, answers)?;
        Some(Context::Shortened {
            text,
            has_title: !answers.occur_in(self.passages[*passage].title().unwrap_or_default()),
        })
    }

    fn choose(&mut self, example: &'a QaExample) -> Option<Context> {
        let question = example.question();
        // The best match may well give a longer answer in other words, which no search for it would find.
        let ranked = self.rankings[question].iter().skip(usize::from(!example.is_entity()));
        let free =
            Vec::from_iter(ranked.copied().filter(|&(passage, _)| self.is_free(question, passage)));
        let &(passage, _) = free.choose_weighted(&mut self.random, |&(_, score)| score).ok()?;
        self.pairs.insert((question, passage));
        Some(Context::Passage(passage))
    }

    fn draw_any(&mut self, question: &'a str) -> Option<Context> {
        for _ in 0..RANDOM_DRAWS {
            let passage = self.random.random_range(0..self.passages.len() as u64) as usize;
            if self.is_free(question, passage) {
                self.pairs.insert((question, passage));
                return Some(Context::Passage(passage));
            }
        }
        None
    }

    fn is_free(&self, question: &str, passage: usize) -> bool {
        let (answers, text) = (&self.answers[question], self.passages[passage]);
        !self.pairs.contains(&(question, passage))
            && !answers.occur_in_folded(text.context(), &self.folded[passage])
            && !answers.occur_in(text.title().unwrap_or_default())
    }
}
