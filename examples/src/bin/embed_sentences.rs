//! Embeds sentences and prints how alike each two are.
//!
//! `cargo run --release -p diptych-examples --bin embed_sentences [MODEL]`

use diptych::encoder::Embedder;

const SENTENCES: [&str; 3] =
    ["The ferry left at dawn.", "The boat sailed early in the morning.", "The soup is cold."];

fn main() -> anyhow::Result<()> {
    let model = std::env::args().nth(1).unwrap_or("sentence-transformers/all-MiniLM-L6-v2".into());
    let embeddings = Embedder::load(model)?.embed(&SENTENCES)?; // [sentences, width]

    let products = embeddings.dot(&embeddings.t());
    for (a, b) in [(0, 1), (0, 2), (1, 2)] {
        let cosine = products[[a, b]] / (products[[a, a]] * products[[b, b]]).sqrt();
        println!("{cosine:.3}  {} | {}", SENTENCES[a], SENTENCES[b]);
    }
    Ok(())
}
