//! Files of questions, answered from an index.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_data::{Input, ReadOptions, TextRecords};
use diptych_qa::QaOptions;
use diptych_qa::metrics::{Metric, Report};
use diptych_search::{Error, HITS_FILE, IndexAnswerer, IndexOptions};
use diptych_stream::Shard;
use diptych_tasks::PredictOptions;
use serde_json::{Value, json};

use crate::answering::{answerer, indexed};
use crate::support::Project;

/// A reader that gives one token can only answer `oslo` from the last file.
fn project() -> Project {
    indexed(&[
        ("a.txt", "The island ferry leaves at dawn."),
        ("b.txt", "The ferry has soup."),
        ("c.txt", "药店在邮局对面。"),
        ("d.txt", "oslo"),
    ])
}

fn write(project: &Project, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
    let file = project.0.path().join(name);
    fs::write(&file, text).unwrap();
    file
}

fn labelled(project: &Project, questions: &[(&str, &[&str])]) -> PathBuf {
    let line = |(question, answers): &(_, _)| {
        format!("{}\n", json!({"question": question, "answers": answers}))
    };
    write(project, "questions.jsonl", String::from_iter(questions.iter().map(line)))
}

fn read(dir: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(dir.join(name)).unwrap()).unwrap()
}

fn lines(
    answerer: &IndexAnswerer,
    input: impl Into<Input>,
    options: &PredictOptions,
) -> Result<(Vec<Value>, Option<Report>), Error> {
    let mut out = Vec::new();
    let report = answerer.predict_to_writer(input, &mut out, options, |_| {})?;
    Ok((
        serde_json::Deserializer::from_slice(&out).into_iter().map(Result::unwrap).collect(),
        report,
    ))
}

#[test]
fn questions_come_in_any_layout_and_contexts_are_ignored() {
    let project = project();
    let (answerer, options) = (answerer(&project, QaOptions::new()), PredictOptions::new());
    let questions = ["Which ferry?", "[urgent] soup, please"];
    let expected = answerer.answer_many(&questions).unwrap();
    let qas = questions.map(|question| json!({"question": question}));
    let squad = json!({"data": [{"paragraphs": [{"context": "zebra", "qas": qas}]}]});
    for (name, text) in [
        ("plain.txt", questions.join("\r\n\r\n")),
        ("squad", serde_json::to_string_pretty(&squad).unwrap()),
        ("bare.json", json!({"data": [{"paragraphs": [{"qas": qas}]}]}).to_string()),
        (
            "both.jsonl",
            questions.map(|it| json!({"text": 7, "question": it}).to_string()).join("\n"),
        ),
        ("one.csv", format!("query\n{}\n\"{}\"\n", questions[0], questions[1])),
        ("table", format!("topic\ttext\nx\t{}\ny\t{}\n", questions[0], questions[1])),
    ] {
        let (found, report) = lines(&answerer, write(&project, name, text), &options).unwrap();
        assert_eq!((found.len(), report), (2, None), "{name}");
        for (index, line) in found.iter().enumerate() {
            let (answer, source) = (&line["answer"], expected[index].answer().unwrap());
            let found = json!([line["index"], answer["text"], answer["source"]]);
            assert_eq!(found, json!([index, source.text(), source.source()]), "{name}");
        }
    }

    let (mut out, texts) = (Vec::new(), questions.map(|text| (text.to_owned(), None)));
    let second = options.shard("1/2".parse::<Shard>().unwrap());
    answerer.predict_texts(TextRecords::from_texts(texts), &mut out, &second).unwrap();
    let (from_file, _) = lines(&answerer, project.0.path().join("plain.txt"), &second).unwrap();
    assert_eq!(from_file, [serde_json::from_slice::<Value>(&out).unwrap()]);
    assert_eq!(from_file[0]["index"], 1);
}

#[test]
fn a_question_may_have_the_fields_of_a_wrapper_and_a_shard_may_be_empty() {
    let project = project();
    let (file, out) = (project.0.path().join("q.jsonl"), project.0.path().join("out"));
    let records = "{\"query\": \"Who?\", \"header\": 1}\n{\"query\": \"When?\", \"data\": []}\n";
    std::fs::write(&file, records).unwrap();
    let answerer = answerer(&project, QaOptions::new()).show_hits(true);
    assert_eq!(lines(&answerer, file.clone(), &PredictOptions::new()).unwrap().0.len(), 2);
    let empty = PredictOptions::new().shard("2/3".parse::<Shard>().unwrap());
    answerer.predict_to_folder(file, &out, &empty, |_, _| {}).unwrap();
    assert_eq!(std::fs::read_to_string(out.join("hits.json")).unwrap().trim(), "{}");
}

