//! The program of the new crate in `.ci/install`. It answers with a model, after training it if a file is named too.
//! A third argument names the engine to train on.

use std::error::Error;
use std::path::PathBuf;

use diptych::encoder::EncoderOptions;
use diptych::qa::{QaJob, QaOptions, QuestionAnswerer};
use diptych::trainer::TrainingOptions;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let mut model = arguments.next().ok_or("name a model")?;
    if let Some(questions) = arguments.next() {
        let mut job = QaJob::new(model, questions, "trained");
        if let Some(engine) = arguments.next() {
            let engine = engine.to_string_lossy().parse()?;
            job = job.options(QaOptions::new().encoder(EncoderOptions::new().engine(engine)));
        }
        model = job.training(TrainingOptions::new().max_steps(2)).run()?.model_dir().to_owned();
    }
    let prediction = QuestionAnswerer::load(model)?.answer("Where?", "At oslo.")?;
    println!("answer: {}", prediction.answer().ok_or("no answer")?.text());
    Ok(())
}
