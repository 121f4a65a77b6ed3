//! Runs [`Rules`](super::Rules) on a batch of strings.

use diptych_formats::saved_model::DataType::{Bool, Int32, Int64, String as Utf8};

use super::Text;
use super::pack::Ragged;
use super::rules::{ADDED, Step, WordLimit};
use crate::saved_model::graph::Value;

/// Stands for a part whose id is settled. Every step leaves it one part, and it is one piece, known or not.
const STAND_IN: &str = "a";

const UNSETTLED: i32 = -1;

/// The texts, cut into parts.
#[derive(Clone, Copy)]
struct Parts<'n> {
    strings: Value<'n>,
    /// Where each text's parts start, and the last one's end.
    splits: Value<'n>,
    /// The id of each part that is one token whatever its letters, if any can be.
    settled: Option<Value<'n>>,
}

impl Text {
    /// The ids of each text's word pieces: `[B, (words), (pieces)]`.
    pub(super) fn tokenize<'n>(&self, texts: Value<'n>) -> Ragged<'n> {
        let (nodes, rules) = (texts.nodes, &self.rules);
        let whole = Parts {
            strings: texts,
            splits: (texts.size(0) + 1).range().cast(Int64),
            settled: None,
        };
        let parts = rules.steps.iter().fold(whole, |parts, step| self.apply(step, parts));
        let mut words = parts.split(&format!("{}|{}", rules.whitespace, rules.lone), &rules.lone);
        let max_bytes = match rules.word_limit {
            WordLimit::Bytes(limit) => limit,
            WordLimit::Characters(limit) => {
                let lengths = nodes
                    .op("StringLength", &[words.strings])
                    .set("unit", "UTF8_CHAR")
                    .output("output", Int32);
                let unknown = self.look_up(nodes.string(&rules.unknown_token));
                words =
                    words.settle(lengths.is("Greater", limit as i32).select(unknown, UNSETTLED));
                limit * char::MAX.len_utf8()
            }
        };
        let node = nodes
            .op("WordpieceTokenizeWithOffsets", &[words.strings, nodes.capture(&self.vocabulary)]);
        let outputs = node
            .set("suffix_indicator", rules.suffix_indicator.as_str())
            .set("max_bytes_per_word", max_bytes)
            .set("use_unknown_token", true)
            .set("unknown_token", rules.unknown_token.as_str())
            .set("output_row_partition_type", "row_splits")
            .outputs(&[("output_values", Utf8), ("output_row_lengths", Int64)]);
        let (pieces, piece_splits) = (outputs[0], outputs[1]);
        let settled = words.settled.map(|settled| settled.gather(owners(pieces, piece_splits), 0));
        Ragged {
            ids: first_settled(settled, self.look_up(pieces)),
            splits: vec![words.splits, piece_splits],
        }
    }

    fn apply<'n>(&self, step: &Step, parts: Parts<'n>) -> Parts<'n> {
        let nodes = parts.strings.nodes;
        let node = |op| nodes.op(op, &[parts.strings]);
        let node = match step {
            Step::Replace(pattern, with) => {
                node("StaticRegexReplace").set("pattern", pattern.as_str()).set("rewrite", *with)
            }
            Step::Lower => node("StringLower").set("encoding", "utf-8"),
            Step::Fold => node("CaseFoldUTF8"),
            Step::Normalize(form) => node("NormalizeUTF8").set("normalization_form", *form),
            Step::Extract(pattern) => {
                let parts = parts.split(pattern, pattern);
                let is_added = nodes
                    .op("StaticRegexFullMatch", &[parts.strings])
                    .set("pattern", pattern.as_str());
                let is_added = is_added.output("output", Bool);
                let keys =
                    nodes.op("StringJoin", &[nodes.string(ADDED), parts.strings]).set("N", 2_usize);
                return parts
                    .settle(is_added.select(self.look_up(keys.output("output", Utf8)), UNSETTLED));
            }
        };
        Parts { strings: node.output("output", Utf8), ..parts }
    }

    fn look_up<'n>(&self, tokens: Value<'n>) -> Value<'n> {
        let nodes = tokens.nodes;
        let inputs = [nodes.capture(&self.vocabulary), tokens, nodes.int(UNSETTLED).cast(Int64)];
        nodes
            .op("LookupTableFindV2", &inputs)
            .set("Tin", Utf8)
            .set("Tout", Int64)
            .output("values", Int64)
            .cast(Int32)
    }
}

impl<'n> Parts<'n> {
    /// Cuts each part at the matches of `delimiters`, of which those that match `kept` become parts.
    fn split(self, delimiters: &str, kept: &str) -> Self {
        let nodes = self.strings.nodes;
        // The operation finds nothing unless a pattern captures its match.
        let [delimiters, kept] =
            [delimiters, kept].map(|pattern| nodes.string(&format!("({pattern})")));
        let node = nodes.op("RegexSplitWithOffsets", &[self.strings, delimiters, kept]);
        let outputs = node.outputs(&[
            ("tokens", Utf8),
            ("begin_offsets", Int64),
            ("end_offsets", Int64),
            ("row_splits", Int64),
        ]);
        let (strings, splits) = (outputs[0], outputs[3]);
        let settled = self.settled.map(|settled| settled.gather(owners(strings, splits), 0));
        Self { strings, splits: splits.gather(self.splits, 0), settled }
    }

    /// Gives the unsettled parts these `ids`, which may be [`UNSETTLED`].
    fn settle(self, ids: Value<'n>) -> Self {
        let strings = ids.is("Equal", UNSETTLED).select(self.strings, ids.nodes.string(STAND_IN));
        Self { strings, settled: Some(first_settled(self.settled, ids)), ..self }
    }
}

fn first_settled<'n>(earlier: Option<Value<'n>>, later: Value<'n>) -> Value<'n> {
    earlier.map_or(later, |earlier| earlier.is("Equal", UNSETTLED).select(later, earlier))
}

/// The row that each of `values` is in.
fn owners<'n>(values: Value<'n>, splits: Value<'n>) -> Value<'n> {
    let places = values.size(0).range().insert_axis(0);
    splits.cast(Int32).insert_axis(0).op("UpperBound", &[places]).output("output", Int32).at(0, 0)
        - 1
}
