//! What each signature takes and gives. docs/export.md describes the same ones for a SavedModel.

use std::collections::BTreeMap;
use std::sync::Arc;

use diptych_encoder::Output;
use diptych_encoder::tokens::unpadded_rows;
use diptych_preprocessor::{EncoderInputs, pad_to_longest};
use diptych_tasks::Predictor;
use ndarray::{Array2, Array3, ArrayView2, Axis, s};

use super::columns::{Batch, BatchRows, ID_INPUTS, MASKED_POSITIONS};
use super::tensor::{Tensor, TensorSpec};
use crate::call::Call;
use crate::model::{Head, Model, ServedEncoder};
use crate::readout::{Outputs, ReadoutId, Row};
use crate::refusal::{Cause, Refusal, Result, quoted};
use crate::routes::embedding::Reading;
use crate::routes::inputs::{Packer, Truncation};
use crate::routes::tokens::encoder_inputs;
use crate::work::Work;

pub(super) const DEFAULT_SIGNATURE: &str = "serving_default";
/// A span head's logit on padding, as in an export.
const NO_SPAN: f32 = -1e4;

type Named = BTreeMap<&'static str, Tensor>;

#[derive(Clone, Copy)]
pub(super) enum Signature<'a> {
    Preprocess {
        length: usize,
    },
    Network {
        model: &'a Arc<Model>,
        encoder: &'a ServedEncoder,
        embeds: bool,
        head: Option<&'a Head>,
    },
}

/// An output of the network.
struct Source {
    name: &'static str,
    readout: ReadoutId,
    /// Its place among the readout's outputs.
    matrix: usize,
    /// Its first numbers that are kept of each vector.
    width: usize,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// `[batch, width]`
    PerRow,
    /// `[batch, length, width]`, with zeros on padding. A masked LM's length is its number of positions.
    PerToken,
    /// `[batch, length]`, which is this column of each token's logits.
    Span(usize),
}

