//! Faults in data and settings are named before anything is written.

use diptych_data::Columns;
use diptych_tasks::{ClassifyTask, MaskedLmTask, MatchTask, TagTask};
use diptych_trainer::Task;

use crate::support::Scratch;

#[track_caller]
fn assert_refused(scratch: &Scratch, task: impl Task, cause: &str) {
    let message =
        scratch.job("run", scratch.options()).task("task", task).run().unwrap_err().to_string();
    assert!(
        message.contains(cause) && message.contains("\nhelp: ") && !scratch.path("run").exists(),
        "{message}"
    );
}

#[test]
fn labels_and_columns() {
    let scratch = Scratch::new();
    let (topics, file) = (scratch.topics(), |content: &str| scratch.write("bad.tsv", content));
    let classify = || ClassifyTask::new(&topics);
    let several = file("text\tlabel\na\t1\nb\t2\nc\t1\nd\t8,20\n");
    assert_refused(&scratch, ClassifyTask::new(several), "`8,20` may be a score or two classes");
    assert_refused(
        &scratch,
        classify().dev(file("text\tlabel\na\tfox\nb\tcat\n")),
        "bad.tsv, line 3: the label \"cat\" is not one of dog",
    );
    assert_refused(
        &scratch,
        classify().test(file("text\tlabel\nb\tcat\n")),
        "bad.tsv, line 2: the label \"cat\"",
    );
    assert_refused(
        &scratch,
        classify().labels(["ferry", "fox"]),
        "topics.tsv, line 10: the label \"dog\"",
    );
    assert_refused(
        &scratch,
        classify().dev(file("text\na\n")),
        "bad.tsv, line 2: there is no `label`",
    );
    assert_refused(
        &scratch,
        classify().dev(file("text_a\ttext_b\tlabel\na\tb\tfox\n")),
        "this is a pair",
    );
    assert_refused(
        &scratch,
        classify().columns(Columns::new().label("topic")),
        "line 2: there is no `topic`",
    );
    assert_refused(&scratch, classify().positive_label("fox"), "exactly two labels");
    assert_refused(&scratch, classify().max_seq_length(513), "512");
    assert_refused(&scratch, MatchTask::new(&topics), "line 2: there is no `text_b`");
    assert_refused(
        &scratch,
        ClassifyTask::new(file("text\tlabel\na\t1\nb\t1.0\n")),
        "every record has the label",
    );
    assert_refused(
        &scratch,
        ClassifyTask::new(file("text\tlabel\na\t1.5\nb\t2\nc\tn/a\n")),
        "line 4: the label `n/a` is not a number",
    );
    assert_refused(&scratch, ClassifyTask::new(file("text\tlabel\n")), "holds no records");
    assert_refused(
        &scratch,
        MatchTask::new(file("text_a\ttext_b\ttext_b_neg\na\tb\tc\n")).margin(1.0),
        "margin is 1",
    );
}

#[test]
fn tags_and_masks() {
    let scratch = Scratch::new();
    let tag = || TagTask::new(scratch.places());
    assert_refused(
        &scratch,
        tag().dev(scratch.write("dev.conll", "a O\n\nb O\nc B-PER\n")),
        "dev.conll, line 4: the label \"B-PER\"",
    );
    assert_refused(&scratch, tag().crf_rate_factor(10.0), "with crf on");
    assert_refused(
        &scratch,
        TagTask::new(scratch.write("ids.jsonl", r#"{"tokens": ["a", "b"], "ner_tags": [0, 1]}"#)),
        "tags are numbers",
    );
    assert_refused(
        &scratch,
        MaskedLmTask::new(scratch.write("empty.txt", "\u{200b}\n")),
        "no token",
    );
    assert_refused(
        &scratch,
        MaskedLmTask::new(scratch.topics()).test(scratch.topics()),
        "line 2: the text has no [MASK]",
    );
}
