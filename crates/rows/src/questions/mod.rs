//! Questions as windows over their contexts, with the answer's place in each window.

mod labelling;
mod locate;
pub mod occurrences;
mod passage;
mod plan;
mod windowing;

pub use labelling::LabelledWindows;
pub use passage::Passage;
pub use plan::{Stride, Window, WindowPlan};
pub use windowing::{Question, Row, Windowing, Windows, same_paragraph};
