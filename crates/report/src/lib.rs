//! Scores and errors for people to read.
//!
//! A scorer gives the scores that `metrics.json` holds, and a [`Review`] of what went wrong. A [`Page`] shows both as
//! `report.html`, and [`score_table`] shows the scores on a terminal.

mod page;
mod review;
mod table;

pub use page::{Page, Section};
pub use review::{Confusion, ConfusionCounts, Mistake, Mistakes, Review};
pub use table::{BEFORE_TRAINING, score_table};
