//! The flags that say how a file of labelled texts is laid out.

use clap::Args;
use diptych::data::{Columns, TextFormat};

use super::reading::FORMATS;
use super::{given, one_of, set};

#[derive(Args)]
#[command(
    next_help_heading = "Columns, by name or by number from 1 (the names that GLUE and PaddlePALM use are detected)"
)]
pub struct ColumnArgs {
    /// The column that holds the text, or the first text of a pair
    #[arg(long, value_name = "COLUMN")]
    text_column: Option<String>,
    /// The column that holds the second text of a pair
    #[arg(long, value_name = "COLUMN")]
    text_b_column: Option<String>,
    /// The column that holds a negative example of the second text, for pairwise matching
    #[arg(long, value_name = "COLUMN")]
    negative_column: Option<String>,
    /// The column that holds the label, the score or the tags
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// Whether a table's first row is a header that names its columns [default: detected]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
    /// The format of the input [default: detected from its name or its first lines]
    #[arg(long, value_name = "FORMAT", value_parser = one_of(FORMATS))]
    input_format: Option<TextFormat>,
}

impl ColumnArgs {
    pub fn given(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: text_column, text_b_column, negative_column, label_column, header, input_format)
    }

    pub fn columns(&self) -> Columns {
        let mut columns = set(Columns::new(), self.text_column.as_ref(), Columns::text);
        columns = set(columns, self.text_b_column.as_ref(), Columns::text_b);
        columns = set(columns, self.negative_column.as_ref(), Columns::text_b_neg);
        columns = set(columns, self.label_column.as_ref(), Columns::label);
        set(set(columns, self.header, Columns::header), self.input_format, Columns::format)
    }
}
