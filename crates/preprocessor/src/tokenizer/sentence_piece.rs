//! TF Hub's preprocessor for ALBERT: TF Text's normalizing, and then SentencePiece's own Unigram algorithm.
//!
//! `tokenizers` gives other ids from the same vocabulary. It applies the character map to one grapheme at a time, cuts
//! words apart before it scores them, adds scores in f64, and has no user-defined pieces.

use std::ops::Range;

use ahash::AHashSet;
use diptych_artifact::preprocessor::{CharacterMap, PreprocessorConfig, SentencePieceRules};
use tokenizers::{Model, ModelWrapper, NormalizerWrapper, Result, Tokenizer};
use unicode_normalization::char::{canonical_combining_class, compose, decompose_canonical};

use super::google::{Sourced, order_marks};
use super::offsets::TokenSink;
use super::pipeline::trie::Trie;
use super::speller::Word;
use super::unicode::{fold, is_accent, is_mapped};

/// What stands for a space in the pieces.
const SPACE: char = '▁';
/// How far the score of an unknown character is below that of the rarest piece.
const UNKNOWN_PENALTY: f32 = 10.0;

pub(super) struct SentencePieceTokenizer {
    rules: SentencePieceRules,
    lower_case: bool,
    map: Option<CharacterMap>,
    pieces: Trie,
    user_defined: Trie,
    /// The score of each piece that a text can match, by id.
    scores: Vec<Option<f64>>,
    unknown_id: i32,
    unknown_score: f32,
    /// The id for each byte, if unknown characters are spelled in bytes.
    bytes: Option<Vec<i32>>,
}

/// The last piece of the best cut of a text up to some byte.
#[derive(Clone, Copy)]
struct Best {
    id: i32,
    start: usize,
    score: f32,
}

/// The first character map among the stages of `normalizer`.
pub fn character_map_of(normalizer: &NormalizerWrapper) -> Option<Vec<u8>> {
    match normalizer {
        NormalizerWrapper::Sequence(stages) => stages.as_ref().iter().find_map(character_map_of),
        // Only its serialized form shows the map.
        NormalizerWrapper::Precompiled(stage) => {
            base64::decode(serde_json::to_value(stage).ok()?["precompiled_charsmap"].as_str()?).ok()
        }
        _ => None,
    }
}

impl SentencePieceTokenizer {
    /// Takes the vocabulary and the character map from `tokenizer`.
    pub fn new(tokenizer: &Tokenizer, config: &PreprocessorConfig) -> Result<Self> {
        let (ModelWrapper::Unigram(model), Some(rules), Some(unknown_id)) =
            (tokenizer.get_model(), &config.sentence_piece, config.special_ids.unknown)
        else {
            let needs = "a Unigram vocabulary, an unknown token and the settings `sentence_piece`";
            return Err(format!("its dialect needs {needs}").into());
        };
        let byte_id = |byte: u8| {
            let name = format!("<0x{byte:02X}>");
            let id = model.token_to_id(&name).and_then(|id| i32::try_from(id).ok());
            id.ok_or_else(|| format!("it falls back to bytes, but has no piece {name}").into())
        };
        let bytes = (rules.byte_fallback)
            .then(|| (0..=u8::MAX).map(byte_id).collect::<Result<Vec<_>>>())
            .transpose()?;
        let ids = |listed: &[u32]| AHashSet::from_iter(listed.iter().map(|&id| id as i32));
        let (user_defined, mut unmatched) = (ids(&rules.user_defined), ids(&rules.unmatched));
        unmatched.extend(bytes.iter().flatten().copied().chain([unknown_id]));

        let matched = || (0..).zip(model.iter()).filter(|(id, _)| !unmatched.contains(id));
        let learned = matched().filter(|(id, _)| !user_defined.contains(id));
        let (lowest, highest) = learned.fold((f32::MAX, 0.0), |(low, high), (_, &(_, score))| {
            (low.min(score as f32), f32::max(high, score as f32))
        });
        let score = |(id, (text, score)): (i32, &(String, f64))| match id {
            _ if unmatched.contains(&id) => None,
            // This is above what any learned pieces can score together.
            _ if user_defined.contains(&id) => Some(f64::from(text.len() as f32 * highest) - 0.1),
            _ => Some(f64::from(*score as f32)),
        };
        let protected = matched().filter(|(id, _)| user_defined.contains(id));
        let (pieces, protected) = Trie::new(model.iter().map(|(text, _)| text.as_bytes()))
            .zip(Trie::new(protected.map(|(_, (text, _))| text.as_bytes())))
            .ok_or("its vocabulary is too large")?;
        let map = tokenizer.get_normalizer().and_then(character_map_of);
        Ok(Self {
            rules: rules.clone(),
            lower_case: config.lower_case,
            map: map.as_deref().map(CharacterMap::new).transpose()?,
            pieces,
            user_defined: protected,
            scores: (0..).zip(model.iter()).map(score).collect(),
            unknown_id,
            unknown_score: lowest - UNKNOWN_PENALTY,
            bytes,
        })
    }

