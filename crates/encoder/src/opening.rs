//! The first stage of loading a whole model.

use diptych_hub::ModelFolder;
use diptych_preprocessor::Preprocessor;

use crate::Error;

/// The model's preprocessor. Building it takes one thread, so the encoder's files are verified meanwhile.
pub fn open_preprocessor_and_encoder(model: &ModelFolder) -> Result<Preprocessor, Error> {
    let part = model.preprocessor()?;
    std::thread::scope(|scope| {
        let building = scope.spawn(|| Preprocessor::from_part(part));
        // The folder keeps the opened part.
        let encoder = model.encoder();
        let preprocessor =
            building.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        encoder?;
        Ok(preprocessor)
    })
}
