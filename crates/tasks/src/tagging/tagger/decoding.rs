//! From each token's logits to tags and entities.

use std::ops::Range;

use diptych_rows::WordWindows;

use super::model::{Entity, TagSet, Tagger, Tagging};
use crate::model::{argmax, softmax};
use crate::tagging::entities::{OUTSIDE, Span, TagFormat};
use crate::tagging::{TagScheme, crf};

/// What gets a tag, and how tags are grouped. These are the aggregation strategies of transformers' pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregation {
    /// Each token has its likeliest tag, and is a group of its own.
    None,
    /// Each token has its likeliest tag, and runs of tokens are entities.
    Simple,
    /// Each word is tagged by its first token, as in [`Tagger::tag`].
    First,
    /// Each word is tagged by the mean of its tokens' probabilities.
    Average,
    /// Each word is tagged by the token that is surest of a tag.
    Max,
}

/// The words or the tokens of a text, with their tags.
struct Tagged<'a> {
    text: &'a str,
    bytes: Vec<Range<usize>>,
    tags: Vec<&'a str>,
    probabilities: Vec<f32>,
}

impl Tagged<'_> {
    fn entity(&self, (label, own): Span<'_>) -> Entity {
        let byte_range = self.bytes[own.start].start..self.bytes[own.end - 1].end;
        Entity {
            label: label.to_owned(),
            text: self.text[byte_range.clone()].to_owned(),
            byte_range,
            probability: self.probabilities[own.clone()].iter().sum::<f32>() / own.len() as f32,
            words: own,
        }
    }

    /// The entities, and the runs that are tagged as outside every entity, in the order of the text.
    fn groups(&self, format: TagFormat) -> Vec<Entity> {
        let (mut spans, mut start) = (format.entities(&self.tags), 0);
        let is_outside = |tag: &str| format.parts(tag).is_none();
        for run in self.tags.chunk_by(|a, b| is_outside(a) == is_outside(b)) {
            spans.extend(is_outside(run[0]).then_some((OUTSIDE, start..start + run.len())));
            start += run.len();
        }
        spans.sort_by_key(|(_, own)| own.start);
        spans.into_iter().map(|span| self.entity(span)).collect()
    }
}

impl Tagger {
    /// The groups of `text`, given the `logits` of each token of its `windows`. What lies between entities is grouped
    /// too, as `O`. Where tokens are tagged, [`Entity::words`] counts tokens.
    #[doc(hidden)]
    pub fn groups(
        &self,
        text: &str,
        windows: &WordWindows,
        logits: &[&[f32]],
        aggregation: Aggregation,
    ) -> Vec<Entity> {
        let (names, format) = self.tag_set();
        if !matches!(aggregation, Aggregation::None | Aggregation::Simple) {
            return self.tagged_words(text, windows, logits, aggregation, names).groups(format);
        }
        let (tags, probabilities) = best_tags(logits, None, names).unzip();
        let tokens = Tagged { text, bytes: windows.offsets.clone(), tags, probabilities };
        if aggregation == Aggregation::None {
            let alone = |(token, &tag)| tokens.entity((tag, token..token + 1));
            return tokens.tags.iter().enumerate().map(alone).collect();
        }
        // A head learns no tags for a word's later tokens, so these need not keep a strict scheme's rules.
        let mut lenient = format;
        lenient.scheme = TagScheme::Lenient;
        tokens.groups(lenient)
    }

    /// Tags each word by the `logits` of its first token.
    pub(super) fn decode(
        &self,
        text: &str,
        windows: &WordWindows,
        logits: &[&[f32]],
        (names, format): TagSet<'_>,
    ) -> Tagging {
        let words = self.tagged_words(text, windows, logits, Aggregation::First, names);
        let entities = format.entities(&words.tags).into_iter();
        Tagging {
            entities: entities.map(|span| words.entity(span)).collect(),
            tags: words.tags.into_iter().map(str::to_owned).collect(),
            words: words.bytes,
        }
    }

    /// A word that has no token is outside every entity.
    fn tagged_words<'a>(
        &self,
        text: &'a str,
        windows: &WordWindows,
        logits: &[&[f32]],
        aggregation: Aggregation,
        names: &'a [String],
    ) -> Tagged<'a> {
        let words = windows.words.iter();
        let tokens = words.clone().map(|word| &logits[windows.tokens_of(word)]);
        let emissions = tokens.filter(|own| !own.is_empty()).map(|own| pooled(own, aggregation));
        let emissions = Vec::from_iter(emissions);
        let emissions = Vec::from_iter(emissions.iter().map(Vec::as_slice));
        let mut found = best_tags(&emissions, self.transitions(), names);
        let tagged = words.clone().map(|word| word.first_token.and_then(|_| found.next()));
        let (tags, probabilities) = tagged.map(|tag| tag.unwrap_or((OUTSIDE, 1.0))).unzip();
        Tagged { text, bytes: words.map(|word| word.bytes.clone()).collect(), tags, probabilities }
    }
}

/// A word's logits, from those of its `tokens`.
fn pooled(tokens: &[&[f32]], aggregation: Aggregation) -> Vec<f32> {
    let shares = || Vec::from_iter(tokens.iter().map(|logits| softmax(logits)));
    match aggregation {
        Aggregation::Average => {
            let shares = shares();
            // The softmax of these sums' logarithms is the mean.
            let sum = |tag: usize| shares.iter().map(|own| own[tag]).sum::<f32>();
            (0..tokens[0].len()).map(|tag| sum(tag).ln()).collect()
        }
        Aggregation::Max => {
            let peaks = Vec::from_iter(shares().iter().map(|own| own[argmax(own)]));
            tokens[argmax(&peaks)].to_vec()
        }
        _ => tokens[0].to_vec(),
    }
}

/// The tag for each of `emissions`, with its probability taken by itself.
fn best_tags<'a>(
    emissions: &[&[f32]],
    transitions: Option<&[f32]>,
    names: &'a [String],
) -> impl Iterator<Item = (&'a str, f32)> {
    let path = match transitions {
        Some(transitions) => crf::best_path(emissions, transitions),
        None => emissions.iter().map(|logits| argmax(logits)).collect(),
    };
    path.into_iter().zip(emissions).map(|(tag, logits)| (names[tag].as_str(), softmax(logits)[tag]))
}
