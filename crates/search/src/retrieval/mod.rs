//! Scoring an index's passages against a query.
//!
//! Scores and their order depend on the live passages alone, and not on the updates that led to them. Only the rows
//! that a graph proposes depend on how the passages fell into segments.

pub(crate) mod best;
pub(crate) mod dense;
pub(crate) mod lexical;
pub(crate) mod live;
