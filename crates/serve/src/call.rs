//! What a route knows of the request in hand, and the checks that all routes share.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::Scope;
use crate::limits::{Limits, MAX_OUTPUT_VALUES, for_long};
use crate::metrics::Tally;
use crate::refusal::{Cause, Refusal, Result};
use crate::work::Work;

/// A route's own function, from its request to the work for its reply.
pub(crate) type Prepare<Request, Reply> = fn(&Call<'_>, Request) -> Result<Work<Reply>>;

pub(crate) struct Call<'a> {
    /// The models and heads that the path allows.
    pub scope: Scope<'a>,
    pub limits: &'a Limits,
    pub body: &'a str,
    pub tally: &'a Cell<Tally>,
}

impl<'a> Call<'a> {
    /// The same request, in a narrower `scope`.
    pub fn within(&self, scope: Scope<'a>) -> Self {
        Self { scope, ..*self }
    }

    /// Reads the body. An error names the field.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        let mut deserializer = serde_json::Deserializer::from_str(self.body);
        let request = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
            let (path, error) = (error.path().to_string(), error.into_inner());
            if !error.is_data() {
                return broken(error);
            }
            let place = if path == "." { "the body".to_owned() } else { format!("`{path}`") };
            Refusal::invalid(
                in_json_terms(&format!("{place}: {error}")),
                "/openapi.json describes each route's body",
            )
        })?;
        deserializer.end().map_err(broken)?;
        Ok(request)
    }

    /// Reads the body as `prepare`'s request, and gives the work for its reply in JSON.
    pub fn dispatch<Request: DeserializeOwned, Reply: Serialize + 'static>(
        &self,
        prepare: Prepare<Request, Reply>,
    ) -> Result<Work<Vec<u8>>> {
        Ok(prepare(self, self.parse()?)?.into_json())
    }

    /// Counts the inputs in the list called `field`, and refuses none or too many.
    pub fn check_inputs(&self, field: &str, count: usize) -> Result<()> {
        let most = self.limits.max_inputs;
        if count == 0 {
            return Err(empty(field));
        } else if count > most {
            return Err(Refusal::invalid(
                format_args!(
                    "`{field}` has {count} inputs, and this server takes {most} in a request"
                ),
                "send them in several requests, or raise the server's --max-inputs",
            ));
        }
        self.tally.update(|tally| Tally { inputs: count, ..tally });
        Ok(())
    }

    /// Counts the characters of `text`, and refuses it if it is empty. `place` names it, as in `inputs[2]`.
    pub fn check_text(&self, text: &str, place: impl FnOnce() -> String) -> Result<()> {
        self.count_text(text);
        if text.is_empty() { Err(empty(&place())) } else { Ok(()) }
    }

    /// Counts the characters of a `text` that may be empty.
    pub fn count_text(&self, text: &str) {
        self.tally.update(|it| Tally { characters: it.characters + text.chars().count(), ..it });
    }

    /// Refuses a request of more tokens than could ever be queued. A route calls it before it lays out many rows.
    pub fn check_tokens(&self, count: usize) -> Result<()> {
        let most = for_long(self.limits.max_queued_tokens);
        if count <= most {
            return Ok(());
        }
        Err(Refusal::invalid(
            format_args!(
                "the request needs {count} tokens or more, and this server takes {most} in one"
            ),
            "send it in parts, or raise the server's --max-queued-tokens",
        ))
    }

    /// Refuses a request whose outputs would have too many numbers.
    pub fn check_output(&self, values: usize) -> Result<()> {
        if values <= MAX_OUTPUT_VALUES {
            return Ok(());
        }
        Err(Refusal::invalid(
            format_args!(
                "the outputs would have {values} numbers, and the limit is {MAX_OUTPUT_VALUES}"
            ),
            "send fewer or shorter inputs in each request",
        ))
    }

    /// Counts an input of `tokens` tokens that must be cut to `limit`, or refuses it, as the request's `truncate` says.
    pub fn truncate(
        &self,
        truncate: Option<bool>,
        place: impl FnOnce() -> String,
        tokens: usize,
        limit: usize,
    ) -> Result<()> {
        if truncate.unwrap_or(self.limits.auto_truncate) {
            self.tally.update(|tally| Tally { truncated: tally.truncated + 1, ..tally });
            return Ok(());
        }
        Err(Refusal::invalid(
            format_args!("`{}` has {tokens} tokens, and the limit is {limit}", place()),
            "shorten it, or set `truncate` to true",
        ))
    }
}

/// The `value` of the field at `place`, unless it is set to one that is not `allowed`.
pub(crate) fn in_range(
    place: impl Display,
    value: Option<usize>,
    allowed: RangeInclusive<usize>,
) -> Result<Option<usize>> {
    let Some(wrong) = value.filter(|value| !allowed.contains(value)) else { return Ok(value) };
    let remedy = match allowed.into_inner() {
        (least, usize::MAX) => format!("set it to {least} or more"),
        (least, most) => format!("set it to a number from {least} to {most}"),
    };
    Err(Refusal::invalid(format_args!("`{place}` is {wrong}"), remedy))
}

pub(crate) fn empty(place: &str) -> Refusal {
    Refusal::new(
        Cause::Empty,
        format_args!("`{place}` is empty"),
        "send at least one input, and something in each",
    )
}

fn broken(error: serde_json::Error) -> Refusal {
    let remedy = match error.to_string().contains("hex escape") {
        true => "a string has half of a surrogate pair, so cut texts between whole characters",
        false => "send one JSON object, in UTF-8 and not UTF-16",
    };
    Refusal::new(Cause::Syntax, format_args!("the body is not valid JSON: {error}"), remedy)
}

/// serde names Rust's types, and quotes a string of the wrong type in full.
fn in_json_terms(message: &str) -> String {
    let terms = [
        ("a nonzero usize", "a whole number above 0"),
        ("expected usize", "expected a whole number"),
        ("expected i32", "expected a whole number"),
        ("expected a sequence", "expected a list"),
        ("type: sequence", "type: list"),
        ("type: map", "type: object"),
        ("unknown variant", "unknown value"),
    ];
    let start = match message.split_once("expected struct ") {
        Some((found, _)) => format!("{found}expected an object"),
        None => message.to_owned(),
    };
    let start = String::from_iter(start.chars().take(400));
    terms.iter().fold(start, |message, (rust, json)| message.replace(rust, json))
}
