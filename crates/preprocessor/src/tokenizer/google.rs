//! Google's two BERT tokenizers: TF Text's, and the original `tokenization.py`.
//!
//! Text is taken a run at a time, a run being what lies between spaces and ideographs. Each character carries the bytes
//! that it came from through normalizing, so offsets index the caller's text.

use std::ops::Range;

use diptych_artifact::preprocessor::Dialect;
use tokenizers::{ModelWrapper, Tokenizer};
use unicode_normalization::char::{canonical_combining_class, decompose_canonical};

use super::offsets::TokenSink;
use super::speller::{Speller, Word};
use super::unicode::{fold, is_accent, is_control, is_ideograph, is_mapped, is_punctuation};

/// A character, and the bytes of the caller's text that it came from.
pub(super) type Sourced = (char, Range<usize>);

pub(super) struct GoogleTokenizer {
    rules: Rules,
    speller: Speller,
    max_word_length: usize,
}

impl GoogleTokenizer {
    /// `None` unless `tokenizer` has a WordPiece vocabulary with its unknown token.
    pub fn new(tokenizer: &Tokenizer, rules: Rules) -> Option<Self> {
        let ModelWrapper::WordPiece(model) = tokenizer.get_model() else { return None };
        let max_word_length = model.max_input_chars_per_word;
        Some(Self { rules, speller: Speller::new(model)?, max_word_length })
    }

    pub fn tokenize(&self, text: &str, sink: &mut TokenSink) {
        self.rules.for_each_word(text, |word| {
            let length = if self.rules.is_tf_text { word.text.len() } else { word.chars };
            self.speller.spell(word, length > self.max_word_length, sink, TokenSink::push_exact);
        });
    }
}

/// How text becomes words.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    is_tf_text: bool,
    lower_case: bool,
}

impl Rules {
    /// `None` for a dialect that is not one of Google's two for BERT.
    pub fn of(dialect: Dialect, lower_case: bool) -> Option<Self> {
        match dialect {
            Dialect::HuggingFace | Dialect::SentencePiece => None,
            Dialect::TfText => Some(Self { is_tf_text: true, lower_case }),
            Dialect::Original => Some(Self { is_tf_text: false, lower_case }),
        }
    }

    pub fn for_each_word(self, text: &str, mut on_word: impl FnMut(&Word)) {
        let (mut run, mut spare, mut word) = (Vec::new(), Vec::new(), Word::default());
        let mut end_run = |run: &mut Vec<Sourced>| {
            if self.lower_case {
                self.uncase(run, &mut spare);
            }
            split(run.drain(..), &mut word, &mut on_word);
        };
        for (at, character) in text.char_indices() {
            let sourced = (character, at..at + character.len_utf8());
            if self.is_space(character) {
                end_run(&mut run);
            } else if is_ideograph(character) {
                end_run(&mut run);
                run.push(sourced);
                end_run(&mut run);
            } else if !self.is_deleted(character) {
                run.push(sourced);
            }
        }
        end_run(&mut run);
    }

    fn is_space(self, character: char) -> bool {
        match character {
            ' ' | '\t' | '\n' | '\r' => true,
            _ => !self.is_tf_text && character.is_whitespace() && !character.is_control(),
        }
    }

    fn is_deleted(self, character: char) -> bool {
        !self.is_tf_text && (character == char::REPLACEMENT_CHARACTER || is_control(character))
    }

    /// Lower-cases `run`, puts it in NFD and drops its accents.
    fn uncase(self, run: &mut Vec<Sourced>, spare: &mut Vec<Sourced>) {
        if run.iter().all(|(character, _)| character.is_ascii()) {
            run.iter_mut().for_each(|(character, _)| character.make_ascii_lowercase());
            return;
        }
        if self.is_tf_text {
            for (character, source) in run.drain(..) {
                fold(character, |part| spare.push((part, source.clone())));
            }
        } else {
            lower_and_decompose(run, spare);
            run.clear();
        }
        order_marks(spare);
        run.extend(spare.drain(..).filter(|&(character, _)| !is_accent(character)));
    }
}

