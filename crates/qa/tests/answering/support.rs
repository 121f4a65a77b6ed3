use std::fmt::Debug;
use std::ops::Range;

use diptych_data::QaExample;
use diptych_proptests::family_preprocessor;
use diptych_qa::{Error, Prediction, RowLogits, Settings, SpanScorer, predict_with};
use diptych_rows::questions::{Row, Windowing};

pub fn windowing(family: &str, settings: &Settings) -> Windowing {
    settings.windowing(&Settings::default(), family_preprocessor(family)).unwrap()
}

/// Made-up logits: -10, but for the first position and the ends of the favoured spans.
#[derive(Default)]
pub struct Forced {
    pub first_token: f32,
    /// Passage tokens, and the logit of their start and of their end.
    pub spans: Vec<(Range<usize>, f32)>,
}

impl SpanScorer for Forced {
    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>, Error> {
        let force = |row: &Row| {
            let mut start = vec![-10.0; row.word_ids.len()];
            let mut end = start.clone();
            for (tokens, logit) in &self.spans {
                let (first, last) = row.window.label(Some(tokens), row.passage_start);
                (start[first], end[last]) = (*logit, *logit);
            }
            (start[0], end[0]) = (self.first_token, self.first_token);
            RowLogits::new(start, end)
        };
        Ok(rows.iter().map(force).collect())
    }

    fn batch_tokens(&self) -> usize {
        1000
    }
}

/// The prediction when each of `favoured`, a piece of the context, gets its logit.
pub fn force(
    family: &str,
    settings: Settings,
    (question, context): (&str, &str),
    first_token: f32,
    favoured: &[(&str, f32)],
) -> Prediction {
    let windowing = windowing(family, &settings);
    let passage = windowing.passage(context).unwrap();
    let locate = |&(text, logit): &(&str, f32)| {
        let start = context.find(text).unwrap();
        (passage.tokens_of(start..start + text.len()).unwrap(), logit)
    };
    let scorer = Forced { first_token, spans: favoured.iter().map(locate).collect() };
    let example = QaExample::new("q", question, context);
    predict(&windowing, &settings, &[example], &scorer).unwrap().remove(0)
}

pub fn predict(
    windowing: &Windowing,
    settings: &Settings,
    examples: &[QaExample],
    scorer: &dyn SpanScorer,
) -> Result<Vec<Prediction>, Error> {
    let decoder = settings.decoder(&Settings::default())?;
    predict_with(windowing, decoder, examples, scorer)?.collect()
}

pub fn with_threshold(threshold: f64) -> Settings {
    Settings { null_score_diff_threshold: Some(threshold), ..Settings::default() }
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Error>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause) && message.contains("\nhelp: "), "{message}");
}
