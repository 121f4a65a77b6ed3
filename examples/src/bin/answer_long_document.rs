//! Finds one fact in a document that is many times longer than the model's window.
//!
//! `cargo run --release -p diptych-examples --bin answer_long_document [MODEL]`

use diptych::qa::QaOptions;

fn main() -> anyhow::Result<()> {
    let model = std::env::args()
        .nth(1)
        .unwrap_or("distilbert/distilbert-base-cased-distilled-squad".into());
    let answerer = QaOptions::new().doc_overlap(64).n_best_size(3).load(model)?;

    let filler = "Snow fell on the old town, and the harbour was cold and quiet. ".repeat(60);
    let document = format!("{filler}The long bridge was built by the city in 1987. {filler}");
    let prediction = answerer.answer("When was the bridge built?", &document)?;

    println!("read {} windows", prediction.window_count());
    for span in prediction.n_best() {
        // An answer is always an exact slice of the document.
        println!(
            "{:.3}  {:?}  {}",
            span.probability(),
            span.byte_range(),
            &document[span.byte_range()]
        );
    }
    Ok(())
}
