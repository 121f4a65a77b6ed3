//! A batch of texts that is cut into ever smaller parts, and the operations on strings that the cutting needs.

use diptych_formats::saved_model::DataType::{Bool, Int32, Int64, String as Utf8};

use crate::saved_model::graph::{Resource, Value};

/// Stands for a part whose id is settled. No split cuts it, and it is one piece, known or not.
const STAND_IN: &str = "a";

pub(super) const UNSETTLED: i32 = -1;

/// The texts, cut into parts.
#[derive(Clone, Copy)]
pub(super) struct Parts<'n> {
    pub strings: Value<'n>,
    /// Where each text's parts start, and the last one's end.
    pub splits: Value<'n>,
    /// The id of each part that is one token whatever its letters, if any can be.
    pub settled: Option<Value<'n>>,
}

impl<'n> Parts<'n> {
    /// Each of `texts` as one part.
    pub fn whole(texts: Value<'n>) -> Self {
        Self { strings: texts, splits: (texts.size(0) + 1).range().cast(Int64), settled: None }
    }

    /// Cuts each part at the matches of `delimiters`, of which those that match `kept` become parts.
    pub fn split(self, delimiters: &str, kept: &str) -> Self {
        let nodes = self.strings.nodes;
        // The operation finds nothing unless a pattern captures its match.
        let [delimiters, kept] =
            [delimiters, kept].map(|pattern| nodes.string(&format!("({pattern})")));
        let node = nodes.op("RegexSplitWithOffsets", &[self.with_stand_ins(), delimiters, kept]);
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
    pub fn settle(self, ids: Value<'n>) -> Self {
        Self { settled: Some(first_settled(self.settled, ids)), ..self }
    }

    /// The strings to cut further. Those of settled parts are replaced, whatever the steps have made of them.
    pub fn with_stand_ins(self) -> Value<'n> {
        self.settled.map_or(self.strings, |ids| {
            ids.is("Equal", UNSETTLED).select(self.strings, ids.nodes.string(STAND_IN))
        })
    }

    /// The `ids` of the parts' pieces, but for those of settled parts. `splits` says where each part's pieces start.
    pub fn overrule(self, ids: Value<'n>, splits: Value<'n>) -> Value<'n> {
        first_settled(self.settled.map(|settled| settled.gather(owners(ids, splits), 0)), ids)
    }

    /// Each text's parts as one string again.
    pub fn join(self) -> Value<'n> {
        let inputs = [self.strings, owners(self.strings, self.splits), self.splits.size(0) - 1];
        let node = self.strings.nodes.op("UnsortedSegmentJoin", &inputs);
        node.set("Tindices", Int32).output("output", Utf8)
    }
}

pub(super) fn first_settled<'n>(earlier: Option<Value<'n>>, later: Value<'n>) -> Value<'n> {
    earlier.map_or(later, |earlier| earlier.is("Equal", UNSETTLED).select(later, earlier))
}

/// The entry of each of `keys` in `table`, or [`UNSETTLED`].
pub(super) fn look_up<'n>(table: &Resource, keys: Value<'n>) -> Value<'n> {
    let nodes = keys.nodes;
    let inputs = [nodes.capture(table), keys, nodes.int(UNSETTLED).cast(Int64)];
    let node = nodes.op("LookupTableFindV2", &inputs).set("Tin", Utf8).set("Tout", Int64);
    node.output("values", Int64).cast(Int32)
}

pub(super) fn replace<'n>(strings: Value<'n>, pattern: &str, with: &str) -> Value<'n> {
    let node = strings.nodes.op("StaticRegexReplace", &[strings]);
    node.set("pattern", pattern).set("rewrite", with).output("output", Utf8)
}

/// Whether `pattern` matches the whole of each string.
pub(super) fn matches<'n>(strings: Value<'n>, pattern: &str) -> Value<'n> {
    let node = strings.nodes.op("StaticRegexFullMatch", &[strings]);
    node.set("pattern", pattern).output("output", Bool)
}

/// The length of each string in a `unit`, which is `BYTE` or `UTF8_CHAR`.
pub(super) fn lengths<'n>(strings: Value<'n>, unit: &str) -> Value<'n> {
    strings.nodes.op("StringLength", &[strings]).set("unit", unit).output("output", Int32)
}

/// The row that each of `values` is in.
fn owners<'n>(values: Value<'n>, splits: Value<'n>) -> Value<'n> {
    let places = values.size(0).range().insert_axis(0);
    splits.cast(Int32).insert_axis(0).op("UpperBound", &[places]).output("output", Int32).at(0, 0)
        - 1
}
