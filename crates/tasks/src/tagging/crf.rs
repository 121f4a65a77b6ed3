//! A linear-chain CRF (Lafferty et al. 2001) over C tags.
//!
//! State C is the boundary between two texts. The transitions' last row so scores a first tag, and
//! their last column a last one, and all the texts in a packed row are one chain.

use diptych_graph::Tensor;

use crate::model::argmax;

/// The sum, over a row's texts, of each gold path's negative log-likelihood: `[R]`.
///
/// `emissions` are `[R, L, C]`. `states`, `[R, L]`, are the gold tags, C after each text's last, and −1
/// on tokens that are no part of the chain. `previous` is the state before each.
pub fn negative_log_likelihood<'g>(
    emissions: Tensor<'g>,
    transitions: Tensor<'g>,
    states: Tensor<'g>,
    previous: Tensor<'g>,
) -> Tensor<'g> {
    let [rows, length, tags] = emissions.shape()[..] else {
        panic!("{emissions:?} are not emissions")
    };
    let (size, zero) = (tags + 1, emissions.constant(0.0));
    let emissions = Tensor::concat(&[emissions, zero.broadcast_to(&[rows, length, 1])], 2)
        .reshape(&[rows * length, size]);
    let [states, previous] = [states, previous].map(|labels| labels.reshape(&[rows * length]));
    let gold =
        (transitions.gather(previous.maximum(previous.constant(0.0))) + emissions).pick(states);

    // Each token is a matrix from the state before it to its own. A word can take any state but
    // the boundary, and a text's end only that.
    let is_boundary = |states: Tensor<'g>| states.equal(states.constant(tags as f64)).to_f32();
    let indices = states.graph().iota(states.dtype(), size);
    let allowed = is_boundary(states).insert_axis(1).equal(is_boundary(indices));
    let scores = transitions + emissions.hide_unless(allowed).insert_axis(1); // [R × L, S, S]
    let identity = indices.one_hot(size);
    let is_skipped = states.less(states.constant(0.0)).reshape(&[rows * length, 1, 1]);
    let scores = is_skipped.select(zero.hide_unless(identity), scores);
    let peaks = scores.max(&[1, 2]).stop_gradient();
    let mut matrices = (scores - peaks.reshape(&[rows * length, 1, 1])).exp().reshape(&[
        rows,
        length,
        size * size,
    ]);
    let mut log_total = peaks.reshape(&[rows, length]).sum(&[1]);

    // Neighbours are multiplied round after round, so the program's depth is only log L.
    while let count @ 2.. = matrices.shape()[1] {
        if count % 2 == 1 {
            let filling =
                identity.to_f32().reshape(&[size * size]).broadcast_to(&[rows, 1, size * size]);
            matrices = Tensor::concat(&[matrices, filling], 1);
        }
        let half = count.div_ceil(2);
        let pairs = matrices.reshape(&[rows * half, 2 * size, size]);
        let products = pairs.slice(1, 0..size).matmul(pairs.slice(1, size..2 * size)).reshape(&[
            rows,
            half,
            size * size,
        ]);
        let peaks = products.max(&[2]).stop_gradient();
        matrices = products / peaks.insert_axis(2);
        log_total = log_total + peaks.ln().sum(&[1]);
    }
    let closed = matrices.slice(2, size * size - 1..size * size).reshape(&[rows]);
    log_total + closed.ln() - gold.reshape(&[rows, length]).sum(&[1])
}

/// Viterbi's best tags, for a row of `emissions` for each word.
pub fn best_path(emissions: &[&[f32]], transitions: &[f32]) -> Vec<usize> {
    let Some((first, rest)) = emissions.split_first() else { return Vec::new() };
    let tags = first.len();
    let transition = |from: usize, to: usize| f64::from(transitions[from * (tags + 1) + to]);
    let mut scores =
        Vec::from_iter((0..tags).map(|tag| transition(tags, tag) + f64::from(first[tag])));
    let best_into = |scores: &[f64], to: usize| {
        let arrivals = Vec::from_iter((0..tags).map(|from| scores[from] + transition(from, to)));
        let from = argmax(&arrivals);
        (from, arrivals[from])
    };
    let mut origins = Vec::new();
    for emissions in rest {
        let (from, arrivals): (Vec<_>, Vec<_>) = (0..tags).map(|to| best_into(&scores, to)).unzip();
        scores = arrivals
            .iter()
            .zip(*emissions)
            .map(|(score, &emission)| score + f64::from(emission))
            .collect();
        origins.push(from);
    }
    let mut path = vec![best_into(&scores, tags).0];
    for from in origins.iter().rev() {
        path.push(from[path[path.len() - 1]]);
    }
    path.reverse();
    path
}
