//! An example as bytes: lists of little-endian 32-bit values, each after its length.

use crate::step::{Example, Label};

const INDEX: i32 = 0;
const SCORE: i32 = 1;
const TOKEN_INDICES: i32 = 2;
const TOKEN_SCORES: i32 = 3;
/// Starts each of the last two lists, if there is a second sequence.
const SECOND: i32 = 4;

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
        };
        push(&[&[kind], values].concat());
    }
    for ids in example.second.iter().flat_map(|(word_ids, type_ids)| [word_ids, type_ids]) {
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
    let (labels, second) = match labels {
        [labels @ .., [SECOND, word_ids @ ..], [SECOND, type_ids @ ..]] => {
            (labels, Some((word_ids.to_vec(), type_ids.to_vec())))
        }
        labels => (labels, None),
    };
    let label = |list: &&[i32]| match list {
        [INDEX, index] => Some(Label::Index(*index)),
        [SCORE, score] => Some(Label::Score(bytemuck::cast(*score))),
        [TOKEN_INDICES, indices @ ..] => Some(Label::TokenIndices(indices.to_vec())),
        [TOKEN_SCORES, scores @ ..] => {
            Some(Label::TokenScores(bytemuck::cast_slice(scores).to_vec()))
        }
        _ => None,
    };
    let labels = labels.iter().map(label).collect::<Option<_>>()?;
    Some(Example { word_ids: word_ids.to_vec(), type_ids: type_ids.to_vec(), labels, second })
}
