//! Runs [`Rules`](super::Rules) on a batch of strings.

use diptych_formats::saved_model::DataType::{Int32, Int64, String as Utf8};

use super::pack::Ragged;
use super::parts::{Parts, UNSETTLED, lengths, look_up, matches, replace};
use super::rules::{ADDED, Pieces, Step, WordLimit, WordPieces};
use super::sentence_piece::Processor;
use super::{CHARACTER_MAP, SENTENCE_PIECE, Text, VOCABULARY};
use crate::saved_model::graph::Value;

impl Text {
    /// The ids of each text's pieces: `[B, (words), (pieces)]` for WordPiece, and `[B, (pieces)]` for SentencePiece.
    pub(super) fn tokenize<'n>(&self, texts: Value<'n>) -> Ragged<'n> {
        let steps = self.rules.steps.iter();
        let parts = steps.fold(Parts::whole(texts), |parts, step| self.apply(step, parts));
        match &self.rules.pieces {
            Pieces::WordPiece(rules) => self.word_pieces(rules, parts),
            Pieces::SentencePiece(processor) => self.sentence_pieces(processor, parts),
        }
    }

    fn word_pieces<'n>(&self, rules: &WordPieces, mut words: Parts<'n>) -> Ragged<'n> {
        let (nodes, vocabulary) = (words.strings.nodes, &self.resources[VOCABULARY]);
        let max_bytes = match rules.word_limit {
            WordLimit::Bytes(limit) => limit,
            WordLimit::Characters(limit) => {
                let is_too_long = lengths(words.strings, "UTF8_CHAR").is("Greater", limit as i32);
                let unknown = look_up(vocabulary, nodes.string(&rules.unknown_token));
                words = words.settle(is_too_long.select(unknown, UNSETTLED));
                limit * char::MAX.len_utf8()
            }
        };
        let outputs = nodes
            .op(
                "WordpieceTokenizeWithOffsets",
                &[words.with_stand_ins(), nodes.capture(vocabulary)],
            )
            .set("suffix_indicator", rules.suffix_indicator.as_str())
            .set("max_bytes_per_word", max_bytes)
            .set("use_unknown_token", true)
            .set("unknown_token", rules.unknown_token.as_str())
            .set("output_row_partition_type", "row_splits")
            .outputs(&[("output_values", Utf8), ("output_row_lengths", Int64)]);
        let (pieces, splits) = (outputs[0], outputs[1]);
        let ids = words.overrule(look_up(vocabulary, pieces), splits);
        Ragged { ids, splits: vec![words.splits, splits] }
    }

    fn sentence_pieces<'n>(&self, processor: &Processor, parts: Parts<'n>) -> Ragged<'n> {
        let nodes = parts.strings.nodes;
        // There is no sampling, no piece is added at either end, and the pieces are not reversed.
        let (sampling, flags) = ([nodes.int(0), nodes.float(1.0)], [nodes.boolean(false); 3]);
        let inputs = [nodes.capture(&self.resources[SENTENCE_PIECE]), parts.with_stand_ins()];
        let outputs = nodes
            .op("SentencepieceTokenizeOp", &[&inputs[..], &sampling, &flags].concat())
            .outputs(&[("output_values", Int32), ("output_splits", Int64)]);
        let (ids, splits) = (outputs[0], outputs[1]);
        let ids = processor.unknown_alias.map_or(ids, |(alias, unknown)| {
            ids.is("Equal", alias as i32).select(unknown as i32, ids)
        });
        Ragged { ids: parts.overrule(ids, splits), splits: vec![splits.gather(parts.splits, 0)] }
    }

    fn apply<'n>(&self, step: &Step, parts: Parts<'n>) -> Parts<'n> {
        let (nodes, strings) = (parts.strings.nodes, parts.strings);
        let node = |op| nodes.op(op, &[strings]);
        let strings = match step {
            Step::Replace(pattern, with) => replace(strings, pattern, with),
            Step::Lower => node("StringLower").set("encoding", "utf-8").output("output", Utf8),
            Step::Fold => node("CaseFoldUTF8").output("output", Utf8),
            Step::Normalize(form) => {
                node("NormalizeUTF8").set("normalization_form", *form).output("output", Utf8)
            }
            Step::MapCharacters(map) => map.apply(&self.resources[CHARACTER_MAP], strings),
            Step::Split { delimiters, kept } => return parts.split(delimiters, kept),
            Step::Extract(pattern) => {
                let parts = parts.split(pattern, pattern);
                let keys =
                    nodes.op("StringJoin", &[nodes.string(ADDED), parts.strings]).set("N", 2_usize);
                let ids = look_up(&self.resources[VOCABULARY], keys.output("output", Utf8));
                return parts.settle(matches(parts.strings, pattern).select(ids, UNSETTLED));
            }
        };
        Parts { strings, ..parts }
    }
}
