//! Training the encoder's own embeddings, and scoring them.

mod choices;
mod data;
mod dev;
mod examples;
mod head;
mod loss;
mod mining;
mod recipe;
mod retrieval;
mod scores;
mod task;
mod teaching;

pub use loss::EmbeddingLoss;
pub(crate) use scores::assess_embedder;
pub use task::EmbedTask;
