use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::encoder::{Embedder, EncoderOptions, Output, SavedModelOptions};
use diptych::output::Destination;

use crate::failure::Usage;
use crate::options::engine::EngineArgs;
use crate::options::job::JobArgs;
use crate::options::table::TableArgs;
use crate::options::texts::TextArgs;
use crate::options::{given, one_of, refuse_flags, set};

const SAVED_MODELS: &str = "SavedModels that cannot be imported";

#[derive(Args)]
pub struct Encode {
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    texts: TextArgs,
    /// The encoder output to write; repeat it for several. `default` is the model's own sentence embedding
    #[arg(long = "output", value_name = "NAME", default_value = "default")]
    #[arg(value_parser = one_of(Output::ALL.iter().map(|&output| (output.name(), output))))]
    outputs: Vec<Output>,
    /// Put this before each text, such as "query: ". An empty one turns the model's default prompt off [default: the model's]
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        conflicts_with = "run_saved_model"
    )]
    prompt: Option<String>,
    /// Use the prompt that the model has under this name, such as `query`, unless --prompt gives the text
    #[arg(long, value_name = "NAME", conflicts_with = "run_saved_model")]
    prompt_name: Option<String>,
    /// Keep only the first N numbers of each `default` embedding, for a Matryoshka model [default: the model's]
    #[arg(long, value_name = "N", conflicts_with = "run_saved_model")]
    dimensions: Option<NonZeroUsize>,
    #[command(flatten)]
    job: JobArgs,
    /// Run --model on TensorFlow without importing it. A SavedModel is a program that runs with your permissions, so use only one that you trust
    #[arg(long, help_heading = SAVED_MODELS)]
    run_saved_model: bool,
    /// The preprocessor for a SavedModel that does not take strings: another SavedModel, which is also run, or any other model
    #[arg(long, value_name = "HANDLE", requires = "run_saved_model", help_heading = SAVED_MODELS)]
    preprocessor: Option<PathBuf>,
    /// A library of custom TensorFlow operations to load, or a folder of them; repeat it for several
    #[arg(long, value_name = "PATH", requires = "run_saved_model", help_heading = SAVED_MODELS)]
    op_library: Vec<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Encode {
    pub fn run(self, offline: bool) -> Result<()> {
        let (table, outputs) = (&self.table, &self.outputs);
        let (arrays, input) =
            (HashSet::<_>::from_iter(outputs).len(), self.texts.source.input.as_deref());
        let destination = table.destination(arrays, &[input]).map_err(Usage::of)?;
        let destination =
            set(destination.resume(self.job.resume), self.job.shard, Destination::for_shard);
        if !outputs.contains(&Output::Default) {
            refuse_flags(given!(self: dimensions), "outputs other than `default`")?;
        }
        let options = self.engine.apply(offline)?.keep_packed_weights(input.is_none());
        if self.run_saved_model {
            return self.run_saved_model(options, &destination);
        }
        // A mistyped path is reported before a model is downloaded.
        let (records, writer) = (self.texts.open(destination.is_stream())?, destination.create()?);
        let model = options.load_embedder(&table.model)?;
        let mut model =
            Embedder::new(table.configure(model.preprocessor())?, model.encoder().clone())?;
        if let Some(prompt) = &self.prompt {
            if self.prompt_name.is_some() {
                log::warn!("--prompt-name is not used, since --prompt gives the text");
            }
            model = model.with_prompt(prompt)?;
        } else if let Some(name) = &self.prompt_name {
            model = model.with_prompt_name(name)?;
        }
        if let Some(dimensions) = self.dimensions {
            model = model.with_dimensions(dimensions.get())?;
        }
        Ok(writer.write_embeddings(&model, records, outputs, self.progress())?)
    }

    fn run_saved_model(&self, encoder: EncoderOptions, destination: &Destination) -> Result<()> {
        let (table, outputs) = (&self.table, &self.outputs);
        let mut options = SavedModelOptions::new().encoder(encoder);
        options = set(options, self.preprocessor.as_ref(), SavedModelOptions::preprocessor);
        options = self.op_library.iter().fold(options, SavedModelOptions::op_library);
        options.check().map_err(Usage::of)?;
        let (records, writer) = (self.texts.open(destination.is_stream())?, destination.create()?);
        let model = options.load_trusted(&table.model)?;
        let configured = model.preprocessor().map(|own| table.configure(own)).transpose()?;
        if configured.is_none() {
            let flags = given!(table: seq_length, truncator)
                .chain(table.special_tokens.split_special_tokens.then_some("split_special_tokens"));
            refuse_flags(flags, "a SavedModel that does its own preprocessing")?;
        }
        let (preprocessor, progress) = (configured.as_ref(), self.progress());
        Ok(writer.write_saved_model_outputs(&model, preprocessor, records, outputs, progress)?)
    }

    fn progress(&self) -> impl FnMut(usize) {
        self.texts.source.progress("records", self.table.out.as_deref())
    }
}
