//! Declarations of layers whose bias a config decides.

use diptych_artifact::EncoderConfig;
use diptych_ops::{Dense, Norm, Schema};

pub(crate) fn dense(
    schema: &mut Schema,
    name: impl Into<String>,
    [inputs, outputs]: [usize; 2],
    has_bias: bool,
) -> Dense {
    match has_bias {
        true => schema.dense(name, inputs, outputs),
        false => schema.dense_without_bias(name, inputs, outputs),
    }
}

/// A layer norm of the encoder that `config` describes.
pub(crate) fn norm(
    schema: &mut Schema,
    name: impl Into<String>,
    width: usize,
    config: &EncoderConfig,
) -> Norm {
    norm_with(schema, name, width, config.norm_epsilon, !config.architecture.unbiased.norms)
}

pub(crate) fn norm_with(
    schema: &mut Schema,
    name: impl Into<String>,
    width: usize,
    epsilon: f32,
    has_bias: bool,
) -> Norm {
    match has_bias {
        true => schema.norm(name, width, epsilon),
        false => schema.norm_without_bias(name, width, epsilon),
    }
}
