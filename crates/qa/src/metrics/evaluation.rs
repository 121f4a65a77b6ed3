use std::collections::{BTreeMap, HashSet};

use diptych_data::{GoldAnswer, NullOdds, PredictedTexts, QaDataset, QaExample};
use diptych_report::{Mistake, Review};
use serde_json::json;

use super::metric::{Metric, Traits};
use super::question_type::question_type;
use super::report::{BestThreshold, Report, Scores};
use super::score::Score;
use super::threshold::{self, Candidate};
use super::{chinese, squad};
use crate::error::{Error, Result};
use crate::parallel;

/// DuReader checklist's groups. A question's `type` starts with one, as `vocab_noun` does.
const STANDARD_TAGS: [&str; 6] =
    ["in-domain", "vocab", "phrase", "semantic-role", "fault-tolerant", "reasoning"];

const NO_ANSWER: &str = "(no answer)";

/// Scores predictions against a data set's answers. It needs no offsets, and no model.
#[derive(Clone, Debug)]
#[must_use]
pub struct Evaluation<'a> {
    dataset: &'a QaDataset,
    predicted: &'a PredictedTexts,
    metric: Metric,
    is_version_2: bool,
    null_odds: Option<&'a NullOdds>,
    best_spans: &'a PredictedTexts,
    tag: Option<&'a str>,
    search: threshold::Search,
}

impl<'a> Evaluation<'a> {
    /// An evaluation with the metric that [`Metric::for_dataset`] chooses.
    pub fn new(dataset: &'a QaDataset, predicted: &'a PredictedTexts) -> Self {
        let traits = Traits::of(dataset);
        Self {
            dataset,
            predicted,
            metric: traits.metric(),
            is_version_2: traits.is_version_2(),
            null_odds: None,
            best_spans: predicted,
            tag: None,
            search: threshold::official,
        }
    }

    /// Uses this metric.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// Also searches for the best no-answer thresholds.
    pub fn null_odds(self, null_odds: &'a NullOdds) -> Self {
        Self { null_odds: Some(null_odds), ..self }
    }

    /// Gives the search each question's best span, also where the prediction was "no answer".
    /// Without them it cannot gain from a threshold above the one that the predictions used.
    pub fn best_spans(self, best_spans: &'a PredictedTexts) -> Self {
        Self { best_spans, ..self }
    }

    /// Scores only the questions whose `type` starts with `tag`.
    pub fn tag(self, tag: &'a str) -> Self {
        Self { tag: Some(tag), ..self }
    }

    /// Scores the data set as a part of a file that has these `traits`.
    pub(crate) fn part_of(self, traits: Traits) -> Self {
        Self { is_version_2: traits.is_version_2(), ..self }
    }

    /// Reports only thresholds that give their score when they are used, which the official search does not always do.
    pub(crate) fn attainable_thresholds(self) -> Self {
        Self { search: threshold::attainable, ..self }
    }

    /// Computes the report.
    pub fn run(self) -> Result<Report> {
        Ok(self.run_with_review()?.0)
    }

    /// Computes the report, and what `report.html` shows beside it.
    #[doc(hidden)]
    pub fn run_with_review(self) -> Result<(Report, Review)> {
        let examples = self.selected_examples()?;
        let missing = self.count_missing(&examples)?;
        let is_squad2 = self.metric == Metric::Squad && self.is_version_2;
        let scored = parallel::map(examples.clone(), true, |example| {
            let text = self.text(self.predicted, example);
            (example, text.map_or_else(Score::default, |text| self.score(example, text)))
        });
        let mean = |belongs: &dyn Fn(&QaExample) -> bool| {
            Scores::mean(scored.iter().filter(|(e, _)| belongs(e)).map(|&(_, score)| score))
        };
        let mut tagged: BTreeMap<&str, Vec<Score>> = BTreeMap::new();
        for &(example, score) in &scored {
            if let Some(tag) = example.tag() {
                let group = STANDARD_TAGS.into_iter().find(|group| tag.starts_with(group));
                tagged.entry(group.unwrap_or(tag)).or_default().push(score);
            }
        }
        let best = self.null_odds.map(|odds| self.search(&examples, odds)).transpose()?;
        let report = Report {
            metric: self.metric,
            is_squad2,
            overall: mean(&|_| true).expect("at least one question has a prediction"),
            missing,
            answerable: mean(&|example| !example.is_unanswerable()),
            unanswerable: mean(&QaExample::is_unanswerable),
            best_exact_match: best.map(|[exact, _]| exact),
            best_f1: best.map(|[_, f1]| f1),
            tag: self.tag.map(str::to_owned),
            by_tag: (tagged.into_iter())
                .filter_map(|(tag, scores)| Some((tag.into(), Scores::mean(scores.into_iter())?)))
                .collect(),
            recall: None,
        };
        Ok((report, self.review(&scored)))
    }