#[test]
fn a_blank_or_endless_question_is_named_by_its_line_and_can_be_skipped() {
    let project = project();
    let (answerer, options) = (answerer(&project, QaOptions::new()), PredictOptions::new());
    for (name, text) in [
        (
            "blank.jsonl",
            "{\"question\": \"ferry\"}\n{\"question\": \" \"}\n{\"question\": \"soup\"}".into(),
        ),
        ("long.txt", format!("ferry\n{}\nsoup", "a ".repeat(10_000))),
    ] {
        let file = write(&project, name, text);
        let message = lines(&answerer, &file, &options).unwrap_err().to_string();
        assert!(message.contains("line 2") && message.contains("question"), "{message}");
        let skipping = Input::new(&file).options(&ReadOptions::new().skip_invalid(true));
        let (found, _) = lines(&answerer, skipping, &options).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|line| &line["index"])), [0, 2]);
    }
}

#[test]
fn recall_counts_the_answerable_questions_whose_passages_hold_an_answer() {
    let project = project();
    let file = labelled(
        &project,
        &[
            ("island ferry", &["noon", "At Dawn"]),
            ("island ferry", &["soup"]),
            ("island ferry", &["daw"]),
            ("药店在哪里？", &["邮局对面"]),
            ("zebra", &["dawn"]),
            ("ferry", &[]),
        ],
    );
    let recall = |passages, options: &PredictOptions| {
        let answerer = answerer(&project, QaOptions::new()).passages(passages);
        let report = json!(lines(&answerer, &file, options).unwrap().1);
        json!(
            ["metric", "recall_at_1", "recall_at_k", "recall_k", "recall_total"]
                .map(|key| &report[key])
        )
    };
    assert_eq!(recall(2, &PredictOptions::new()), json!(["squad", 40.0, 60.0, 2, 5]));
    let dureader = PredictOptions::new().metric(Metric::DuReader);
    assert_eq!(recall(1, &dureader), json!(["dureader", 40.0, 40.0, 1, 5]));
}

#[test]
fn the_best_threshold_gives_the_score_that_was_reported_for_it() {
    let project = project();
    let score = |file: &PathBuf, threshold| {
        let answerer = answerer(&project, QaOptions::new().null_score_diff_threshold(threshold));
        lines(&answerer, file, &PredictOptions::new()).unwrap().1.unwrap()
    };
    let right: (_, &[_]) = ("oslo", &["oslo", "o", "os", "lo", "s", "l", "sl", "slo", "osl"]);
    // Equal questions have equal odds, so no threshold parts them. In the last file, it is best never to answer.
    for (questions, best) in [
        (&[right, ("zebra", &[]), ("zebra", &["dawn"]), right][..], 75.0),
        (&[right, ("oslo", &[])], 50.0),
        (&[("oslo", &[]), ("ferry", &[])], 100.0),
    ] {
        let file = labelled(&project, questions);
        let tuned = score(&file, -1000.0).best_f1().unwrap();
        assert_eq!((tuned.score, score(&file, tuned.threshold).f1()), (best, best));
    }
}

#[test]
fn a_folder_has_the_sources_and_resumes_only_the_same_search() {
    let project = project();
    let (file, dir) =
        (labelled(&project, &[("ferry", &["soup"]), ("zebra", &[])]), project.0.path().join("out"));
    let load = || answerer(&project, QaOptions::new().allow_no_answer(true)).show_hits(true);
    let predict = |answerer: IndexAnswerer, resume| {
        answerer.predict_to_folder(&file, &dir, &PredictOptions::new().resume(resume), |_, _| {})
    };
    let report = predict(load(), false).unwrap();
    let expected = load().answer("ferry").unwrap();
    let as_written = |value: String| serde_json::from_str::<Value>(&value).unwrap();
    let expected_json = as_written(serde_json::to_string(&expected).unwrap());
    assert_eq!(read(&dir, "metrics.json"), json!(report));
    assert_eq!(read(&dir, "predictions.json")["2"], "");
    assert_eq!(read(&dir, "null_odds.json")["1"], expected.null_odds());
    assert_eq!(read(&dir, HITS_FILE), json!({"1": expected_json["hits"], "2": []}));
    let mut n_best = read(&dir, "nbest_predictions.json")["1"].as_array().unwrap().clone();
    assert!(n_best.is_sorted_by(|a, b| a["probability"].as_f64() >= b["probability"].as_f64()));
    n_best.remove(n_best.iter().position(|entry| entry["text"] == "").unwrap());
    assert_eq!(json!(n_best), expected_json["n_best"]);

    assert_eq!(predict(load(), true).unwrap(), report);
    let refusal = |answerer| predict(answerer, true).unwrap_err().to_string();
    assert!(refusal(load().passages(1)).contains("passages was 5"));
    project.write("e.txt", "Another ferry.");
    project.build(&IndexOptions::new());
    assert!(refusal(load()).contains("index"));
    let onto_itself =
        load().predict_to_folder(dir.join(HITS_FILE), &dir, &PredictOptions::new(), |_, _| {});
    assert!(onto_itself.unwrap_err().to_string().contains("would replace the input"));
}
