//! Published SentencePiece files against the `tokenizer.json` that was published with each.

use std::fs::File;
use std::io::BufReader;
use std::process::Command;

use diptych_preprocessor::Preprocessor;
use diptych_proptests::{data_file, load_preprocessor};
use flate2::read::GzDecoder;
use serde_json::Value;

/// The contexts and the questions of SQuAD 1.1 dev.
fn squad_texts() -> Vec<String> {
    let file = GzDecoder::new(File::open(data_file("squad/dev-v1.1.json.gz")).unwrap());
    let squad: Value = serde_json::from_reader(BufReader::new(file)).unwrap();
    let articles = squad["data"].as_array().unwrap();
    let paragraphs = articles.iter().flat_map(|article| article["paragraphs"].as_array().unwrap());
    let texts = paragraphs.flat_map(|paragraph| {
        let questions = paragraph["qas"].as_array().unwrap().iter().map(|qa| &qa["question"]);
        questions.chain([&paragraph["context"]])
    });
    texts.map(|text| text.as_str().unwrap().to_owned()).collect()
}

/// The preprocessor of a folder that has only these `files` of a `model`. Diptych itself would fetch `tokenizer.json`.
fn load_only(model: &str, files: &[&str]) -> Preprocessor {
    let folder = tempfile::tempdir().unwrap();
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--no-progress-meter", "--remote-name-all"]);
    curl.args(
        files.iter().map(|file| format!("https://huggingface.co/{model}/resolve/main/{file}")),
    );
    assert!(curl.current_dir(&folder).status().unwrap().success());
    load_preprocessor(folder.path())
}

fn assert_same_tokens_on_squad(model: &str, files: &[&str]) {
    let texts = squad_texts();
    assert_eq!(texts.len(), 2_067 + 10_570);
    let pair = [load_only(model, files), Preprocessor::load(model).unwrap()];
    assert_eq!(pair[0].special_tokens(), pair[1].special_tokens());
    let [found, expected] = pair.map(|preprocessor| preprocessor.tokenize(&texts).unwrap());
    for ((text, found), expected) in texts.iter().zip(&found).zip(&expected) {
        assert_eq!(found, expected, "{text}");
    }
    let tokens: usize = found.iter().map(|row| row.len()).sum();
    println!("{model}: {} texts and {tokens} tokens have the same ids and offsets", texts.len());
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA, curl, and a tokenizer from huggingface.co"]
fn alberts_sentencepiece_file_alone_gives_the_tokens_of_its_tokenizer_json() {
    assert_same_tokens_on_squad("albert/albert-base-v2", &["spiece.model"]);
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA, curl, and a tokenizer from huggingface.co"]
fn xlm_robertas_sentencepiece_file_gives_the_tokens_of_its_tokenizer_json() {
    assert_same_tokens_on_squad(
        "FacebookAI/xlm-roberta-base",
        &["config.json", "sentencepiece.bpe.model"],
    );
}
