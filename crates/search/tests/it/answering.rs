//! Answers from an index: their places, their ranking, and "no answer".

use std::cell::RefCell;
use std::fs;

use diptych_proptests::{TinyModel, repository_path};
use diptych_qa::{QaOptions, QuestionAnswerer, Settings};
use diptych_search::{
    IndexAnswerer, IndexOptions, IndexPrediction, PlannedReading, Searcher, Staleness,
};
use serde_json::json;

use crate::support::{Project, tiny_model};

pub fn indexed(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    project.build(&IndexOptions::new());
    project
}

pub fn answerer(project: &Project, options: QaOptions) -> IndexAnswerer {
    let reader = options.load(tiny_model()).unwrap();
    IndexAnswerer::new(Searcher::open(project.index()).unwrap(), reader).unwrap()
}

/// The prediction from made-up logits: -20, but `null` for "no answer", and its own for each `favoured` text.
fn forced(
    project: &Project,
    question: &str,
    settings: Settings,
    null: f32,
    favoured: &[(&str, f32)],
) -> IndexPrediction {
    let reader = QuestionAnswerer::load(tiny_model()).unwrap();
    let planned =
        PlannedReading::new(&reader, question, project.search(question), &settings).unwrap();
    let logits = Vec::from_iter(planned.rows().unwrap().iter().map(|row| {
        let mut logits = vec![[-20.0; 2]; row.word_ids.len()];
        logits[0] = [null; 2];
        for &(text, logit) in favoured {
            let tokens = reader.model().preprocessor().tokenize(&[text]).unwrap();
            let ids = tokens[0].ids();
            for at in (row.passage_start..row.word_ids.len())
                .filter(|&at| row.word_ids[at..].starts_with(ids))
            {
                (logits[at][0], logits[at + ids.len() - 1][1]) = (logit, logit);
            }
        }
        logits.concat()
    }));
    planned.decode(logits.iter().map(Vec::as_slice)).unwrap()
}

fn file_name(source: &str) -> &str {
    source.rsplit('/').next().unwrap()
}

#[test]
fn every_span_is_the_slice_of_its_source_that_it_names() {
    let project = indexed(&[
        ("crlf.txt", "Café news.\r\n\r\nThe ferry   leaves\r\nat dawn. We slept.\r\n"),
        ("wrapped.md", "# 渡轮\n\nferry 药店在\n邮局对面。\n"),
        ("page.html", "<h1>Bergen</h1>\n<p>The <b>ferry</b> is\n<i>blue</i> today.</p>"),
    ]);
    let answerer = answerer(&project, QaOptions::new().n_best_size(500).use_title(true));
    let prediction = answerer.answer("ferry").unwrap();
    assert_eq!(prediction.hits().len(), 3);
    let (mut across_markup, mut across_lines) = (0, 0);
    for span in prediction.n_best() {
        let source = fs::read_to_string(span.source()).unwrap();
        let slice = &source[span.byte_range()];
        let bare = ["<b>", "</b>", "<i>", "</i>"]
            .iter()
            .fold(slice.to_owned(), |it, tag| it.replace(tag, ""));
        assert_eq!(span.text(), bare);
        let chars = span.char_range();
        assert_eq!(source.chars().take(chars.end).skip(chars.start).collect::<String>(), slice);
        assert_eq!(span.line(), 1 + source[..span.byte_range().start].matches('\n').count());
        assert_eq!(span.sentence().answer(), span.text());
        assert_eq!(prediction.hits()[span.hit_index()].source(), span.source());
        across_markup += usize::from(bare != slice);
        across_lines += usize::from(slice.contains("\r\n") || slice.contains("在\n邮"));
    }
    assert!(across_markup > 0 && across_lines > 1);
    assert!(prediction.n_best().is_sorted_by(|a, b| a.score() >= b.score()));
    let total: f64 = prediction.n_best().iter().map(|span| span.probability()).sum();
    assert!((total - 1.0).abs() < 1e-9);
}

