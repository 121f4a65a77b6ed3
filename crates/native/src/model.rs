use std::fmt;

use diptych_artifact::WeightSource;
use diptych_ops::{Forward, Matrix, Schema, Table, TokenBatch};
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::buffer::{BufferPool, Scratch};
use crate::kernels::Method;
use crate::packed_file::PackedCache;
use crate::pass::{Pass, Tensor};
use crate::weights::Weights;
use crate::{Error, threads};

/// A batch is cut into parts of about this many tokens, each of which passes through the whole
/// network by itself. Its activations then stay near one core, and threads seldom wait for each other.
const PART_TOKENS: usize = 192;

/// A part of more tokens outgrows a core's cache, and has work for every thread. Such parts run one
/// after another on one set of buffers, so that their memory does not grow with the threads.
const MAX_SMALL_TOKENS: usize = 1024;

/// A schema's weights, packed for this processor, and the threads that compute with them.
///
/// Several threads may run one model at the same time.
pub struct NativeModel {
    weights: Weights,
    method: Method,
    threads: ThreadPool,
    tensors: Scratch,
    /// Separate pools for attention's small buffers, which would displace the large ones in `tensors`.
    scratch: Scratch,
}

impl NativeModel {
    /// Reads and packs the weights of `schema`. Without `threads`, every core gets one.
    pub fn load(
        schema: &Schema,
        source: &dyn WeightSource,
        threads: Option<usize>,
    ) -> Result<Self, Error> {
        Self::load_for(Method::fastest(), schema, source, threads)
    }

    /// [`Self::load`] with a chosen method, such as [`Method::fastest_int8`].
    pub fn load_for(
        method: Method,
        schema: &Schema,
        source: &dyn WeightSource,
        threads: Option<usize>,
    ) -> Result<Self, Error> {
        Self::load_cached(method, schema, schema, source, threads, None)
    }

    /// [`Self::load_for`], which maps the packed weights from `cache` if [`Self::save_packed`] has left them there.
    ///
    /// `schema` is `backbone` with the layers of any heads, which change none of the backbone's results.
    pub fn load_cached(
        method: Method,
        schema: &Schema,
        backbone: &Schema,
        source: &dyn WeightSource,
        threads: Option<usize>,
        cache: Option<&PackedCache>,
    ) -> Result<Self, Error> {
        let threads = threads::start(threads)?;
        let [tensors, scratch] = [(); 2].map(|()| Scratch::new(threads.current_num_threads()));
        let weights = threads.install(|| Weights::load(method, schema, backbone, source, cache))?;
        Ok(Self { weights, method, threads, tensors, scratch })
    }

    /// Saves the packed weights in the cache that the model was loaded with, unless they came from there.
    ///
    /// The source must have been verified, since a later load trusts these weights to be its own.
    pub fn save_packed(&self) -> Result<(), Error> {
        Ok(self.weights.save_packed()?)
    }

    /// Computes the outputs of `forward` for `batch`.
    ///
    /// # Panics
    ///
    /// If an id is beyond its table, or `forward` uses a layer of another schema.
    pub fn run(&self, batch: &TokenBatch, forward: &impl Forward) -> Vec<Matrix> {
        self.run_pass(batch, &|pass| forward.forward(pass))
    }

    /// [`Self::run`] for a computation that is not generic.
    pub fn run_pass(
        &self,
        batch: &TokenBatch,
        forward: &(dyn for<'a> Fn(&mut Pass<'a>) -> Vec<Tensor<'a>> + Sync),
    ) -> Vec<Matrix> {
        let Self { method, threads, tensors, scratch, .. } = self;
        let pass = |batch: &TokenBatch, tensors: &BufferPool, together: usize| {
            let (weights, threads) =
                (&self.weights, (threads.current_num_threads() / together).max(1));
            let mut pass = Pass { method: *method, weights, batch, tensors, scratch, threads };
            let outputs = forward(&mut pass).into_iter();
            Vec::from_iter(outputs.map(|x| Matrix { width: x.width, values: x.values.to_vec() }))
        };
        // All of it runs inside the pool, so no operation waits for the caller to wake. A thread
        // that finds no part left helps with the operations of another's.
        let parts = threads.install(|| {
            let parts = batch.parts(PART_TOKENS);
            let if_small = |part: &TokenBatch| {
                (part.token_count() <= MAX_SMALL_TOKENS)
                    .then(|| pass(part, tensors.local(), parts.len()))
            };
            let small: Vec<_> = parts.par_iter().with_max_len(1).map(if_small).collect();
            let all = small.into_iter().zip(&parts);
            Vec::from_iter(
                all.map(|(done, part)| done.unwrap_or_else(|| pass(part, tensors.shared(), 1))),
            )
        });
        let mut parts = parts.into_iter();
        let mut outputs = parts.next().expect("even an empty batch has a part");
        for part in parts {
            outputs
                .iter_mut()
                .zip(part)
                .for_each(|(output, more)| output.values.extend(more.values));
        }
        outputs
    }

    /// The number of threads that compute.
    pub fn thread_count(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// The values of one of the schema's tables.
    pub fn table(&self, table: &Table) -> &[f32] {
        self.weights.table(table)
    }

    /// The values in the buffers that passes have used so far.
    #[cfg(test)]
    pub(crate) fn buffered_values(&self) -> usize {
        self.tensors.idle_values() + self.scratch.idle_values()
    }

    /// The engine's description, such as `native (AVX2, 8 threads)`.
    pub fn describe(&self) -> String {
        threads::describe(self.method, &self.threads)
    }
}

impl fmt::Debug for NativeModel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.describe())
    }
}
