//! The program of the new crate in `.ci/small`. It embeds a text, and with the feature `diptych-qa` answers too.

use std::error::Error;

use diptych_encoder::Embedder;

fn main() -> Result<(), Box<dyn Error>> {
    let model = std::env::args().nth(1).ok_or("name a model")?;
    println!("width: {}", Embedder::load(&model)?.embed(&["Snow fell."])?.ncols());

    let refusal =
        Embedder::load("google-bert/bert-base-uncased").err().ok_or("it was downloaded")?;
    println!("remedy: {}", refusal.remedy().ok_or("the error has no remedy")?);

    #[cfg(feature = "diptych-qa")]
    {
        let prediction =
            diptych_qa::QuestionAnswerer::load(&model)?.answer("Where?", "At oslo.")?;
        println!("answer: {}", prediction.answer().ok_or("no answer")?.text());
    }
    Ok(())
}
