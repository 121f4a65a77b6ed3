//! The commands, one to a file.

mod answer;
mod cache;
mod completions;
mod corpus;
mod encode;
mod evaluate;
mod export;
mod import;
mod index;
mod inspect;
mod pack;
mod predict;
mod preprocess;
mod rank;
mod runtime;
mod search;
mod serve;
mod tokenize;
mod train;

use anyhow::Result;
use clap::Subcommand;
use diptych::hub::Hub;

#[derive(Subcommand)]
pub enum Command {
    /// Answer a question from a context of any length, or from the documents in an index
    Answer(answer::Answer),
    /// Index folders of documents or files of records, or bring an index up to date
    Index(index::Index),
    /// Find the passages of an index that best match a query
    Search(search::Search),
    /// Run a model's head on texts or on every record of a file, and score the results if there are labels
    Predict(Box<predict::Predict>),
    /// Rank texts by their relevance to a query, with a cross-encoder or an embedder
    Rank(rank::Rank),
    /// Score saved predictions or a model on labelled data, for any task
    Evaluate(Box<evaluate::Evaluate>),
    /// Fine-tune a model, with flags or a job file
    Train(Box<train::Train>),
    /// Make a training file for question answering from raw records
    #[command(subcommand)]
    Corpus(Box<corpus::CorpusCommand>),
    /// Turn texts into embeddings
    Encode(encode::Encode),
    /// Serve models over HTTP, to the clients of TEI, OpenAI, Cohere, Hugging Face and TF Serving
    Serve(Box<serve::Serve>),
    /// Show the tokens of texts, with their ids and character offsets
    Tokenize(tokenize::Tokenize),
    /// Turn texts into an encoder's input tensors
    Preprocess(preprocess::Preprocess),
    /// Convert a model and save it as a folder in Diptych's format
    Import(import::Import),
    /// Save a model as a TensorFlow SavedModel, a transformers checkpoint or a PEFT adapter
    Export(export::Export),
    /// Show a model's parts, signatures and variables, and check its digests
    Inspect(inspect::Inspect),
    /// Pack a model's folder into a .tar.gz archive, which can be loaded from a URL
    Pack(pack::Pack),
    /// Install or check the libraries that the tensorflow and pjrt engines need
    #[command(subcommand)]
    Runtime(runtime::RuntimeCommand),
    /// List or remove cached models
    #[command(subcommand)]
    Cache(cache::CacheCommand),
    /// Print a shell completion script
    Completions(completions::Completions),
}

impl Command {
    /// `program` describes the whole command line, for completions.
    pub fn run(self, offline: bool, program: fn() -> clap::Command) -> Result<()> {
        let hub = Hub::new().offline(offline);
        if !matches!(self, Self::Train(_) | Self::Serve(_)) {
            crate::signals::discard_outputs_on_signal();
        }
        match self {
            Self::Answer(command) => command.run(offline),
            Self::Index(command) => command.run(offline),
            Self::Search(command) => command.run(offline),
            Self::Predict(command) => command.run(offline),
            Self::Rank(command) => command.run(offline),
            Self::Evaluate(command) => command.run(offline),
            Self::Train(command) => command.run(offline),
            Self::Corpus(command) => command.run(),
            Self::Encode(command) => command.run(offline),
            Self::Serve(command) => command.run(offline),
            Self::Tokenize(command) => command.run(&hub),
            Self::Preprocess(command) => command.run(&hub),
            Self::Import(command) => command.run(&hub),
            Self::Export(command) => command.run(hub),
            Self::Inspect(command) => command.run(&hub),
            Self::Pack(command) => command.run(&hub),
            Self::Runtime(command) => command.run(offline),
            Self::Cache(command) => command.run(&hub),
            Self::Completions(command) => command.run(program()),
        }
    }
}
