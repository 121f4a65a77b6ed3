//! Attention's output and gradients against its definition in f64.

use std::ops::Range;

use super::gradients::{
    assert_close, assert_is_gradient, assert_same_on_any_threads, random, widen,
};
use crate::buffer::Scratch;
use crate::kernels::floats::{Floats, FloatsMut};
use crate::kernels::mask::Mask;
use crate::kernels::training_attention::{AttentionDropout, PositionTables, TrainingAttention};
use crate::simd::InstructionSet;

const RATE: f32 = 0.25;
const SALTS: [u32; 2] = [0x1234_5678, 0x9abc_def0];
const WORDS: [u32; 2] = [0xdead_beef, 0x0bad_cafe];
/// So large that indices wrap around.
const HEAD_STRIDE: u32 = 0x9000_0001;

#[derive(Clone, Copy, Debug)]
struct Case {
    lengths: &'static [usize],
    heads: usize,
    head_width: usize,
    scale: f32,
    window: Option<usize>,
    has_bias: bool,
    /// Whether there are Kr and Qr.
    has_tables: [bool; 2],
    has_dropout: bool,
    is_bf16: bool,
}

const PLAIN: Case = Case {
    lengths: &[1, 2, 15, 16, 0, 17, 33, 5, 101],
    heads: 2,
    head_width: 32,
    scale: 0.7,
    window: None,
    has_bias: false,
    has_tables: [false; 2],
    has_dropout: false,
    is_bf16: false,
};

const FULL: Case =
    Case { window: Some(9), has_bias: true, has_tables: [true; 2], has_dropout: true, ..PLAIN };

struct Operands {
    qkv: Vec<f32>,
    /// The bias, Kr and Qr. One that the case lacks is empty.
    learned: [Vec<f32>; 3],
    upstream: Vec<f32>,
}

impl Operands {
    fn sources(&self) -> [Vec<f64>; 4] {
        let [bias, keys, queries] = &self.learned;
        [&self.qkv, bias, keys, queries].map(|values| widen(values))
    }
}

impl Case {
    fn sequences(self) -> Vec<Range<usize>> {
        let next = |end: &mut usize, length| Some(std::mem::replace(end, *end + length)..*end);
        self.lengths.iter().scan(0, next).collect()
    }

    fn tokens(self) -> usize {
        self.lengths.iter().sum()
    }

    /// The P of the bias, which may be more than any sequence needs.
    fn reach(self) -> usize {
        self.lengths.iter().max().unwrap() + 3
    }

    /// The tables' row for each offset. Near offsets have their own, and the furthest all share one.
    fn position_rows(self) -> Vec<i32> {
        let reach = self.reach() as i32;
        let row =
            |offset: i32| 30 + offset.signum() * offset.abs().min(8 + offset.abs() / 3).min(30);
        (1 - reach..reach).map(row).collect()
    }

    fn diagonal(self) -> Vec<u32> {
        (0..self.tokens() as u32).map(|token| token.wrapping_mul(0x0101_7001)).collect()
    }

    fn operands(self) -> Operands {
        let len = self.tokens() * self.heads * self.head_width;
        let round =
            |values: Vec<f32>| if self.is_bf16 { from_bf16(&to_bf16(&values)) } else { values };
        let offsets = if self.has_bias { 2 * self.reach() - 1 } else { 0 };
        let [keys, queries] =
            self.has_tables.map(|has| usize::from(has) * 61 * self.heads * self.head_width);
        Operands {
            qkv: round(random(1, 3 * len)),
            learned: [random(2, self.heads * offsets), random(4, keys), random(5, queries)],
            upstream: round(random(3, len)),
        }
    }

    /// The factor that dropout puts on the probability of this index.
    fn dropout(self, index: u32) -> f64 {
        if !self.has_dropout {
            return 1.0;
        }
        let bits = index ^ WORDS[0] ^ SALTS[0];
        let bits =
            (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b).wrapping_add(WORDS[1] ^ SALTS[1]);
        let share = f64::from((bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35)) / 2f64.powi(32);
        if share < f64::from(RATE) { 0.0 } else { 1.0 / (1.0 - f64::from(RATE)) }
    }

