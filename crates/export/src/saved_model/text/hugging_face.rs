//! The stages of a `tokenizers` pipeline, as steps that TensorFlow can run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use diptych_artifact::preprocessor::CharacterMap;
use diptych_preprocessor::character_map_of;
use serde_json::json;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{
    AddedToken, NormalizedString, Normalizer, NormalizerWrapper, PreTokenizerWrapper,
    SplitDelimiterBehavior, Tokenizer,
};

use super::character_map::ShortRules;
use super::rules::{ADDED, NEWER_CHARACTERS, Pieces, Rules, Step};
use crate::characters::{self, literal};

const LOOSE_MARKS: &str = "in `tokenize`, a combining mark after punctuation or an ideograph starts \
    a new word; the ids are the same";

const CLOSE_CUTS: &str = "TF Text adds the scores of pieces in single precision, so where two ways to cut a word \
    are almost equally probable, it may choose the other";

/// A pattern that matches no delimiter.
const NO_DELIMITER: &str = "^$";

/// Adds the steps of `tokenizer` to `rules`, or says why TF Text cannot follow them.
pub(super) fn follow(
    rules: &mut Rules,
    tokenizer: &Tokenizer,
    split_special_tokens: bool,
) -> Result<(), String> {
    let is_word_piece = matches!(rules.pieces, Pieces::WordPiece(_));
    let is_berts =
        matches!(tokenizer.get_pre_tokenizer(), Some(PreTokenizerWrapper::BertPreTokenizer(_)));
    if is_word_piece && !is_berts {
        return Err("its WordPiece tokenizer does not cut words as BERT's does".into());
    }
    rules.differences.push(if is_word_piece { LOOSE_MARKS } else { CLOSE_CUTS }.into());
    // TF Text drops what follows a NUL when it cuts a text, so another control character stands for it. A character
    // map deletes most of those, but not one that is unassigned, which is as unknown as NUL is.
    let nul = if is_word_piece { "\u{1}" } else { "\u{e0000}" };
    rules.steps.push(Step::replace(r"\x00", nul));

    let mut added = BTreeMap::from_iter(tokenizer.get_added_tokens_decoder());
    added.retain(|_, token| !(split_special_tokens && token.special));
    if let Some(token) = added.values().find(|token| token.single_word && !is_word_piece) {
        return Err(format!("its added token {:?} has single_word = true", token.content));
    }
    let mut stages = Stages { rules, tokenizer, nul };
    stages.extract_added_tokens(&added, false);
    tokenizer.get_normalizer().map_or(Ok(()), |stage| stages.normalize(stage))?;
    stages.extract_added_tokens(&added, true);
    tokenizer.get_pre_tokenizer().map_or(Ok(()), |stage| stages.pre_tokenize(stage))?;

    if rules.steps.iter().any(|step| matches!(step, Step::Lower | Step::Normalize(_))) {
        rules.differences.push(NEWER_CHARACTERS.into());
    }
    Ok(())
}

struct Stages<'a> {
    rules: &'a mut Rules,
    tokenizer: &'a Tokenizer,
    /// What stands for NUL.
    nul: &'static str,
}

