//! From ids back to text. These are not methods, so that the facade does not export them.

use crate::{Error, Preprocessor};

/// The text that `ids` spell, as the `tokenizers` crate decodes it. What normalizing took away, such as case, stays lost.
pub fn decode(
    preprocessor: &Preprocessor,
    ids: &[i32],
    skip_special_tokens: bool,
) -> Result<String, Error> {
    let vocab_size = preprocessor.config.vocab_size;
    let mut tokens = Vec::with_capacity(ids.len());
    for &id in ids {
        if !usize::try_from(id).is_ok_and(|id| id < vocab_size) {
            return Err(Error::UnknownId { id, vocab_size });
        } else if !(skip_special_tokens && is_special(preprocessor, id)) {
            // A `vocab.txt` that repeats a line leaves an id without a token, which spells nothing.
            tokens.extend(preprocessor.id_to_token(id));
        }
    }
    (preprocessor.tokenizer.join(tokens))
        .map_err(|cause| Error::Tokenize { row: 0, reason: cause.to_string() })
}

/// Whether `id` is a special token, such as `[CLS]` or `<unk>`.
pub fn is_special(preprocessor: &Preprocessor, id: i32) -> bool {
    // TF Hub's tokenizers declare no special tokens, so there the roles tell.
    let ids = preprocessor.config.special_ids;
    let roles = [ids.start_of_sequence, ids.end_of_segment, ids.padding, ids.mask, ids.unknown];
    roles.contains(&Some(id)) || preprocessor.tokenizer.special_token(id).is_some()
}