    /// The output and the gradient of each of `sources`, which are `qkv`, the bias, Kr and Qr.
    fn reference(self, sources: &[Vec<f64>; 4], upstream: &[f64]) -> [Vec<f64>; 5] {
        let (Self { heads, head_width, .. }, [qkv, bias, tables @ ..]) = (self, sources);
        let [mut qkv_gradient, mut bias_gradient, mut table_gradients @ ..] =
            sources.each_ref().map(|like| vec![0.0; like.len()]);
        let (mut output, rows) = (vec![0.0; upstream.len()], self.position_rows());
        let (scale, diagonal, reach) = (f64::from(self.scale), self.diagonal(), self.reach());
        let dot = |a: &[f64], b: &[f64]| (0..head_width).map(|at| a[at] * b[at]).sum::<f64>();
        let add = |sum: &mut [f64], factor: f64, row: &[f64]| {
            (0..head_width).for_each(|at| sum[at] += factor * row[at]);
        };
        for tokens in self.sequences() {
            for (i, head) in tokens.clone().flat_map(|i| (0..heads).map(move |head| (i, head))) {
                let [query, key, value] = [0, 1, 2]
                    .map(|role| move |token| ((3 * token + role) * heads + head) * head_width);
                let offset = |j: usize| head * (2 * reach - 1) + j + reach - 1 - i;
                let own = (i * heads + head) * head_width;
                let is_seen = |j: &usize| self.window.is_none_or(|radius| i.abs_diff(*j) <= radius);
                let seen: Vec<usize> = tokens.clone().filter(is_seen).collect();

                // For Kr and Qr where present: its index, its row, and the token that the row multiplies.
                let terms = |j: usize| {
                    let row = (rows[j + reach - 1 - i] as usize * heads + head) * head_width;
                    let both = [(0, row, query(i)), (1, row, key(j))];
                    both.into_iter().filter(move |term| self.has_tables[term.0])
                };
                let score = |&j: &usize| {
                    let bias = if self.has_bias { bias[offset(j)] } else { 0.0 };
                    let by_position = terms(j)
                        .map(|(table, row, token)| dot(&qkv[token..], &tables[table][row..]));
                    scale * (dot(&qkv[query(i)..], &qkv[key(j)..]) + by_position.sum::<f64>())
                        + bias
                };
                let weights: Vec<f64> = seen.iter().map(score).map(f64::exp).collect();
                let total: f64 = weights.iter().sum();
                let start = diagonal[i].wrapping_add(HEAD_STRIDE.wrapping_mul(head as u32));
                let mut slopes = Vec::new();
                for (&j, weight) in seen.iter().zip(&weights) {
                    let factor = self.dropout(start.wrapping_add(j.wrapping_sub(i) as u32));
                    let kept = if factor == 0.0 { 0.0 } else { factor * weight / total };
                    add(&mut output[own..], kept, &qkv[value(j)..]);
                    add(&mut qkv_gradient[value(j)..], kept, &upstream[own..]);
                    slopes.push(factor * dot(&upstream[own..], &qkv[value(j)..]));
                }
                let mean = slopes.iter().zip(&weights).map(|(a, b)| a * b).sum::<f64>() / total;
                for ((&j, weight), slope) in seen.iter().zip(&weights).zip(slopes) {
                    let gradient = weight / total * (slope - mean);
                    add(&mut qkv_gradient[query(i)..], scale * gradient, &qkv[key(j)..]);
                    add(&mut qkv_gradient[key(j)..], scale * gradient, &qkv[query(i)..]);
                    for (table, row, token) in terms(j) {
                        add(&mut qkv_gradient[token..], scale * gradient, &tables[table][row..]);
                        add(&mut table_gradients[table][row..], scale * gradient, &qkv[token..]);
                    }
                    if self.has_bias {
                        bias_gradient[offset(j)] += gradient;
                    }
                }
            }
        }
        let [of_keys, of_queries] = table_gradients;
        [output, qkv_gradient, bias_gradient, of_keys, of_queries]
    }

    /// What the kernels make of [`Self::reference`]. Their outputs and scratch start as NaNs.
    fn run(self, set: InstructionSet, operands: &Operands) -> [Vec<f32>; 5] {
        let scratch = Scratch::new(1);
        for pool in [scratch.local(), scratch.shared()] {
            pool.take(1 << 18).fill(f32::NAN);
        }
        self.run_in(&scratch, set, operands)
    }

