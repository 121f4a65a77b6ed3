//! ERNIE (Sun et al. 2019): BERT with an optional table of task embeddings.

use diptych_artifact::EncoderConfig;

use super::bert::{self, BERT};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family};
use crate::names::LayerNames;

pub(super) const ERNIE: Family = Family {
    name: "ERNIE",
    model_type: "ernie",
    class: "Ernie",
    config_keys,
    prefix: "ernie.",
    layers: LayerNames {
        outer: &[
            bert::EMBEDDINGS,
            bert::PROJECTION_AND_POOLER,
            &[("embeddings.task", "embeddings.task_type_embeddings")],
        ],
        ..BERT.layers
    },
    accurate_in: AccurateIn::F32_ONLY,
    ..BERT
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    bert::shared_keys(keys, config, bert::BASE)?;
    if keys.flag("use_task_id", config.task_vocab_size > 0)? {
        keys.or("task_type_vocab_size", &mut config.task_vocab_size, 3)?;
    }
    Ok(())
}
