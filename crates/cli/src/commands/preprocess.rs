use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::hub::Hub;
use diptych::preprocessor::Preprocessor;

use crate::options::{MODEL_HELP, limit_tokenizer_threads};
use crate::output::{Column, Format, Table, refuse_to_replace};
use crate::packing::{Packer, PackingArgs};
use crate::records::{CHUNK_RECORDS, TextArgs};

#[derive(Args)]
pub struct Preprocess {
    #[arg(long, value_name = "HANDLE", help = MODEL_HELP)]
    model: PathBuf,
    #[command(flatten)]
    texts: TextArgs,
    #[command(flatten)]
    packing: PackingArgs,
    /// A .jsonl, .npz or .safetensors file [default: JSON lines on standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Preprocess {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let format = Format::of(self.out.as_deref(), 3)?;
        refuse_to_replace(
            self.out.as_deref(),
            self.texts.input().into_iter().chain([&*self.model]),
        )?;
        limit_tokenizer_threads(self.threads)?;
        let mut records = self.texts.open()?;
        let mut packer =
            Packer::new(Preprocessor::from_part(hub.preprocessor(&self.model)?)?, self.packing)?;
        let mut table = Table::create(self.out.as_deref(), format)?;
        let total = records.for_each_chunk(CHUNK_RECORDS, table.is_terminal(), |chunk| {
            packer.pack(chunk)?.iter().try_for_each(|inputs| {
                table.append(&[
                    Column::new("input_word_ids", inputs.input_word_ids().view()),
                    Column::new("input_mask", inputs.input_mask().view()),
                    Column::new("input_type_ids", inputs.input_type_ids().view()),
                ])
            })
        })?;
        packer.report(&records, total);
        table.finish()
    }
}