    fn run_in(
        self,
        scratch: &Scratch,
        set: InstructionSet,
        Operands { qkv, learned, upstream }: &Operands,
    ) -> [Vec<f32>; 5] {
        let [qkv, upstream] = [qkv, upstream].map(|values| Values::new(self.is_bf16, values));
        let garbage = |like: &Values| Values::new(self.is_bf16, &vec![f32::NAN; like.get().len()]);
        let (mut output, mut gradient) = (garbage(&upstream), garbage(&qkv));
        let mut of_learned = learned.each_ref().map(|like| vec![f32::NAN; like.len()]);
        let [bias, tables @ ..] =
            learned.each_ref().map(|own| (!own.is_empty()).then_some(&own[..]));
        let rows = &self.position_rows();
        let mut saved = vec![f32::NAN; self.tokens() * self.heads];
        let (sequences, diagonal) = (&self.sequences(), &self.diagonal());
        let mask = Mask::new(RATE, SALTS, WORDS);
        let attention = TrainingAttention {
            set,
            qkv: qkv.get(),
            heads: self.heads,
            head_width: self.head_width,
            sequences,
            scale: self.scale,
            window: self.window,
            bias,
            positions: self.has_tables.contains(&true).then_some(PositionTables { rows, tables }),
            dropout: self.has_dropout.then_some(AttentionDropout {
                mask,
                diagonal,
                head_stride: HEAD_STRIDE,
            }),
            scratch,
        };
        attention.forward(output.get_mut(), &mut saved);
        let wanted = of_learned.each_mut().map(|own| (!own.is_empty()).then_some(&mut own[..]));
        attention.backward(output.get(), &saved, upstream.get(), gradient.get_mut(), wanted);
        let [of_bias, of_keys, of_queries] = of_learned;
        [output.into_f32(), gradient.into_f32(), of_bias, of_keys, of_queries]
    }

    fn check(self) {
        self.check_with(&self.operands(), 1.0);
    }

    /// `magnitude` is that of the scores, to which their rounding errors are proportional.
    fn check_with(self, operands: &Operands, magnitude: f64) {
        let expected = self.reference(&operands.sources(), &widen(&operands.upstream));
        // A bf16 is within 2⁻⁸ of what it rounds, and a gradient goes through three roundings.
        let tolerance = if self.is_bf16 { 1.2e-2 } else { 3e-6 * magnitude };
        // A learned operand's gradient sums a term for each token, and their errors add up even where they cancel.
        let of_sums = (self.tokens() as f64).sqrt() / 4.0;
        let units = [1.0, 1.0, of_sums, of_sums, of_sums];
        for set in InstructionSet::available() {
            for (index, found) in self.run(set, operands).iter().enumerate() {
                let context = format!("result {index}, {}, {self:?}", set.name());
                assert_close(found, &expected[index], [tolerance, units[index]], &context);
            }
        }
    }
}

enum Values {
    F32(Vec<f32>),
    Bf16(Vec<u16>),
}

impl Values {
    fn new(is_bf16: bool, values: &[f32]) -> Self {
        if is_bf16 { Self::Bf16(to_bf16(values)) } else { Self::F32(values.to_vec()) }
    }

    fn get(&self) -> Floats<'_> {
        match self {
            Self::F32(values) => Floats::F32(values),
            Self::Bf16(values) => Floats::Bf16(values),
        }
    }

    fn get_mut(&mut self) -> FloatsMut<'_> {
        match self {
            Self::F32(values) => FloatsMut::F32(values),
            Self::Bf16(values) => FloatsMut::Bf16(values),
        }
    }

    fn into_f32(self) -> Vec<f32> {
        match self {
            Self::F32(values) => values,
            Self::Bf16(values) => from_bf16(&values),
        }
    }
}

fn to_bf16(values: &[f32]) -> Vec<u16> {
    values.iter().map(|value| (value.to_bits() >> 16) as u16).collect()
}

fn from_bf16(values: &[u16]) -> Vec<f32> {
    values.iter().map(|&value| f32::from_bits(u32::from(value) << 16)).collect()
}

#[test]
fn the_reference_gradients_match_finite_differences() {
    let case = Case { lengths: &[1, 6, 3], head_width: 3, window: Some(2), ..FULL };
    let operands = case.operands();
    let (sources, upstream) = (operands.sources(), widen(&operands.upstream));
    for (index, gradient) in case.reference(&sources, &upstream)[1..].iter().enumerate() {
        assert_is_gradient(gradient, &sources[index], &upstream, |moved| {
            let mut sources = sources.clone();
            sources[index] = moved.to_vec();
            case.reference(&sources, &upstream)[0].clone()
        });
    }
}

#[test]
fn every_combination_of_options_matches_the_reference() {
    for options in 0..16 {
        let [has_window, has_bias, has_dropout, is_bf16] =
            [1, 2, 4, 8].map(|bit| options & bit != 0);
        Case { window: has_window.then_some(9), has_bias, has_dropout, is_bf16, ..PLAIN }.check();
    }
}

