//! Writing tokens, encoder inputs and embeddings to files, in flat memory and in the format that a file's name gives.

pub use diptych_output::{
    Destination, Error, OutputFile, PREDICTION_FILES, Shard, StreamError, TableWriter,
    discard_unfinished, escape_control_characters, refuse_to_replace,
};
pub use diptych_report::score_table;
