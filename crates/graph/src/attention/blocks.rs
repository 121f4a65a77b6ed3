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
            let context = self.block(whole, queries, Delay::until(&awaited)).attend();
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
            let (delay, first) = (Delay::until(&awaited), upstream.graph().node_count());
            let block = self.block(whole, queries.clone(), delay);
            let seed = delay.of(upstream.slice(2, queries));
            let sources = [block.query, whole.key, whole.value];
            let sources = Vec::from_iter(sources.into_iter().chain(block.operands.learned()));
            let terms = backpropagate(first, block.attend(), seed, &sources);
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

    /// These queries, and the keys within their window. No term or mask of theirs precedes the `delay`.
    fn block<'g>(
        self,
        whole: Rectangle<'g>,
        queries: Range<usize>,
        delay: Delay<'g>,
    ) -> Rectangle<'g> {
        let radius = whole.node.window.map_or(self.length, |radius| radius.min(self.length));
        let keys = queries.start.saturating_sub(radius)..self.length.min(queries.end + radius);
        let mut block = Rectangle {
            query: delay.of(whole.query.slice(2, queries.clone())),
            key: whole.key.slice(2, keys.clone()),
            value: whole.value.slice(2, keys.clone()),
            key_sequences: whole.key_sequences.slice(1, keys.clone()),
            lead: queries.start - keys.start,
            ..whole.map_query_numbers(|all| delay.of(all.slice(1, queries.clone())))
        };
        for operand in [&mut block.operands.bias, &mut block.operands.position_rows] {
            *operand = operand.map(|operand| delay.of(operand));
        }
        block
    }
}

/// A truth value that is false, but is not known until some tensors have been computed.
///
/// Not every backend keeps an optimization barrier until it orders the work, but none folds a
/// comparison of floats that early.
#[derive(Clone, Copy)]
struct Delay<'g>(Tensor<'g>);

impl<'g> Delay<'g> {
    fn until(awaited: &[Tensor<'g>]) -> Self {
        let elements = awaited.iter().map(|tensor| tensor.first_element().to_f32());
        let sum = elements.reduce(|sum, element| sum + element).expect("something is awaited");
        Self(sum.less(sum))
    }

    /// The same values, once the awaited ones exist.
    fn of(self, tensor: Tensor<'g>) -> Tensor<'g> {
        self.0.select(tensor.constant(0.0), tensor)
    }
}
