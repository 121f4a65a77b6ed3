//! Standard output, which holds results and nothing else.

use std::io::IsTerminal;

use anyhow::Result;
use diptych::output::{OutputFile, escape_control_characters, score_table};
use serde::Serialize;

/// Prints text for people, and ends the line.
pub fn line(text: &str) -> Result<()> {
    verbatim(&format!("{}\n", escape_control_characters(text)))
}

/// Prints text that is already safe for a terminal, and may hold colour codes.
pub fn verbatim(text: &str) -> Result<()> {
    Ok(OutputFile::stdout().write_with(|writer| writer.write_all(text.as_bytes()))?)
}

/// Prints scores: as tables on a terminal, and as a line of JSON for a program.
pub fn scores(scores: impl Serialize) -> Result<()> {
    if std::io::stdout().is_terminal() {
        verbatim(&score_table(&scores))
    } else {
        json_lines([scores])
    }
}

pub fn json_lines(values: impl IntoIterator<Item: Serialize>) -> Result<()> {
    Ok(OutputFile::stdout().write_json_lines(values)?)
}
