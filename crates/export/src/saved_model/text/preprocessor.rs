//! The members of TF Hub's preprocessor: its call, `tokenize` and `bert_pack_inputs`.

use diptych_formats::saved_model::{DEFAULT_SIGNATURE, DataType, Structure};

use super::Text;
use super::pack::Ragged;
use crate::saved_model::graph::{Builder, Call, FREE, Nest, Nodes, Parameter, ROOT, Tensors};
use crate::saved_model::network::Rows;

/// The names of the inputs that hold a text, or the two texts of a pair.
const SENTENCES: [&str; 2] = ["sentences", "sentences_b"];

/// The signature that packs two texts into each row.
const PAIR_SIGNATURE: &str = "pairs";

/// The most type ids that a supported family has.
const MAX_SEGMENTS: usize = 4;

const INPUTS: Parameter = ("inputs", None);
const TRAINING: Parameter = ("training", Some(Structure::Bool(false)));

impl Text {
    /// The arguments that hold a batch of texts or of pairs, and the rows that they give.
    pub fn preprocess<'n>(
        &self,
        nodes: &'n Nodes,
        pairs: bool,
        length: usize,
    ) -> (Tensors<'n>, Rows<'n>) {
        let names = &SENTENCES[..1 + usize::from(pairs)];
        let texts = Vec::from_iter(names.iter().map(|name| nodes.argument(name, DataType::String)));
        let segments = Vec::from_iter(texts.iter().map(|&texts| self.tokenize(texts)));
        let inputs =
            names.iter().zip(texts).map(|(&name, texts)| (name, (texts, vec![FREE]))).collect();
        (inputs, self.pack(&segments, nodes.int(length as i32)))
    }

    pub fn add_preprocessor(&self, builder: &mut Builder) {
        let length = self.config.default_seq_length;
        let call = builder.trace("preprocess", |nodes| {
            let (inputs, rows) = self.preprocess(nodes, false, length);
            let texts = Nest::Tensor(inputs[SENTENCES[0]].0, vec![FREE]);
            Call {
                arguments: vec![texts, ignored_training(nodes)],
                result: rows.named(length as i64).into(),
            }
        });
        builder.method(ROOT, "__call__", &[INPUTS, TRAINING], &[call]);
        builder.make_reusable(ROOT, &[]);
        for (name, pairs) in [(DEFAULT_SIGNATURE, false), (PAIR_SIGNATURE, true)] {
            builder.signature(name, |nodes| {
                let (inputs, rows) = self.preprocess(nodes, pairs, length);
                (inputs, rows.named(length as i64))
            });
        }
        self.add_tokenize(builder);
        self.add_pack(builder);
    }

    fn add_tokenize(&self, builder: &mut Builder) {
        let object = builder.module(ROOT, "tokenize");
        let call = builder.trace("tokenize", |nodes| {
            let texts = nodes.argument(SENTENCES[0], DataType::String);
            let Ragged { ids, splits } = self.tokenize(texts);
            Call {
                arguments: vec![Nest::Tensor(texts, vec![FREE]), ignored_training(nodes)],
                result: Nest::Ragged(ids, splits),
            }
        });
        builder.method(object, "__call__", &[INPUTS, TRAINING], &[call]);
        builder.make_reusable(object, &[]);

        let ids = self.config.special_ids;
        let entries = [
            ("start_of_sequence_id", ids.start_of_sequence),
            ("end_of_segment_id", ids.end_of_segment),
            ("padding_id", ids.padding),
            ("mask_id", ids.mask),
            ("vocab_size", Some(self.config.vocab_size as i32)),
        ];
        let special_tokens = builder.trace("get_special_tokens_dict", |nodes| {
            let known = entries
                .into_iter()
                .filter_map(|(name, id)| Some((name, (nodes.int(id?), Vec::new()))));
            Call { arguments: Vec::new(), result: Tensors::from_iter(known).into() }
        });
        builder.method(object, "get_special_tokens_dict", &[], &[special_tokens]);
    }

    /// The default length has traces of its own, whose outputs have that length in their shape.
    fn add_pack(&self, builder: &mut Builder) {
        let default_length = self.config.default_seq_length;
        let mut traces = Vec::new();
        for count in 1..=MAX_SEGMENTS {
            for (ragged_axes, is_default) in [(1, true), (1, false), (2, true), (2, false)] {
                traces.push(builder.trace("bert_pack_inputs", |nodes| {
                    let segments = Vec::from_iter(
                        (0..count).map(|index| segment_argument(nodes, index, ragged_axes)),
                    );
                    let (length, argument, axis) = if is_default {
                        let literal = Nest::Literal(Structure::Int(default_length as i64));
                        (nodes.int(default_length as i32), literal, default_length as i64)
                    } else {
                        let length = nodes.argument("seq_length", DataType::Int32);
                        (length, Nest::Tensor(length, Vec::new()), FREE)
                    };
                    let result = self.pack(&segments, length).named(axis).into();
                    let segments = segments
                        .into_iter()
                        .map(|Ragged { ids, splits }| Nest::Ragged(ids, splits));
                    Call {
                        arguments: vec![
                            Nest::List(segments.collect()),
                            argument,
                            ignored_training(nodes),
                        ],
                        result,
                    }
                }));
            }
        }
        let object = builder.module(ROOT, "bert_pack_inputs");
        let seq_length = ("seq_length", Some(Structure::Int(default_length as i64)));
        builder.method(object, "__call__", &[INPUTS, seq_length, TRAINING], &traces);
        builder.make_reusable(object, &[]);
    }
}

fn segment_argument(nodes: &Nodes, index: usize, ragged_axes: usize) -> Ragged<'_> {
    let splits = (0..ragged_axes)
        .map(|axis| nodes.argument(&format!("splits_{index}_{axis}"), DataType::Int64));
    Ragged {
        ids: nodes.argument(&format!("ids_{index}"), DataType::Int32),
        splits: splits.collect(),
    }
}

/// The argument `training`, which has no effect. It is a tensor, so that one trace serves both of its values.
fn ignored_training(nodes: &Nodes) -> Nest<'_> {
    Nest::Tensor(nodes.argument("training", DataType::Bool), Vec::new())
}
