//! Indexes a folder of documents, and answers a question from them with the file and the line.
//! A second run reads only the files that have changed.
//!
//! `cargo run --release -p diptych-examples --bin answer_from_folder FOLDER INDEX QUESTION [MODEL]`

use anyhow::bail;
use diptych::qa::QuestionAnswerer;
use diptych::search::{DEFAULT_READER, IndexAnswerer, IndexOptions, Searcher};

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (folder, index, question, model) = match &arguments[..] {
        [folder, index, question] => (folder, index, question, DEFAULT_READER),
        [folder, index, question, model] => (folder, index, question, model.as_str()),
        _ => bail!("give a folder of documents, a folder for their index, and a question"),
    };

    IndexOptions::new().build([folder], index)?;
    let searcher = Searcher::open(index)?;
    println!("{} passages in {} files", searcher.passage_count(), searcher.file_count());

    let answerer = IndexAnswerer::new(searcher, QuestionAnswerer::load(model)?)?;
    match answerer.answer(question)?.answer() {
        Some(answer) => println!("{}:{}: {:?}", answer.source(), answer.line(), answer.text()),
        None => println!("the documents have no answer"),
    }
    Ok(())
}
