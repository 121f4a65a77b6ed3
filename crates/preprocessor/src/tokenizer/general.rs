//! Runs any tokenizer through the stages of the `tokenizers` crate.

use std::cell::Cell;

use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::{
    Model, NormalizedString, Normalizer, NormalizerWrapper, OffsetType, PreTokenizer,
    PreTokenizerWrapper, Result, Tokenizer,
};

use super::overlaps::Token;
use super::special::SpecialTokens;

/// The tokens of `text`. Any special tokens that are given `as_text` are cut like other words.
pub(super) fn tokens(
    tokenizer: &Tokenizer,
    text: &str,
    as_text: Option<&SpecialTokens>,
) -> Result<Vec<Token>> {
    let normalizer = tokenizer.get_normalizer().map(AlignedNormalizer);
    let added = as_text.map_or(tokenizer.get_added_vocabulary(), |special| &special.ordinary);
    let mut words = added.extract_and_normalize(normalizer.as_ref(), text);
    if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
        pre_tokenizer.pre_tokenize(&mut words)?;
    }
    words.tokenize(|word| match as_text {
        Some(special) => special.tokenize_as_text(tokenizer, word.get()),
        None => tokenizer.get_model().tokenize(word.get()),
    })?;
    let encoding = words.into_encoding(None, 0, OffsetType::Byte)?;

    let (mut tokens, mut previous_word) = (Vec::with_capacity(encoding.len()), None);
    for ((&id, &(from, to)), &word) in
        encoding.get_ids().iter().zip(encoding.get_offsets()).zip(encoding.get_word_ids())
    {
        tokens.push(Token {
            id: id.try_into()?,
            bytes: from..to,
            starts_word: word != previous_word,
        });
        previous_word = word;
    }
    Ok(tokens)
}

/// How many bytes to skip at the start of `text` so that it gets the prefix that `tokenizers` gives it.
///
/// Metaspace's scheme `first` marks only a word at offset 0. There, a word after deleted characters has that offset.
pub(super) fn deleted_start(tokenizer: &Tokenizer, text: &str) -> usize {
    let Some(normalizer) = tokenizer.get_normalizer().map(AlignedNormalizer) else { return 0 };
    if !tokenizer.get_pre_tokenizer().is_some_and(marks_only_the_first_word) {
        return 0;
    }
    text.len() - text.trim_start_matches(|c: char| c.is_control() && normalizer.deletes(c)).len()
}

fn marks_only_the_first_word(pre_tokenizer: &PreTokenizerWrapper) -> bool {
    match pre_tokenizer {
        PreTokenizerWrapper::Sequence(stages) => {
            stages.as_ref().iter().any(marks_only_the_first_word)
        }
        PreTokenizerWrapper::Metaspace(marker) => {
            marker.get_prepend_scheme() == PrependScheme::First
        }
        _ => false,
    }
}

/// SentencePiece's normalizer loses count when it deletes a text's first character, and every later offset is then
/// early. This deletes such characters ahead of it.
pub(super) struct AlignedNormalizer<'a>(pub &'a NormalizerWrapper);

impl AlignedNormalizer<'_> {
    pub fn deletes(&self, character: char) -> bool {
        // A digit follows, since a stage that strips white space from the end of a text deletes none before a word.
        let mut text = NormalizedString::from(format!("{character}0"));
        self.0.normalize(&mut text).is_ok() && text.get() == "0"
    }
}

impl Normalizer for AlignedNormalizer<'_> {
    fn normalize(&self, text: &mut NormalizedString) -> Result<()> {
        let doomed = Cell::new(
            text.get().chars().take_while(|&c| c.is_control() && self.deletes(c)).count(),
        );
        if doomed.get() > 0 {
            text.filter(|_| doomed.replace(doomed.get().saturating_sub(1)) == 0);
        }
        self.0.normalize(text)
    }
}
