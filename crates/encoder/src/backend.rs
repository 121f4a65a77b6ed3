//! A model's weights, laid out for the native engine's inference or held by an executor of programs.

use std::sync::Arc;

use diptych_artifact::{Part, WeightSource};
use diptych_graph::CompiledModel;
use diptych_native::{NativeModel, PackedCache};
use diptych_ops::Schema;

use crate::precision::method_of;
use crate::{EncoderOptions, Engine, Error, Precision};

/// Enough for a part for each of the native engine's threads, and for progress every few seconds.
const NATIVE_BATCH_TOKENS: usize = 8192;
/// A compiled model cuts a batch into launches itself, and packs rows better the more it is given.
const COMPILED_BATCH_TOKENS: usize = 1 << 16;
/// About eight full launches, so that the padding in a batch's last launch is a small share of it.
const ACCELERATOR_BATCH_TOKENS: usize = 1 << 18;

/// A server's pass bounds the wait of a short request. This keeps each of the native engine's threads busy.
const SERVING_TOKENS_PER_THREAD: usize = 256;
/// The least for a server's pass on the native engine, which is one whole row of most models.
const MIN_SERVING_TOKENS: usize = 512;
const COMPILED_SERVING_TOKENS: usize = 2048;
const ACCELERATOR_SERVING_TOKENS: usize = 1 << 14;

/// A smaller model is packed in a few milliseconds.
const MIN_KEPT_BYTES: u64 = 8 << 20;

/// Weights on an engine. Clones share them.
#[derive(Clone)]
pub(crate) enum Backend {
    Native(Arc<NativeModel>),
    /// An executor of programs: a compiled engine, or any engine that is training these weights.
    Compiled(CompiledModel),
}

impl Backend {
    /// Loads the `weights` of `parts`, of which the first is the encoder. `schema` extends its `backbone`.
    pub fn load(
        options: &EncoderOptions,
        precision: Precision,
        parts: &[Part],
        schema: &Schema,
        backbone: &Schema,
        weights: &dyn WeightSource,
    ) -> Result<Self, Error> {
        let (backend, level) = if options.checked_engine()? == Engine::Native {
            let model = load_native(options, precision, parts, schema, backbone, weights)?;
            (Self::Native(Arc::new(model)), log::Level::Debug)
        } else {
            let (executor, precision) = (options.open_executor()?, options.graph_precision());
            let model = CompiledModel::load(executor, schema, weights, precision)?;
            model.observe_compiling(Arc::new(|is_starting| {
                if is_starting {
                    log::debug!("compiling the network for a new shape");
                }
            }));
            // Only a compiled engine has a device and a version that its user needs to see.
            (Self::Compiled(model), log::Level::Info)
        };
        log::log!(level, "engine: {}", backend.describe());
        Ok(backend)
    }

    /// The most tokens to run at once.
    pub fn token_budget(&self) -> usize {
        match self {
            Self::Native(_) => NATIVE_BATCH_TOKENS,
            Self::Compiled(_) if self.is_on_accelerator() => ACCELERATOR_BATCH_TOKENS,
            Self::Compiled(_) => COMPILED_BATCH_TOKENS,
        }
    }

    /// The most tokens for a server to run at once, unless its user chooses.
    pub fn serving_budget(&self) -> usize {
        match self {
            Self::Native(model) => (SERVING_TOKENS_PER_THREAD * model.thread_count())
                .clamp(MIN_SERVING_TOKENS, NATIVE_BATCH_TOKENS),
            Self::Compiled(_) if self.is_on_accelerator() => ACCELERATOR_SERVING_TOKENS,
            Self::Compiled(_) => COMPILED_SERVING_TOKENS,
        }
    }

    pub fn is_on_accelerator(&self) -> bool {
        matches!(self, Self::Compiled(model) if model.is_on_accelerator())
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Native(model) => model.describe(),
            Self::Compiled(model) => model.describe(),
        }
    }
}

fn load_native(
    options: &EncoderOptions,
    precision: Precision,
    parts: &[Part],
    schema: &Schema,
    backbone: &Schema,
    weights: &dyn WeightSource,
) -> Result<NativeModel, Error> {
    let files = Vec::from_iter(parts.iter().map(|part| &part.manifest().files));
    let bytes: u64 = files.iter().flat_map(|files| files.values()).map(|file| file.size).sum();
    let is_wanted = options.keep_packed_weights && bytes >= MIN_KEPT_BYTES;
    let dir = is_wanted.then(|| options.hub().packed_weights_dir(&parts[0])).flatten();
    let cache = dir.map(|dir| PackedCache {
        dir,
        name: format!("{:?}", Vec::from_iter(parts.iter().map(|part| part.dir().file_name()))),
        source: serde_json::json!(files).to_string(),
    });
    let (method, threads) = (method_of(precision), options.threads);
    let model =
        NativeModel::load_cached(method, schema, backbone, weights, threads, cache.as_ref())?;
    // Whoever opened a damaged part reports it. Its weights must not be kept meanwhile.
    if cache.is_some()
        && parts.iter().all(|part| part.verify().is_ok())
        && let Err(error) = model.save_packed()
    {
        // A cache that is read-only or full costs only time.
        log::debug!("the packed weights were not kept: {error}");
    }
    Ok(model)
}
