//! The keys of `config.json` that describe rotary positions.

use diptych_artifact::RotaryConfig;

use crate::config_keys::{ConfigKeys, Result};

/// Where transformers 5 keeps the settings, and where transformers 4 kept those of scaling. The older key wins.
pub(crate) const ROPE_PARAMETERS: &str = "rope_parameters";
pub(crate) const ROPE_SCALING: &str = "rope_scaling";

/// The object that has the settings of a family whose layers all rotate alike.
pub(crate) fn table(keys: &ConfigKeys<'_>) -> &'static str {
    if keys.has(ROPE_SCALING) { ROPE_SCALING } else { ROPE_PARAMETERS }
}

/// The settings in the object `table`, which must not ask for scaling.
pub(crate) fn unscaled(
    keys: &mut ConfigKeys<'_>,
    table: &str,
    rotary: &mut RotaryConfig,
    default_base: f32,
) -> Result {
    for table in [table, ROPE_SCALING] {
        for key in ["rope_type", "type"] {
            let key = format!("{table}.{key}");
            keys.lacks("a scaling of rotary positions", &key, "default".to_owned())?;
        }
    }
    keys.or(&format!("{table}.rope_type"), &mut "default".to_owned(), String::new())?;
    base(keys, table, rotary, default_base)
}

/// The base of the frequencies in the object `table`, which must rotate the whole of each head.
pub(crate) fn base(
    keys: &mut ConfigKeys<'_>,
    table: &str,
    rotary: &mut RotaryConfig,
    default_base: f32,
) -> Result {
    for key in [&format!("{table}.partial_rotary_factor"), "partial_rotary_factor"] {
        keys.lacks("a rotation of only part of each head", key, 1.0)?;
    }
    keys.or(&format!("{table}.rope_theta"), &mut rotary.base, default_base)
}
