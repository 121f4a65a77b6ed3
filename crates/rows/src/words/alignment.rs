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

/// SentencePiece ends words at spaces alone, so they are also ended where BERT's tokenizer would.
fn own_words(text: &str, tokens: &TokenizedText) -> Vec<Word> {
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

/// Windows of up to `room` of `count` tokens. Each comes with the tokens that it tags, which have at
/// least an eighth of it as context on either side.
pub(crate) fn windows(count: usize, room: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
    let (margin, mut done) = (room / 8, 0);
    std::iter::from_fn(move || {
        let start = usize::saturating_sub(done, margin).min(count.saturating_sub(room));
        let end = count.min(start + room);
        let owned = done..if end == count { count } else { end - margin };
        done = owned.end;
        (!owned.is_empty()).then_some([start..end, owned])
    })
}

#[cfg(test)]
mod tests {
    use diptych_proptests::{FAMILIES, difficult_text, family_preprocessor, seeded};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn windows_tag_every_token_once() {
        for (count, room) in (0..70).flat_map(|count| [1, 3, 8, 30].map(|room| (count, room))) {
            let windows = Vec::from_iter(windows(count, room));
            assert!(windows.iter().flat_map(|[_, owned]| owned.clone()).eq(0..count));
            for [held, owned] in windows {
                assert!(
                    held.len() == room.min(count)
                        && held.start <= owned.start
                        && owned.end <= held.end
                );
            }
        }
    }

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
