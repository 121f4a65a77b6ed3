//! The flags for reading any file.

use std::path::Path;

use clap::Args;
use diptych::data::{Encoding, Error, Input, ReadOptions, TextFormat};

use super::{given, set};
use crate::failure::Usage;

const HEADING: &str = "Reading files";

/// The values of `--input-format`.
pub const FORMATS: [(&str, TextFormat); 4] = [
    ("lines", TextFormat::Lines),
    ("json", TextFormat::Json),
    ("table", TextFormat::Table),
    ("conll", TextFormat::Conll),
];

#[derive(Args, Clone, Copy)]
pub struct EncodingArg {
    /// The character encoding of input files that are not UTF-8, such as gb18030 or windows-1252 [default: detected]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    encoding: Option<Encoding>,
}

#[derive(Args, Clone, Copy)]
pub struct ReadArgs {
    #[command(flatten)]
    pub encoding: EncodingArg,
    /// Skip invalid records with a warning, instead of stopping at the first one
    #[arg(long, value_name = "BOOL", help_heading = HEADING, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_invalid: Option<bool>,
}

impl EncodingArg {
    pub fn given(self) -> impl Iterator<Item = &'static str> {
        given!(self: encoding)
    }

    /// A file that is not a list of records, and so has none to skip.
    pub fn input(self, file: &Path) -> Input {
        ReadArgs { encoding: self, skip_invalid: None }.input(file)
    }
}

impl ReadArgs {
    pub fn input(self, file: impl AsRef<Path>) -> Input {
        Input::new(file).options(&self.options())
    }

    pub fn options(self) -> ReadOptions {
        let options = set(ReadOptions::new(), self.encoding.encoding, ReadOptions::encoding);
        set(options, self.skip_invalid, ReadOptions::skip_invalid)
    }
}

/// Reports a mistyped path, so that no model is downloaded in vain.
pub fn check_exists(file: &Path) -> Result<(), Error> {
    if file != Path::new("-") && !file.exists() {
        Input::new(file).read_to_string()?;
    }
    Ok(())
}

/// Refuses `files` of which more than one is `-`, since standard input can be read only once.
pub fn check_standard_input(files: impl IntoIterator<Item: AsRef<Path>>) -> Result<(), Usage> {
    match files.into_iter().filter(|file| file.as_ref() == "-").count() {
        0 | 1 => Ok(()),
        _ => Err(Usage("only one file can come from standard input\nhelp: name the others".into())),
    }
}
