//! The terms under which a passage is indexed, and those that a query looks for.
//!
//! They are part of the index's format: a change here makes queries miss the terms of saved indexes.

use std::borrow::Cow;
use std::collections::HashMap;

use diptych_segmentation::{Kind, terms, units};
use frostem::{Algorithm, Stemmer};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// A longer word is known by this many of its first characters.
const LONGEST_WORD: usize = 128;
const SOFT_HYPHEN: char = '\u{AD}';
/// Words that say little of what is asked. A question word is rare in documents, so BM25 would prize it.
const STOP_WORDS: &[&str] = &[
    "what", "which", "who", "whom", "whose", "when", "where", "why", "how", "do", "does", "did",
    "a", "an", "the", "is", "are", "was", "were", "be", "been", "being", "am", "has", "have",
    "had", "of", "in", "on", "at", "to", "for", "from", "by", "with", "as", "and", "or", "that",
    "this", "these", "those", "it", "its", "i", "my", "can", "s",
];
/// Chinese question words, each before any that it contains.
const CHINESE_STOP_WORDS: &str = "为什么 為什麼 什么样 怎么样 什么 什麼 甚麼 哪里 哪裡 哪儿 哪些 哪一 哪个 哪個 多少 怎么 怎麼 怎样 怎樣 如何 哪 谁 誰";
/// These end a question. Elsewhere they are parts of words.
const CHINESE_PARTICLES: [char; 3] = ['吗', '嗎', '呢'];

/// Cuts texts into English stems, Chinese characters and pairs of those.
#[derive(Default)]
pub(crate) struct Analyzer {
    /// By the word's key. Stemming would otherwise be most of the time of indexing.
    stems: HashMap<u64, String>,
}

impl Analyzer {
    /// The terms of `text`, each followed by a space.
    pub fn passage_terms(&mut self, text: &str) -> String {
        self.spelled(text, &|_, _| true)
    }

    /// The distinct terms of `query`, in the order of the alphabet. Stop words count only if there is nothing else.
    pub fn query_terms(&mut self, query: &str) -> Vec<String> {
        // "WHO", "IT" and the letter of "vitamin A" are names, unless the whole query is in capitals.
        let has_cases = query.contains(char::is_lowercase);
        let is_telling = |before: &str, word: &str| {
            let is_stop_word = |word: &str| STOP_WORDS.contains(&folded(word).as_str());
            let follows_a_name =
                || before.split_whitespace().next_back().is_some_and(|it| !is_stop_word(it));
            let is_capitals = has_cases && !word.contains(char::is_lowercase);
            !is_stop_word(word) || is_capitals && (word.len() > 1 || follows_a_name())
        };
        let asked = query.trim_end_matches(|it: char| !it.is_alphanumeric());
        let asked = asked.trim_end_matches(CHINESE_PARTICLES).to_owned();
        // No pair of characters spans a comma.
        let cut = CHINESE_STOP_WORDS.split(' ').fold(asked, |rest, word| rest.replace(word, ","));
        let telling = Some(self.spelled(&cut, &is_telling)).filter(|terms| !terms.is_empty());
        let terms = telling.unwrap_or_else(|| self.passage_terms(query));
        let mut terms = Vec::from_iter(terms.split_ascii_whitespace().map(str::to_owned));
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    /// `keeps_word` takes the text before a word, and the word.
    fn spelled(&mut self, text: &str, keeps_word: &dyn Fn(&str, &str) -> bool) -> String {
        let text = composed(text);
        let (units, mut spelled) =
            (Vec::from_iter(units(&text)), String::with_capacity(text.len()));
        for term in terms(&units) {
            match term {
                [first, second] => {
                    spelled.extend([&text[first.bytes.clone()], &text[second.bytes.clone()], " "])
                }
                [word]
                    if word.kind == Kind::Word
                        && keeps_word(&text[..word.bytes.start], &text[word.bytes.clone()]) =>
                {
                    let stem = || stem(&text[word.bytes.clone()]);
                    spelled.extend([self.stems.entry(word.key).or_insert_with(stem).as_str(), " "]);
                }
                _ => {}
            }
        }
        // Many Chinese words have one character, which pairs alone would find only beside the same neighbour.
        for character in units.iter().filter(|unit| unit.kind == Kind::Unspaced) {
            spelled.extend([&text[character.bytes.clone()], " "]);
        }
        spelled
    }
}

/// `text` in Unicode's composed form, with no soft hyphens to cut its words.
fn composed(text: &str) -> Cow<'_, str> {
    let is_composed = || is_nfc_quick(text.chars()) == IsNormalized::Yes;
    match text.is_ascii() || is_composed() && !text.contains(SOFT_HYPHEN) {
        true => text.into(),
        false => text.nfc().filter(|&character| character != SOFT_HYPHEN).collect(),
    }
}

fn stem(word: &str) -> String {
    Stemmer::new(Algorithm::English).stem(&folded(word)).into_owned()
}

/// `word` in lower case, without accents, ligatures or full-width forms.
fn folded(word: &str) -> String {
    let letters = word.nfkd().flat_map(char::to_lowercase);
    // A capital sigma is lowered to the form within a word, wherever it stands.
    let letters = letters.map(|letter| if letter == 'ς' { 'σ' } else { letter });
    letters.filter(|letter| letter.is_alphanumeric()).take(LONGEST_WORD).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terms_of_format_1_stay_as_they_are() {
        let terms = |text| Analyzer::default().passage_terms(text);
        assert_eq!(
            terms("The ferries' ﬁrst Cafe\u{301}s, ＧＰＵ-driven, genera\u{AD}lly running 3.5km"),
            "the ferri first cafe gpu driven general run 3 5km "
        );
        assert_eq!(terms("熊猫吃bamboo，竹"), "熊猫 猫吃 bamboo 熊 猫 吃 竹 ");
        assert_eq!(terms("ΟΔΌΣ"), terms("οδός"));
    }

    #[test]
    fn a_query_drops_stop_words_unless_it_has_nothing_else() {
        let terms = |query| Analyzer::default().query_terms(query);
        assert_eq!(terms("When does the ferry leave, the ferry?"), ["ferri", "leav"]);
        assert_eq!(terms("The Who"), ["the", "who"]);
        assert_eq!(terms("What is the WHO?"), ["who"]);
        assert_eq!(terms("How do I get vitamin A?"), ["a", "get", "vitamin"]);
        assert_eq!(terms("吗啡呢？"), ["吗", "吗啡", "啡"]);
        assert_eq!(terms("猫吃什么草"), ["吃", "猫", "猫吃", "草"]);
        assert!(terms("*:* ~^").is_empty());
    }
}
