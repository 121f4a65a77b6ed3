//! SentencePiece's character map, applied as `tokenizers` applies it.
//!
//! SentencePiece replaces the longest match at each place. `tokenizers` replaces a whole grapheme cluster of up to
//! [`SHORT`] bytes by the rule for its shortest start that has one, and takes any other character by itself.

use diptych_artifact::preprocessor::CharacterMap;
use diptych_formats::saved_model::DataType::{Int32, String as Utf8};

use super::parts::{Parts, UNSETTLED, first_settled, lengths, look_up, matches};
use crate::characters;
use crate::saved_model::graph::{Resource, Value};

const SHORT: usize = 5;

/// The limit on the strings of up to [`SHORT`] bytes that begin a rule.
const MAX_STRINGS: usize = 1 << 20;

/// A grapheme cluster of several characters, but for syllables, flags and joined emoji, which are never short.
const CLUSTER: &str = concat!(
    r"\r\n|\p{gcb=Prepend}*[^\p{gcb=Control}\r\n][\p{gcb=Extend}\p{gcb=SpacingMark}\p{gcb=ZWJ}]+",
    r"|\p{gcb=Prepend}+[^\p{gcb=Control}\r\n]"
);

/// The rules that `tokenizers` can reach.
pub(super) struct ShortRules {
    /// The strings that have a rule, in the order of their replacements.
    pub keys: Vec<String>,
    replacements: Vec<String>,
    /// The patterns for a cluster, and for a character that has a rule if any does.
    cluster: String,
    mapped: Option<String>,
}

impl ShortRules {
    pub fn of(map: &CharacterMap) -> Result<Self, String> {
        let rules = map.short_rules(SHORT, MAX_STRINGS);
        let rules = rules.ok_or("its tokenizer's character map has too many rules")?;
        let lone = Vec::from_iter(rules.iter().filter_map(|(key, _)| key.parse::<char>().ok()));
        let (keys, replacements) =
            rules.into_iter().map(|(key, replacement)| (key, replacement.to_owned())).unzip();
        Ok(Self {
            keys,
            replacements,
            cluster: characters::for_re2(CLUSTER).expect("the pattern is plain"),
            mapped: (!lone.is_empty()).then(|| characters::any_of(lone)),
        })
    }

    /// Normalizes `strings`. The `table` gives the index of each of the keys.
    pub fn apply<'n>(&self, table: &Resource, strings: Value<'n>) -> Value<'n> {
        let nodes = strings.nodes;
        let parts = Parts::whole(strings).split(&self.cluster, &self.cluster);
        let is_short = lengths(parts.strings, "BYTE").is("LessEqual", SHORT as i32);
        let by_start = (1..=SHORT as i32).map(|length| {
            let node = nodes.op("Substr", &[parts.strings, nodes.int(0), nodes.int(length)]);
            look_up(table, node.set("T", Int32).output("output", Utf8))
        });
        let shortest = by_start.reduce(|shorter, longer| first_settled(Some(shorter), longer));
        let is_replaced = is_short.and(matches(parts.strings, &self.cluster));
        let mut indices = is_replaced.select(shortest.expect("SHORT is not 0"), UNSETTLED);
        let mut parts = parts.settle(indices);
        if let Some(mapped) = &self.mapped {
            parts = parts.split(mapped, mapped);
            let is_lone = lengths(parts.strings, "UTF8_CHAR").is("Equal", 1);
            let own = is_lone.select(look_up(table, parts.strings), UNSETTLED);
            indices = first_settled(parts.settled, own);
        }
        let replacements = nodes.strings(self.replacements.iter().map(String::as_str));
        let replaced = replacements.gather(indices.combine("Maximum", 0), 0);
        let strings = indices.is("Equal", UNSETTLED).select(parts.strings, replaced);
        Parts { strings, ..parts }.join()
    }
}
