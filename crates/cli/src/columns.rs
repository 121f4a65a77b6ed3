//! The flags that say how a file of labelled texts is laid out.

use clap::{Args, ValueEnum};
use diptych::data::{Columns, TextFormat};

use crate::options::{given, set};

#[derive(Args)]
#[command(
    next_help_heading = "Columns, by name or by number from 1 (PaddlePALM's and GLUE's names are found)"
)]
pub struct ColumnArgs {
    /// The text, or the first of a pair
    #[arg(long, value_name = "COLUMN")]
    text_column: Option<String>,
    /// The second text of a pair
    #[arg(long, value_name = "COLUMN")]
    text_b_column: Option<String>,
    /// A worse second text, for pairwise matching
    #[arg(long, value_name = "COLUMN")]
    negative_column: Option<String>,
    /// The label, the score, or the tags
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// Whether a table's first row names its columns [default: as the file shows]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
    /// How to read the files [default: by their names, or their first lines]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Lines,
    Json,
    Table,
    Conll,
}

impl ColumnArgs {
    pub fn given(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: text_column, text_b_column, negative_column, label_column, header, input_format)
    }

    pub fn into_columns(self) -> Columns {
        let format = self.input_format.map(|format| match format {
            Format::Lines => TextFormat::Lines,
            Format::Json => TextFormat::Json,
            Format::Table => TextFormat::Table,
            Format::Conll => TextFormat::Conll,
        });
        let mut columns = set(Columns::new(), self.text_column, Columns::text);
        columns = set(columns, self.text_b_column, Columns::text_b);
        columns = set(columns, self.negative_column, Columns::text_b_neg);
        columns = set(columns, self.label_column, Columns::label);
        set(set(columns, self.header, Columns::header), format, Columns::format)
    }
}
