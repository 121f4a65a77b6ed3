//! The recipe on CMRC 2018 and SQuAD, with their offsets taken away.

use std::collections::HashMap;

use diptych_corpus::CorpusOptions;
use diptych_data::{GoldAnswer, QaDataset, QaExample, QaRecords};
use diptych_proptests::data_file;

use crate::support::Built;

/// Of the answers that recur, gives how many are located as labelled, and how many are labelled first.
fn rebuild(file: &str, options: &CorpusOptions) -> (usize, usize) {
    let labelled = QaDataset::read(data_file(file)).unwrap();
    let strip = |example: &QaExample| {
        example.clone().with_answers([GoldAnswer::new(example.answers()[0].text(), None)])
    };
    let sources = [QaRecords::new(file, labelled.examples().iter().map(strip).collect())];
    let built = Built::read(&options.build(&sources, &[]).unwrap());
    println!("{file}: {}", built.report);
    assert!(built.report.kept * 100 > built.report.read * 98);
    for (count, share) in built.negatives().into_iter().zip([0.5, 0.2, 0.3]) {
        assert!((count as f64 / built.report.kept as f64 - share).abs() < 0.02);
    }

    let starts: HashMap<_, _> = built
        .dataset
        .examples()
        .iter()
        .filter_map(|example| Some((example.id(), example.answers().first()?.start())))
        .collect();
    let (mut repeated, mut recovered, mut first) = (0, 0, 0);
    for example in labelled.examples().iter().filter(|example| starts.contains_key(example.id())) {
        let (answer, context) = (&example.answers()[0], example.context());
        if let Some(bytes) = answer
            .byte_range(context)
            .filter(|_| context.find(answer.text()) != context.rfind(answer.text()))
        {
            repeated += 1;
            recovered += usize::from(starts[example.id()] == answer.start());
            first += usize::from(context.find(answer.text()) == Some(bytes.start));
        }
    }
    println!(
        "of {repeated} answers that recur, {recovered} are located as labelled, and {first} are the first"
    );
    assert!(2 * recovered > repeated);
    (recovered, first)
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn cmrc_is_rebuilt_without_its_offsets() {
    rebuild("cmrc2018/cmrc2018_train.json.gz", &CorpusOptions::new());
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn squad_is_rebuilt_without_its_offsets() {
    rebuild("squad/train-v1.1-part.json.gz", &CorpusOptions::english());
}

/// The two training files label the first occurrence nearly always, whatever the question.
#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn locating_beats_the_first_occurrence_on_squad_dev() {
    let (recovered, first) = rebuild("squad/dev-v1.1.json.gz", &CorpusOptions::english());
    assert!(recovered > first, "{recovered} beside {first}");
}
