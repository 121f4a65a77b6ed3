use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use diptych::search::DEFAULT_READER;
use diptych::serve::{ServeOptions, ServedIndex, ServedModel};
use serde_json::json;

use crate::failure::Usage;
use crate::options::engine::InferenceArgs;
use crate::options::search::{SearchArgs, passage_count};
use crate::options::{MODEL_HELP, given, refuse_flags, set, set_each};
use crate::signals::StopRequest;
use crate::{server_log, stdout};

#[derive(Args)]
pub struct Serve {
    #[arg(long, value_name = "[NAME=]HANDLE", required_unless_present = "index", num_args = 1..)]
    #[arg(help = format!("{MODEL_HELP}. Repeat it for several. Requests choose a model by its NAME [default: the last part of the handle]"))]
    model: Vec<PathBuf>,
    /// The address to listen on; 0.0.0.0 is every interface
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// The key that requests must send as `Authorization: Bearer KEY`. Other users of this machine can see a flag, but not the variable
    #[arg(
        long,
        value_name = "KEY",
        env = "DIPTYCH_API_KEY",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    api_key: Option<String>,
    /// Let the pages of this origin call the server from a browser; repeat it for several, or give * for all [default: none]
    #[arg(long, value_name = "ORIGIN")]
    cors_allow_origin: Vec<String>,
    /// The maximum sequence length, in tokens [default: each model's and each head's own]
    #[arg(long, value_name = "N")]
    max_seq_length: Option<NonZeroUsize>,
    /// Put this before each text to embed, unless its request names a prompt [default: the model's]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "prompt_name")]
    #[arg(requires = "model")]
    prompt: Option<String>,
    /// Use the prompt that the model has under this name, such as `query`, unless a request names another
    #[arg(long, value_name = "NAME", requires = "model")]
    prompt_name: Option<String>,
    #[command(flatten)]
    index: IndexArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    inference: InferenceArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Searching an index")]
struct IndexArgs {
    #[arg(long, value_name = "DIR")]
    #[arg(help = format!("Serve this index, which `diptych index` builds, at /search and /ask. The reader is the first --model that answers questions, or else {DEFAULT_READER}"))]
    index: Option<PathBuf>,
    /// Refuse questions, and so load no reader
    #[arg(long, conflicts_with_all = ["passages", "null_score_diff_threshold"])]
    search_only: bool,
    /// The number of passages that the reader reads for each question, unless its request says [default: 5]
    #[arg(long, value_name = "N", value_parser = passage_count())]
    passages: Option<usize>,
    /// Give no answer if the score of "no answer" exceeds the best span's by more than this, unless the request says [default: the reader's own, or 0]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    null_score_diff_threshold: Option<f64>,
    #[command(flatten)]
    search: SearchArgs,
}

impl IndexArgs {
    fn served(&self) -> Result<Option<ServedIndex>, Usage> {
        let Some(dir) = &self.index else {
            let flags = given!(self: passages, null_score_diff_threshold);
            let flags = flags.chain(self.search_only.then_some("search_only"));
            return refuse_flags(flags.chain(self.search.given()), "a server without --index")
                .map(|()| None);
        };
        let SearchArgs { reranker, rerank_depth, embedder, lexical_only } = &self.search;
        let mut index =
            ServedIndex::new(dir).search_only(self.search_only).lexical_only(*lexical_only);
        set_each!(index, self: passages, null_score_diff_threshold);
        index = set(index, *rerank_depth, ServedIndex::rerank_depth);
        index = set(index, embedder.as_ref(), ServedIndex::embedder);
        Ok(Some(set(index, reranker.as_ref(), ServedIndex::reranker)))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// Whether an input that is too long is cut, and not refused, if its request does not say [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    auto_truncate: Option<bool>,
    /// The maximum size of a request's body [default: 2000000]
    #[arg(long, value_name = "N")]
    max_body_bytes: Option<NonZeroUsize>,
    /// The maximum number of inputs in a request [default: 2048]
    #[arg(long, value_name = "N")]
    max_inputs: Option<NonZeroUsize>,
    /// The maximum number of requests that each model, and the index, has in hand; one more gets the status 429 [default: 512]
    #[arg(long, value_name = "N")]
    max_concurrent_requests: Option<NonZeroUsize>,
    /// The maximum number of tokens that wait for each model; one request may have three quarters of them [default: 524288]
    #[arg(long, value_name = "N")]
    max_queued_tokens: Option<NonZeroUsize>,
    /// The maximum number of tokens in one pass of the network [default: a number that suits the engine]
    #[arg(long, value_name = "N")]
    max_batch_tokens: Option<NonZeroUsize>,
    /// How long a client may take to send a request's head, to send its body, or to read a reply [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    client_timeout: Option<Duration>,
}

impl Serve {
    pub fn run(self, offline: bool) -> Result<()> {
        let options = self.options(offline)?;
        options.check().map_err(Usage::of)?;
        // A port that is taken is reported before a model is downloaded.
        let listener = self.bind()?;
        let server = options.load()?;
        if server.model_names().chain(server.index_model_names()).next().is_none() {
            let limits = &self.limits;
            let flags = given!(limits: auto_truncate, max_queued_tokens, max_batch_tokens);
            let flags = flags.chain(given!(self: max_seq_length));
            let flags = flags.chain(self.inference.given_for_models());
            refuse_flags(flags, "a server that runs no model")?;
        }

        let stop = StopRequest::default();
        stop.listen("the requests in hand")?;
        let url = format!("http://{}", reachable(listener.local_addr()?));
        stdout::json_lines([json!({"url": url, "models": Vec::from_iter(server.model_names())})])?;
        log::info!("ready; try it at {url}/ui");
        server_log::start();
        Ok(server.run(listener, &stop.flag)?)
    }

