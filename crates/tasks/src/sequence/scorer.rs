//! Scores a sequence head's predictions, one record at a time.

use diptych_artifact::SequenceHeadConfig;
use diptych_report::{ConfusionCounts, Mistake, Mistakes, Review};
use diptych_stream::TextItem;

use super::multi_label::MultiLabelCounts;
use super::prediction::{Classification, Meaning};
use super::targets::Target;
use crate::metrics::{self, Assessment, ClassCounts, Scores, never_predicted};

/// What a record has beside its texts: its target, and its worse second text if the target is an order.
pub(super) type Extra = (Target, Option<String>);

/// What was wrong with the prediction for `item`, if anything. The surer the model was, the worse it is.
pub(super) fn mistake(
    item: &TextItem<Extra>,
    found: &Classification,
    worse: Option<&Classification>,
) -> Option<Mistake> {
    let (names, (target, worse_text)) = (&found.meaning().labels.names, &item.extra);
    let (gold, predicted, severity) = match target {
        Target::Class(_) | Target::Classes(_) => {
            let (gold, predicted) = (target.classes(), found.classes());
            let list = |labels: Vec<String>| {
                if labels.is_empty() { "(none)".into() } else { labels.join(", ") }
            };
            let with_probability = |&class: &usize| {
                format!("{} ({:.0}%)", names[class], 100.0 * found.probability(class))
            };
            let doubt = |&class: &usize| {
                f64::from(found.probability(class) - f32::from(gold.contains(&class))).abs()
            };
            let wrong = gold
                .iter()
                .chain(&predicted)
                .filter(|it| gold.contains(it) != predicted.contains(it));
            let severity = wrong.map(doubt).reduce(|sum, more| sum + more)?;
            let gold = gold.iter().map(|&class| names[class].clone()).collect();
            (list(gold), list(predicted.iter().map(with_probability).collect()), severity)
        }
        Target::Score(gold) => {
            let score = found.score().filter(|score| score != gold)?;
            (gold.to_string(), format!("{score:.3}"), (f64::from(score) - f64::from(*gold)).abs())
        }
        Target::Order => {
            let shortfall = Some(worse?.odds() - found.odds()).filter(|&it| it >= 0.0)?;
            (item.text_b.clone()?, worse_text.clone()?, shortfall)
        }
        Target::Hidden | Target::Unlabelled => return None,
    };
    let texts =
        [&item.text].into_iter().chain(item.text_b.iter().filter(|_| *target != Target::Order));
    let name = Mistake::name(item.id.as_deref(), item.line);
    Some(Mistake::new(&name, texts.map(String::as_str), [&gold, &predicted], severity))
}

/// Keeps counts for each class. Only the scores that rank, which are `auc` and `spearman`, keep something for each record.
#[derive(Debug)]
pub(crate) struct ClassScorer {
    meaning: Meaning,
    classes: ClassCounts,
    label_lists: MultiLabelCounts,
    confusion: ConfusionCounts,
    pub mistakes: Mistakes,
    /// Each record's log-odds or predicted score.
    odds: Vec<f64>,
    is_positive: Vec<bool>,
    gold_scores: Vec<f64>,
    /// Whether a gold score is other than a leading -1.
    has_real_scores: bool,
    /// The records whose two pairs were compared, and those of them that came out in the right order.
    compared: usize,
    ordered: usize,
    has_gaps: bool,
}

impl ClassScorer {
    pub fn new(config: &SequenceHeadConfig) -> Self {
        let meaning = Meaning::of(&config.output);
        Self {
            classes: ClassCounts::new(meaning.labels.names.len()),
            label_lists: MultiLabelCounts::new(meaning.labels.names.len()),
            confusion: ConfusionCounts::default(),
            mistakes: Mistakes::default(),
            meaning,
            odds: Vec::new(),
            is_positive: Vec::new(),
            gold_scores: Vec::new(),
            has_real_scores: false,
            compared: 0,
            ordered: 0,
            has_gaps: false,
        }
    }

    /// Takes what was `found` for a record. [`Target::Order`] also needs what was found for its `worse` pair.
    pub fn push(
        &mut self,
        target: &Target,
        found: &Classification,
        worse: Option<&Classification>,
    ) {
        match *target {
            Target::Classes(ref gold) => self.label_lists.add(&found.classes(), gold),
            Target::Class(gold) => {
                self.confusion.add(gold, found.class());
                self.classes.add(found.class(), gold);
                if let Some(positive) = self.meaning.positive {
                    self.odds.push(found.odds());
                    self.is_positive.push(gold == positive);
                }
            }
            Target::Score(gold) => {
                self.odds.extend(found.score().map(f64::from));
                self.gold_scores.push(gold.into());
                self.has_real_scores = true;
            }
            // Among other scores, -1 is an ordinary one.
            Target::Hidden if self.meaning.is_score() => {
                self.odds.extend(found.score().map(f64::from));
                self.gold_scores.push(-1.0);
            }
            Target::Order => {
                let worse = worse.expect("the worse pair of an ordered record is predicted too");
                self.compared += 1;
                self.ordered += usize::from(found.odds() > worse.odds());
            }
            Target::Hidden => {}
            Target::Unlabelled => self.has_gaps = true,
        }
    }

    /// The scores, unless some record had no label, or none had one.
    pub fn finish(&self) -> Option<Assessment> {
        let names = &self.meaning.labels.names;
        let counts = if self.meaning.thresholds.is_some() {
            &self.label_lists.by_label
        } else {
            &self.classes.0
        };
        let review = Review {
            confusion: self.confusion.matrix(names),
            mistakes: self.mistakes.clone(),
            never_predicted: never_predicted(names.iter().zip(counts)),
            ..Review::default()
        };
        Some(Assessment { scores: self.scores()?, review })
    }

    fn scores(&self) -> Option<Scores> {
        if self.has_gaps {
            return None;
        } else if self.meaning.thresholds.is_some() {
            return self.label_lists.scores(&self.meaning.labels.names);
        } else if self.compared > 0 {
            let accuracy = metrics::percent(self.ordered, self.compared);
            return Some(Scores::default().with("accuracy", accuracy).with("total", self.compared));
        } else if self.has_real_scores {
            return Some(metrics::of_numbers(&self.odds, &self.gold_scores));
        }
        let scores = self.classes.scores(&self.meaning.labels.names, self.meaning.positive)?;
        Some(match self.meaning.positive {
            Some(_) => scores.with("auc", metrics::area_under_curve(&self.odds, &self.is_positive)),
            None => scores,
        })
    }
}
