use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use diptych::encoder::{Encoder, EncoderOptions, EncoderOutputs, Error, Output, SavedModelOptions};
use diptych::ndarray::{Array2, Axis};
use diptych::pipeline::Pipeline;
use diptych::preprocessor::{EncoderInputs, Preprocessor};

use crate::failure::Usage;
use crate::options::{EngineArgs, given, one_of, refuse_flags, set};
use crate::output::{Column, Table, Values};
use crate::records::{CHUNK_RECORDS, Records, TextArgs};
use crate::table_job::{Destination, TableJob};

/// The most output values that one chunk of records may give.
const CHUNK_VALUES: usize = 8 << 20;
/// The records in a chunk for a SavedModel, whose outputs' sizes are not known beforehand.
const SAVED_MODEL_RECORDS: usize = 32;
const SAVED_MODELS: &str = "SavedModels that cannot be imported";

#[derive(Args)]
pub struct Encode {
    #[command(flatten)]
    job: TableJob,
    #[command(flatten)]
    texts: TextArgs,
    /// An output to give; repeat it for several
    #[arg(long = "output", value_name = "NAME", default_value = "default")]
    #[arg(value_parser = one_of::<Output>(Output::ALL.iter().map(|output| output.name())))]
    outputs: Vec<Output>,
    /// Run --model as it is, on TensorFlow. A SavedModel is a program, with your rights: use only one that you trust
    #[arg(long, help_heading = SAVED_MODELS)]
    run_saved_model: bool,
    /// What makes its inputs, unless it takes strings: another SavedModel, which is run too, or any other model
    #[arg(long, value_name = "HANDLE", requires = "run_saved_model", help_heading = SAVED_MODELS)]
    preprocessor: Option<PathBuf>,
    /// A library of custom operations, or a folder of them; repeat it for several
    #[arg(long, value_name = "PATH", requires = "run_saved_model", help_heading = SAVED_MODELS)]
    op_library: Vec<PathBuf>,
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
        let destination = self.job.destination(wanted.len(), self.texts.input())?;
        let options = self.engine.apply(offline)?;
        let job = Job { args: self.job, destination, wanted };
        if !self.run_saved_model {
            return job.run_encoder(&options, self.texts.open()?);
        }
        let options = set(
            SavedModelOptions::new().encoder(options),
            self.preprocessor,
            SavedModelOptions::preprocessor,
        );
        let options = self.op_library.into_iter().fold(options, SavedModelOptions::op_library);
        options.check().map_err(|error| Usage(error.to_string()))?;
        job.run_saved_model(&options, self.texts.open()?)
    }
}

struct Job {
    args: TableJob,
    destination: Destination,
    wanted: Vec<Output>,
}

impl Job {
    fn run_encoder(&self, options: &EncoderOptions, records: Records) -> Result<()> {
        let model = options.hub().resolve(&self.args.model)?;
        let preprocessor = self.args.configure(Preprocessor::from_part(model.preprocessor()?)?)?;
        let table = self.destination.create()?;
        let encoder = options.load_part(model.encoder()?)?;
        encoder.check_preprocessor(&preprocessor)?;

        let seq_length = preprocessor.default_seq_length();
        let vectors: usize = self
            .wanted
            .iter()
            .map(|&output| vectors_per_record(&encoder, output, seq_length))
            .sum();
        let most = (CHUNK_VALUES / (vectors * encoder.hidden_size())).clamp(1, CHUNK_RECORDS);
        self.stream(records, preprocessor, most, table, |inputs| {
            encoder.encode_outputs(inputs, &self.wanted)
        })
    }

