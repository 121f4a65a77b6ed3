use std::fs;
use std::path::Path;

use diptych_data::{NullOdds, PredictedTexts, QaDataset};
use diptych_proptests::TinyModel;
use diptych_qa::metrics::{Evaluation, Metric};
use diptych_qa::{PredictionWriter, QaOptions, QuestionAnswerer, Settings};
use serde_json::{Value, json};

use crate::support::{assert_refused, force, with_threshold};

fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap()
}

fn dataset(path: &Path, content: &str) -> QaDataset {
    fs::write(path, content).unwrap();
    QaDataset::read(path).unwrap()
}

#[test]
fn files_keep_the_order_and_spell_no_answer_for_the_metric() {
    let settings = Settings { n_best_size: Some(1), ..with_threshold(0.0) };
    let ask = |first_token| force("bert", settings, ("?", "在邮局"), first_token, &[("邮局", 2.0)]);
    for (metric, none) in [(Metric::Squad, ""), (Metric::DuReader, "no answer")] {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = PredictionWriter::create(&dir, metric).unwrap();
        writer.push("z", &ask(2.0)).unwrap();
        writer.push("a", &ask(3.0)).unwrap();
        assert_refused(writer.push("z", &ask(0.0)), "already has a prediction");
        assert!(!dir.path().join("predictions.json").exists());
        writer.finish(None).unwrap();

        let expected = format!("{{\n    \"z\": \"邮局\",\n    \"a\": \"{none}\"\n}}\n");
        assert_eq!(read(dir.path(), "predictions.json"), expected);
        assert_eq!(read(dir.path(), "null_odds.json"), "{\n    \"z\": 0.0,\n    \"a\": 2.0\n}\n");
        let n_best: Value =
            serde_json::from_str(&read(dir.path(), "nbest_predictions.json")).unwrap();
        let expected = json!([
            {"text": "邮局", "start": 1, "end": 3, "probability": 0.5, "start_logit": 2.0, "end_logit": 2.0},
            {"text": none, "probability": 0.5, "start_logit": 2.0, "end_logit": 2.0},
        ]);
        assert_eq!((&n_best["z"], &n_best["a"][0]["text"]), (&expected, &json!(none)));
    }
}

#[test]
fn a_labelled_file_is_scored_and_its_threshold_tuned_on_the_best_spans() {
    let dir = tempfile::tempdir().unwrap();
    let (out, input) = (dir.path().join("out"), dir.path().join("dev.csv"));
    let dev = dataset(&input, "id,question,context,answer\na,Which?,x,x\nb,Why?,y,y\nc,Who?,,\n");
    let always_abstains = QaOptions::new().null_score_diff_threshold(-1000.0);
    let model = TinyModel::import("bert");
    let answerer = always_abstains.load(&model).unwrap();
    let report = answerer.predict_to_folder(&dev, &out, None, |_| {}).unwrap().unwrap();
    assert_eq!((report.f1().round(), report.best_f1().unwrap().score), (33.0, 100.0));
    let saved: Value = serde_json::from_str(&read(&out, "metrics.json")).unwrap();
    assert_eq!(saved, serde_json::to_value(&report).unwrap());

    let predicted = PredictedTexts::read(out.join("predictions.json")).unwrap();
    let odds = NullOdds::read(out.join("null_odds.json")).unwrap();
    assert_eq!(Evaluation::new(&dev, &predicted).null_odds(&odds).run().unwrap().f1(), report.f1());

    let tuned = QaOptions::new().null_score_diff_threshold(report.best_f1().unwrap().threshold);
    let answerer = tuned.load(&model).unwrap();
    assert_eq!(answerer.predict_to_folder(&dev, &out, None, |_| {}).unwrap().unwrap().f1(), 100.0);

    let test = dataset(&input, "id,question,context\nd,Which?,x\n");
    assert_eq!(answerer.predict_to_folder(&test, &out, None, |_| {}).unwrap(), None);
    assert!(!out.join("metrics.json").exists());
}

#[test]
fn an_output_never_replaces_the_input() {
    let dir = tempfile::tempdir().unwrap();
    let content = r#"{"question": "Which?", "context": "x"}"#;
    let input = dataset(&dir.path().join("predictions.json"), content);
    let model = TinyModel::import("bert");
    let answerer = QuestionAnswerer::load(&model).unwrap();
    assert_refused(answerer.predict_to_folder(&input, &dir, None, |_| {}), "replace the input");
    assert_eq!(read(dir.path(), "predictions.json"), content);
}