#[test]
fn the_stages_and_batches_give_what_one_question_does() {
    let project = indexed(&[
        (
            "a.md",
            "# Oslo\n\nThe ferry leaves at dawn, and the train leaves at noon from the old town.\n",
        ),
        ("b.md", "# Bergen\n\nThe ferry is blue.\n"),
    ]);
    let options = QaOptions::new().use_title(true).max_seq_length(24).allow_no_answer(true);
    let answerer = answerer(&project, options);
    let questions = ["ferry", "zebra", "train"];
    for (question, batched) in questions.iter().zip(answerer.answer_many(&questions).unwrap()) {
        assert_eq!(answerer.answer(question).unwrap(), batched);
        let (reader, hits) = (answerer.reader(), batched.hits().to_vec());
        let planned = PlannedReading::new(reader, question, hits, &Settings::default()).unwrap();
        let logits = Vec::from_iter(planned.rows().unwrap().iter().map(|row| {
            reader.model().run_rows(&[(&row.word_ids, &row.type_ids)]).unwrap().remove(0).values
        }));
        assert_eq!(planned.decode(logits.iter().map(Vec::as_slice)).unwrap(), batched);
    }
    let untitled =
        self::answerer(&project, QaOptions::new().max_seq_length(24).allow_no_answer(true));
    assert_ne!(untitled.answer("ferry").unwrap(), answerer.answer("ferry").unwrap());
}

#[test]
fn the_retriever_breaks_the_readers_ties_and_the_reader_can_overrule_it() {
    let project = indexed(&[
        ("near.txt", "The ferry to the island leaves at dawn."),
        ("far.txt", "The ferry has soup."),
    ]);
    let best = |soup| {
        let favoured = [("dawn", 1.0), ("soup", soup)];
        let prediction = forced(&project, "island ferry", Settings::default(), 0.0, &favoured);
        prediction.answer().unwrap().text().to_owned()
    };
    assert_eq!([best(1.5), best(50.0)], ["dawn", "soup"]);
}