/// Lower-cases as Python does, for whom a sigma at the end of a word is another letter.
fn lower_and_decompose(run: &[Sourced], result: &mut Vec<Sourced>) {
    let lowered = String::from_iter(run.iter().map(|&(character, _)| character)).to_lowercase();
    let mut lowered = lowered.chars();
    for (character, source) in run {
        let own = lowered.by_ref().take(character.to_lowercase().len());
        let mut emit = |part| result.push((part, source.clone()));
        if is_mapped(*character) {
            own.for_each(|lower| decompose_canonical(lower, &mut emit));
        } else {
            own.for_each(drop);
            emit(*character);
        }
    }
}

/// NFD's canonical order. The sources stay where they are, so that offsets never move backwards.
pub(super) fn order_marks(run: &mut [Sourced]) {
    let class = |&character: &char| {
        if is_mapped(character) { canonical_combining_class(character) } else { 0 }
    };
    let neighbours = run.chunk_by_mut(|(a, _), (b, _)| class(a) != 0 && class(b) != 0);
    for marks in neighbours.filter(|marks| marks.len() > 1) {
        let mut ordered = Vec::from_iter(marks.iter().map(|&(mark, _)| mark));
        ordered.sort_by_key(class);
        marks.iter_mut().zip(ordered).for_each(|((place, _), mark)| *place = mark);
    }
}

/// Cuts normalized text into words. Folding can make spaces and ideographs, and TF Text takes controls for spaces.
fn split(run: impl Iterator<Item = Sourced>, word: &mut Word, on_word: &mut impl FnMut(&Word)) {
    let mut end = |word: &mut Word| {
        if !word.text.is_empty() {
            on_word(word);
            word.clear();
        }
    };
    for (character, source) in run {
        if is_ideograph(character) || is_punctuation(character) {
            end(word);
            word.push(character, source);
            end(word);
        } else if character == ' ' || is_control(character) {
            end(word);
        } else {
            word.push(character, source);
        }
    }
    end(word);
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use diptych_proptests::repository_path;
    use flate2::read::GzDecoder;

    use super::*;

    /// Stands for the character itself in the recorded words.
    const ITSELF: &str = "\0";

    /// Ranges of code points, each with the words that `a{character}b` gives.
    #[derive(serde::Deserialize)]
    struct Sweep {
        dialect: Dialect,
        lower_case: bool,
        ranges: Vec<(char, char, Vec<String>)>,
    }

    #[test]
    fn every_character_gives_the_words_that_googles_code_does() {
        let file = repository_path("crates/preprocessor/tests/fixtures/google-characters.json.gz");
        let file = std::io::BufReader::new(GzDecoder::new(File::open(file).unwrap()));
        let sweeps: [Sweep; 4] = serde_json::from_reader(file).unwrap();
        let mut wrong = Vec::new();
        for Sweep { dialect, lower_case, ranges } in sweeps {
            let rules = Rules::of(dialect, lower_case).unwrap();
            assert!(ranges.len() > 400);
            for (first, last, recorded) in ranges {
                // The longest ranges are ideographs, and planes that are empty or private.
                for character in (first..=last).take(4096).chain([last]) {
                    let (own, mut words) = (character.to_string(), Vec::new());
                    rules.for_each_word(&format!("a{own}b"), |word| words.push(word.text.clone()));
                    if !recorded.iter().map(|word| word.replace(ITSELF, &own)).eq(words) {
                        wrong.push((dialect, lower_case, format!("{:X}", u32::from(character))));
                    }
                }
            }
        }
        assert!(
            wrong.is_empty(),
            "{} are wrong: {:?}",
            wrong.len(),
            &wrong[..wrong.len().min(200)]
        );
    }
}
