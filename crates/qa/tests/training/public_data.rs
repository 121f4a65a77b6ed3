//! Defaults, against real data sets.

use std::ops::Range;

use diptych_artifact::Part;
use diptych_data::{QaDataset, QaExample};
use diptych_preprocessor::Preprocessor;
use diptych_proptests::data_file;
use diptych_qa::{QaJob, Settings};
use diptych_rows::questions::Windowing;

use crate::support::Scratch;

/// Whether the decoder can give one of the question's gold answers: it is within the `limit`, and
/// inside the window in which its first token may start an answer.
fn can_answer(windowing: &Windowing, example: &QaExample, limit: usize) -> bool {
    let passage = windowing.passage(example.context()).unwrap();
    let plan = windowing.plan(&windowing.question_of(example).unwrap(), &passage).unwrap();
    let is_reachable = |tokens: Range<usize>| {
        let mut owners = plan.windows().filter(|window| window.owned.contains(&tokens.start));
        tokens.len() <= limit && owners.any(|window| tokens.end <= window.tokens.end)
    };
    let places =
        example.answers().iter().flat_map(|gold| example.context().match_indices(gold.text()));
    places
        .filter_map(|(start, text)| passage.tokens_of(start..start + text.len()))
        .any(is_reachable)
}

#[test]
#[ignore = "needs google-bert/bert-base-chinese and the data sets in $DIPTYCH_DATA"]
fn a_model_trained_on_cmrc_with_the_defaults_can_give_98_in_100_dev_answers() {
    let (scratch, train) = (Scratch::new(), data_file("cmrc2018/cmrc2018_train.json.gz"));
    // The settings are fixed before the first step, so the job needs none.
    let outcome = QaJob::new("google-bert/bert-base-chinese", train, scratch.path("run"))
        .training(scratch.training().max_steps(0))
        .run()
        .unwrap();
    let saved: Settings =
        Part::open(outcome.model_dir().join("heads/qa")).unwrap().config().unwrap();
    let preprocessor = Preprocessor::load(outcome.model_dir()).unwrap();
    let windowing = Settings::default().windowing(&saved, preprocessor).unwrap();

    let dev = QaDataset::read(data_file("cmrc2018/cmrc2018_dev.json.gz")).unwrap();
    let percent = |limit| {
        let count =
            dev.examples().iter().filter(|example| can_answer(&windowing, example, limit)).count();
        println!("with a limit of {limit}: {count} of {} questions", dev.examples().len());
        100.0 * count as f64 / dev.examples().len() as f64
    };
    let [untrained, trained] = [30, saved.max_answer_length.unwrap()].map(percent);
    assert!(untrained < 98.0 && trained >= 98.0, "{untrained}, {trained}");
}