#[test]
fn equal_answers_are_merged_and_a_heading_is_none() {
    let project = indexed(&[
        ("a.md", "# Timetable\n\nIt snowed. The island ferry leaves at dawn.\n"),
        ("b.jsonl", r#"{"id": "r7", "title": "Boats", "text": "Dawn is when the ferry leaves."}"#),
    ]);
    project.write("a.md", "changed");
    let settings = Settings { use_title: Some(true), n_best_size: Some(1), ..Settings::default() };
    let favoured = [("dawn", 5.0), ("Dawn", 5.0), ("Timetable", 6.0)];
    let prediction = forced(&project, "island ferry", settings, 0.0, &favoured);
    let [span] = prediction.n_best() else { panic!("{prediction:?}") };
    assert_eq!((file_name(span.source()), span.staleness()), ("a.md", Some(Staleness::Changed)));
    let other = span.also_in()[0].source();
    assert_eq!(file_name(other), "b.jsonl");
    let expected = json!({
        "text": "dawn", "source": span.source(), "line": 3, "start": 51, "end": 55, "stale": "changed",
        "score": span.score(), "probability": 1.0, "start_logit": 5.0, "end_logit": 5.0,
        "sentence": {"text": "The island ferry leaves at dawn.", "start": 27, "end": 31},
        "heading": "Timetable",
        "also_in": [{"source": other, "line": 1, "start": 0, "end": 4, "record_index": 0, "id": "r7"}],
    });
    assert_eq!(json!(prediction), json!({"answer": expected, "n_best": [expected]}));
    assert_eq!(json!(prediction.clone().show_hits(true))["hits"], json!(prediction.hits()));
}

#[test]
fn there_is_no_answer_when_the_reader_abstains_or_nothing_is_found() {
    let project = indexed(&[("a.txt", "The ferry leaves at dawn.")]);
    let allowed = Settings { allow_no_answer: Some(true), ..Settings::default() };
    let ask =
        |question, settings, null| forced(&project, question, settings, null, &[("dawn", 0.0)]);
    assert!(ask("ferry", allowed, -10.0).answer().is_some());
    assert!(ask("ferry", Settings::default(), 10.0).answer().is_some());
    let abstained = ask("ferry", allowed, 10.0);
    assert_eq!((abstained.answer(), abstained.n_best()[0].text()), (None, "dawn"));
    let spans: f64 = abstained.n_best().iter().map(|span| span.probability()).sum();
    let none = abstained.no_answer_probability().unwrap();
    assert!(none > 0.99 && (none + spans - 1.0).abs() < 1e-9);

    assert_eq!(
        json!(ask("zebra", Settings::default(), 0.0)),
        json!({"answer": null, "n_best": []})
    );
    assert_eq!(ask("zebra", allowed, 0.0).no_answer_probability(), Some(1.0));
}

#[test]
fn no_answer_is_allowed_by_default_only_if_the_reader_can_abstain() {
    let project = indexed(&[("a.txt", "The ferry leaves at dawn.")]);
    let allows = |model, options: QaOptions| {
        let reader = options.load(repository_path(model)).unwrap();
        let answerer =
            IndexAnswerer::new(Searcher::open(project.index()).unwrap(), reader).unwrap();
        let is_weighed = answerer.answer("ferry").unwrap().no_answer_probability().is_some();
        assert_eq!(is_weighed, answerer.allows_no_answer());
        is_weighed
    };
    assert!(allows("artifacts/heads-v1", QaOptions::new()));
    assert!(!allows("artifacts/heads-v1", QaOptions::new().allow_no_answer(false)));
    assert!(!allows("artifacts/v1", QaOptions::new()));
    assert!(allows("artifacts/v1", QaOptions::new().null_score_diff_threshold(1.0)));
}

#[test]
#[ignore = "needs deepset/roberta-base-squad2"]
fn the_default_reader_answers_what_the_documents_say_and_nothing_else() {
    let project = indexed(&[
        (
            "ferry.md",
            "# Ferry\n\nThe ferry to Bergen leaves at\nhalf past six. Tickets are sold on board.\n",
        ),
        ("museum.md", "# Museum\n\nThe museum in Bergen opens at ten.\n"),
    ]);
    let ask = |options: QaOptions, question| {
        let reader = options.load(diptych_search::DEFAULT_READER).unwrap();
        let answerer =
            IndexAnswerer::new(Searcher::open(project.index()).unwrap(), reader).unwrap();
        answerer.answer(question).unwrap().answer().map(|span| span.text().to_owned())
    };
    assert_eq!(ask(QaOptions::new(), "When does the ferry leave?").unwrap(), "half past six");
    assert_eq!(ask(QaOptions::new(), "Who founded Bergen?"), None);
    assert!(ask(QaOptions::new().allow_no_answer(false), "Who founded Bergen?").is_some());
}

#[test]
fn bad_questions_and_counts_are_refused() {
    let project = indexed(&[("a.txt", "The ferry leaves at dawn.")]);
    let refusal = |passages, question: &str| {
        answerer(&project, QaOptions::new())
            .passages(passages)
            .answer(question)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(5, " ").contains("question is empty"));
    assert!(refusal(5, &"a ".repeat(10_000)).contains("20000 bytes"));
    assert!(refusal(0, "ferry").contains("1 to 1000"));
}

thread_local!(static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

/// Keeps each test's warnings on its own thread.
struct Listener;

impl log::Log for Listener {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

#[test]
fn a_fault_of_the_questions_is_reported_once_however_many_passages_are_read() {
    log::set_logger(&Listener).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let project = indexed(&[
        ("a.txt", "药店在邮局对面。The ferry."),
        ("b.txt", "药店在对面。A ferry."),
        ("c.jsonl", r#"{"title": "Soup", "text": ""}"#),
    ]);
    let warnings = |family, options: QaOptions, questions: &[&str]| {
        let reader = options.load(TinyModel::import(family)).unwrap();
        let answerer =
            IndexAnswerer::new(Searcher::open(project.index()).unwrap(), reader).unwrap();
        WARNINGS.take();
        answerer.answer_many(questions).unwrap();
        WARNINGS.take()
    };
    let chinese = ["药店在哪里？", "邮局在哪里？"];
    let found = warnings("roberta", QaOptions::new(), &chinese);
    assert!(matches!(&found[..], [only] if only.contains("not made for Chinese")), "{found:?}");
    assert_eq!(warnings("bert", QaOptions::new(), &chinese[..1]), [""; 0]);
    assert_eq!(warnings("roberta", QaOptions::new(), &["Is the ferry near the 药店?"]), [""; 0]);
    assert_eq!(warnings("bert", QaOptions::new(), &["soup"]), [""; 0]);
    let found = warnings("bert", QaOptions::new().max_query_length(1), &["the ferry"]);
    assert!(matches!(&found[..], [only] if only.contains("was cut")), "{found:?}");
}
