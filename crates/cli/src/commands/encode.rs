use anyhow::{Result, bail};
use clap::Args;
use diptych::encoder::{Encoder, EncoderOutputs, Output};
use diptych::ndarray::Axis;
use diptych::preprocessor::{EncoderInputs, Preprocessor};

use crate::options::{EngineArgs, one_of};
use crate::output::{Column, Table};
use crate::packing::Packer;
use crate::records::CHUNK_RECORDS;
use crate::table_job::TableJob;

/// The most output values that one chunk of records may give.
const CHUNK_VALUES: usize = 8 << 20;

#[derive(Args)]
pub struct Encode {
    #[command(flatten)]
    job: TableJob,
    /// An output to give; repeat it for several
    #[arg(long = "output", value_name = "NAME", default_value = "default")]
    #[arg(value_parser = one_of::<Output>(Output::ALL.iter().map(|output| output.name())))]
    outputs: Vec<Output>,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Encode {
    pub fn run(self, offline: bool) -> Result<()> {
        let mut wanted = Vec::new();
        for output in self.outputs {
            if !wanted.contains(&output) {
                wanted.push(output);
            }
        }
        let job = self.job;
        let format = job.checked_format(wanted.len())?;
        let options = self.engine.apply(offline)?;
        let mut records = job.texts.open()?;

        let model = options.hub().resolve(&job.model)?;
        let mut packer = Packer::new(Preprocessor::from_part(model.preprocessor()?)?, job.packing)?;
        let mut table = Table::create(job.out.as_deref(), format)?;
        let encoder = options.load_part(model.encoder()?)?;
        encoder.check_preprocessor(packer.preprocessor())?;

        let seq_length = packer.preprocessor().default_seq_length();
        let vectors: usize =
            wanted.iter().map(|&output| vectors_per_record(&encoder, output, seq_length)).sum();
        let max_records =
            (CHUNK_VALUES / (vectors * encoder.hidden_size())).clamp(1, CHUNK_RECORDS);
        // Tensor files keep the padding, so their readers need the mask too.
        let with_mask = format.holds_several_tensors() && vectors > wanted.len();
        let total = records.for_each_chunk(max_records, table.is_terminal(), |chunk| {
            for inputs in packer.pack(chunk)? {
                append(&mut table, &inputs, &encoder.encode_outputs(&inputs, &wanted)?, &wanted)?;
                if with_mask {
                    table.append(&[Column::new("input_mask", inputs.input_mask().view())])?;
                }
            }
            Ok(())
        })?;
        packer.report(&records, total);
        table.finish()
    }
}

fn vectors_per_record(encoder: &Encoder, output: Output, seq_length: usize) -> usize {
    match output {
        Output::SequenceOutput => seq_length,
        Output::EncoderOutputs => seq_length * encoder.config().num_layers,
        _ => 1,
    }
}

fn append(
    table: &mut Table,
    inputs: &EncoderInputs,
    outputs: &EncoderOutputs,
    wanted: &[Output],
) -> Result<()> {
    let lengths: Vec<_> =
        inputs.input_mask().outer_iter().map(|mask| mask.sum() as usize).collect();
    let mut columns = Vec::new();
    for output in wanted {
        let name = output.name();
        columns.push(match output {
            Output::Default => Column::new(name, outputs.default_output()?.view()),
            Output::PooledOutput => Column::new(name, outputs.pooled_output()?.view()),
            Output::SequenceOutput => {
                Column::new(name, outputs.sequence_output()?.view()).unpadded(Axis(0), &lengths)
            }
            Output::EncoderOutputs => {
                let by_record = outputs.encoder_outputs()?.view().permuted_axes([1, 0, 2, 3]);
                Column::new(name, by_record).unpadded(Axis(1), &lengths)
            }
            _ => {
                bail!("the output {name} cannot be written yet\nhelp: read it through the library")
            }
        });
    }
    if !columns.iter().flat_map(Column::values).all(|value| value.is_finite()) {
        bail!(
            "the model gave values that are not finite\nhelp: its weights may have diverged in training; use another checkpoint"
        );
    }
    table.append(&columns)
}
