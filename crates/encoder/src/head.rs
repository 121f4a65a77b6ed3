//! What a head needs of an encoder, and an encoder of a head.

use diptych_artifact::WeightSource;
use diptych_ops::{Forward, Matrix, Ops, Schema, TokenBatch};

use crate::backend::Backend;
use crate::network::Network;
use crate::{Encoder, Error, tokens};

/// What a head reads.
#[non_exhaustive]
pub struct Features<T> {
    /// The last layer: `[T, H]`.
    pub sequence_output: T,
    /// The pooler's output, `[S, H]`, if the head asked for it.
    pub pooled_output: Option<T>,
}

impl<T> Features<T> {
    /// Runs `network` as far as `head` needs.
    pub fn compute<O: Ops<Tensor = T>>(ops: &mut O, network: &Network, head: &impl Head) -> Self {
        let sequence_output = network.sequence_output(ops, drop);
        let pooled_output = if head.needs_pooled_output() {
            network.pooled_output(ops, &sequence_output)
        } else {
            None
        };
        Self { sequence_output, pooled_output }
    }
}

/// The forward pass of a task's layers, on any engine.
pub trait Head: Send + Sync {
    /// Computes the head's outputs.
    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor>;

    /// Whether it reads `pooled_output`. If so, an encoder with no pooler refuses it.
    fn needs_pooled_output(&self) -> bool {
        false
    }
}

/// An encoder and a head, which run as one pass.
pub struct HeadedEncoder<H> {
    encoder: Encoder,
    head: H,
    backend: Backend,
}

impl Encoder {
    /// Adds the head that `declare` makes, with its `weights`. The encoder's own are shared.
    #[doc(hidden)]
    pub fn with_head<H: Head>(
        &self,
        declare: impl FnOnce(&mut Schema) -> H,
        weights: &dyn WeightSource,
    ) -> Result<HeadedEncoder<H>, Error> {
        let mut schema = self.0.schema.clone();
        let head = declare(&mut schema);
        if head.needs_pooled_output() && !self.has_pooler() {
            return Err(Error::NoPooler);
        }
        let backend = self.0.backend.extended(&schema, weights)?;
        Ok(HeadedEncoder { encoder: self.clone(), head, backend })
    }
}

impl<H: Head> HeadedEncoder<H> {
    /// The head's outputs for rows of word ids and type ids that have no padding. Each matrix has a
    /// row for every token, or for every sequence, in order.
    pub fn run(
        &self,
        rows: &[(impl AsRef<[i32]>, impl AsRef<[i32]>)],
    ) -> Result<Vec<Matrix>, Error> {
        let mut batches = tokens::batches(self.encoder.config(), rows, self.token_budget())?;
        let run = |batch: TokenBatch| self.backend.run(&batch, &Pass(self));
        // Even with no rows, a pass tells how many outputs there are, and how wide.
        let mut outputs = run(batches.next().unwrap_or_default())?;
        for batch in batches {
            for (output, mut more) in outputs.iter_mut().zip(run(batch)?) {
                output.values.append(&mut more.values);
            }
        }
        Ok(outputs)
    }

    /// How many tokens the engine likes to be given at once.
    pub fn token_budget(&self) -> usize {
        self.backend.token_budget()
    }

    /// The encoder.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// The head.
    pub fn head(&self) -> &H {
        &self.head
    }
}

struct Pass<'a, H>(&'a HeadedEncoder<H>);

impl<H: Head> Forward for Pass<'_, H> {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let HeadedEncoder { encoder, head, .. } = self.0;
        let features = Features::compute(ops, &encoder.0.network, head);
        head.forward(ops, &features)
    }
}
