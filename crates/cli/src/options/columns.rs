//! The flags that say how a file of records is laid out.

use clap::Args;
use diptych::data::{Columns, OffsetUnit, TextFormat};

use super::reading::FORMATS;
use super::{given, one_of, refuse_flags, set};
use crate::failure::Usage;

const OFFSET_UNITS: [(&str, OffsetUnit); 3] = [
    ("code-points", OffsetUnit::CodePoints),
    ("utf-16", OffsetUnit::Utf16),
    ("bytes", OffsetUnit::Bytes),
];

#[derive(Args)]
#[command(
    next_help_heading = "Columns, by name or by number from 1 (the names that GLUE and PaddlePALM use are detected)"
)]
pub struct ColumnArgs {
    /// The column that holds the text, the first text of a pair, or the question
    #[arg(long, value_name = "COLUMN")]
    text_column: Option<String>,
    /// The column that holds the second text of a pair, or the context of a question
    #[arg(long, value_name = "COLUMN")]
    text_b_column: Option<String>,
    /// The column that holds a negative example of the second text, for pairwise matching
    #[arg(long, value_name = "COLUMN")]
    negative_column: Option<String>,
    /// The column that holds the label, the score, the tags, the spans or the answer
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// For a multi-label head: what stands between the labels in a cell [default: as in training, or any of , ; |]
    #[arg(long, value_name = "TEXT")]
    label_separator: Option<String>,
    /// The column that holds each record's id, which its result repeats [default: id, idx, index or qid]
    #[arg(long, value_name = "COLUMN")]
    id_column: Option<String>,
    /// For tagging a file with a word on each row: the column that says which sentence the word is in [default: sentence_id]
    #[arg(long, value_name = "COLUMN")]
    sentence_id_column: Option<String>,
    /// For tagging with character spans: what their offsets count [default: code-points]
    #[arg(long, value_name = "UNIT", value_parser = one_of(OFFSET_UNITS))]
    offset_unit: Option<OffsetUnit>,
    /// For tagging with character spans: keep the longest of those that overlap, instead of stopping
    #[arg(long, value_name = "BOOL", hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    keep_longest_span: Option<bool>,
    /// Whether a table's first row is a header that names its columns [default: detected]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
    /// The format of the input [default: detected from its name or its first lines]
    #[arg(long, value_name = "FORMAT", value_parser = one_of(FORMATS))]
    input_format: Option<TextFormat>,
}

impl ColumnArgs {
    pub fn given(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: text_column, text_b_column, negative_column, label_column, label_separator, id_column, sentence_id_column, offset_unit, keep_longest_span, header, input_format)
    }

    /// Refuses the flags that a file of questions has no use for.
    pub fn check_for_questions(&self) -> Result<(), Usage> {
        let is_taken = |flag: &&str| {
            matches!(*flag, "text_column" | "text_b_column" | "label_column" | "id_column")
        };
        refuse_flags(self.given().filter(|flag| !is_taken(flag)), "questions")
    }

    pub fn columns(&self) -> Columns {
        let mut columns = set(Columns::new(), self.text_column.as_ref(), Columns::text);
        columns = set(columns, self.text_b_column.as_ref(), Columns::text_b);
        columns = set(columns, self.negative_column.as_ref(), Columns::text_b_neg);
        columns = set(columns, self.label_column.as_ref(), Columns::label);
        columns = set(columns, self.id_column.as_ref(), Columns::id);
        columns = set(columns, self.label_separator.as_ref(), Columns::label_separator);
        columns = set(columns, self.sentence_id_column.as_ref(), Columns::sentence_id);
        columns = set(columns, self.offset_unit, Columns::offset_unit);
        columns = set(columns, self.keep_longest_span, Columns::keep_longest_span);
        set(set(columns, self.header, Columns::header), self.input_format, Columns::format)
    }
}

const HEADING: &str = "Columns, by name or by number from 1";

/// The columns of a command that reads texts without labels from `--input`.
#[derive(Args)]
pub struct TextColumnArgs {
    /// The column that holds the text, or the first text of a pair [default: text or text_a]
    #[arg(long, value_name = "COLUMN", requires = "input", help_heading = HEADING)]
    text_column: Option<String>,
    /// The column that holds the second text of a pair [default: text_b, unless --text-column is given]
    #[arg(long, value_name = "COLUMN", requires = "input", help_heading = HEADING)]
    text_b_column: Option<String>,
    /// The column that holds each record's id, which its result repeats [default: id, idx, index or qid]
    #[arg(long, value_name = "COLUMN", requires = "input", help_heading = HEADING)]
    id_column: Option<String>,
    /// Whether a table's first row is a header that names its columns [default: detected]
    #[arg(long, value_name = "BOOL", requires = "input", help_heading = HEADING)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
}

impl TextColumnArgs {
    pub fn columns(&self) -> Columns {
        let mut columns = set(Columns::new(), self.text_column.as_ref(), Columns::text);
        columns = set(columns, self.text_b_column.as_ref(), Columns::text_b);
        set(set(columns, self.id_column.as_ref(), Columns::id), self.header, Columns::header)
    }
}

/// The columns of a command that reads only questions.
#[derive(Args)]
pub struct QuestionColumnArgs {
    /// The column that holds the question [default: question]
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    text_column: Option<String>,
    /// The column that holds the context [default: context or passage]
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    text_b_column: Option<String>,
    /// The column that holds the answer, or a list of answers [default: answer or answers]
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    label_column: Option<String>,
    /// The column that holds each question's id [default: id or qid]
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    id_column: Option<String>,
}

impl QuestionColumnArgs {
    pub fn columns(&self) -> Columns {
        let mut columns = set(Columns::new(), self.text_column.as_ref(), Columns::text);
        columns = set(columns, self.text_b_column.as_ref(), Columns::text_b);
        columns = set(columns, self.label_column.as_ref(), Columns::label);
        set(columns, self.id_column.as_ref(), Columns::id)
    }
}