    fn options(&self, offline: bool) -> Result<ServeOptions> {
        let (encoder, limits) = (self.inference.apply(offline)?, &self.limits);
        let mut options = set(ServeOptions::new(), self.api_key.as_ref(), ServeOptions::api_key);
        options = self.cors_allow_origin.iter().fold(options, ServeOptions::cors_allow_origin);
        set_each!(options, limits: auto_truncate, max_body_bytes, max_inputs, client_timeout);
        set_each!(options, limits: max_concurrent_requests, max_queued_tokens, max_batch_tokens);
        if let Some(mut index) = self.index.served()? {
            set_each!(index, self: max_seq_length);
            options = options.index(index.encoder(encoder.clone()));
        }
        for argument in &self.model {
            let mut model = named_model(argument).encoder(encoder.clone());
            set_each!(model, self: max_seq_length);
            model = set(model, self.prompt.as_ref(), ServedModel::prompt);
            options =
                options.model(set(model, self.prompt_name.as_ref(), ServedModel::prompt_name));
        }
        Ok(options)
    }

    fn bind(&self) -> Result<TcpListener> {
        let Self { host, port, .. } = self;
        TcpListener::bind((host.trim_matches(['[', ']']), *port)).map_err(|cause| {
            let remedy = match cause.kind() {
                ErrorKind::AddrInUse | ErrorKind::PermissionDenied => {
                    "choose another --port, or 0 for a free one"
                }
                _ => "give --host an address of this machine, such as 127.0.0.1",
            };
            anyhow!("cannot listen on port {port} of {host}: {cause}\nhelp: {remedy}")
        })
    }
}

/// A URL's query and a folder such as `lr=3e-5` have an `=` too, and name nothing.
fn named_model(argument: &Path) -> ServedModel {
    match argument.to_str().and_then(|text| text.split_once('=')) {
        Some((name, handle)) if !name.contains("://") && !argument.exists() => {
            ServedModel::new(handle).name(name)
        }
        _ => ServedModel::new(argument),
    }
}

/// A client cannot connect to "every interface", so it is given loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds, such as 30 or 0.5")
}