    /// The scores of each type of question, and the answers that are not exact. Those of the least F1 are the worst.
    fn review(&self, scored: &[(&QaExample, Score)]) -> Review {
        let (mut review, mut by_type) = (Review::default(), BTreeMap::<_, Vec<_>>::new());
        for &(example, score) in scored {
            by_type.entry(question_type(example.question())).or_default().push(score);
            if score.exact < 1.0 {
                let mut golds = Vec::from_iter(example.answers().iter().map(GoldAnswer::text));
                golds.sort_unstable();
                golds.dedup();
                let gold = if golds.is_empty() { NO_ANSWER.into() } else { golds.join(" | ") };
                let predicted = match self.predicted.get(example.id()) {
                    Some(text) => text.filter(|text| !text.is_empty()).unwrap_or(NO_ANSWER),
                    None => "(no prediction)",
                };
                let mistake =
                    Mistake::new(example.id(), [example.question()], [&gold, predicted], -score.f1);
                review.mistakes.extend([mistake]);
            }
        }
        let means = |(name, scores): (&str, Vec<_>)| {
            (name.to_owned(), json!(Scores::mean(scores.into_iter())))
        };
        Review { question_types: by_type.into_iter().map(means).collect(), ..review }
    }

    fn selected_examples(&self) -> Result<Vec<&'a QaExample>> {
        let file = self.dataset.name().to_owned();
        let has_tag = |example: &&QaExample| {
            self.tag.is_none_or(|tag| example.tag().is_some_and(|own| own.starts_with(tag)))
        };
        let examples: Vec<_> = self.dataset.examples().iter().filter(has_tag).collect();
        if examples.is_empty() {
            return Err(Error::UnknownTag { file, tag: self.tag.unwrap_or_default().to_owned() });
        }
        if let Some(example) = examples.iter().find(|example| !example.is_labelled()) {
            return Err(Error::Unlabelled { file, id: example.id().to_owned() });
        }
        self.metric.check_can_score(self.dataset)?;
        Ok(examples)
    }

    fn count_missing(&self, examples: &[&QaExample]) -> Result<usize> {
        let file = self.dataset.name();
        let missing: Vec<_> =
            examples.iter().map(|e| e.id()).filter(|id| self.predicted.get(id).is_none()).collect();
        if missing.len() == examples.len() {
            return Err(Error::NoPredictions { file: file.into(), id: missing[0].into() });
        } else if let Some(id) = missing.first() {
            log::warn!(
                "{file}: questions with no prediction: {}, such as {id:?}; they score 0",
                missing.len()
            );
        }
        let known: HashSet<&str> = self.dataset.examples().iter().map(QaExample::id).collect();
        let unmatched: Vec<_> = self.predicted.ids().filter(|id| !known.contains(id)).collect();
        if let Some(id) = unmatched.iter().min() {
            log::warn!("{file}: predictions for no question: {}, such as {id:?}", unmatched.len());
        }
        Ok(missing.len())
    }

    /// An example's prediction, with "no answer" spelled for the metric.
    fn text(&self, texts: &'a PredictedTexts, example: &QaExample) -> Option<&'a str> {
        Some(texts.get(example.id())?.unwrap_or(self.metric.no_answer_text()))
    }

    fn score(&self, example: &QaExample, prediction: &str) -> Score {
        let golds: Vec<&str> = example.answers().iter().map(GoldAnswer::text).collect();
        match self.metric {
            Metric::Squad if self.is_version_2 => squad::score_v2(&golds, prediction),
            Metric::Squad => squad::score_v1(&golds, prediction),
            Metric::Cmrc => chinese::score_cmrc(&golds, prediction),
            Metric::DuReader => chinese::score_dureader(&golds, prediction),
        }
    }

    /// The best thresholds for exact match and for F1.
    fn search(&self, examples: &[&'a QaExample], odds: &NullOdds) -> Result<[BestThreshold; 2]> {
        let (mut exact, mut f1, mut unanswerable) = (Vec::new(), Vec::new(), 0);
        // A question with no prediction scores 0 under every threshold.
        let gain = |example: &'a QaExample| {
            let text = self.text(self.best_spans, example);
            let text = text.or_else(|| self.text(self.predicted, example))?;
            let gain = if !example.is_unanswerable() {
                self.score(example, text)
            } else if text.eq_ignore_ascii_case(self.metric.no_answer_text()) {
                Score::default()
            } else {
                Score { exact: -1.0, f1: -1.0 }
            };
            Some((example, gain))
        };
        for (example, gain) in parallel::map(examples.to_vec(), true, gain).into_iter().flatten() {
            let null_odds = (odds.get(example.id()))
                .ok_or_else(|| Error::MissingNullOdds { id: example.id().to_owned() })?;
            unanswerable += usize::from(example.is_unanswerable());
            exact.push(Candidate { null_odds, gain: gain.exact });
            f1.push(Candidate { null_odds, gain: gain.f1 });
        }
        Ok([exact, f1].map(|candidates| (self.search)(candidates, unanswerable, examples.len())))
    }
}
