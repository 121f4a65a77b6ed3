//! A file of pairs, triplets, scored pairs, questions or plain texts.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use diptych_data::{
    Columns, DataSource, QaDataset, QaExample, ReadOptions, TextGroup, TextGroups, holds_questions,
};
use diptych_trainer::ContentDigest;
use serde_json::json;

use crate::error::{Error, Result};
use crate::files::{Dataset, WRONG_FILE};

pub(super) type Groups = Dataset<TextGroup>;

/// What every record of a file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Texts,
    Pairs,
    Triplets,
    ScoredPairs,
}

impl Shape {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Texts => "single texts",
            Self::Pairs => "pairs",
            Self::Triplets => "triplets",
            Self::ScoredPairs => "scored pairs",
        }
    }
}

/// Which prompt a text takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Query,
    Document,
}

impl Groups {
    /// Reads a file of any of these shapes. A question and its context are a pair.
    pub fn open(source: &DataSource, reading: &ReadOptions, columns: &Columns) -> Result<Self> {
        let source = source.repeatable()?;
        let input = || source.input().options(reading);
        if columns.text_column().is_none()
            && holds_questions(source.input().options(&reading.clone().skip_invalid(false)))
        {
            return Self::of_questions(&QaDataset::read_with(input(), columns)?, &input());
        }
        let mut groups = Self::read(input(), |input| TextGroups::open(input, columns))?;
        let (shape, first) = (groups.shape(), groups.records[0].line);
        groups.sift(|file, record| {
            let problem = if shape == Shape::ScoredPairs
                && (record.positives.len(), record.negatives.len()) != (1, 0)
            {
                "the record has a score, but is not one pair of texts".to_owned()
            } else if record.negatives.is_empty() == (shape == Shape::Triplets) {
                format!("only one of this record and that on line {first} has a negative")
            } else {
                return Ok(());
            };
            Err(Error::record(file, record.line, problem, "give every record the same fields"))
        })?;
        Ok(groups)
    }

    fn of_questions(questions: &QaDataset, input: &diptych_data::Input) -> Result<Self> {
        let (file, all) = (questions.name(), questions.examples());
        let is_pair = |it: &&QaExample| {
            !it.is_unanswerable()
                && [it.question(), it.context()].iter().all(|it| !it.trim().is_empty())
        };
        let group = |(index, question): (usize, &QaExample)| TextGroup {
            id: Some(question.id().to_owned()),
            anchor: question.question().to_owned(),
            positives: vec![question.context().to_owned()],
            negatives: Vec::new(),
            score: None,
            line: index + 1,
            index,
        };
        let groups =
            Vec::from_iter(all.iter().enumerate().filter(|(_, it)| is_pair(it)).map(group));
        match all.len() - groups.len() {
            _ if groups.is_empty() => {
                return Err(Error::file(file, "no context answers its question", WRONG_FILE));
            }
            0 => log::info!("{file}: reading each question and its context as a pair"),
            count => log::warn!(
                "{file}: left out {count} of {} questions that are empty, or that their contexts do not answer",
                all.len()
            ),
        }
        Ok(Self::of(groups, input))
    }

    pub(super) fn shape(&self) -> Shape {
        match &self.records[0] {
            TextGroup { positives, .. } if positives.is_empty() => Shape::Texts,
            TextGroup { score: Some(_), .. } => Shape::ScoredPairs,
            TextGroup { negatives, .. } if negatives.is_empty() => Shape::Pairs,
            _ => Shape::Triplets,
        }
    }

    /// The role of a record's first text, and that of its others. The texts of a scored pair are of one kind.
    pub(super) fn roles(&self) -> [Role; 2] {
        match self.shape() {
            Shape::Texts => [Role::Document; 2],
            Shape::ScoredPairs => [Role::Query; 2],
            Shape::Pairs | Shape::Triplets => [Role::Query, Role::Document],
        }
    }

    /// Each different text in each role that it has, with the line that it first came on.
    pub(super) fn distinct_texts(&self) -> impl Iterator<Item = (&str, Role, usize)> {
        let ([first, other], mut seen) = (self.roles(), HashSet::new());
        let texts = self.records.iter().flat_map(
            move |TextGroup { anchor, positives, negatives, line, .. }| {
                let others =
                    positives.iter().chain(negatives).map(move |text| (&**text, other, *line));
                [(&**anchor, first, *line)].into_iter().chain(others)
            },
        );
        texts.filter(move |&(text, role, _)| seen.insert((text, role)))
    }

    pub fn content_digest(&self) -> String {
        self.digest(|record| {
            json!([record.anchor, record.positives, record.negatives, record.score])
        })
    }

    /// For each record, the key that keeps it with others in a dev share. No query and no passage may be on both
    /// sides, so records that share one, even by way of others, have the same key.
    pub fn group_keys(&self) -> Vec<u64> {
        if self.shape() == Shape::ScoredPairs {
            return self.records.iter().map(|record| identify(record).0).collect();
        }
        // Each text's key leads to a smaller one of its group, if there is one.
        let mut leaders = HashMap::new();
        let leader = |leaders: &mut HashMap<u64, u64>, text: &String| {
            let path = Vec::from_iter(successors(Some(ContentDigest::key_of([text])), |key| {
                leaders.get(key).copied()
            }));
            let (&last, others) = path.split_last().expect("a path has its start");
            leaders.extend(others.iter().map(|&key| (key, last)));
            last
        };
        for record in &self.records {
            for positive in &record.positives {
                let [a, b] = [&record.anchor, positive].map(|text| leader(&mut leaders, text));
                leaders.extend((a != b).then_some((a.max(b), a.min(b))));
            }
        }
        self.records.iter().map(|record| leader(&mut leaders, &record.anchor)).collect()
    }
}

/// A key of a record's anchor and positives, and its line.
pub(super) fn identify(record: &TextGroup) -> (u64, usize) {
    (ContentDigest::key_of([&record.anchor].into_iter().chain(&record.positives)), record.line)
}

/// Different texts, in the order in which they first came.
#[derive(Default)]
pub(super) struct Distinct<'a> {
    pub texts: Vec<&'a str>,
    indices: HashMap<&'a str, usize>,
}

impl<'a> Distinct<'a> {
    /// The index of `text`, which is added if it is new.
    pub fn index(&mut self, text: &'a str) -> usize {
        *self.indices.entry(text).or_insert_with(|| {
            self.texts.push(text);
            self.texts.len() - 1
        })
    }

    /// The index of a `text` that has been added.
    pub fn find(&self, text: &str) -> usize {
        self.indices[text]
    }
}

/// A file as a retrieval task: its different anchors are the queries, and its other texts the corpus.
pub(super) struct Collection<'a> {
    pub queries: Distinct<'a>,
    pub corpus: Distinct<'a>,
    /// For each query, its first record, and the documents that any record gives as its positives.
    pub relevant: Vec<(&'a TextGroup, Vec<usize>)>,
}

impl<'a> Collection<'a> {
    pub fn of(groups: &'a Groups) -> Self {
        let mut all = Self {
            queries: Distinct::default(),
            corpus: Distinct::default(),
            relevant: Vec::new(),
        };
        for record in &groups.records {
            let query = all.queries.index(&record.anchor);
            if query == all.relevant.len() {
                all.relevant.push((record, Vec::new()));
            }
            for positive in &record.positives {
                let (document, known) = (all.corpus.index(positive), &mut all.relevant[query].1);
                known.extend((!known.contains(&document)).then_some(document));
            }
            for negative in &record.negatives {
                all.corpus.index(negative);
            }
        }
        all
    }
}