    pub fn tokenize(&self, text: &str, sink: &mut TokenSink) {
        let normalized = self.normalize(&self.prepare(text));
        for (id, bytes) in self.cut(&normalized.text) {
            let piece = &normalized.text[bytes.clone()];
            match &self.bytes {
                Some(ids) if id == self.unknown_id => {
                    for (at, byte) in bytes.zip(piece.bytes()) {
                        let starts_word =
                            normalized.text.as_bytes()[at..].starts_with("▁".as_bytes());
                        sink.push(
                            ids[usize::from(byte)],
                            normalized.source(at..at + 1),
                            starts_word,
                        );
                    }
                }
                _ => sink.push(id, normalized.source(bytes), piece.starts_with(SPACE)),
            }
        }
    }

    /// What TF Text does before SentencePiece: it drops accents, and then folds case with NFKC_Casefold.
    fn prepare(&self, text: &str) -> Word {
        let (mut prepared, mut run, mut spare) = (Word::default(), Vec::new(), Vec::new());
        let mut characters = text.char_indices().peekable();
        while let Some((at, character)) = characters.next() {
            run.push((character, at..at + character.len_utf8()));
            // No character joins, or changes places with, an ASCII one that follows it.
            if characters.peek().is_some_and(|(_, next)| !next.is_ascii()) {
                continue;
            }
            if self.rules.strip_accents {
                expand(&mut run, &mut spare, |character, emit| match is_mapped(character) {
                    true => decompose_canonical(character, emit),
                    false => emit(character),
                });
                run.retain(|&(character, _)| !is_accent(character));
            }
            if self.lower_case {
                expand(&mut run, &mut spare, |character, emit| fold(character, emit));
                recompose(&mut run, &mut spare);
            }
            run.drain(..).for_each(|(character, source)| prepared.push(character, source));
        }
        prepared
    }

