//! Attention over a long row, one block of queries after another.
//!
//! R = rows, L = tokens in a row, A = heads, D = a head's width.
//!
//! Each block is made to wait for the one before it, so that XLA keeps only one block's scores in
//! memory. The backward pass computes each block's scores again, in the same way.

use std::ops::Range;

use super::rectangle::Rectangle;
use crate::Tensor;
use crate::gradients::backpropagate;

/// Nearly equal blocks of a row's queries.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    length: usize,
    size: usize,
}

impl Blocks {
    pub fn new(length: usize, most_queries: usize) -> Self {
        Self { length, size: length.div_ceil(length.div_ceil(most_queries)) }
    }

    /// The contexts of a whole row's queries: `[R, A, L, D]`.
    pub fn attend(self, whole: Rectangle<'_>) -> Tensor<'_> {
        let (mut contexts, mut awaited) = (Vec::new(), vec![whole.query]);
        for queries in self.queries() {
            let context = after(&awaited, self.block(whole, queries)).attend();
            contexts.push(context);
            awaited = vec![context];
        }
        Tensor::concat(&contexts, 2)
    }

    /// The gradients of the queries, the keys, the values and the learned operands, given that of
    /// the `[R, A, L, D]` contexts.
    pub fn gradients<'g>(self, whole: Rectangle<'g>, upstream: Tensor<'g>) -> Vec<Tensor<'g>> {
        let (mut of_queries, mut sums) = (Vec::new(), Vec::<Tensor<'g>>::new());
        let mut awaited = vec![upstream];
        for queries in self.queries() {
            let first = upstream.graph().node_count();
            let block = after(&awaited, self.block(whole, queries.clone()));
            let sources = [block.query, whole.key, whole.value];
            let sources = Vec::from_iter(sources.into_iter().chain(block.operands.learned()));
            let terms = backpropagate(first, block.attend(), upstream.slice(2, queries), &sources);
            let mut terms = terms.into_iter().map(|term| term.expect("scores read every source"));
            of_queries.extend(terms.next());
            // The blocks' terms are summed in f32, as those within one product are.
            let mut earlier = sums.into_iter();
            let add = |term: Tensor<'g>| earlier.next().map_or(term, |sum| sum + term);
            sums = terms.map(Tensor::to_f32).map(add).map(Tensor::materialize).collect();
            awaited = sums.iter().chain(of_queries.last()).copied().collect();
        }
        sums[..2].iter_mut().for_each(|sum| *sum = sum.convert(upstream.dtype()));
        [vec![Tensor::concat(&of_queries, 2)], sums].concat()
    }

    fn queries(self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.length).step_by(self.size);
        starts.map(move |start| start..self.length.min(start + self.size))
    }

    /// These queries, and the keys within their window.
    fn block(self, whole: Rectangle<'_>, queries: Range<usize>) -> Rectangle<'_> {
        let radius = whole.node.window.map_or(self.length, |radius| radius.min(self.length));
        let keys = queries.start.saturating_sub(radius)..self.length.min(queries.end + radius);
        Rectangle {
            query: whole.query.slice(2, queries.clone()),
            key: whole.key.slice(2, keys.clone()),
            value: whole.value.slice(2, keys.clone()),
            key_sequences: whole.key_sequences.slice(1, keys.clone()),
            lead: queries.start - keys.start,
            ..whole.map_query_numbers(|all| all.slice(1, queries.clone()))
        }
    }
}

/// The same block, of which no term or mask can be computed before all of `awaited`.
///
/// Not every backend keeps an optimization barrier until it orders the work. So each operand is
/// selected by a test of the awaited values, whose outcome is the same for any float.
fn after<'g>(awaited: &[Tensor<'g>], block: Rectangle<'g>) -> Rectangle<'g> {
    let elements = awaited.iter().map(|tensor| tensor.first_element().to_f32());
    let sum = elements.reduce(|sum, element| sum + element).expect("something is awaited");
    let never = sum.less(sum);
    let delay = |operand: Tensor<'g>| never.select(operand.constant(0.0), operand);
    let mut block = block.map_query_numbers(delay);
    block.query = delay(block.query);
    block.operands.bias = block.operands.bias.map(delay);
    block.operands.position_rows = block.operands.position_rows.map(delay);
    block
}
