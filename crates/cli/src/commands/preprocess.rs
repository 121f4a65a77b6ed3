use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;
use diptych::hub::Hub;
use diptych::preprocessor::Preprocessor;

use crate::options::limit_tokenizer_threads;
use crate::output::{Column, Table};
use crate::packing::Packer;
use crate::records::CHUNK_RECORDS;
use crate::table_job::TableJob;

#[derive(Args)]
pub struct Preprocess {
    #[command(flatten)]
    job: TableJob,
    /// Threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Preprocess {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let job = self.job;
        let format = job.checked_format(3)?;
        limit_tokenizer_threads(self.threads)?;
        let mut records = job.texts.open()?;
        let mut packer = Packer::new(Preprocessor::load_with(&job.model, hub)?, job.packing)?;
        let mut table = Table::create(job.out.as_deref(), format)?;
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
