//! Jobs that began in the first release, whose importer gave every checkpoint BERT's dropout and
//! TF Hub's truncator. They go on that way, so that their losses stay those of an unbroken job.

use diptych_artifact::Dropouts;
use diptych_artifact::preprocessor::Dialect;
use diptych_preprocessor::{Truncator, config_of, load_part_with};

use crate::{Error, TrainableModel};

impl TrainableModel {
    /// Drops the checkpoint's settings that the first release did not follow. With `passes_type_ids`,
    /// the second text of a pair has type 1 whatever the tokenizer's `model_input_names` says.
    pub(super) fn revert_to_released(&mut self, passes_type_ids: bool) -> Result<(), Error> {
        self.edit_encoder(&|config| config.dropouts = Dropouts::default())?;
        let mut config = config_of(&self.preprocessor).clone();
        if config.dialect == Dialect::HuggingFace {
            (config.truncator, config.truncates_left) = (Truncator::RoundRobin, false);
            config.pair_layout.segment_type_ids |= passes_type_ids;
            self.preprocessor = load_part_with(self.folder.preprocessor()?, |own| *own = config)?;
        }
        Ok(())
    }

    /// Whether the network has a row for type 1, which the preprocessor never gives it.
    pub(super) fn withholds_type_ids(&self) -> bool {
        let has_row = self.backbone.bert.as_ref().is_some_and(|config| config.type_vocab_size > 1);
        has_row && !config_of(&self.preprocessor).pair_layout.segment_type_ids
    }
}
