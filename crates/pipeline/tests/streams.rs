//! Streams against the preprocessor's own calls, and their conduct.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use diptych_data::Input;
use diptych_pipeline::{Batch, Batches, Error, Pipeline};
use diptych_proptests::{FAMILIES, family_preprocessor};
use diptych_qa::QaOptions;

fn file(name: &str, content: impl Into<String>) -> Input {
    Input::reader(name, Cursor::new(content.into()))
}

fn pipeline(seq_length: usize) -> Pipeline {
    Pipeline::new(family_preprocessor("bert").with_seq_length(seq_length).unwrap())
}

fn only(batches: Result<Batches, Error>) -> Batch {
    let mut batches = batches.unwrap().collect::<Result<Vec<_>, _>>().unwrap();
    assert_eq!(batches.len(), 1);
    batches.remove(0)
}

fn ints(batch: &Batch, name: &str) -> Vec<i32> {
    batch.ints(name).unwrap().iter().copied().collect()
}

#[test]
fn batches_are_the_preprocessors_in_order_on_any_number_of_threads() {
    // A long text ends its chunk early, so that chunks and batches do not line up.
    let text = |number: usize| {
        format!("door {number} ") + &"snow ".repeat(if number == 9 { 30_000 } else { number % 13 })
    };
    let texts = Vec::from_iter((0..150).map(text));
    for (family, threads) in FAMILIES.into_iter().zip(1..) {
        let preprocessor = family_preprocessor(family).with_seq_length(16).unwrap();
        let pipeline = Pipeline::new(preprocessor.clone())
            .batch_size(7)
            .threads(threads)
            .prefetch(threads % 3);
        let batches = Vec::from_iter(pipeline.strings(texts.clone()).unwrap().map(Result::unwrap));
        assert_eq!(batches.len(), 22);
        for (index, (batch, texts)) in batches.iter().zip(texts.chunks(7)).enumerate() {
            assert_eq!(
                (batch.inputs(), batch.first_row()),
                (&preprocessor.preprocess(texts).unwrap(), 7 * index)
            );
        }
    }
}

fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn an_endless_input_is_read_a_little_ahead_and_let_go_on_drop() {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    let texts = std::iter::repeat_with(move || counter.fetch_add(1, SeqCst).to_string());
    let mut batches = pipeline(8).batch_size(10).threads(2).prefetch(4).strings(texts).unwrap();
    wait_until(|| count.load(SeqCst) >= 40);
    assert_eq!(batches.by_ref().take(100).map(|batch| batch.unwrap().len()).sum::<usize>(), 1000);
    drop(batches);
    wait_until(|| Arc::strong_count(&count) == 1);
    // Four wait, each worker has one in hand and one queued, and the reader has one in hand.
    assert!(count.load(SeqCst) <= 1000 + 10 * (4 + 2 * 2 + 1), "{count:?}");
}

#[test]
fn every_row_before_an_error_is_given_and_none_after() {
    let good = "{\"text\": \"snow\", \"label\": 1}\n".repeat(25);
    for bad in
        ["{\"text\": 7 7}", "{\"text\": \"snow\", \"label\": \"maybe\"}", "{\"text\": \"snow\"}"]
    {
        let batches = pipeline(8)
            .batch_size(10)
            .classes(file("a.jsonl", format!("{good}{bad}\n{good}")))
            .unwrap();
        let mut results = Vec::from_iter(batches.map(|batch| batch.map(|batch| batch.len())));
        let message = results.pop().unwrap().unwrap_err().to_string();
        assert!(
            message.starts_with("a.jsonl") && message.contains("26") && message.contains("help: "),
            "{message}"
        );
        assert_eq!(Vec::from_iter(results.into_iter().map(Result::unwrap)), [10, 10, 5]);
    }
}

#[test]
fn labels_are_numbers_or_the_callers_names() {
    let named = only(
        pipeline(8)
            .labels(["no", "yes"])
            .classes(file("a.csv", "text,label\nsnow,YES\nrain,no\nfog,1\n")),
    );
    assert_eq!(
        (ints(&named, "label_ids"), ints(&named, "record_index")),
        (vec![1, 0, 1], vec![0, 1, 2])
    );
    assert!(named.floats("label_ids").unwrap_err().to_string().contains("label_ids (integers)"));

    let pairs = "sentence1;sentence2;score\nsnow;rain;2,5\nfog;fog;-1\n";
    let scored = only(pipeline(8).scores(file("a.csv", pairs)));
    assert_eq!(scored.floats("label_ids").unwrap().as_slice().unwrap(), [2.5, -1.0]);
    assert!(scored.inputs().input_type_ids().sum() > 0);
    let refusal = pipeline(8).classes(file("a.csv", pairs)).unwrap().next().unwrap().unwrap_err();
    assert!(refusal.to_string().contains("`2,5` is not a class number"), "{refusal}");
}

