//! Answer repair and BM25, against brute force.

use diptych::qa::corpus::{Bm25, closest_span};
use diptych_proptests::seeded;
use proptest::collection::vec;
use proptest::prelude::*;

/// Twice the shared characters, and the total length.
fn f1(span: &[char], answer: &[char]) -> (usize, usize) {
    let mut unmatched = answer.to_vec();
    let shared = span.iter().filter(|&c| {
        unmatched.iter().position(|other| other == c).map(|at| unmatched.remove(at)).is_some()
    });
    (2 * shared.count(), span.len() + answer.len())
}

/// Each passage's score, straight from the formula.
fn scores(passages: &[Vec<u32>], query: &[u32]) -> Vec<f64> {
    let count = passages.len() as f64;
    let idf = |word: &u32| {
        let frequency = passages.iter().filter(|passage| passage.contains(word)).count() as f64;
        ((count - frequency + 0.5) / (frequency + 0.5)).ln()
    };
    let words = std::collections::BTreeSet::from_iter(passages.concat());
    let floor = (0.25 * words.iter().map(idf).sum::<f64>() / words.len() as f64).max(0.01);
    let idfs = Vec::from_iter(query.iter().map(idf).map(|idf| if idf < 0.0 { floor } else { idf }));
    let mean_length = passages.concat().len() as f64 / count;
    let score = |passage: &Vec<u32>| {
        let term = |(word, idf): (&u32, &f64)| {
            let frequency = passage.iter().filter(|&other| other == word).count() as f64;
            idf * frequency * 2.5
                / (frequency + 1.5 * (0.25 + 0.75 * passage.len() as f64 / mean_length))
        };
        query.iter().zip(&idfs).map(term).sum()
    };
    passages.iter().map(score).collect()
}

/// A few words are very common, and most are rare.
fn words(most: usize) -> impl Strategy<Value = Vec<u32>> {
    vec((0.0..5.5f64).prop_map(|log| log.exp() as u32), 1..most)
}

fn text(words: &[u32]) -> String {
    words.iter().map(|word| format!("w{word}, ")).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_repaired_span_is_the_first_and_shortest_of_the_best(
        context in "[一二三四五六。]{0,40}", answer in "[一二三四五七]{1,12}", tenths in 0..10usize
    ) {
        let [context_chars, answer_chars] = [&context, &answer].map(|text| Vec::from_iter(text.chars()));
        let (mut best, mut expected) = ((tenths, 10), None);
        for start in 0..context_chars.len() {
            for end in start + 1..=context_chars.len() {
                let score = f1(&context_chars[start..end], &answer_chars);
                if score.0 * best.1 > best.0 * score.1 {
                    (best, expected) = (score, Some(3 * start..3 * end));
                }
            }
        }
        prop_assert_eq!(closest_span(&context, &answer, tenths as f64 / 10.0), expected);
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn the_top_ten_are_those_of_scoring_every_passage(
        passages in prop_oneof![vec(words(12), 1..30), vec(words(12), 1100..2200)], queries in vec(words(8), 12)
    ) {
        let texts = Vec::from_iter(passages.iter().map(|passage| text(passage)));
        let index = Bm25::new(&Vec::from_iter(texts.iter().map(String::as_str)));
        for query in &queries {
            let all = scores(&passages, query);
            let mut expected = Vec::from_iter(all.iter().copied().filter(|&score| score > 0.0));
            expected.sort_by(|a, b| b.total_cmp(a));
            let found = index.best(&[&text(query)], 10).remove(0);
            prop_assert_eq!(found.len(), expected.len().min(10));
            for (rank, &(passage, score)) in found.iter().enumerate() {
                // Passages may change places only where their scores are equal to rounding.
                prop_assert!([f64::from(score), expected[rank]].iter().all(|other| (all[passage] - other).abs() <= 1e-5 * other));
                prop_assert!(found[..rank].iter().all(|&(earlier, higher)| higher > score || earlier < passage));
            }
        }
    }
}

#[test]
fn chinese_is_searched_by_pairs_of_characters() {
    let passages = ["上海的天气", "海上的天气", "猫，狗", "北京", "ＧＰＵ显卡", "天津"];
    let best = Bm25::new(&passages).best(&["上海在哪里？", "猫", "gpu"], 10);
    let found = Vec::from_iter(
        best.iter().map(|ranked| Vec::from_iter(ranked.iter().map(|&(passage, _)| passage))),
    );
    assert_eq!(found, [[0], [2], [4]]);
}
