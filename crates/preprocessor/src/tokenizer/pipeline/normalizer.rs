//! The normalizers that go before BPE and Unigram. Each one works only around the characters that it may change.
//! They take their Unicode tables from the same crates as `tokenizers` does.

use std::iter::once;
use std::ops::Range;

use regex::Regex;
use serde::Deserialize;
use tokenizers::NormalizerWrapper;
use tokenizers::normalizers::replace::ReplacePattern;
use tokenizers::normalizers::{Precompiled, Replace, Strip};
use unicode_normalization_alignments::char::{canonical_combining_class, is_combining_mark};
use unicode_normalization_alignments::{
    IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfd_quick, is_nfkc_quick, is_nfkd_quick,
};
use unicode_segmentation::UnicodeSegmentation;

use super::super::general::AlignedNormalizer;
use super::aligned::{Aligned, Change};
use super::classes::Classes;

/// The expressions with which transformers collapses spaces. Others may need the syntax of the engine in `tokenizers`.
const KNOWN_EXPRESSIONS: [&str; 2] = [" {2,}", r"\s{2,}|[\n\r\t]"];
/// `tokenizers` looks a grapheme cluster up in a character map only if it has fewer bytes than this.
const CLUSTER_BYTES: usize = 6;

#[derive(Default)]
pub(super) struct Normalizer {
    /// The control characters that [`AlignedNormalizer`] deletes from the start of a text.
    deleted_first: Vec<char>,
    stages: Vec<Stage>,
}

enum Stage {
    Strip(Strip),
    Replace(Regex, String),
    Characters(CharacterStage),
}

impl Normalizer {
    /// `None` if a stage is not covered here.
    pub fn new(normalizer: Option<&NormalizerWrapper>) -> Option<Self> {
        let mut new = Self::default();
        if let Some(normalizer) = normalizer {
            new.add(normalizer)?;
            let controls = ('\0'..='\u{9f}').filter(|character| character.is_control());
            new.deleted_first =
                controls.filter(|&c| AlignedNormalizer(normalizer).deletes(c)).collect();
        }
        Some(new)
    }

    fn add(&mut self, normalizer: &NormalizerWrapper) -> Option<()> {
        let characters = |rule| Stage::Characters(CharacterStage::new(rule));
        let stage = match normalizer {
            NormalizerWrapper::Sequence(stages) => {
                return stages.as_ref().iter().try_for_each(|stage| self.add(stage));
            }
            NormalizerWrapper::StripNormalizer(strip) => Stage::Strip(*strip),
            NormalizerWrapper::Replace(replace) => {
                Stage::Replace(expression(replace)?, replace.content.clone())
            }
            NormalizerWrapper::NFC(_) => characters(Rule::Nfc),
            NormalizerWrapper::NFD(_) => characters(Rule::Nfd),
            NormalizerWrapper::NFKC(_) => characters(Rule::Nfkc),
            NormalizerWrapper::NFKD(_) => characters(Rule::Nfkd),
            NormalizerWrapper::Lowercase(_) => characters(Rule::Lowercase),
            NormalizerWrapper::StripAccents(_) => characters(Rule::StripAccents),
            NormalizerWrapper::Precompiled(map) => characters(Rule::Map(map.clone())),
            _ => return None,
        };
        self.stages.push(stage);
        Some(())
    }

    /// Gives `None` if a stage deletes or inserts at the start of the text in a way that makes `tokenizers` lose count.
    pub fn normalize(&self, text: &mut Aligned) -> Option<()> {
        let kept = text
            .text()
            .trim_start_matches(|c: char| c.is_control() && self.deleted_first.contains(&c));
        text.keep(text.text().len() - kept.len()..text.text().len());
        for stage in &self.stages {
            match stage {
                Stage::Strip(strip) => {
                    let left = if strip.strip_right { text.text().trim_end() } else { text.text() };
                    let kept = if strip.strip_left { left.trim_start() } else { left };
                    text.keep(left.len() - kept.len()..left.len());
                }
                Stage::Replace(pattern, content) => {
                    text.replace(|text, from| Some(pattern.find_at(text, from)?.range()), content);
                }
                Stage::Characters(stage) => stage.apply(text)?,
            }
        }
        Some(())
    }
}

/// The expression for what `replace` looks for, which never matches an empty text.
fn expression(replace: &Replace) -> Option<Regex> {
    let saved = serde_json::to_value(replace).ok()?;
    match ReplacePattern::deserialize(&saved["pattern"]).ok()? {
        ReplacePattern::String(text) if !text.is_empty() => Regex::new(&regex::escape(&text)).ok(),
        ReplacePattern::Regex(known) if KNOWN_EXPRESSIONS.contains(&&*known) => {
            Regex::new(&known).ok()
        }
        _ => None,
    }
}

/// A stage to which most characters are inert: it leaves them as they are, and a text can be cut between two of them.
struct CharacterStage {
    rule: Rule,
    inert: Classes,
    spares_printable_ascii: bool,
}

