//! What a backbone hands to a head.

use crate::choices::named_choice;

named_choice! {
    /// A tensor that a backbone may offer. T is the batch's tokens, S its sequences and H the width.
    Feature, "feature" {
        /// The last layer: `[T, H]`.
        SequenceOutput = "sequence_output",
        /// The last layer's row for each sequence's first token: `[S, H]`.
        FirstToken = "first_token",
        /// The pooler's reading of that row: `[S, H]`.
        PooledOutput = "pooled_output",
        /// The model's own embedding of each sequence: `[S, H]`.
        Default = "default",
        /// What the first layer reads, after the embeddings' norm and dropout: `[T, H]`.
        EmbeddingOutput = "embedding_output",
    }
}

impl Feature {
    pub(crate) fn is_per_token(self) -> bool {
        matches!(self, Self::SequenceOutput | Self::EmbeddingOutput)
    }
}

/// The features of one pass, as an engine's tensors.
#[derive(Debug)]
pub struct Features<T>(Vec<(Feature, T)>);

impl<T> Features<T> {
    /// The tensor of a feature.
    ///
    /// # Panics
    ///
    /// If [`Head::features`](crate::Head::features) did not list it.
    pub fn get(&self, feature: Feature) -> &T {
        self.find(feature)
            .unwrap_or_else(|| panic!("the head did not list {feature} among its features"))
    }

    pub(crate) fn find(&self, feature: Feature) -> Option<&T> {
        self.0.iter().find(|(known, _)| *known == feature).map(|(_, tensor)| tensor)
    }
}

impl<T> FromIterator<(Feature, T)> for Features<T> {
    fn from_iter<I: IntoIterator<Item = (Feature, T)>>(features: I) -> Self {
        Self(Vec::from_iter(features))
    }
}
