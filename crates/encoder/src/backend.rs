//! A model's weights, laid out for the native engine's inference or held by an executor of programs.

use diptych_artifact::WeightSource;
use diptych_graph::CompiledModel;
use diptych_native::NativeModel;
use diptych_ops::Schema;

use crate::precision::method_of;
use crate::{EncoderOptions, Engine, Error, Precision};

/// Enough for a part for each of the native engine's threads, and for progress every few seconds.
const NATIVE_BATCH_TOKENS: usize = 8192;
/// A compiled model cuts a batch into launches itself, and packs rows better the more it is given.
const COMPILED_BATCH_TOKENS: usize = 1 << 16;

/// Weights on an engine.
pub(crate) enum Backend {
    Native(Box<NativeModel>),
    /// An executor of programs: a compiled engine, or any engine that is training these weights.
    Compiled(CompiledModel),
}

impl Backend {
    pub fn load(
        options: &EncoderOptions,
        precision: Precision,
        schema: &Schema,
        weights: &dyn WeightSource,
    ) -> Result<Self, Error> {
        let (backend, level) = if options.checked_engine()? == Engine::Native {
            let model =
                NativeModel::load_for(method_of(precision), schema, weights, options.threads)?;
            (Self::Native(Box::new(model)), log::Level::Debug)
        } else {
            let (executor, precision) = (options.open_executor()?, options.graph_precision());
            // Only a compiled engine has a device and a version that its user needs to see.
            (
                Self::Compiled(CompiledModel::load(executor, schema, weights, precision)?),
                log::Level::Info,
            )
        };
        log::log!(level, "engine: {}", backend.describe());
        Ok(backend)
    }

    /// The most tokens to run at once.
    pub fn token_budget(&self) -> usize {
        match self {
            Self::Native(_) => NATIVE_BATCH_TOKENS,
            Self::Compiled(_) => COMPILED_BATCH_TOKENS,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Native(model) => model.describe(),
            Self::Compiled(model) => model.describe(),
        }
    }
}