impl CharacterStage {
    fn new(rule: Rule) -> Self {
        let spares_printable_ascii = (' '..='~').all(|character| rule.is_inert(character));
        Self { rule, inert: Classes::new(), spares_printable_ascii }
    }

    fn apply(&self, text: &mut Aligned) -> Option<()> {
        match self.rule {
            Rule::StripAccents => {
                text.replace(|text, from| self.next_active(text, from), "");
                return Some(());
            }
            Rule::Lowercase => text.lower_ascii(),
            _ => {}
        }
        text.transform(
            |text, from| self.next_run(text, from),
            |run, changes| self.rule.rewrite(run, changes),
        )
    }

    #[inline]
    fn is_inert(&self, character: char) -> bool {
        self.inert.get(character, |character| self.rule.is_inert(character).into()) != 0
    }

    /// The first character from byte `at` that is not inert.
    fn next_active(&self, text: &str, mut at: usize) -> Option<Range<usize>> {
        loop {
            let character = text[at..].chars().next()?;
            if !self.is_inert(character) {
                return Some(at..at + character.len_utf8());
            }
            at += character.len_utf8();
            if character.is_ascii() && self.spares_printable_ascii {
                // The compiler checks a block at once if no byte ends the check early.
                let blocks = text.as_bytes()[at..].as_chunks::<16>().0.iter();
                let is_printable = |block: &&[u8; 16]| {
                    block.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte))
                };
                at += 16 * blocks.take_while(is_printable).count();
            }
        }
    }

    /// The next stretch that may change. Each of its ends lies between two inert characters, or is an end of the text.
    fn next_run(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let active = self.next_active(text, from)?;
        let start = text.floor_char_boundary(active.start.saturating_sub(1));
        let mut was_inert = false;
        let length = text[active.end..].find(|character| {
            let is_inert = self.is_inert(character);
            std::mem::replace(&mut was_inert, is_inert) && is_inert
        });
        Some(start..length.map_or(text.len(), |length| active.end + length))
    }
}

enum Rule {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
    /// The capitals of ASCII are lowered beforehand, in place.
    Lowercase,
    StripAccents,
    /// SentencePiece's character map.
    Map(Precompiled),
}

impl Rule {
    fn is_inert(&self, character: char) -> bool {
        let is_stable =
            |check| matches!(check, IsNormalized::Yes) && canonical_combining_class(character) == 0;
        match self {
            Self::Nfc => is_stable(is_nfc_quick(once(character))),
            Self::Nfd => is_stable(is_nfd_quick(once(character))),
            Self::Nfkc => is_stable(is_nfkc_quick(once(character))),
            Self::Nfkd => is_stable(is_nfkd_quick(once(character))),
            Self::Lowercase => character.is_ascii() || character.to_lowercase().eq([character]),
            Self::StripAccents => !is_combining_mark(character),
            Self::Map(map) => {
                // Every cluster of several characters has one that joins a letter, its own kind or a line feed.
                let stands_alone =
                    format!("a{character}{character}\n").graphemes(true).count() == 4;
                stands_alone && map.transform(character.encode_utf8(&mut [0; 4])).is_none()
            }
        }
    }

    fn rewrite(&self, run: &str, changes: &mut Vec<Change>) -> Option<()> {
        match self {
            Self::Nfc => changes.extend(run.nfc()),
            Self::Nfd => changes.extend(run.nfd()),
            Self::Nfkc => changes.extend(run.nfkc()),
            Self::Nfkd => changes.extend(run.nfkd()),
            Self::Lowercase => {
                run.chars()
                    .try_for_each(|character| substitute(1, character.to_lowercase(), changes))?;
            }
            Self::StripAccents => return None,
            Self::Map(map) => {
                run.graphemes(true).try_for_each(|cluster| map_cluster(map, cluster, changes))?;
            }
        }
        Some(())
    }
}

/// Maps a short grapheme `cluster` as a whole if the map has it, and otherwise each of its characters.
fn map_cluster(map: &Precompiled, cluster: &str, changes: &mut Vec<Change>) -> Option<()> {
    let count = cluster.chars().count();
    if count > 1
        && cluster.len() < CLUSTER_BYTES
        && let Some(mapped) = map.transform(cluster)
    {
        return substitute(count, mapped.chars(), changes);
    }
    cluster.split_inclusive(|_| true).try_for_each(|character| {
        substitute(1, map.transform(character).unwrap_or(character).chars(), changes)
    })
}

/// Lists `new` in the place of `count` characters. `None` if they vanish with no character before them to record it.
#[inline]
fn substitute(
    mut count: usize,
    new: impl Iterator<Item = char>,
    changes: &mut Vec<Change>,
) -> Option<()> {
    for character in new {
        changes.push((character, isize::from(count == 0)));
        count = count.saturating_sub(1);
    }
    changes.last_mut()?.1 -= count as isize;
    Some(())
}