    /// SentencePiece's normalizer, which applies the character map and marks the spaces.
    fn normalize(&self, prepared: &Word) -> Word {
        let SentencePieceRules { add_dummy_prefix, remove_extra_whitespaces, .. } = self.rules;
        let (mut normalized, mut at) = (Word::default(), 0);
        let mut skips_spaces = remove_extra_whitespaces;
        // They are held back until something follows them, because those at the end may be dropped.
        let mut spaces =
            Vec::from_iter((add_dummy_prefix && !prepared.text.is_empty()).then_some(0..0));
        while let Some(first) = prepared.text[at..].chars().next() {
            let rest = &prepared.text[at..];
            let mut kept = None;
            self.user_defined.for_each_prefix(rest.as_bytes(), |_, length| kept = Some(length));
            let (length, mut replacement) = (kept.map(|length| (length, &rest[..length])))
                .or_else(|| self.map.as_ref()?.longest_match(rest))
                .unwrap_or((first.len_utf8(), &rest[..first.len_utf8()]));
            let source = prepared.source(at..at + length);
            at += length;
            if skips_spaces {
                replacement = replacement.trim_start_matches(' ');
            }
            for character in replacement.chars() {
                skips_spaces = remove_extra_whitespaces && character == ' ';
                if matches!(character, ' ' | SPACE) {
                    spaces.push(source.clone());
                    continue;
                }
                if normalized.text.is_empty() && add_dummy_prefix {
                    let start = spaces.get(1).unwrap_or(&source).start;
                    spaces[0] = start..start;
                }
                spaces.drain(..).for_each(|source| normalized.push(SPACE, source));
                normalized.push(character, source.clone());
            }
        }
        if !remove_extra_whitespaces {
            spaces.into_iter().for_each(|source| normalized.push(SPACE, source));
        }
        normalized
    }

    /// The ids and the bytes of the most probable pieces of `text`. A run of unknown characters is one piece.
    ///
    /// Cuts often tie, as those of `000` do, and rounding then chooses. So each sum is rounded where SentencePiece's is.
    fn cut(&self, text: &str) -> impl Iterator<Item = (i32, Range<usize>)> {
        let mut best: Vec<Option<Best>> = vec![None; text.len() + 1];
        for (start, first) in text.char_indices() {
            let so_far = best[start].map_or(0.0, |best| best.score);
            let mut offer = |id, end: usize, score: f64| {
                if best[end].is_none_or(|best| score > f64::from(best.score)) {
                    best[end] = Some(Best { id, start, score: score as f32 });
                }
            };
            let mut is_known = false;
            self.pieces.for_each_prefix(&text.as_bytes()[start..], |id, length| {
                if let Some(score) = self.scores[id as usize] {
                    offer(id, start + length, score + f64::from(so_far));
                    is_known |= length == first.len_utf8();
                }
            });
            if !is_known {
                let score = self.unknown_score + so_far;
                offer(self.unknown_id, start + first.len_utf8(), score.into());
            }
        }
        let (mut pieces, mut end) = (Vec::<(i32, Range<usize>)>::new(), text.len());
        while let Some(Best { id, start, .. }) = best[end] {
            match pieces.last_mut() {
                Some((next, bytes)) if id == self.unknown_id && *next == id => bytes.start = start,
                _ => pieces.push((id, start..end)),
            }
            end = start;
        }
        pieces.into_iter().rev()
    }
}

/// Replaces each character of `run` by its `parts`, and puts the marks in canonical order.
fn expand(
    run: &mut Vec<Sourced>,
    spare: &mut Vec<Sourced>,
    parts: impl Fn(char, &mut dyn FnMut(char)),
) {
    for (character, source) in run.drain(..) {
        parts(character, &mut |part| spare.push((part, source.clone())));
    }
    order_marks(spare);
    std::mem::swap(run, spare);
}

/// Unicode's canonical composition of a `run` that is in NFD.
fn recompose(run: &mut Vec<Sourced>, spare: &mut Vec<Sourced>) {
    let class = |c| if is_mapped(c) { canonical_combining_class(c) } else { 0 };
    let mut starter: Option<usize> = None;
    for (character, source) in run.drain(..) {
        let is_unblocked = |&at: &usize| {
            spare[at + 1..].last().is_none_or(|&(last, _)| class(last) < class(character))
        };
        let joined = starter.filter(is_unblocked).and_then(|at| {
            Some((at, compose(spare[at].0, character).filter(|&joined| is_mapped(joined))?))
        });
        if let Some((at, joined)) = joined {
            spare[at] = (joined, spare[at].1.start..source.end);
            continue;
        } else if class(character) == 0 {
            starter = Some(spare.len());
        }
        spare.push((character, source));
    }
    std::mem::swap(run, spare);
}
