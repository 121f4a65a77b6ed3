//! What the tasks' bodies share: their frame, and the checks of parameters.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::call::in_range;
use crate::refusal::Result;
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
    in_range(format_args!("parameters.{name}"), value, allowed)
}
