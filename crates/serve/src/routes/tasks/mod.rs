//! Hugging Face's task bodies, one file for each task. docs/http-tasks.md describes them.

mod body;
mod fill_mask;
mod labels;
mod question_answering;
mod task;
mod text_classification;
mod token_classification;
mod zero_shot;

use diptych_tasks::Predictor;

use crate::call::Call;
use crate::model::Head;
use crate::refusal::Result;
use crate::route::Route;
use crate::work::Work;

/// The work for a body that was posted to `head`, which is also the head of the call's scope.
pub(super) fn dispatch(call: &Call<'_>, head: &Head) -> Result<Work<Vec<u8>>> {
    match *head.predictor {
        Predictor::Answerer(_) => call.dispatch(question_answering::prepare),
        Predictor::Classifier(_) => call.dispatch(text_classification::prepare),
        Predictor::Tagger(_) => call.dispatch(token_classification::prepare),
        Predictor::MaskFiller(_) => call.dispatch(fill_mask::prepare),
        _ => Err(task::no_such_head()),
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
