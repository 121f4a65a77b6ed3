//! What a backbone hands to a head.

use crate::Feature;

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

    pub(crate) fn take(&mut self, feature: Feature) -> Option<T> {
        let index = self.0.iter().position(|(known, _)| *known == feature)?;
        Some(self.0.swap_remove(index).1)
    }
}

impl<T> FromIterator<(Feature, T)> for Features<T> {
    fn from_iter<I: IntoIterator<Item = (Feature, T)>>(features: I) -> Self {
        Self(Vec::from_iter(features))
    }
}
