//! Which preprocessor an imported encoder is paired with.

use diptych_artifact::preprocessor::PreprocessorFiles;

use super::Plan;
use crate::Error;
use crate::tokenizer_import::{self, TokenizerImportError};

/// The checkpoint's own tokenizer, which an `offered` one must equal; failing that, the offered one.
pub(super) fn choose(
    plan: &Plan,
    offered: Option<PreprocessorFiles>,
) -> Result<PreprocessorFiles, Error> {
    use TokenizerImportError::{Missing, Unsupported};
    let (chosen, is_own) = match (tokenizer_import::import(&plan.dir, &plan.json), offered) {
        (Ok(own), Some(offered)) if own.fingerprint() != offered.fingerprint() => {
            return Err(mismatch(plan, difference(&own, &offered)));
        }
        (Ok(own), _) => (own, true),
        (Err(Missing { .. } | Unsupported { .. }), Some(offered)) => (adopt(plan, offered)?, false),
        (Err(error), _) => return Err(error.into()),
    };
    let (entries, rows) = (chosen.vocab_size(), plan.config.vocab_size);
    if entries > rows {
        let problem =
            format!("the vocabulary has {entries} entries, but the word table {rows} rows");
        return Err(mismatch(plan, problem));
    }
    if !is_own {
        log::warn!(
            "the checkpoint has no tokenizer to compare with: taking it on trust that the given \
             vocabulary ({entries} entries) is the one that its word table ({rows} rows) learned"
        );
    }
    Ok(chosen)
}

/// Fits another model's preprocessor to this encoder's positions, unless its padding id betrays it.
fn adopt(plan: &Plan, mut offered: PreprocessorFiles) -> Result<PreprocessorFiles, Error> {
    let config = &mut offered.config;
    if let (Some(own), Some(given)) =
        (plan.json["pad_token_id"].as_i64(), config.special_ids.padding)
        && own != i64::from(given)
    {
        return Err(mismatch(
            plan,
            format!("it pads with id {given}, but the model with id {own}"),
        ));
    }
    config.max_seq_length = config.max_seq_length.min(plan.config.max_seq_length());
    config.default_seq_length = config.default_seq_length.min(config.max_seq_length);
    Ok(offered)
}

fn difference(own: &PreprocessorFiles, offered: &PreprocessorFiles) -> String {
    let (own, offered) = (&own.config, &offered.config);
    if own.vocab_size != offered.vocab_size {
        let (given, expected) = (offered.vocab_size, own.vocab_size);
        format!("it has {given} entries, but the model's own tokenizer has {expected}")
    } else if own.lower_case != offered.lower_case {
        "it differs from the model's own tokenizer in lower-casing".into()
    } else {
        "its vocabulary or its rules differ from those of the model's own tokenizer".into()
    }
}

fn mismatch(plan: &Plan, problem: String) -> Error {
    Error::MismatchedPair { model: plan.dir.clone(), problem }
}
