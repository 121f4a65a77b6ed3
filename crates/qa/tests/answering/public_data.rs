use diptych_data::{QaDataset, QaExample};
use diptych_preprocessor::Preprocessor;
use diptych_proptests::data_file;
use diptych_qa::metrics::Metric;
use diptych_qa::{Collected, QaOptions, Settings, Span};

use crate::support::{Forced, predict};

#[test]
#[ignore = "needs google-bert/bert-base-chinese and the data sets in $DIPTYCH_DATA"]
fn gold_positions_decode_to_the_gold_text_in_chinese() {
    let dataset = QaDataset::read(data_file("cmrc2018/cmrc2018_train.json.gz")).unwrap();
    assert_eq!(Metric::for_dataset(&dataset), Metric::Cmrc);
    let settings = Settings { n_best_size: Some(1), ..Settings::default() };
    let preprocessor = Preprocessor::load("google-bert/bert-base-chinese").unwrap();
    let windowing = settings.windowing(&settings, preprocessor).unwrap();

    let (mut eligible, mut recovered) = (0, 0);
    for paragraph in dataset.examples().chunk_by(|a, b| a.context() == b.context()) {
        let passage = windowing.passage(paragraph[0].context()).unwrap();
        for example in paragraph {
            let gold = &example.answers()[0];
            let Some(bytes) = gold.byte_range(example.context()) else { continue };
            let Some(tokens) = passage.tokens_of(bytes.clone()) else { continue };
            if passage.bytes_of(tokens.clone()) != Some(bytes) || tokens.len() > 30 {
                continue;
            }
            let scorer = Forced { first_token: 0.0, spans: vec![(tokens, 5.0)] };
            let predictions =
                predict(&windowing, &settings, std::slice::from_ref(example), &scorer).unwrap();
            eligible += 1;
            recovered += usize::from(predictions[0].answer().map(Span::text) == Some(gold.text()));
        }
    }
    println!("recovered {recovered} of {eligible}, among {}", dataset.examples().len());
    assert!(eligible > 8_000 && 100 * recovered >= 99 * eligible, "{recovered} of {eligible}");
}

/// F1 on `count` questions spread over a file.
fn sample_f1(options: QaOptions, model: &str, file: &str, count: usize) -> f64 {
    let whole = QaDataset::read(data_file(file)).unwrap();
    let step = whole.examples().len() / count;
    let sample: Vec<QaExample> =
        whole.examples().iter().step_by(step).take(count).cloned().collect();
    let dataset = QaDataset::new(file, sample).unwrap();
    let answerer = options.load(model).unwrap();
    let mut collected = Collected::default();
    for (example, prediction) in
        dataset.examples().iter().zip(answerer.predict(dataset.examples()).unwrap())
    {
        collected.push(example.id(), &prediction.unwrap());
    }
    collected.evaluation(&dataset).run().unwrap().f1()
}

// The floors lie about two standard errors of a 60-question sample below these models' scores.

#[test]
#[ignore = "needs distilbert/distilbert-base-cased-distilled-squad and the data sets in $DIPTYCH_DATA"]
fn a_pretrained_model_answers_squad() {
    let model = "distilbert/distilbert-base-cased-distilled-squad";
    let f1 = sample_f1(QaOptions::new(), model, "squad/dev-v1.1.json.gz", 60);
    assert!(f1 > 77.0, "{f1}");
}

#[test]
#[ignore = "needs deepset/roberta-base-squad2 and the data sets in $DIPTYCH_DATA"]
fn a_pretrained_model_abstains_on_squad_2() {
    let options = QaOptions::new().allow_no_answer(true);
    let f1 =
        sample_f1(options, "deepset/roberta-base-squad2", "squad/dev-v2.0-rebuilt.json.gz", 60);
    assert!(f1 > 72.0, "{f1}");
}
