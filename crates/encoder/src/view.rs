//! What a long job or a server needs to know of a loaded model, to batch for it and to resume with the same results.

use diptych_graph::CompileObserver;
use diptych_preprocessor::{Preprocessor, config_of, prompt_of};
use serde_json::{Map, Value};

use crate::backend::Backend;
use crate::model::Model;

/// The tokens that warm up the native engine, which has only threads to wake and constants to compute.
const TINY_BATCH_TOKENS: usize = 8;

/// A loaded model, whichever public type holds it.
#[derive(Clone, Copy)]
pub struct ModelView<'a>(pub(crate) &'a Model);

impl ModelView<'_> {
    /// All that decides the results for texts that `preprocessor` packs, each under the name that a user knows it by.
    pub fn settings(self, preprocessor: &Preprocessor) -> Map<String, Value> {
        let mut settings = self.0.origin.clone();
        settings.insert("vocabulary".into(), preprocessor.fingerprint().into());
        settings.insert("prompt".into(), prompt_of(preprocessor).unwrap_or_default().into());
        if self.is_on_accelerator() {
            settings.insert("number of tokens in a batch".into(), self.token_budget().into());
        }
        if let Ok(Value::Object(config)) = serde_json::to_value(config_of(preprocessor)) {
            let renamed = |(name, value): (String, _)| (name.replace("default_seq", "seq"), value);
            settings.extend(config.into_iter().map(renamed));
        }
        settings
    }

    /// How many tokens the engine likes to be given at once.
    pub fn token_budget(self) -> usize {
        self.0.token_budget
    }

    /// The default for the most tokens in a server's pass, which bounds how long a short request waits.
    pub fn serving_budget(self) -> usize {
        self.0.backend.serving_budget()
    }

    /// Restricts a compiled engine to a few shapes, and gives batches that together use them all, each as the lengths
    /// of its sequences. The native engine has no shapes, and gives one tiny batch.
    ///
    /// Every later pass should have at most `pass_tokens` tokens, or one longer row, and rows of at most `max_length`.
    /// Once a head or a selection of outputs has run on each batch, no such pass of it traces or compiles anything.
    /// The shapes hold for everything that shares this encoder, and a second call does not change them.
    pub fn fix_shapes(self, pass_tokens: usize, max_length: usize) -> Vec<Vec<usize>> {
        let backbone = &self.0.backbone;
        let max_length = max_length.min(backbone.spec.max_seq_length);
        match &self.0.backend {
            Backend::Native(_) => vec![vec![max_length.clamp(1, TINY_BATCH_TOKENS)]],
            Backend::Compiled(model) => model.fix_shapes(pass_tokens, max_length, &|ops| {
                let wanted = &backbone.spec.features;
                let features = backbone.record(ops, wanted);
                wanted.iter().map(|&feature| *features.get(feature)).collect()
            }),
        }
    }

    /// Tells `observer` whenever a compiled engine starts and finishes compiling for this encoder.
    pub fn observe_compiling(self, observer: CompileObserver) {
        if let Backend::Compiled(model) = &self.0.backend {
            model.observe_compiling(observer);
        }
    }

    /// Whether a GPU or a TPU runs it. The host's cores are then free, and batches may run in any order.
    pub fn is_on_accelerator(self) -> bool {
        self.0.backend.is_on_accelerator()
    }

    /// The length that a compiled engine packs rows to. On a CPU it grows with the sequences seen. It affects rounding.
    pub fn packed_length(self) -> usize {
        match &self.0.backend {
            Backend::Native(_) => 0,
            Backend::Compiled(model) => model.packed_length(),
        }
    }

    /// Packs rows that hold this many tokens, as a process did that reported this [`packed_length`](Self::packed_length).
    pub fn expect_length(self, tokens: usize) {
        if let (Backend::Compiled(model), 1..) = (&self.0.backend, tokens) {
            model.expect_length(tokens);
        }
    }
}
