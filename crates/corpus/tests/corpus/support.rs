use std::collections::HashMap;

use diptych_corpus::{Corpus, CorpusOptions, Report};
use diptych_data::{GoldAnswer, QaDataset, QaExample, QaRecords};
use serde_json::Value;

pub fn record(id: &str, question: &str, context: &str, answer: &str) -> QaExample {
    QaExample::new(id, question, context).with_answers([GoldAnswer::new(answer, None)])
}

/// A corpus as its file reads, which has been checked: ids are unique, offsets slice to their answers,
/// and no negative holds an answer to its question.
pub struct Built {
    pub report: Report,
    pub dataset: QaDataset,
    pub dropped: Vec<Value>,
}

impl Built {
    pub fn of(options: &CorpusOptions, examples: Vec<QaExample>) -> Self {
        Self::read(&options.build(&[QaRecords::new("raw", examples)], &[]).unwrap())
    }

    pub fn read(corpus: &Corpus<'_>) -> Self {
        let (file, mut dropped) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
        corpus.write(&file).unwrap();
        corpus.write_dropped(&mut dropped).unwrap();
        let dropped = serde_json::Deserializer::from_slice(&dropped)
            .into_iter()
            .map(Result::unwrap)
            .collect();
        let built = Self {
            report: corpus.report().clone(),
            dataset: QaDataset::read(file.path()).unwrap(),
            dropped,
        };

        let by_id: HashMap<_, _> =
            built.dataset.examples().iter().map(|example| (example.id(), example)).collect();
        for example in built.dataset.examples() {
            assert!(
                example
                    .answers()
                    .iter()
                    .all(|answer| answer.byte_range(example.context()).is_some()),
                "{example:?}"
            );
            if let Some((id, _)) = ["-random", "-deleted", "-retrieved"]
                .iter()
                .find_map(|kind| example.id().split_once(kind))
            {
                let text = format!("{} {}", example.title().unwrap_or_default(), example.context())
                    .to_lowercase();
                let holds =
                    |answer: &GoldAnswer| text.contains(&answer.text().trim().to_lowercase());
                assert!(
                    example.is_unanswerable() && !by_id[id].answers().iter().any(holds),
                    "{example:?}"
                );
                assert_eq!(example.question(), by_id[id].question());
            }
        }
        built
    }

    pub fn example(&self, id: &str) -> &QaExample {
        self.dataset.examples().iter().find(|example| example.id() == id).unwrap()
    }

    /// The first answer's text and start.
    pub fn answer(&self, id: &str) -> (&str, i64) {
        let answer = &self.example(id).answers()[0];
        (answer.text(), answer.start().unwrap())
    }

    /// The random, deleted and retrieved negatives in the file, which are those of the report.
    pub fn negatives(&self) -> [usize; 3] {
        let count = |kind| {
            self.dataset.examples().iter().filter(|example| example.id().contains(kind)).count()
        };
        let (counts, reported) =
            (["-random", "-deleted", "-retrieved"].map(count), self.report.negatives);
        assert_eq!(counts, [reported.random, reported.deleted, reported.retrieved]);
        counts
    }
}
