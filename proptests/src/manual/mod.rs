//! What tests need to run the commands and code of the manual as they are written.

mod blocks;

use std::fs;
use std::path::Path;

pub use blocks::{Block, blocks};

use crate::{copy_dir, family_dir, repository_path};

/// A folder of one of these names is found before the model on huggingface.co.
const MODELS: [&str; 6] = [
    "deepset/roberta-base-squad2",
    "distilbert/distilbert-base-cased-distilled-squad",
    "google/bert_uncased_L-2_H-128_A-2",
    "google-bert/bert-base-chinese",
    "google-bert/bert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
];

const QUESTION_FILES: [&str; 12] = [
    "cmrc2018_dev.json",
    "cmrc2018_train.json",
    "crawled.jsonl",
    "data/dev.json",
    "data/train.json",
    "dev.json",
    "dev-v1.1.json",
    "dev-v2.0.json",
    "test.json",
    "train.json",
    "train-v1.1.json",
    "questions.jsonl",
];

const QUESTION: &str = r#"{"id": "ID", "question": "Where is the ferry of ID?", "context": "The ferry of ID is at oslo.", "answer": "oslo"}"#;
const LABELLED: &str = "text\tlabel\nthe ferry left\t1\nsnow fell\t0\n";
const PAIRS: &str = "text_a\ttext_b\tlabel\nthe ferry\ta ferry\t1\nthe ferry\tsnow\t0\n";
const DOCUMENT: &str = "# The ferry\n\nTickets are sold on board.\n";
const TEXTS: &str = "The ferry left at dawn.\nIt was early.\n";

const OTHER_FILES: [(&str, &str); 15] = [
    ("afqmc/train.tsv", PAIRS),
    ("dev.tsv", LABELLED),
    ("docs/ferry.md", DOCUMENT),
    ("faq.csv", "question,context,answer\nWhen did it leave?,It left at dawn.,at dawn\n"),
    ("news.txt", TEXTS),
    ("notes/ferry.md", DOCUMENT),
    ("pairs.tsv", PAIRS),
    ("queries.txt", TEXTS),
    ("reviews.csv", "text\nA charming journey.\n"),
    ("reviews.tsv", "sentence\tlabel\nA fine day.\tgood\nSnow again.\tbad\n"),
    ("sentences.txt", TEXTS),
    ("support.csv", "query,answer\nwhen,at dawn\nwhere,in oslo\nwho,the fox\nwhat,snow\n"),
    ("test.tsv", LABELLED),
    ("topics.csv", "text,labels\nthe ferry left,travel;water\nsnow fell,weather\n"),
    ("train.tsv", LABELLED),
];

/// Fills `folder` with a tiny model or a few made-up records under each name that the manual uses.
pub fn write_stand_ins(folder: &Path) {
    for name in MODELS {
        copy_dir(&repository_path("artifacts/v1"), &folder.join(name));
    }
    copy_dir(&family_dir("bert"), &folder.join("weights-only"));
    copy_dir(
        &repository_path("fixtures/checkpoints/tensorflow1"),
        &folder.join("uncased_L-12_H-768_A-12"),
    );
    for (part, name) in [("encoder", "bert_encoder"), ("preprocessor", "bert_preprocess")] {
        let archive = repository_path(&format!("fixtures/tf-hub/cased/{part}.tar.gz"));
        fs::copy(archive, folder.join(format!("{name}.tar.gz"))).unwrap();
    }
    let questions = QUESTION_FILES.map(|name| (name, QUESTION.replace("ID", name)));
    for (name, text) in
        questions.into_iter().chain(OTHER_FILES.map(|(name, text)| (name, text.into())))
    {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    // The tutorial's own files, and a classifier in place of the one that it trains.
    copy_dir(&repository_path("docs/tutorial"), folder);
    for part in ["preprocessor", "encoder", "heads/labels"] {
        copy_dir(
            &repository_path("artifacts/heads-v1").join(part),
            &folder.join("ticket-model").join(part),
        );
    }
}
