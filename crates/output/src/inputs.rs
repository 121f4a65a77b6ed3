//! Keeps an output from replacing an input.

use std::path::Path;

use same_file::Handle;

use crate::error::{Error, Result};
use crate::format::is_standard_stream;

/// Refuses an `output` that is one of `inputs` under any name, or holds the weights of a model's folder among them.
/// The input `-` is standard input, which the shell may have taken from a file.
pub fn refuse_to_replace(
    output: impl AsRef<Path>,
    inputs: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<()> {
    let output = output.as_ref();
    if is_standard_stream(output) || !output.is_file() {
        return Ok(());
    }
    match inputs.into_iter().find(|input| holds(input.as_ref(), output).unwrap_or(false)) {
        Some(input) => {
            Err(Error::WouldDestroyInput { output: output.into(), input: input.as_ref().into() })
        }
        None => Ok(()),
    }
}

fn holds(input: &Path, output: &Path) -> std::io::Result<bool> {
    if is_standard_stream(input) {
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
