//! Chinese that is tagged character by character.
//!
//! Given words are joined by spaces, which SentencePiece and BPE make tokens of. A head that learned from such text
//! must find those spaces in plain text too.

use std::borrow::Cow;
use std::ops::Range;

use diptych_data::TaggedText;
use diptych_preprocessor::is_ideograph;

/// Whether nine in ten of the words with a Chinese character are that alone. In segmented text about half are.
pub fn splits_chinese(records: &[TaggedText]) -> bool {
    let (mut alone, mut all) = (0_usize, 0_usize);
    for record in records {
        let words = record.words.iter().flatten().map(|bytes| &record.text[bytes.clone()]);
        for word in words.filter(|word| word.contains(is_ideograph)) {
            all += 1;
            alone += usize::from(word.chars().count() == 1);
        }
    }
    all > 0 && 10 * alone >= 9 * all
}

/// A text as the tokenizer should see it.
pub(crate) struct Spaced<'a> {
    pub text: Cow<'a, str>,
    /// The bytes of `text` that were put in.
    added: Vec<usize>,
}

impl<'a> Spaced<'a> {
    /// With `splits`, white space is on both sides of each Chinese character within the text.
    pub fn new(original: &'a str, splits: bool) -> Self {
        if !splits {
            return Self { text: original.into(), added: Vec::new() };
        }
        let (mut text, mut added, mut previous) = (String::new(), Vec::new(), ' ');
        for character in original.chars() {
            let pair = [std::mem::replace(&mut previous, character), character];
            if pair.into_iter().any(is_ideograph) && !pair.into_iter().any(char::is_whitespace) {
                added.push(text.len());
                text.push(' ');
            }
            text.push(character);
        }
        Self { text: text.into(), added }
    }

    /// Where these bytes of `text` are in the original.
    pub fn original(&self, bytes: &Range<usize>) -> Range<usize> {
        let place = |byte| byte - self.added.partition_point(|&added| added < byte);
        place(bytes.start)..place(bytes.end)
    }
}
