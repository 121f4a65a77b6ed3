//! Which token stands for each word.

use std::ops::Range;

use diptych_preprocessor::{TokenizedText, is_ideograph, is_punctuation};

/// A word, and the token that carries its tag.
#[derive(Debug)]
pub struct Word {
    /// Its bytes in the text.
    pub bytes: Range<usize>,
    /// The index of its first token. A word of control characters has none.
    pub first_token: Option<usize>,
}

/// The words of `text`: those that are `given`, or else the tokenizer's.
pub(crate) fn words(
    text: &str,
    tokens: &TokenizedText,
    given: Option<&[Range<usize>]>,
) -> Vec<Word> {
    let offsets = tokens.offsets();
    let Some(given) = given else { return own_words(text, tokens) };
    let mut words =
        Vec::from_iter(given.iter().map(|bytes| Word { bytes: bytes.clone(), first_token: None }));
    for (token, bytes) in offsets.iter().enumerate() {
        // A token that is only the space before a word is that word's first.
        if let Some(word) = words.get_mut(given.partition_point(|word| word.end <= bytes.start)) {
            word.first_token.get_or_insert(token);
        }
    }
    words
}

/// The tokenizer's words. SentencePiece ends words at spaces alone, so they are also ended where BERT's tokenizer would.
pub fn own_words(text: &str, tokens: &TokenizedText) -> Vec<Word> {
    let stands_alone = |character| is_punctuation(character) || is_ideograph(character);
    let mut words: Vec<Word> = Vec::new();
    for (token, bytes) in tokens.offsets().iter().enumerate() {
        let continues = |word: &&mut Word| {
            let is_edge = text[..bytes.start].ends_with(stands_alone)
                || text[bytes.start..].starts_with(stands_alone);
            let is_same = tokens.word_ids()[token] == tokens.word_ids()[token - 1];
            word.bytes.is_empty() || bytes.start < word.bytes.end || is_same && !is_edge
        };
        match words.last_mut().filter(continues) {
            Some(word) if word.bytes.is_empty() => word.bytes = bytes.clone(),
            Some(word) => word.bytes.end = bytes.end.max(word.bytes.end),
            None => words.push(Word { bytes: bytes.clone(), first_token: Some(token) }),
        }
    }
    words.retain(|word| !word.bytes.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use diptych_proptests::{FAMILIES, difficult_text, family_preprocessor, seeded};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn words_are_slices_of_the_text_in_order_for_every_tokenizer() {
        for family in FAMILIES {
            let preprocessor = family_preprocessor(family);
            let spell = |text: &str| {
                let found = words(text, &preprocessor.tokenize(&[text]).unwrap()[0], None);
                assert!(
                    found.windows(2).all(|pair| pair[0].bytes.end <= pair[1].bytes.start),
                    "{family}"
                );
                Vec::from_iter(found.iter().map(|word| text[word.bytes.clone()].to_owned()))
            };
            assert_eq!(spell("the ferry, left"), ["the", "ferry", ",", "left"], "{family}");
            let cut = spell("the “ferry” left");
            assert!(cut.iter().any(|word| word == "ferry"), "{family}: {cut:?}");
            proptest!(seeded(100), |(text in difficult_text(12))| prop_assert!(spell(&text).iter().all(|word| !word.is_empty())));
        }
    }
}
