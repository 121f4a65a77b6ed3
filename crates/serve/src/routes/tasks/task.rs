//! The head that a task's body was posted to.

use std::sync::Arc;

use diptych_tasks::Predictor;

use crate::call::Call;
use crate::readout::ReadoutId;
use crate::refusal::{Cause, Refusal, Result};

/// The head of a call's scope as its own type, which a reply's closure can keep.
pub(super) struct Task<T> {
    predictor: Arc<Predictor>,
    select: fn(&Predictor) -> Option<&T>,
    pub readout: ReadoutId,
}

impl<T> Task<T> {
    pub fn of(call: &Call<'_>, select: fn(&Predictor) -> Option<&T>) -> Result<Self> {
        let head = call.scope.head.ok_or_else(no_such_head)?;
        Ok(Self { predictor: Arc::clone(&head.predictor), select, readout: head.readout })
    }

    pub fn head(&self) -> Result<&T> {
        (self.select)(&self.predictor).ok_or_else(no_such_head)
    }
}

pub(super) fn no_such_head() -> Refusal {
    let remedy = "GET /models lists what each head can do";
    Refusal::new(Cause::WrongModel, "the path names no head for this task", remedy)
}
