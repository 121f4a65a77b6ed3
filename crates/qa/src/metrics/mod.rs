//! The official SQuAD, CMRC 2018 and DuReader metrics, with their quirks.
//!
//! ```
//! use diptych_data::{GoldAnswer, PredictedTexts, QaDataset, QaExample};
//! use diptych_qa::metrics::Evaluation;
//!
//! let example = QaExample::new("q1", "Where?", "In New York City.")
//!     .with_answers([GoldAnswer::new("New York City", None)]);
//! let dataset = QaDataset::new("dev", vec![example])?;
//! let mut predicted = PredictedTexts::default();
//! predicted.insert("q1", Some("new york"));
//! let report = Evaluation::new(&dataset, &predicted).run()?;
//! assert_eq!((report.exact_match(), report.f1().round()), (0.0, 80.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chinese;
mod evaluation;
mod metric;
mod question_type;
mod recall;
mod report;
mod score;
mod squad;
mod threshold;
mod words;

pub use chinese::cmrc_units;
pub use evaluation::Evaluation;
pub use metric::Metric;
pub(crate) use metric::Traits;
pub use recall::Recall;
pub use report::{BestThreshold, Report, Scores};
