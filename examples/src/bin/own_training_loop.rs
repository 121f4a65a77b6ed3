//! Trains all but the embeddings, one step at a time, until the model gets a question right.
//!
//! `cargo run --release -p diptych-examples --bin own_training_loop MODEL TRAIN OUT`

use anyhow::bail;
use diptych::data::QaDataset;
use diptych::qa::{QaOptions, QaTrainer};
use diptych::trainer::{Schedule, TrainingOptions};

const STEPS: u64 = 200;

fn main() -> anyhow::Result<()> {
    let [model, train, out] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("usage: own_training_loop MODEL TRAIN OUT");
    };
    let options = QaOptions::new().max_seq_length(128);
    let mut model = QaTrainer::load(model, &options, &TrainingOptions::new().freeze_layers(0))?;
    let trainer = model.trainer();
    println!(
        "training {} of {} variables",
        trainer.trainable_variables().count(),
        trainer.variables().count()
    );

    let dataset = QaDataset::read(train)?;
    let (examples, probe) = (model.examples(&dataset)?, &dataset.examples()[0]);
    // It shares the weights, so it follows every step.
    let answerer = model.answerer()?;
    for (done, batch) in (0..).zip(examples.batches(4, Some(42), 0..STEPS)?) {
        let learning_rate = 1e-3 * Schedule::Linear.factor(done, STEPS / 10, STEPS);
        let report = model.trainer_mut().step(&batch?, learning_rate)?;
        let prediction = answerer.answer(probe.question(), probe.context())?;
        let answer = prediction.answer().map(|span| span.text());
        println!("step {}: loss {:.3}, answer {answer:?}", report.step, report.loss);
        if answer == probe.answers().first().map(|gold| gold.text()) {
            break;
        }
    }
    Ok(model.save(out)?)
}
