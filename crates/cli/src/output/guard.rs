//! Keeps an output from replacing an input.

use std::path::Path;

use same_file::Handle;

use crate::failure::Usage;

/// Refuses an `output` that is one of `inputs` under any name, or is a file of an input folder, such as a model.
/// The input `-` is standard input, which the shell may have taken from a file.
pub fn refuse_to_replace<'a>(
    output: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Usage> {
    let Some(output) = output.filter(|output| output.is_file()) else { return Ok(()) };
    match inputs.into_iter().find(|input| holds(input, output).unwrap_or(false)) {
        None => Ok(()),
        Some(input) => Err(Usage(format!(
            "writing {} would destroy the input {}\nhelp: choose another name for the output",
            output.display(),
            input.display()
        ))),
    }
}

fn holds(input: &Path, output: &Path) -> std::io::Result<bool> {
    if input == Path::new("-") {
        Ok(Handle::stdin()? == Handle::from_path(output)?)
    } else if input.is_dir() {
        // Users may well keep results beside a model, so only its weights, which a result could resemble, count.
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let is_weights = name.ends_with(".safetensors")
            && (name.starts_with("weights.") || name.starts_with("model"));
        let folder = std::path::absolute(output)?.with_file_name(".").canonicalize()?;
        Ok(is_weights && folder.starts_with(input.canonicalize()?))
    } else {
        // Opening a named pipe to identify it would block, or steal its data.
        Ok(input.is_file() && same_file::is_same_file(input, output)?)
    }
}