    fn run_saved_model(&self, options: &SavedModelOptions, mut records: Records) -> Result<()> {
        let (args, mut table) = (&self.args, self.destination.create()?);
        let model = options.load_trusted(&args.model)?;
        if let Some(preprocessor) = model.preprocessor() {
            let encode = |inputs: &EncoderInputs| model.encode_outputs(inputs, &self.wanted);
            return self.stream(
                records,
                args.configure(preprocessor.clone())?,
                SAVED_MODEL_RECORDS,
                table,
                encode,
            );
        }
        refuse_flags(
            given!(args: seq_length, truncator),
            "a SavedModel that does its own preprocessing",
        )?;
        let mut done = 0;
        records.for_each_chunk(SAVED_MODEL_RECORDS, table.is_terminal(), |chunk| {
            if chunk.iter().any(|record| record.text_b.is_some()) {
                bail!("the input has pairs, but the SavedModel takes single texts\n\
                       help: to pack pairs, name a --preprocessor that is not a SavedModel; `diptych import` makes one");
            }
            let texts = Vec::from_iter(chunk.iter().map(|record| &record.text));
            let (outputs, mask) = model.encode_texts_with_mask(&texts, &self.wanted)?;
            self.append(&mut table, &outputs, mask.as_ref(), done)?;
            done += chunk.len();
            Ok(())
        })?;
        table.finish()
    }

    /// Calls `encode` on up to `most` records at a time, while the next are read and tokenized.
    fn stream(
        &self,
        records: Records,
        preprocessor: Preprocessor,
        most: usize,
        mut table: Table,
        encode: impl Fn(&EncoderInputs) -> Result<EncoderOutputs, Error>,
    ) -> Result<()> {
        let pace = records.pace();
        let mut progress = pace.progress("records", table.is_terminal());
        // One thread tokenizes far faster than any engine encodes.
        let pipeline =
            Pipeline::new(preprocessor).threads(1).batch_size(pace.chunk(most)).eager(true);
        for batch in records.into_batches(&pipeline)?.never_empty() {
            let batch = batch?;
            self.append(
                &mut table,
                &encode(batch.inputs())?,
                Some(batch.inputs().input_mask()),
                batch.first_row(),
            )?;
            progress.set(batch.first_row() + batch.len());
        }
        table.finish()
    }

    fn append(
        &self,
        table: &mut Table,
        outputs: &EncoderOutputs,
        mask: Option<&Array2<i32>>,
        first_row: usize,
    ) -> Result<()> {
        let lengths =
            mask.map(|mask| {
                Vec::from_iter(mask.outer_iter().map(|row| {
                    row.iter().rposition(|&value| value != 0).map_or(0, |last| last + 1)
                }))
            });
        let columns = self.wanted.iter().map(|&output| column(outputs, output, lengths.as_deref()));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let is_finite = |column: &Column| matches!(&column.values, Values::Floats(values) if values.iter().all(|value| value.is_finite()));
        if !columns.iter().all(is_finite) {
            bail!(
                "the model gave values that are not finite\nhelp: its weights may have diverged in training; use another checkpoint"
            );
        }
        // A reader of padded outputs needs the mask too.
        let is_padded =
            |output: &Output| matches!(output, Output::SequenceOutput | Output::EncoderOutputs);
        if self.destination.format.takes_a_mask() && self.wanted.iter().any(is_padded) {
            columns.extend(mask.map(|mask| Column::ints("input_mask", mask.view())));
        }
        table.append(table.serializer().pieces(&columns, first_row)?)
    }
}

fn vectors_per_record(encoder: &Encoder, output: Output, seq_length: usize) -> usize {
    match output {
        Output::SequenceOutput => seq_length,
        Output::EncoderOutputs => seq_length * encoder.config().num_layers,
        _ => 1,
    }
}

fn column<'a>(
    outputs: &'a EncoderOutputs,
    output: Output,
    lengths: Option<&'a [usize]>,
) -> Result<Column<'a>> {
    let name = output.name();
    Ok(match output {
        Output::Default => Column::floats(name, outputs.default_output()?.view()),
        Output::PooledOutput => Column::floats(name, outputs.pooled_output()?.view()),
        Output::SequenceOutput => {
            Column::floats(name, outputs.sequence_output()?.view()).unpadded(Axis(0), lengths)
        }
        Output::EncoderOutputs => {
            let by_record = outputs.encoder_outputs()?.view().permuted_axes([1, 0, 2, 3]);
            Column::floats(name, by_record).unpadded(Axis(1), lengths)
        }
        _ => bail!("the output {name} cannot be written yet\nhelp: read it through the library"),
    })
}