#[test]
fn either_table_of_positions_works_alone_and_with_the_other() {
    for has_tables in [[true, false], [false, true], [true, true]] {
        for is_bf16 in [false, true] {
            Case { has_tables, is_bf16, ..PLAIN }.check();
        }
    }
}

#[test]
fn any_head_width_works() {
    for head_width in [1, 2, 7, 16, 26, 33, 64, 81] {
        for is_bf16 in [false, true] {
            Case { lengths: &[35, 1, 10], heads: 3, head_width, window: None, is_bf16, ..FULL }
                .check();
        }
    }
}

#[test]
fn windows_of_any_radius_work_across_blocks() {
    for radius in [0, 1, 40, 130, 298, 299, usize::MAX] {
        for is_bf16 in [false, true] {
            Case {
                lengths: &[300, 2],
                heads: 1,
                head_width: 8,
                window: Some(radius),
                is_bf16,
                ..FULL
            }
            .check();
        }
    }
}

#[test]
fn a_long_sequence_with_a_window_works() {
    Case { lengths: &[8192], heads: 1, head_width: 8, ..FULL }.check();
}

#[test]
fn scores_that_would_overflow_and_any_scale_work() {
    for scale in [30.0, 0.0, -30.0] {
        let case = Case { lengths: &[250], scale, ..PLAIN };
        case.check_with(&case.operands(), f64::from(scale).abs().max(1.0));
    }
}

#[test]
fn a_nan_spreads_through_its_own_head_and_sequence_alone() {
    for (is_bf16, role) in
        [false, true].into_iter().flat_map(|is| (0..3).map(move |role| (is, role)))
    {
        let case =
            Case { lengths: &[5, 120, 7], head_width: 6, has_dropout: true, is_bf16, ..PLAIN };
        let mut operands = case.operands();
        operands.qkv[((3 * 20 + role) * case.heads + 1) * case.head_width] = f32::NAN;
        let expected = case.reference(&operands.sources(), &widen(&operands.upstream));
        assert!(expected[0].iter().any(|value| value.is_nan()));
        for set in InstructionSet::available() {
            for (found, expected) in case.run(set, &operands).iter().zip(&expected) {
                let is_alike = found.iter().zip(expected).all(|(a, b)| a.is_nan() == b.is_nan());
                assert!(is_alike, "role {role}, {}, {case:?}", set.name());
            }
        }
    }
}

#[test]
fn the_bits_are_the_same_on_any_number_of_threads() {
    for is_bf16 in [false, true] {
        let case = Case { heads: 9, head_width: 12, window: None, is_bf16, ..FULL };
        let operands = case.operands();
        assert_same_on_any_threads(|set| case.run(set, &operands).concat());
    }
}

#[test]
fn each_thread_keeps_only_its_own_scratch() {
    const THREADS: usize = 5;
    let (case, scratch) = (Case { heads: 40, head_width: 4, ..PLAIN }, Scratch::new(THREADS));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().unwrap();
    pool.install(|| case.run_in(&scratch, InstructionSet::Plain, &case.operands()));
    assert_eq!(scratch.most_local_buffers(), 1);
}

#[test]
fn the_backward_pass_finds_the_same_probabilities_however_large_the_scores() {
    for (has_bias, is_bf16) in [(false, false), (true, false), (false, true)] {
        let case = Case { lengths: &[101, 5], heads: 1, has_bias, is_bf16, ..PLAIN };
        let mut operands = case.operands();
        operands.qkv.iter_mut().for_each(|value| *value *= 2f32.powi(30));
        // A query's probabilities sum to 1, so the values' gradients sum to the output's.
        let sums = |rows: &[f32], stride: usize| {
            let column = |at: usize| rows[at..].iter().step_by(stride).sum::<f32>();
            Vec::from_iter((0..case.head_width).map(column))
        };
        let expected = widen(&sums(&operands.upstream, case.head_width));
        for set in InstructionSet::available() {
            let ([_, gradient, ..], context) = (case.run(set, &operands), set.name());
            assert!(gradient.iter().all(|value| value.is_finite()), "{context}");
            let found = sums(&gradient[2 * case.head_width..], 3 * case.head_width);
            assert_close(&found, &expected, [if is_bf16 { 1.2e-2 } else { 3e-6 }, 1.0], context);
        }
    }
}
