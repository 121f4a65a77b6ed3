//! Fine-tunes a model to answer questions, as `diptych train qa` does. Run it again to resume.
//!
//! `cargo run --release -p diptych-examples --bin fine_tune MODEL TRAIN DEV OUT`

use anyhow::bail;
use diptych::qa::{QaJob, QaOptions, QuestionAnswerer};
use diptych::trainer::TrainingOptions;

fn main() -> anyhow::Result<()> {
    let [model, train, dev, out] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("usage: fine_tune MODEL TRAIN DEV OUT");
    };
    let outcome = QaJob::new(model, train, out)
        .dev(dev)
        .options(QaOptions::new().max_seq_length(256))
        .training(
            TrainingOptions::new().epochs(2.0).batch_size(24).learning_rate(3e-4).resume(true),
        )
        .run_with_progress(|progress| {
            if let (Some(loss), None) = (progress.loss, progress.predicting) {
                println!("step {} of {}: loss {loss:.3}", progress.step, progress.total_steps);
            }
        })?;
    println!(
        "dev F1 {:.1} at step {}",
        outcome.dev_score("f1").unwrap_or_default(),
        outcome.model_step()
    );

    let prediction = QuestionAnswerer::load(outcome.model_dir())?
        .answer("Where is the ferry?", "The ferry is at Oslo.")?;
    println!("answer: {}", prediction.answer().map_or("none", |span| span.text()));
    Ok(())
}
