//! Every route. A module holds one family of wire formats, or a job that several of them share.

mod cohere;
mod embedding;
mod hugging_face;
mod info;
pub(crate) mod inputs;
mod one_or_many;
mod openai;
mod page;
pub(crate) mod scoring;
mod tasks;
mod tei;
mod tf_serving;
mod tokens;

use crate::exchange::Exchange;
use crate::openapi;
use crate::refusal::Dialect;
use crate::route::{JSON, Route};

pub(crate) use hugging_face::HEAD_PATH;

/// In the order of the OpenAPI document, which leaves out itself and the page.
pub(crate) fn all(exchange: &Exchange, has_key: bool, of_index: Vec<Route>) -> Vec<Route> {
    let speaking =
        |dialect, routes: Vec<Route>| routes.into_iter().map(move |it| it.speaking(dialect));
    let mut routes =
        Vec::from_iter(tei::routes().into_iter().chain(tokens::routes()).map(Route::scoped));
    routes.extend(speaking(Dialect::OpenAi, openai::routes()));
    routes.extend(speaking(Dialect::Cohere, cohere::routes()));
    routes.extend(hugging_face::routes());
    routes.extend(speaking(Dialect::TfServing, tf_serving::routes()));
    let has_index = !of_index.is_empty();
    routes.extend(of_index.into_iter().map(|route| Route { tag: Some("Index"), ..route }));
    routes.extend(info::routes(exchange, has_index));

    let document = openapi::document(&routes, has_key).to_string().into_bytes();
    routes.push(Route::open("/openapi.json", "", JSON, move |_, _| Ok(document.clone())));
    routes.extend(page::routes());
    routes
}