impl<'a> Signature<'a> {
    pub fn all(model: &'a Arc<Model>) -> BTreeMap<&'a str, Self> {
        let preprocess = Self::Preprocess { length: model.preprocessor.default_seq_length() };
        let Some(encoder) = &model.encoder else {
            return [DEFAULT_SIGNATURE, "pairs", "preprocess"]
                .map(|name| (name, preprocess))
                .into();
        };
        let network = |embeds, head| Self::Network { model, encoder, embeds, head };
        let heads = model.heads.iter().map(|head| (&*head.name, network(false, Some(head))));
        let default = (DEFAULT_SIGNATURE, network(true, model.lone_task()));
        [("preprocess", preprocess)].into_iter().chain(heads).chain([default]).collect()
    }

    pub fn named(model: &'a Arc<Model>, name: &str) -> Result<Self> {
        let all = Self::all(model);
        all.get(name).copied().ok_or_else(|| {
            let known = Vec::from_iter(all.keys().copied()).join(", ");
            let problem =
                format!("the model {} has no signature called {}", model.name, quoted(name));
            Refusal::invalid(problem, format_args!("choose one of {known}"))
        })
    }

    /// Its inputs and its outputs. Those of a network are given for ids.
    pub fn specs(self) -> (Vec<TensorSpec>, Vec<TensorSpec>) {
        let mut ids = Vec::from(ID_INPUTS.map(TensorSpec::ids));
        let (encoder, embeds, head) = match self {
            Self::Network { encoder, embeds, head, .. } => (encoder, embeds, head),
            Self::Preprocess { length } => {
                ids.iter_mut().for_each(|spec| spec.shape[1] = Some(length));
                return (vec![TensorSpec::strings("sentences")], ids);
            }
        };
        ids.extend(
            head.filter(|head| head.fills_masks()).map(|_| TensorSpec::ids(MASKED_POSITIONS)),
        );
        let float = |name, shape| TensorSpec { name, dtype: "DT_FLOAT", shape };
        let outputs =
            sources(encoder, embeds, head, false).into_iter().map(|source| match source.layout {
                Layout::PerRow => float(source.name, vec![None, Some(source.width)]),
                Layout::PerToken => float(source.name, vec![None, None, Some(source.width)]),
                Layout::Span(_) => float(source.name, vec![None, None]),
            });
        let states = head.and_then(transitions).map(|scores| Some(scores.nrows()));
        (
            ids,
            outputs
                .chain(states.map(|states| float("transitions", vec![None, states, states])))
                .collect(),
        )
    }

    pub fn run(self, call: &Call<'_>, batch: Batch, truncation: Truncation) -> Result<Work<Named>> {
        let (model, encoder, embeds, mut head) = match (self, &batch) {
            (Self::Network { model, encoder, embeds, head }, _) => (model, encoder, embeds, head),
            (
                Self::Preprocess { .. },
                Batch { rows: BatchRows::Strings(rows), masked_positions: None },
            ) => {
                let reading = Reading { prompt_name: None, truncation };
                return Ok(
                    encoder_inputs(call, rows, None, &reading)?.map(|it| named_ids(&it).into())
                );
            }
            _ => {
                return Err(Refusal::invalid(
                    "this signature takes only strings",
                    "give it `sentences`",
                ));
            }
        };
        let are_strings = matches!(batch.rows, BatchRows::Strings(_));
        let inputs = match batch.rows {
            BatchRows::Ids(inputs) => *inputs,
            BatchRows::Strings(rows) => {
                let are_pairs = rows[0].len() == 2;
                if head.and_then(takes_pairs) == Some(!are_pairs) {
                    // The default signature then gives the embeddings alone, as an export's does.
                    head = head.filter(|_| !embeds);
                    head.map_or(Ok(()), |head| Err(wrong_segments(head, are_pairs)))?;
                }
                let own = encoder.embeddings.usual.embedder.preprocessor();
                let (preprocessor, length) = match head {
                    Some(head) => (&model.preprocessor, head.predictor.row_length()),
                    None => (own, own.default_seq_length()),
                };
                let packer = Packer::new(call, preprocessor, length, truncation);
                let rows = rows.iter().enumerate().map(|(index, segments)| {
                    Ok((packer.row(segments, || format!("sentences[{index}]"))?, 0))
                });
                let rows = rows.collect::<Result<Vec<_>>>()?;
                call.check_tokens(rows.iter().map(|(row, _)| row.word_ids.len()).sum())?;
                call.check_output(
                    rows.len() * rows.iter().map(|(row, _)| row.word_ids.len()).max().unwrap_or(0),
                )?;
                pad_to_longest(preprocessor, rows)?
            }
        };
        let sources = sources(encoder, embeds, head, are_strings);
        let masked = match (head.is_some_and(Head::fills_masks), batch.masked_positions) {
            (true, positions @ Some(_)) | (false, positions @ None) => positions,
            _ => {
                let problem = format_args!(
                    "a masked LM's signature needs `{MASKED_POSITIONS}`, and no other takes them"
                );
                return Err(Refusal::invalid(problem, "give them to that signature alone"));
            }
        };
        let rows = rows_for(
            &sources,
            unpadded_rows(&encoder.encoder().backbone().spec, &inputs)?,
            masked.as_ref(),
        )?;

        let (count, length) = masked.as_ref().unwrap_or(inputs.input_mask()).dim();
        let mut tensors = Named::new();
        // A caller who gave strings has no other way to know which token a logit belongs to.
        if are_strings && sources.iter().any(|source| source.layout != Layout::PerRow) {
            tensors.extend(named_ids(&inputs));
        }
        let transitions = head.and_then(transitions).map(|scores| scores.to_owned());
        let padded_width: usize =
            sources.iter().filter(|it| it.layout != Layout::PerRow).map(|it| it.width).sum();
        let padding = (count * length).saturating_sub(rows.iter().take(count).map(Row::len).sum());
        let extra_values =
            padding * padded_width + count * transitions.as_ref().map_or(0, Array2::len);
        let work = Work::new(model, rows, move |outputs| {
            let by_readout =
                sources.chunk_by(|a, b| a.readout == b.readout).zip(outputs.chunks(count));
            for (sources, outputs) in by_readout {
                tensors.extend(
                    sources.iter().map(|source| (source.name, source.tensor(outputs, length))),
                );
            }
            // TF Serving needs every output to have the batch's axis.
            let batched =
                transitions.iter().filter_map(|it| it.broadcast((count, it.nrows(), it.ncols())));
            tensors.extend(
                batched.map(|it| ("transitions", Tensor::floats(it.to_owned().into_dyn()))),
            );
            Ok(tensors)
        });
        Ok(Work { extra_values, ..work })
    }
}

impl Source {
    fn tensor(&self, outputs: &[Outputs], length: usize) -> Tensor {
        let length = if self.layout == Layout::PerRow { 1 } else { length };
        let padding = if matches!(self.layout, Layout::Span(_)) { NO_SPAN } else { 0.0 };
        let mut all = Array3::from_elem((outputs.len(), length, self.width), padding);
        for (mut row, outputs) in all.outer_iter_mut().zip(outputs) {
            let matrix = &outputs[self.matrix];
            for (mut vector, values) in row.outer_iter_mut().zip(matrix.values.chunks(matrix.width))
            {
                vector.assign(&ndarray::aview1(&values[..self.width]));
            }
        }
        Tensor::floats(match self.layout {
            Layout::PerRow => all.remove_axis(Axis(1)).into_dyn(),
            Layout::PerToken => all.into_dyn(),
            Layout::Span(column) => all.slice_move(s![.., .., column]).into_dyn(),
        })
    }
}

/// The outputs of a signature, with those of one readout side by side.
fn sources(
    encoder: &ServedEncoder,
    embeds: bool,
    head: Option<&Head>,
    are_strings: bool,
) -> Vec<Source> {
    let source = |name, readout, matrix: usize| {
        let shape = encoder.queue.readout(readout).shapes[matrix];
        let layout = if shape.per_token { Layout::PerToken } else { Layout::PerRow };
        Source { name, readout, matrix, width: shape.width, layout }
    };
    let embeddings = &encoder.embeddings;
    let prompted = if are_strings && head.is_none() { &embeddings.usual } else { &embeddings.bare };
    let mut sources = Vec::new();
    for (matrix, &output) in embeddings.outputs.iter().enumerate().filter(|_| embeds) {
        let whole = source(output.name(), prompted.all_outputs, matrix);
        match output {
            Output::SequenceOutput if are_strings => {}
            Output::Default => {
                sources.push(Source { width: prompted.embedder.dimensions(), ..whole })
            }
            _ => sources.push(whole),
        }
    }
    match head {
        Some(head) if head.answers() => {
            let span = |name, column| Source {
                layout: Layout::Span(column),
                ..source(name, head.readout, 0)
            };
            sources.extend([span("start_logits", 0), span("end_logits", 1)]);
        }
        Some(head) if head.fills_masks() => sources.push(source("mlm_logits", head.readout, 0)),
        Some(head) => sources.push(source("logits", head.readout, 0)),
        None => {}
    }
    sources
}

/// The batch's rows, once for each readout of `sources`.
fn rows_for(
    sources: &[Source],
    ids: Vec<(Vec<i32>, Vec<i32>)>,
    masked: Option<&Array2<i32>>,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for sources in sources.chunk_by(|a, b| a.readout == b.readout) {
        let reads_tokens = sources.iter().any(|source| source.layout != Layout::PerRow);
        for (index, (word_ids, type_ids)) in ids.iter().cloned().enumerate() {
            let place = |&position: &i32| {
                usize::try_from(position).ok().filter(|&place| place < word_ids.len()).ok_or_else(
                    || {
                        let problem = format_args!(
                            "row {index} has no token at the masked position {position}"
                        );
                        Refusal::invalid(problem, "count positions from 0, and pad them with 0")
                    },
                )
            };
            let places = match masked {
                Some(positions) => {
                    Some(positions.row(index).iter().map(place).collect::<Result<_>>()?)
                }
                None => (!reads_tokens).then(Vec::new),
            };
            rows.push(Row { readout: sources[0].readout, word_ids, type_ids, places });
        }
    }
    Ok(rows)
}

fn named_ids(inputs: &EncoderInputs) -> [(&'static str, Tensor); 3] {
    let ids = [inputs.input_word_ids(), inputs.input_mask(), inputs.input_type_ids()];
    std::array::from_fn(|index| (ID_INPUTS[index], Tensor::ints(ids[index].clone().into_dyn())))
}

/// The scores of a tagger's CRF, if it has one.
fn transitions(head: &Head) -> Option<ArrayView2<'_, f32>> {
    let Predictor::Tagger(tagger) = &*head.predictor else { return None };
    let states = tagger.labels().len() + 1;
    ArrayView2::from_shape((states, states), tagger.transitions()?).ok()
}

fn takes_pairs(head: &Head) -> Option<bool> {
    head.classifier().map_or(Some(head.answers()), |classifier| classifier.takes_pairs())
}

fn wrong_segments(head: &Head, are_pairs: bool) -> Refusal {
    let (takes, remedy) = match are_pairs {
        true => ("single texts", "leave `sentences_b` out"),
        false => ("pairs", "give `sentences` and `sentences_b`"),
    };
    Refusal::new(Cause::WrongModel, format_args!("the head {} takes {takes}", head.name), remedy)
}