#[test]
fn a_tag_sits_on_its_words_first_token_and_a_long_text_goes_on() {
    let conll = "the O\nferrys B\nleft O\nat O\ndawn B\n\nsnow B\n";
    let batch = only(pipeline(6).labels(["O", "B"]).tags(file("a.conll", conll)));
    let expected = [[-1, 0, 1, -1, 0, -1], [-1, 0, 1, -1, -1, -1], [-1, 1, -1, -1, -1, -1]];
    assert_eq!(
        (ints(&batch, "label_ids"), ints(&batch, "record_index")),
        (expected.concat(), vec![0, 0, 1])
    );
    assert!(matches!(
        pipeline(2).tags(file("a.conll", conll)),
        Err(Error::NoRoom { least: 3, .. })
    ));
}

#[test]
fn windows_point_at_the_answer_and_into_the_context() {
    let context = "熊猫 snow fell early . it was cold . the ferry left at dawn . it was early .";
    let record = |id, answer| {
        format!(
            r#"{{"id": "{id}", "question": "who ?", "context": "{context}", "answer": "{answer}"}}"#
        )
    };
    let records = [record("lost", "penguin"), record("kept", "ferry left")].join("\n");
    let (options, preprocessor) =
        (QaOptions::new().max_seq_length(13).doc_stride(4), family_preprocessor("bert"));
    let spell = |ids: &[i32]| {
        Vec::from_iter(ids.iter().map(|&id| preprocessor.id_to_token(id).unwrap())).join(" ")
    };

    let labelled = only(pipeline(8).labelled_windows(file("a.jsonl", &records), &options));
    assert!(labelled.texts("id").unwrap().iter().all(|id| id == "kept"));
    let spans =
        ints(&labelled, "start_positions").into_iter().zip(ints(&labelled, "end_positions"));
    let rows = labelled.inputs().input_word_ids().outer_iter().zip(spans);
    let answers = Vec::from_iter(
        rows.map(|(row, (start, end))| spell(&row.to_vec()[start as usize..=end as usize])),
    );
    // The answer is tokens 11 and 12, and windows of 8 start at 0, 4, 8 and 12.
    assert_eq!(answers, ["[CLS]", "[CLS]", "ferry left", "[CLS]"]);

    let plain = only(pipeline(8).windows(file("a.jsonl", &records), &options));
    assert_eq!(ints(&plain, "record_index"), [0, 0, 0, 0, 1, 1, 1, 1]);
    let (characters, mut covered) =
        (Vec::from_iter(context.chars()), vec![false; context.chars().count()]);
    let places = ints(&plain, "token_starts").into_iter().zip(ints(&plain, "token_ends"));
    for (&id, (start, end)) in
        plain.inputs().input_word_ids().iter().zip(places).filter(|(_, (start, _))| *start >= 0)
    {
        assert_eq!(String::from_iter(&characters[start as usize..end as usize]), spell(&[id]));
        covered[start as usize..end as usize].fill(true);
    }
    assert!(
        characters
            .iter()
            .zip(covered)
            .all(|(&character, is_covered)| is_covered == (character != ' '))
    );

    let mut nothing =
        pipeline(8).labelled_windows(file("a.jsonl", record("lost", "penguin")), &options).unwrap();
    assert!(matches!(nothing.next(), Some(Err(Error::NothingLeft { .. }))));
}

#[test]
fn questions_stream_from_an_endless_file_and_are_numbered_on() {
    struct Endless(usize);
    impl io::Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let line = b"{\"question\": \"who ?\", \"context\": \"snow fell\"}\n";
            buffer.iter_mut().zip(self.0..).for_each(|(byte, at)| *byte = line[at % line.len()]);
            self.0 += buffer.len();
            Ok(buffer.len())
        }
    }
    let mut batches = pipeline(8)
        .batch_size(2)
        .windows(Input::reader("a.jsonl", Endless(0)), &QaOptions::new())
        .unwrap();
    assert_eq!(batches.nth(50).unwrap().unwrap().texts("id").unwrap(), ["101", "102"]);
}

#[test]
fn a_setting_of_zero_is_refused_and_an_empty_input_has_no_batches() {
    for zero in [pipeline(8).batch_size(0), pipeline(8).threads(0)] {
        assert!(matches!(zero.strings(["snow"]), Err(Error::ZeroSetting { .. })));
    }
    assert_eq!(pipeline(8).texts(Input::reader("a.txt", io::empty())).unwrap().count(), 0);
}
