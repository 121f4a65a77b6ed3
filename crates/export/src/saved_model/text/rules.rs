//! Each dialect's way from a text to its pieces, as steps that TensorFlow can run.

use std::collections::BTreeMap;

use diptych_artifact::preprocessor::Dialect;
use tokenizers::ModelWrapper;

use super::character_map::ShortRules;
use super::sentence_piece::{Processor, model_file};
use crate::characters;
use crate::model::Model;

/// What the table's key for an added token starts with. No word holds a space, so no piece can be taken for one.
pub(super) const ADDED: &str = " ";

pub(super) const NEWER_CHARACTERS: &str = "TensorFlow has its own Unicode tables, so letters and marks that recent \
    versions of Unicode added may be lower-cased or lose their accents differently";

pub(super) enum Step {
    /// Replaces each match of a pattern.
    Replace(String, String),
    Lower,
    /// NFKC_Casefold.
    Fold,
    /// One of Unicode's normal forms.
    Normalize(&'static str),
    MapCharacters(ShortRules),
    /// Cuts at the matches of one pattern, and drops those that do not match the other.
    Split {
        delimiters: String,
        kept: String,
    },
    /// Sets apart the added tokens that a pattern matches, which later steps leave alone.
    Extract(String),
}

impl Step {
    pub fn replace(pattern: impl Into<String>, with: impl Into<String>) -> Self {
        Self::Replace(pattern.into(), with.into())
    }

    /// Ends a word at `whitespace`, and makes a word of each match of `lone`.
    pub fn words(whitespace: &str, lone: String) -> Self {
        Self::Split { delimiters: format!("{whitespace}|{lone}"), kept: lone }
    }
}

/// What cuts the parts that the steps have left.
pub(super) enum Pieces {
    WordPiece(WordPieces),
    SentencePiece(Processor),
}

pub(super) struct WordPieces {
    pub word_limit: WordLimit,
    pub suffix_indicator: String,
    pub unknown_token: String,
}

pub(super) enum WordLimit {
    Bytes(usize),
    Characters(usize),
}

pub struct Rules {
    pub(super) steps: Vec<Step>,
    pub(super) pieces: Pieces,
    /// The ids of the added tokens, and of WordPiece's pieces.
    pub(super) vocabulary: BTreeMap<String, u32>,
    /// How the result differs from Diptych's.
    pub(super) differences: Vec<String>,
}

impl Rules {
    /// The rules of the model's dialect, or why TF Text cannot follow them. Hugging Face's has no steps of its own,
    /// since each tokenizer lists its stages.
    pub(super) fn of_dialect(model: &Model) -> Result<Self, String> {
        let config = &model.files.config;
        let (pieces, vocabulary) = pieces(model)?;
        let (mut steps, mut differences) = (Vec::new(), Vec::new());
        let strip_accents = || [Step::Normalize("NFD"), Step::replace(r"\p{Mn}", "")];
        match config.dialect {
            Dialect::TfText => {
                if config.lower_case {
                    steps.push(Step::Fold);
                    steps.extend(strip_accents());
                }
                steps.push(Step::replace(r"\p{Cc}|\p{Cf}", " "));
                steps.push(Step::words(r"\s+", characters::google_lone()));
            }
            Dialect::Original => {
                steps.push(Step::replace(r"[\t\n\r]", " "));
                steps.push(Step::replace(r"\p{Cc}|\p{Cf}|\x{FFFD}", ""));
                if config.lower_case {
                    steps.push(Step::Lower);
                    steps.extend(strip_accents());
                }
                steps.push(Step::words(&characters::whitespace(), characters::google_lone()));
                differences
                    .push(format!("{NEWER_CHARACTERS}, and new punctuation may not end a word"));
            }
            Dialect::SentencePiece => {
                if config.sentence_piece.as_ref().is_some_and(|rules| rules.strip_accents) {
                    steps.extend(strip_accents());
                }
                steps.extend(config.lower_case.then_some(Step::Fold));
            }
            Dialect::HuggingFace => {}
        }
        Ok(Self { steps, pieces, vocabulary, differences })
    }
}

fn pieces(model: &Model) -> Result<(Pieces, BTreeMap<String, u32>), String> {
    let processor = match (model.tokenizer.get_model(), model.files.config.dialect) {
        (ModelWrapper::WordPiece(pieces), dialect) => {
            let limit = pieces.max_input_chars_per_word;
            let rules = WordPieces {
                word_limit: match dialect {
                    Dialect::TfText => WordLimit::Bytes(limit),
                    _ => WordLimit::Characters(limit),
                },
                suffix_indicator: pieces.continuing_subword_prefix.clone(),
                unknown_token: pieces.unk_token.clone(),
            };
            let vocabulary = model.tokenizer.get_vocab(false).into_iter().collect();
            return Ok((Pieces::WordPiece(rules), vocabulary));
        }
        (ModelWrapper::Unigram(_), Dialect::SentencePiece) => {
            let file =
                model_file(model).ok_or("its tokenizer lacks the settings of its dialect")?;
            Processor { file, unknown_alias: None }
        }
        (ModelWrapper::Unigram(unigram), _) => Processor::for_words(model, unigram)?,
        (ModelWrapper::BPE(_), _) => {
            return Err("its tokenizer is BPE, not WordPiece or Unigram, and TF Text has no operation for a \
                 list of merges"
                .into());
        }
        _ => return Err("its tokenizer is not WordPiece or Unigram".into()),
    };
    Ok((Pieces::SentencePiece(processor), BTreeMap::new()))
}
