//! Unanswerable questions and titles, in made-up files of DuReader checklist's layout.

use diptych_data::QaDataset;
use diptych_qa::metrics::Metric;
use diptych_qa::{QaOptions, QuestionAnswerer};
use serde_json::{Value, json};

use crate::support::{Scratch, options};

/// Each place is asked for over a text that has the answer, one whose title has it, and one that has none.
fn checklist(is_labelled: bool) -> Value {
    let mut paragraphs = Vec::new();
    for place in ["药店", "邮局", "书馆", "新桥"] {
        for (title, context, answer, start) in [
            ("市政", format!("{place}在门对面。"), "门对面", 3),
            ("竹子里", format!("{place}周一开门。"), "竹子里", -1),
            ("熊猫", "熊猫九点吃竹子。".into(), "", -1),
        ] {
            let mut question = json!({"id": format!("{place}{title}"), "question": format!("{place}在哪里？"), "type": "in-domain"});
            if is_labelled {
                question["is_impossible"] = answer.is_empty().into();
                question["answers"] = json!([{"text": answer, "answer_start": start}]);
            }
            paragraphs.push(json!({"title": title, "context": context, "qas": [question]}));
        }
    }
    json!({"data": [{"paragraphs": paragraphs}]})
}

#[test]
fn a_checklist_file_trains_abstains_and_is_scored() {
    let scratch = Scratch::new();
    let (train, test) = (
        scratch.write("train.json", checklist(true)),
        scratch.write("test.json", checklist(false)),
    );
    let job =
        scratch.job(&train, "run", scratch.training().max_steps(90).eval_steps(0).dropout(0.0));
    let outcome = job.dev(&train).test(test).options(options().use_title(true)).run().unwrap();

    let metrics = scratch.json("run/metrics.json");
    assert_eq!(
        json!([metrics["metric"], metrics["F1"], metrics["NoAns_total"]]),
        json!(["dureader", "100.000", 4])
    );
    let answers = scratch.json("run/test/predictions.json");
    assert_eq!(
        [&answers["药店市政"], &answers["药店竹子里"], &answers["药店熊猫"]],
        ["门对面", "竹子里", "no answer"]
    );
    assert_eq!(scratch.json("run/test/nbest_predictions.json")["药店竹子里"][0]["in_title"], true);

    // The saved model remembers both to read titles and to abstain.
    let (answerer, dataset) =
        (QuestionAnswerer::load(outcome.model_dir()).unwrap(), QaDataset::read(&train).unwrap());
    let predictions =
        Vec::from_iter(answerer.predict(dataset.examples()).unwrap().map(Result::unwrap));
    let places = Vec::from_iter(
        predictions[..3]
            .iter()
            .map(|p| p.answer().map(|span| (span.is_in_title(), span.char_range()))),
    );
    assert_eq!(places, [Some((false, 3..6)), Some((true, 0..3)), None]);
    for (example, prediction) in dataset.examples().iter().zip(&predictions) {
        for span in prediction.n_best() {
            let source =
                if span.is_in_title() { example.title().unwrap() } else { example.context() };
            assert_eq!(span.text(), &source[span.byte_range()]);
        }
    }
}

#[test]
fn the_tuned_threshold_is_saved_and_gives_the_reported_scores_when_it_is_loaded() {
    let scratch = Scratch::new();
    let file = scratch.write("dev.json", checklist(true));
    // With no training the default threshold is a poor one.
    let job = |out| scratch.job(&file, out, scratch.training().max_steps(0)).dev(&file);
    let outcome = job("tuned").run().unwrap();
    let dataset = QaDataset::read(&file).unwrap();
    let score = |options: QaOptions| {
        let answerer = options.load(outcome.model_dir()).unwrap();
        answerer
            .predict_to_folder(&dataset, scratch.path("out"), Some(Metric::DuReader), |_| {})
            .unwrap()
            .unwrap()
    };
    let (tuned, untuned) =
        (score(QaOptions::new()), score(QaOptions::new().null_score_diff_threshold(0.0)));
    assert_eq!(outcome.dev_score("f1"), Some(tuned.f1()));
    assert!(
        tuned.f1() > untuned.f1() && (tuned.f1() - untuned.best_f1().unwrap().score).abs() < 1e-9
    );

    job("fixed").options(options().null_score_diff_threshold(0.0)).run().unwrap();
    assert_eq!(
        scratch.json("fixed/model/heads/qa/manifest.json")["config"]["null_score_diff_threshold"],
        0.0
    );
}
