//! Runs any tokenizer through the stages of the `tokenizers` crate.

use std::cell::Cell;

use tokenizers::{
    Model, NormalizedString, Normalizer, NormalizerWrapper, OffsetType, PreTokenizer, Result,
    Tokenizer,
};

use super::offsets::TokenSink;

/// Tokenizes `chunk`, which starts at byte `start` of the sink's text.
pub(super) fn tokenize(
    tokenizer: &Tokenizer,
    chunk: &str,
    start: usize,
    sink: &mut TokenSink,
) -> Result<()> {
    let normalizer = tokenizer.get_normalizer().map(AlignedNormalizer);
    let mut words =
        tokenizer.get_added_vocabulary().extract_and_normalize(normalizer.as_ref(), chunk);
    if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
        pre_tokenizer.pre_tokenize(&mut words)?;
    }
    words.tokenize(|word| tokenizer.get_model().tokenize(word.get()))?;
    let encoding = words.into_encoding(None, 0, OffsetType::Byte)?;

    let mut previous_word = None;
    for ((&id, &(from, to)), &word) in
        encoding.get_ids().iter().zip(encoding.get_offsets()).zip(encoding.get_word_ids())
    {
        sink.push(id.try_into()?, start + from..start + to, word != previous_word);
        previous_word = word;
    }
    Ok(())
}

/// SentencePiece's normalizer loses count when it deletes a text's first character, and every later offset is then
/// early. This deletes such characters ahead of it.
struct AlignedNormalizer<'a>(&'a NormalizerWrapper);

impl AlignedNormalizer<'_> {
    fn deletes(&self, character: char) -> bool {
        let mut alone = NormalizedString::from(character.to_string());
        self.0.normalize(&mut alone).is_ok() && alone.is_empty()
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
