//! Hugging Face's task bodies, one file for each task.

use diptych_tasks::Predictor;

use crate::call::Call;
use crate::model::Head;
use crate::refusal::{Refusal, Result};
use crate::route::Route;
use crate::work::Work;

/// The work for a body that was posted to `head`, which is also the head of the call's scope.
pub(super) fn dispatch(call: &Call<'_>, head: &Head) -> Result<Work<Vec<u8>>> {
    let _ = (call, matches!(*head.predictor, Predictor::Answerer(_)));
    Err(Refusal::invalid("the task routes are not written yet", "wait"))
}

/// Declares each task's request and reply on `route`.
pub(super) fn declare(route: Route) -> Route {
    route
}
