//! The program of the new crate in `.ci/install`. It answers with a model, after training it if a file is named too.

use std::error::Error;
use std::path::PathBuf;

use diptych::qa::{QaJob, QuestionAnswerer};
use diptych::trainer::TrainingOptions;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let mut model = arguments.next().ok_or("name a model")?;
    if let Some(questions) = arguments.next() {
        let options = TrainingOptions::new().max_steps(2);
        let outcome = QaJob::new(model, questions, "trained").training(options).run()?;
        model = outcome.model_dir().to_owned();
    }
    let prediction = QuestionAnswerer::load(model)?.answer("Where?", "At oslo.")?;
    println!("answer: {}", prediction.answer().ok_or("no answer")?.text());
    Ok(())
}
