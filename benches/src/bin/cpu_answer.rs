//! Diptych's side of `benches/cpu/compare.py`.
//!
//! For each line on standard input it answers every question, from the text, and prints a JSON line.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use diptych::data::QaDataset;
use diptych::encoder::{EncoderOptions, Engine};
use diptych::qa::{Prediction, QaOptions};
use serde_json::{Value, json};

#[derive(Parser)]
struct Args {
    model: PathBuf,
    questions: PathBuf,
    threads: usize,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let encoder = EncoderOptions::new().engine(Engine::Native).threads(args.threads);
    let answerer = QaOptions::new().encoder(encoder).load(&args.model)?;
    let questions = QaDataset::read(args.questions.as_path())?;
    for request in std::io::stdin().lines() {
        request?;
        let start = Instant::now();
        let predictions: Vec<_> =
            answerer.predict(questions.examples())?.collect::<Result<_, _>>()?;
        let seconds = start.elapsed().as_secs_f64();
        let answers: Vec<_> = predictions.iter().map(best_span).collect();
        println!("{}", json!({ "seconds": seconds, "answers": answers }));
    }
    Ok(())
}

fn best_span(prediction: &Prediction) -> Value {
    json!(prediction.answer().map(|span| json!({
        "start": span.char_range().start,
        "end": span.char_range().end,
        "logits": [span.start_logit(), span.end_logit()],
    })))
}