impl Stages<'_> {
    fn normalize(&mut self, normalizer: &NormalizerWrapper) -> Result<(), String> {
        // ICU gives a sigma at the end of a word its final form, where `tokenizers` looks at one character at a time.
        let lower = || [Step::replace("Σ", "σ"), Step::Lower];
        let steps = &mut self.rules.steps;
        match normalizer {
            &NormalizerWrapper::BertNormalizer(BertNormalizer {
                clean_text,
                handle_chinese_chars,
                strip_accents,
                lowercase,
                ..
            }) => {
                if clean_text {
                    let deleted = characters::hugging_face_deleted();
                    steps.push(Step::replace(format!("{deleted}|{}", literal(self.nul)), ""));
                    steps.push(Step::replace(characters::whitespace(), " "));
                }
                if handle_chinese_chars {
                    steps.push(Step::replace(characters::hugging_face_ideographs(), r" \0 "));
                }
                if strip_accents.unwrap_or(lowercase) {
                    steps.push(Step::Normalize("NFD"));
                    steps.push(Step::replace(characters::hugging_face_accents(), ""));
                }
                if lowercase {
                    steps.extend(lower());
                }
            }
            NormalizerWrapper::Sequence(stages) => {
                stages.as_ref().iter().try_for_each(|stage| self.normalize(stage))?
            }
            NormalizerWrapper::Lowercase(_) => steps.extend(lower()),
            NormalizerWrapper::NFC(_) => steps.push(Step::Normalize("NFC")),
            NormalizerWrapper::NFD(_) => steps.push(Step::Normalize("NFD")),
            NormalizerWrapper::NFKC(_) => steps.push(Step::Normalize("NFKC")),
            NormalizerWrapper::NFKD(_) => steps.push(Step::Normalize("NFKD")),
            NormalizerWrapper::StripAccents(_) => {
                steps.push(Step::replace(characters::hugging_face_marks(), ""))
            }
            NormalizerWrapper::StripNormalizer(strip) => {
                let spaces = characters::whitespace();
                steps.extend(strip.strip_left.then(|| Step::replace(format!("^{spaces}+"), "")));
                steps.extend(strip.strip_right.then(|| Step::replace(format!("{spaces}+$"), "")));
            }
            NormalizerWrapper::Prepend(stage) => {
                steps.push(Step::replace("(?s)^.", verbatim(&stage.prepend) + r"\0"))
            }
            NormalizerWrapper::Replace(stage) => {
                let saved = &json!(stage)["pattern"];
                let pattern = match (saved["String"].as_str(), saved["Regex"].as_str()) {
                    (Some(text), _) if !text.is_empty() => Some(literal(text)),
                    (_, pattern) => pattern.and_then(characters::for_re2),
                };
                let pattern = pattern.ok_or_else(|| {
                    format!("its tokenizer replaces {saved}, which TensorFlow cannot match in the same way")
                })?;
                steps.push(Step::replace(pattern, verbatim(&stage.content)));
            }
            NormalizerWrapper::Precompiled(_) => {
                if steps.iter().any(|step| matches!(step, Step::MapCharacters(_))) {
                    return Err("its tokenizer has more than one character map".into());
                }
                let map = CharacterMap::new(&character_map_of(normalizer).unwrap_or_default())?;
                let rules = ShortRules::of(&map)?;
                steps.extend((!rules.keys.is_empty()).then_some(Step::MapCharacters(rules)));
            }
            other => return Err(lacking("normalizer", &json!(other))),
        }
        Ok(())
    }

    fn pre_tokenize(&mut self, pre_tokenizer: &PreTokenizerWrapper) -> Result<(), String> {
        let (whitespace, punctuation) =
            (characters::whitespace, characters::hugging_face_punctuation);
        let step = match pre_tokenizer {
            PreTokenizerWrapper::BertPreTokenizer(_) => Step::words(&whitespace(), punctuation()),
            PreTokenizerWrapper::WhitespaceSplit(_) => {
                Step::Split { delimiters: whitespace(), kept: NO_DELIMITER.into() }
            }
            PreTokenizerWrapper::Punctuation(stage)
                if stage.behavior == SplitDelimiterBehavior::Isolated =>
            {
                Step::Split { delimiters: punctuation(), kept: punctuation() }
            }
            PreTokenizerWrapper::Metaspace(stage) => return self.mark_words(stage),
            PreTokenizerWrapper::Sequence(stages) => {
                return stages.as_ref().iter().try_for_each(|stage| self.pre_tokenize(stage));
            }
            other => return Err(lacking("pre-tokenizer", &json!(other))),
        };
        self.rules.steps.push(step);
        Ok(())
    }

    fn mark_words(&mut self, stage: &Metaspace) -> Result<(), String> {
        let marker = stage.get_replacement().to_string();
        let (pattern, with) = (literal(&marker), verbatim(&marker));
        let (unmarked, marked) = (format!("^[^{pattern}]"), format!(r"{with}\0"));
        let steps = &mut self.rules.steps;
        steps.push(Step::replace(" ", with));
        match stage.get_prepend_scheme() {
            PrependScheme::Always => steps.push(Step::Replace(unmarked, marked)),
            // It asks whether a word was at the start of the caller's text, which the steps have forgotten.
            PrependScheme::First => {
                return Err("its pre-tokenizer Metaspace has prepend_scheme = \"first\"".into());
            }
            PrependScheme::Never => {}
        }
        if stage.get_split() {
            let word = format!("{pattern}[^{pattern}]*");
            steps.push(Step::Split { delimiters: word.clone(), kept: word });
        }
        Ok(())
    }

    /// Adds the steps for the added tokens that are matched in the `normalized` text, or in the caller's.
    fn extract_added_tokens(&mut self, added: &BTreeMap<u32, AddedToken>, normalized: bool) {
        let Rules { steps, vocabulary, differences, .. } = &mut *self.rules;
        let mut forms = Vec::new();
        for (&id, token) in added.iter().filter(|(_, token)| token.normalized == normalized) {
            let mut form = NormalizedString::from(token.content.as_str());
            let normalizer = self.tokenizer.get_normalizer().filter(|_| normalized);
            if normalizer.is_some_and(|normalizer| normalizer.normalize(&mut form).is_err())
                || form.is_empty()
            {
                continue;
            }
            if token.single_word {
                let content = &token.content;
                differences.push(format!("the added token {content:?} also matches inside a word"));
            }
            vocabulary.insert(format!("{ADDED}{}", form.get()), id);
            forms.push((form.get().to_owned(), token));
        }
        // RE2 takes the first alternative that matches, and `tokenizers` the longest.
        forms.sort_by_key(|(form, _)| Reverse(form.len()));
        let any_that = |holds: fn(&AddedToken) -> bool| {
            let chosen = forms.iter().filter(|(_, token)| holds(token));
            Some(Vec::from_iter(chosen.map(|(form, _)| literal(form))).join("|"))
                .filter(|pattern| !pattern.is_empty())
        };
        if let Some(tokens) = any_that(|token| token.lstrip) {
            steps.push(Step::replace(format!("{}+({tokens})", characters::whitespace()), r"\1"));
        }
        if let Some(tokens) = any_that(|token| token.rstrip) {
            steps.push(Step::replace(format!("({tokens}){}+", characters::whitespace()), r"\1"));
        }
        steps.extend(any_that(|_| true).map(Step::Extract));
    }
}

/// A replacement that RE2 inserts as it is.
fn verbatim(text: &str) -> String {
    text.replace('\\', r"\\")
}

fn lacking(role: &str, stage: &serde_json::Value) -> String {
    format!("its tokenizer has a {role} of the type {} that TF Text cannot follow", stage["type"])
}
