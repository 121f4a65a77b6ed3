//! Hugging Face's task bodies, one file for each task. docs/http-tasks.md describes them.

mod body;
mod fill_mask;
mod question_answering;
mod text_classification;
mod token_classification;
mod zero_shot;

use std::sync::Arc;

use diptych_tasks::Predictor;

use crate::call::Call;
use crate::model::Head;
use crate::readout::ReadoutId;
use crate::refusal::{Cause, Refusal, Result};
use crate::route::Route;
use crate::work::Work;

/// The work for a body that was posted to `head`, which is also the head of the call's scope.
pub(super) fn dispatch(call: &Call<'_>, head: &Head) -> Result<Work<Vec<u8>>> {
    match *head.predictor {
        Predictor::Answerer(_) => call.dispatch(question_answering::prepare),
        Predictor::Classifier(_) => call.dispatch(text_classification::prepare),
        Predictor::Tagger(_) => call.dispatch(token_classification::prepare),
        Predictor::MaskFiller(_) => call.dispatch(fill_mask::prepare),
        _ => Err(no_such_head()),
    }
}

/// Declares each task's request and reply on `route`.
pub(super) fn declare(route: Route) -> Route {
    route
        .taking(question_answering::prepare)
        .taking(text_classification::prepare)
        .taking(token_classification::prepare)
        .taking(fill_mask::prepare)
}

/// The head of a call's scope as its own type, which a reply's closure can keep.
struct Task<T> {
    predictor: Arc<Predictor>,
    select: fn(&Predictor) -> Option<&T>,
    readout: ReadoutId,
}

impl<T> Task<T> {
    fn of(call: &Call<'_>, select: fn(&Predictor) -> Option<&T>) -> Result<Self> {
        let head = call.scope.head.ok_or_else(no_such_head)?;
        Ok(Self { predictor: Arc::clone(&head.predictor), select, readout: head.readout })
    }

    fn head(&self) -> Result<&T> {
        (self.select)(&self.predictor).ok_or_else(no_such_head)
    }
}

fn no_such_head() -> Refusal {
    let remedy = "GET /models lists what each head can do";
    Refusal::new(Cause::WrongModel, "the path names no head for this task", remedy)
}
