//! Scores the tags in a file of predictions, which any program may have written.

use diptych_artifact::TokenHeadConfig;
use diptych_data::{Columns, Input};
use diptych_report::Mistake;
use diptych_rows::{Labels, OUTSIDE};
use serde_json::{Map, Value};

use super::data::{self, Tagged, tags_of};
use super::entities::{TagChoices, TagFormat};
use super::scorer::TagScorer;
use super::spans::tags_for_spans;
use crate::error::{Error, Result};
use crate::metrics::Assessment;
use crate::reported::{Reported, spelling};

/// Scores the `predictions` for the words of `input`, whose numbered tags may have these `names`.
pub(crate) fn score_reported_tags(
    input: Input,
    columns: &Columns,
    (names, choices): (Option<&[String]>, TagChoices),
    predictions: &Reported,
) -> Result<Assessment> {
    let tags_in = |line: &Map<String, Value>| {
        line.get("tags")
            .or(line.get("label"))?
            .as_array()?
            .iter()
            .map(spelling)
            .collect::<Option<Vec<_>>>()
    };
    let texts = data::read(input, columns)?;
    let predicted = Vec::from_iter(predictions.all().filter_map(tags_in).flatten());
    let mut own = Labels::found(texts.records.iter().flat_map(tags_of));
    if texts.records.iter().all(|record| record.from_spans) {
        own = tags_for_spans(&own, choices);
    }
    let found = || {
        Labels::found(own.names.iter().chain(&predicted).map(String::as_str).chain([OUTSIDE])).names
    };
    let labels = names.map(<[_]>::to_vec).or(texts.own_names.clone()).unwrap_or_else(found);
    let known = Labels::new(labels.clone());
    let config = TokenHeadConfig {
        labels,
        crf: None,
        splits_chinese: false,
        max_seq_length: None,
        data: Default::default(),
    };
    let format = TagFormat::of(&config, choices)?;
    let gold = Tagged::read(texts, (&config, format), names, true)?;

    let mut scorer = TagScorer::of(format, &config.labels);
    let records = Vec::from_iter(
        gold.examples().map(|(record, _)| (record.index, record.id.as_deref(), record.line)),
    );
    for ((record, gold), (line, fields)) in
        gold.examples().zip(predictions.aligned(&gold.texts.name, &records)?)
    {
        let gold = gold.expect("every record has tags");
        let tags = tags_in(fields).filter(|tags| tags.len() == gold.len()).ok_or_else(|| {
            let problem =
                format!("there is no list of {} tags, one for each word of its record", gold.len());
            Error::record(predictions.name(), line, problem, "predict the same file, word for word")
        })?;
        let name =
            |tag: &String| Ok(known.names[known.index(tag, predictions.name(), line)?].clone());
        let tags = tags.iter().map(name).collect::<Result<Vec<_>>>()?;
        let words = (&*record.text, record.words.as_deref().unwrap_or_default());
        let mistake =
            scorer.mistake(&Mistake::name(record.id.as_deref(), record.line), words, gold, &tags);
        scorer.mistakes.extend(mistake);
        scorer.push(Some(gold), &tags);
    }
    Ok(scorer.assessment().expect("every record has tags"))
}
