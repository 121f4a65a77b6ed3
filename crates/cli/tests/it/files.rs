//! Bad records, encodings and odd labels, in each command that reads a file.

use diptych_proptests::{copy_dir, repository_path};
use serde_json::{Value, json};

use crate::sandbox::{JOB, Sandbox};

const TRAIN: &str = "--model model --num-layers 1 --max-seq-length 16 --max-steps 0";

fn column(sandbox: &Sandbox, file: &str, name: &str) -> Value {
    let text = String::from_utf8(sandbox.read(file)).unwrap();
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].take()).collect()
}

#[test]
fn a_bad_record_stops_each_command_unless_it_is_skipped() {
    let sandbox = Sandbox::new();
    let record = |id| json!({"id": id, "text": "snow", "question": id, "context": "In Oslo.", "answer": "Oslo"});
    sandbox.write("a.jsonl", format!("{}\n{{\"id\": \n{}\n", record("a"), record("c")));
    for (command, lines) in [
        ("tokenize --model model", 2),
        ("preprocess --model model", 2),
        ("encode --model model", 2),
        ("predict --model model --out run", 1),
        ("evaluate --predictions run/predictions.json", 1),
        ("corpus build --out corpus.json", 1),
    ] {
        sandbox.run(command, &["--input=a.jsonl"]).fails(1, &["a.jsonl, line 2", "--skip-invalid"]);
        let run = sandbox.run(command, &["--input=a.jsonl", "--skip-invalid", "--quiet"]);
        for warning in ["skipped a.jsonl, line 2: invalid JSON", "skipped 1 of 3 records"] {
            assert!(run.stderr.contains(warning), "{run:?}");
        }
        assert_eq!(run.json().len(), lines, "{command}");
    }
    let job = format!("{JOB} --train a.jsonl --max-steps 0 --out qa");
    sandbox.train(&job).fails(1, &["a.jsonl, line 2"]);
    sandbox.train(&format!("{job} --skip-invalid")).succeeds();
    assert_eq!(sandbox.json("qa/data_report.json")["questions"], 2);
}

#[test]
fn an_encoding_is_named_for_any_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", b"Osl\xF8");
    let answer = "answer --model model --question Where? --context-file a.txt";
    sandbox.run(answer, &[]).fails(1, &["a.txt, line 1", "--encoding"]);
    assert!(sandbox.run(answer, &["--encoding=cp1252"]).succeeds().stdout.contains('ø'));
    sandbox.run(answer, &["--encoding=klingon"]).fails(2, &["klingon"]);
    let tokenized = sandbox.run("tokenize --model model --input a.txt --encoding latin1", &[]);
    assert_eq!(tokenized.json(), sandbox.run("tokenize --model model Oslø", &[]).json());
}

#[test]
fn a_job_file_says_how_to_read_for_all_its_tasks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "pairs.csv",
        b"text,text_b,label\na,b,\"0,5\"\na,c,n/a\nb,c,\ncaf\xE9,d,2\nd,e,1.5\n",
    );
    sandbox.write("tags.conll", "to O\nOslo B-LOC\n\nto O\nAda B-PER\n");
    sandbox.write("texts.jsonl", "{\"text\": \"the ferry\"}\n{}\n");
    let job = "encoding = 'windows-1252'\n\
        [tasks.scores]\ntask = 'match'\ntrain = 'pairs.csv'\ntest = 'pairs.csv'\n\
        [tasks.places]\ntask = 'tag'\ntrain = 'tags.conll'\nlabels = ['O', 'B-LOC']\n\
        [tasks.words]\ntask = 'mlm'\ntrain = 'texts.jsonl'\n";
    sandbox.write("job.toml", job);
    let train = "--config job.toml --model model --num-layers 1 --max-steps 0 --out run";
    sandbox.train(train).fails(1, &["pairs.csv, line 4", "no `label`"]);
    let run = sandbox.train(&format!("{train} --skip-invalid")).succeeds();
    for count in
        ["pairs.csv: skipped 2 of 5", "tags.conll: skipped 1 of 2", "texts.jsonl: skipped 1 of 2"]
    {
        assert!(run.stderr.contains(count), "{run:?}");
    }
    // The job's own record of itself reads them alike.
    sandbox.train("--config run/job.toml --out again").succeeds();
    assert_eq!(sandbox.json("again/data_report.json"), sandbox.json("run/data_report.json"));

    sandbox.write("texts.csv", "id,text\n1,snow\n2\n3,rain\n");
    let ranked = sandbox.run(
        "rank --model run/model --head scores --query a --input texts.csv --skip-invalid",
        &[],
    );
    let mut indices =
        Vec::from_iter(ranked.json().iter().map(|line| line["index"].as_u64().unwrap()));
    indices.sort_unstable();
    assert_eq!(indices, [0, 2]);
    sandbox
        .run(
            "predict --model run/model --head places --input texts.csv --skip-invalid --out found",
            &[],
        )
        .succeeds();
    assert_eq!(column(&sandbox, "found/predictions.jsonl", "index"), json!([0, 2]));
}

#[test]
fn label_names_stay_text() {
    let sandbox = Sandbox::new();
    let labels = ["../../escaped", "</text><script>alert(1)</script>", "\u{1b}[2J\u{9b}"];
    let lines = labels.map(|label| json!({"text": "snow", "label": label}).to_string());
    sandbox.write("a.jsonl", lines.join("\n"));
    let files = "--train a.jsonl --dev a.jsonl --test a.jsonl --out run";
    let run = sandbox.train(&format!("classify {TRAIN} {files} --max-steps 1")).succeeds();
    assert!(!(run.stdout + &run.stderr).contains(['\u{1b}', '\u{9b}']));
    let chart = String::from_utf8(sandbox.read("run/chart.svg")).unwrap();
    assert!(chart.contains("Dev scores") && !chart.contains("<script"));
    assert_eq!(sandbox.list("run/test"), ["metrics.json", "predictions.jsonl", "report.html"]);
    let found = &column(&sandbox, "run/test/predictions.jsonl", "probabilities")[0];
    assert!(labels.iter().all(|&label| found[label].is_number()), "{found}");
    sandbox
        .train(&format!("classify {TRAIN} --train a.jsonl --out other --head ../up"))
        .fails(1, &["name"]);
}

#[test]
fn parquet_is_read_and_damage_in_it_is_an_ordinary_error() {
    let sandbox = Sandbox::new();
    copy_dir(&repository_path("fixtures/parquet"), &sandbox.path("data"));
    let predict = |file| sandbox.run("predict --model model --out run --input", &[file]);
    assert_eq!(
        predict("data/questions.polars.parquet").json(),
        predict("data/questions.jsonl").json()
    );
    let tags = "tag --train data/tags.parquet --labels O,B-LOC --out tags";
    sandbox.train(&format!("{tags} {TRAIN}")).succeeds();
    assert_eq!(sandbox.json("tags/data_report.json")["words"], 3);

    // A column's offset becomes negative, which the decoder meets with a panic.
    let mut bytes = sandbox.read("data/texts.parquet");
    let offset = bytes.windows(2).position(|field| field == b"\x26\x08").unwrap();
    bytes[offset + 1] |= 1;
    sandbox.write("damaged.parquet", bytes);
    let run = sandbox.run("tokenize --model model --input damaged.parquet", &[]);
    assert!(run.fails(1, &["it is damaged"]).stderr.starts_with("error: damaged.parquet"));
}
