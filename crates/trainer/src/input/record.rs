//! An example as bytes: lists of little-endian 32-bit values, each after its length.

use crate::step::{Example, Label};

const INDEX: i32 = 0;
const SCORE: i32 = 1;
const TOKEN_INDICES: i32 = 2;
const TOKEN_SCORES: i32 = 3;
/// Starts each of the two lists of a sequence after the first. Those come last.
const SECOND: i32 = 4;
const SCORES: i32 = 5;

pub(super) fn encode(example: &Example) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut push = |values: &[i32]| {
        bytes.extend((values.len() as u32).to_le_bytes());
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    };
    push(&example.word_ids);
    push(&example.type_ids);
    for label in &example.labels {
        let (kind, values) = match label {
            Label::Index(index) => (INDEX, std::slice::from_ref(index)),
            Label::Score(score) => (SCORE, bytemuck::cast_slice(std::slice::from_ref(score))),
            Label::TokenIndices(indices) => (TOKEN_INDICES, &indices[..]),
            Label::TokenScores(scores) => (TOKEN_SCORES, bytemuck::cast_slice(scores)),
            Label::Scores(scores) => (SCORES, bytemuck::cast_slice(scores)),
        };
        push(&[&[kind], values].concat());
    }
    for ids in example.sequences().skip(1).flat_map(|(word_ids, type_ids)| [word_ids, type_ids]) {
        push(&[&[SECOND], &ids[..]].concat());
    }
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Option<Example> {
    let values = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(i32::from_le_bytes));
    let (mut rest, mut lists) = (&values[..], Vec::new());
    while let Some(&length) = rest.split_off_first() {
        lists.push(rest.split_off(..usize::try_from(length).ok()?)?);
    }
    let [word_ids, type_ids, labels @ ..] = &lists[..] else { return None };
    let (labels, others) =
        labels.split_at(labels.iter().take_while(|list| !list.starts_with(&[SECOND])).count());
    let sequence = |[word_ids, type_ids]: &[&[i32]; 2]| {
        Some((word_ids.get(1..)?.to_vec(), type_ids.get(1..)?.to_vec()))
    };
    let mut others =
        others.as_chunks().0.iter().map(sequence).collect::<Option<Vec<_>>>()?.into_iter();
    let label = |list: &&[i32]| match list {
        [INDEX, index] => Some(Label::Index(*index)),
        [SCORE, score] => Some(Label::Score(bytemuck::cast(*score))),
        [TOKEN_INDICES, indices @ ..] => Some(Label::TokenIndices(indices.to_vec())),
        [TOKEN_SCORES, scores @ ..] => {
            Some(Label::TokenScores(bytemuck::cast_slice(scores).to_vec()))
        }
        [SCORES, scores @ ..] => Some(Label::Scores(bytemuck::cast_slice(scores).to_vec())),
        _ => None,
    };
    let labels = labels.iter().map(label).collect::<Option<_>>()?;
    let (second, further) = (others.next(), others.collect());
    Some(Example {
        word_ids: word_ids.to_vec(),
        type_ids: type_ids.to_vec(),
        labels,
        second,
        further,
    })
}
