//! A stand-in for NLTK's `word_tokenize`, on text that CMRC's metric has lower-cased and stripped
//! of its punctuation set.
//!
//! It follows the Penn Treebank conventions. NLTK finds the periods that end a sentence with a
//! trained model; here a few rules do.

use super::score::is_space;

/// Always a word of their own.
const SYMBOLS: &str = "«»‘„;@#$%&‒–—―?![](){}<>";
/// May stand between a sentence's last period and its end.
const CLOSERS: &str = "])}>\"'»";
/// After one of these, a period may end a sentence though no space follows.
const SENTENCE_PUNCTUATION: &str = "?!)\";}]@'({[";
/// Split from the end of a word: at most one of the first list, and then one of the second.
const CLITICS: [&[&str]; 2] = [&["'s", "'m", "'d", "'"], &["'ll", "'re", "'ve", "n't"]];
const FUSED_WORDS: [(&str, &str); 8] = [
    ("can", "not"),
    ("d", "'ye"),
    ("gim", "me"),
    ("gon", "na"),
    ("got", "ta"),
    ("lem", "me"),
    ("more", "'n"),
    ("wan", "na"),
];
const ABBREVIATIONS: &str =
    "a.m bros co col corp d.c dr ft gen inc jr lt ltd mr mrs ms p.m prof sr st u.k u.n u.s vs";

pub(super) fn split(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let mut words = Words::default();
    let mut index = 0;
    while let Some(&character) = characters.get(index) {
        let (before, after) = (characters[..index].last().copied(), &characters[index + 1..]);
        let follows_opening =
            before.is_some_and(|c| " ([{<«‘„".contains(c) || c == '"' && index == 1);
        let quote = |opens| if opens { "``" } else { "''" };
        match character {
            _ if is_space(character) => words.end_word(),
            _ if SYMBOLS.contains(character) => words.push_alone(character),
            '"' => words.push_alone(quote(follows_opening || before.is_none())),
            '\'' if after.first() == Some(&'\'') => {
                words.push_alone(quote(follows_opening));
                index += 1;
            }
            '\'' if !before.is_some_and(char::is_alphanumeric) && opens_quotation(after) => {
                words.current.push(character);
                words.end_word();
            }
            ',' if !after.first().is_some_and(|&c| is_digit(c)) => words.push_alone(character),
            '.' if after.first() == Some(&'.') => {
                let more = after.iter().take_while(|&&c| c == '.').count();
                words.push_alone(".".repeat(1 + more));
                index += more;
            }
            '.' if ends_sentence(&words.current, after) => words.push_alone(character),
            _ => words.current.push(character),
        }
        index += 1;
    }
    words.end_word();
    words.finished
}

#[derive(Default)]
struct Words {
    finished: Vec<String>,
    current: String,
}

impl Words {
    fn push_alone(&mut self, word: impl Into<String>) {
        self.end_word();
        self.finished.push(word.into());
    }

    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.current);
        let mut stem = word.as_str();
        let [outer, inner] = CLITICS.map(|clitics| {
            let (rest, clitic) = clitics
                .iter()
                .find_map(|&clitic| Some((stem.strip_suffix(clitic)?, clitic)))
                .filter(|(rest, _)| !rest.is_empty())
                .unwrap_or((stem, ""));
            stem = rest;
            clitic
        });
        let (head, tail) = (FUSED_WORDS.into_iter())
            .find(|(head, tail)| stem.strip_prefix(head) == Some(tail))
            .unwrap_or((stem, ""));
        let parts = [head, tail, inner, outer].into_iter().filter(|part| !part.is_empty());
        self.finished.extend(parts.map(str::to_owned));
    }
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit() || ('０'..='９').contains(&character)
}

/// Whether an apostrophe before `after` is a quotation mark, and not part of a clitic.
fn opens_quotation(after: &[char]) -> bool {
    let word: String = after.iter().take_while(|c| c.is_alphanumeric()).collect();
    !["", "re", "ve", "ll", "m", "t", "s", "d", "n"].contains(&word.as_str())
}

/// Whether the period between `word` and `after` ends a sentence, and so is a word itself.
fn ends_sentence(word: &str, after: &[char]) -> bool {
    if after.iter().all(|&c| is_space(c) || CLOSERS.contains(c)) {
        return true;
    }
    if !is_space(after[0]) && !SENTENCE_PUNCTUATION.contains(after[0]) {
        return false;
    }
    let is_initial = word.chars().count() == 1 && word.chars().all(char::is_alphabetic);
    let is_number = !word.is_empty() && word.chars().all(|c| is_digit(c) || ".,".contains(c));
    if is_initial || is_number {
        let next = after.iter().find(|&&c| !is_space(c));
        return !next.is_some_and(|&c| c.is_lowercase() || ";,.!?".contains(c));
    }
    !ABBREVIATIONS.split(' ').any(|abbreviation| abbreviation == word)
}
