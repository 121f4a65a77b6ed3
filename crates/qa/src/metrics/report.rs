use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

use super::metric::Metric;
use super::recall::Recall;
use super::score::Score;

/// Mean scores of a group of questions, from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The share of answers that equal a gold answer after normalizing.
    pub exact_match: f64,
    /// The mean of each answer's best F1.
    pub f1: f64,
    /// The number of questions.
    pub total: usize,
}

impl Scores {
    /// The means, unless the group is empty.
    pub(super) fn mean(scores: impl Iterator<Item = Score>) -> Option<Self> {
        let (exact, f1, total) =
            scores.fold((0.0, 0.0, 0), |(e, f, n), score| (e + score.exact, f + score.f1, n + 1));
        let percent = |sum: f64| 100.0 * sum / total as f64;
        (total > 0).then(|| Self { exact_match: percent(exact), f1: percent(f1), total })
    }
}

/// The no-answer threshold under which a measure is highest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BestThreshold {
    /// The measure at that threshold, from 0 to 100.
    pub score: f64,
    /// The threshold; 0 if nothing beats abstaining everywhere.
    pub threshold: f64,
}

/// The result of an [`Evaluation`](super::Evaluation).
///
/// In JSON it has `metric`, `exact_match`, `f1`, `total` and `missing`, and then what the official
/// script reports, under that script's names.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub(super) metric: Metric,
    pub(super) is_squad2: bool,
    pub(super) overall: Scores,
    pub(super) missing: usize,
    pub(super) answerable: Option<Scores>,
    pub(super) unanswerable: Option<Scores>,
    pub(super) best_exact_match: Option<BestThreshold>,
    pub(super) best_f1: Option<BestThreshold>,
    pub(super) tag: Option<String>,
    pub(super) by_tag: BTreeMap<String, Scores>,
    pub(crate) recall: Option<Recall>,
}

impl Report {
    /// The metric that gave these scores.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// Exact match, from 0 to 100.
    pub fn exact_match(&self) -> f64 {
        self.overall.exact_match
    }

    /// F1, from 0 to 100.
    pub fn f1(&self) -> f64 {
        self.overall.f1
    }

    /// The number of questions in the means.
    pub fn total(&self) -> usize {
        self.overall.total
    }

    /// Questions with no prediction. They score 0.
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// The scores of the questions that have an answer.
    pub fn answerable(&self) -> Option<Scores> {
        self.answerable
    }

    /// The scores of the questions that have no answer.
    pub fn unanswerable(&self) -> Option<Scores> {
        self.unanswerable
    }

    /// The best threshold for exact match, if null odds were given.
    pub fn best_exact_match(&self) -> Option<BestThreshold> {
        self.best_exact_match
    }

    /// The best threshold for F1, if null odds were given.
    pub fn best_f1(&self) -> Option<BestThreshold> {
        self.best_f1
    }

    /// Each tag's scores, in the order of the names.
    pub fn by_tag(&self) -> impl Iterator<Item = (&str, Scores)> {
        self.by_tag.iter().map(|(tag, scores)| (tag.as_str(), *scores))
    }

    /// How often retrieval found a gold answer, if the answers came from an index and any question has one.
    pub fn recall(&self) -> Option<Recall> {
        self.recall
    }

    /// The report that was saved as `json`.
    pub(crate) fn from_json(json: &Map<String, Value>) -> Option<Self> {
        let scores = |json: &Map<_, Value>, names: [&str; 3]| {
            let [exact_match, f1, total] = names.map(|name| json.get(name).and_then(Value::as_f64));
            Some(Scores { exact_match: exact_match?, f1: f1?, total: total? as usize })
        };
        let overall = |json| scores(json, ["exact_match", "f1", "total"]);
        let text = |name| json.get(name).and_then(Value::as_str);
        let best = |name: &str| {
            let threshold = json.get(&format!("{name}_thresh"))?.as_f64()?;
            Some(BestThreshold { score: json.get(name)?.as_f64()?, threshold })
        };
        let unanswerable = scores(json, ["NoAns_exact", "NoAns_f1", "NoAns_total"]);
        let tags = json.get("tags").and_then(Value::as_object).into_iter().flatten();
        Some(Self {
            metric: text("metric")?.parse().ok()?,
            is_squad2: text("version") == Some("2.0"),
            overall: overall(json)?,
            missing: json.get("missing")?.as_u64()? as usize,
            answerable: match unanswerable {
                Some(_) => scores(json, ["HasAns_exact", "HasAns_f1", "HasAns_total"]),
                None => overall(json),
            },
            unanswerable,
            best_exact_match: best("best_exact"),
            best_f1: best("best_f1"),
            tag: text("TAG").map(str::to_owned),
            by_tag: tags
                .filter_map(|(tag, json)| Some((tag.clone(), overall(json.as_object()?)?)))
                .collect(),
            recall: Recall::from_json(json),
        })
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Scores { exact_match, f1, total } = self.overall;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("metric", self.metric.name())?;
        if self.metric == Metric::Squad {
            map.serialize_entry("version", if self.is_squad2 { "2.0" } else { "1.1" })?;
        }
        map.serialize_entry("exact_match", &exact_match)?;
        map.serialize_entry("f1", &f1)?;
        map.serialize_entry("total", &total)?;
        map.serialize_entry("missing", &self.missing)?;

        if self.metric == Metric::Cmrc {
            map.serialize_entry("AVERAGE", &format!("{:.3}", (exact_match + f1) / 2.0))?;
        }
        if self.metric != Metric::Squad {
            map.serialize_entry("F1", &format!("{f1:.3}"))?;
            map.serialize_entry("EM", &format!("{exact_match:.3}"))?;
            map.serialize_entry("TOTAL", &total)?;
            map.serialize_entry("SKIP", &self.missing)?;
        }
        if self.is_squad2 {
            map.serialize_entry("exact", &exact_match)?;
        }
        for (prefix, group) in [("HasAns", self.answerable), ("NoAns", self.unanswerable)] {
            if let Some(group) = group.filter(|_| self.is_squad2 || self.unanswerable.is_some()) {
                map.serialize_entry(&format!("{prefix}_exact"), &group.exact_match)?;
                map.serialize_entry(&format!("{prefix}_f1"), &group.f1)?;
                map.serialize_entry(&format!("{prefix}_total"), &group.total)?;
            }
        }
        for (name, best) in [("best_exact", self.best_exact_match), ("best_f1", self.best_f1)] {
            if let Some(best) = best {
                map.serialize_entry(name, &best.score)?;
                map.serialize_entry(&format!("{name}_thresh"), &best.threshold)?;
            }
        }
        if let Some(recall) = self.recall {
            recall.serialize_entries(&mut map)?;
        }
        if let Some(tag) = &self.tag {
            map.serialize_entry("TAG", tag)?;
        }
        if !self.by_tag.is_empty() {
            map.serialize_entry("tags", &self.by_tag)?;
        }
        map.end()
    }
}
