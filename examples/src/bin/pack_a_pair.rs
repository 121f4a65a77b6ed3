//! Tokenizes two texts, shortens the first between words, and packs and encodes them as one row.
//!
//! `cargo run --release -p diptych-examples --bin pack_a_pair [MODEL]`

use diptych::encoder::Encoder;
use diptych::preprocessor::Preprocessor;

fn main() -> anyhow::Result<()> {
    let model = std::env::args().nth(1).unwrap_or("google/bert_uncased_L-2_H-128_A-2".into());
    let preprocessor = Preprocessor::load(&model)?;

    let mut premises =
        preprocessor.tokenize(&["The ferry left at dawn, and the harbour was still cold."])?;
    let hypotheses = preprocessor.tokenize(&["It was early."])?;
    premises[0].truncate_to_whole_words(5);
    let inputs = preprocessor.bert_pack_inputs(&[premises, hypotheses], 14)?;

    let tokens: Vec<_> =
        inputs.input_word_ids().iter().filter_map(|&id| preprocessor.id_to_token(id)).collect();
    println!("tokens          {}", tokens.join(" "));
    println!("input_word_ids  {}", inputs.input_word_ids().row(0));
    println!("input_mask      {}", inputs.input_mask().row(0));
    println!("input_type_ids  {}", inputs.input_type_ids().row(0));

    let outputs = Encoder::load(&model)?.encode(&inputs)?;
    println!("sequence_output {:?}", outputs.sequence_output()?.shape());
    Ok(())
}
