//! Loads a model once in an async program, and uses it from several tasks.
//!
//! `cargo run --release -p diptych-examples --bin share_between_tasks [MODEL [ENGINE]]`
//!
//! An engine other than `native` needs its Cargo feature, as in `--features diptych/pjrt`.

use diptych::encoder::EncoderOptions;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let model = arguments.next().unwrap_or("sentence-transformers/all-MiniLM-L6-v2".into());
    let engine = arguments.next().unwrap_or("native".into()).parse()?;
    // Loading blocks, which does no harm before any other task has started.
    let embedder = EncoderOptions::new().engine(engine).load_embedder(model)?;

    let tasks = ["Snow fell.", "The ferry left at dawn."].map(|text| {
        let embedder = embedder.clone(); // Clones share the weights.
        (text, tokio::task::spawn_blocking(move || embedder.embed(&[text])))
    });
    for (text, task) in tasks {
        println!("{} values for {text:?}", task.await??.len());
    }
    Ok(())
}
