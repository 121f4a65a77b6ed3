//! The flags for reading any file.

use std::path::Path;

use clap::Args;
use diptych::data::{Encoding, Input, ReadOptions};

use crate::options::set;

const HEADING: &str = "Reading files";

#[derive(Args, Clone, Copy)]
pub struct EncodingArg {
    /// Of files that are not UTF-8, such as gb18030 or windows-1252 [default: as the file shows]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    encoding: Option<Encoding>,
}

#[derive(Args, Clone, Copy)]
pub struct ReadArgs {
    #[command(flatten)]
    pub encoding: EncodingArg,
    /// Leave out bad records, each with a warning, and count them
    #[arg(long, value_name = "BOOL", help_heading = HEADING, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    skip_invalid: Option<bool>,
}

impl EncodingArg {
    /// The whole text of a file that is not a list of records.
    pub fn read(self, file: &Path) -> Result<String, diptych::data::Error> {
        ReadArgs { encoding: self, skip_invalid: None }.input(file).read_to_string()
    }
}

impl ReadArgs {
    /// These flags, with what they leave unsaid taken from `others`.
    pub fn or(self, others: Self) -> Self {
        let encoding =
            EncodingArg { encoding: self.encoding.encoding.or(others.encoding.encoding) };
        Self { encoding, skip_invalid: self.skip_invalid.or(others.skip_invalid) }
    }

    pub fn options(self) -> ReadOptions {
        let options = set(ReadOptions::new(), self.encoding.encoding, ReadOptions::encoding);
        set(options, self.skip_invalid, ReadOptions::skip_invalid)
    }

    pub fn input(self, file: impl AsRef<Path>) -> Input {
        Input::new(file).options(&self.options())
    }
}
