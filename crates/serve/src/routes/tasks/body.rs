//! What the tasks' bodies share: their frame, and the checks of parameters.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::refusal::{Refusal, Result};
use crate::routes::inputs::Truncation;
use crate::routes::one_or_many::OneOrMany;

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Body<Input, Parameters> {
    pub inputs: OneOrMany<Input>,
    pub parameters: Option<Parameters>,
    /// `truncate` may also be among the parameters.
    #[serde(flatten)]
    pub truncation: Truncation,
}

/// The parameter called `name`, unless it is set to a value that is not `allowed`.
pub(super) fn within(
    name: &str,
    value: Option<usize>,
    allowed: RangeInclusive<usize>,
) -> Result<Option<usize>> {
    let Some(wrong) = value.filter(|value| !allowed.contains(value)) else { return Ok(value) };
    let remedy = match allowed.into_inner() {
        (least, usize::MAX) => format!("set it to {least} or more"),
        (least, most) => format!("set it to a number from {least} to {most}"),
    };
    Err(Refusal::invalid(format_args!("`parameters.{name}` is {wrong}"), remedy))
}
