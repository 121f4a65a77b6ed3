//! Runs a plan's steps on memory.

use std::ops::Range;
use std::slice;

use diptych_graph::{Array, Attention};

use super::plan::{Factors, Home, Kernel, Plan, Span, Step};
use super::variables::Variables;
use crate::buffer::Scratch;
use crate::kernels::elementwise::{BoundLoop, Loop, ZeroTiles};
use crate::kernels::floats::{Floats, FloatsMut};
use crate::kernels::mask::Mask;
use crate::kernels::norm::Norm;
use crate::kernels::product::{Lines, Product};
use crate::kernels::scatter::scatter_add;
use crate::kernels::training_attention::{AttentionDropout, PositionTables, TrainingAttention};
use crate::simd::InstructionSet;

/// What a launch works with. The inputs and the variables must have the types that the plan expects.
pub(super) struct Resources<'a> {
    pub set: InstructionSet,
    pub inputs: &'a [Array],
    pub variables: &'a mut Variables,
    pub arena: &'a mut [f32],
    pub scratch: &'a Scratch,
}

/// Runs `plan` on the current thread pool, and gives its outputs.
pub(super) fn run(plan: &Plan, resources: Resources<'_>) -> Vec<Array> {
    let Resources { set, inputs, variables, arena, scratch } = resources;
    let arena = arena[..plan.arena_len].as_mut_ptr();
    let of_variables = variables.addresses();
    let addresses = plan.buffers.iter().map(|buffer| {
        let fits = |words: usize| assert!(buffer.len <= words, "{buffer:?} has {words} elements");
        match buffer.home {
            Home::Nowhere => std::ptr::null_mut(),
            Home::Input(index) => {
                fits(inputs[index].bytes().len() / size_of::<f32>());
                inputs[index].bytes().as_ptr().cast_mut()
            }
            Home::Variable(variable) => of_variables[variable.0].cast(),
            Home::Constant(start) => plan.constants[start..].as_ptr().cast_mut().cast(),
            Home::Arena(start) => arena.wrapping_add(start).cast(),
        }
    });
    let zeros = plan.buffers.iter().map(|buffer| match buffer.home {
        Home::Variable(variable) => Some(variables.zeros(variable)),
        _ => None,
    });
    let launch =
        Launch { plan, set, scratch, addresses: addresses.collect(), zeros: zeros.collect() };
    for step in &plan.steps {
        match step {
            Step::Loop(code, factors) => launch.run_loop(code, factors.as_ref()),
            Step::Call { kernel, operands, results } => launch.call(kernel, operands, results),
        }
    }

    let outputs = Vec::from_iter(plan.outputs.iter().map(|(span, tensor_type)| {
        let mut output = Array::zeros(tensor_type).expect("the outputs' types were checked");
        output.bytes_mut().copy_from_slice(bytemuck::cast_slice(launch.read::<u32>(*span)));
        output
    }));
    for &(variable, buffer) in &plan.late_updates {
        let new = launch.read(Span { buffer, offset: 0, len: plan.buffers[buffer].len });
        variables.zeros(variable).forget(0..usize::MAX);
        // SAFETY: the variable has its new value's type, and that value lies elsewhere.
        unsafe { slice::from_raw_parts_mut(of_variables[variable.0], new.len()) }
            .copy_from_slice(new);
    }
    outputs
}

/// A plan, and where each of its buffers starts.
///
/// The plan is what makes the addresses sound to use. Buffers that are in use at the same step do
/// not overlap, but for a variable that a loop updates in place, and no step writes an input or a constant.
struct Launch<'a> {
    plan: &'a Plan,
    set: InstructionSet,
    scratch: &'a Scratch,
    addresses: Vec<*mut u8>,
    /// For each buffer that is a variable, what is known of its zeros.
    zeros: Vec<Option<&'a ZeroTiles>>,
}

impl Launch<'_> {
    fn run_loop(&self, code: &Loop, factors: Option<&Factors>) {
        let Self { set, scratch, .. } = *self;
        // SAFETY: each access was checked against its buffer when the loop was made, and a new
        // value shares a variable's memory only if the loop reads the old one at the same place.
        let bound = unsafe { BoundLoop::new(code, set, &self.addresses, &self.zeros, scratch) };
        let Some(&Factors { is_bf16, depth, operands }) = factors else { return bound.run() };
        let operands = operands.map(|factor| {
            let (values, stride) = (self.floats(factor.span), factor.stride);
            (Lines { values, is_along_depth: factor.is_along_depth, stride }, factor.matrix_stride)
        });
        let Loop { matrices, rows, columns, .. } = *code;
        Product {
            set,
            is_bf16,
            matrices,
            rows,
            columns,
            depth,
            operands,
            scratch,
            epilogue: &bound,
        }
        .run();
    }

    fn call(&self, kernel: &Kernel, operands: &[Span], results: &[usize]) {
        let Self { set, scratch, .. } = *self;
        self.forget_zeros(kernel, operands, results);
        // SAFETY: a call's results are different buffers, and none is also an operand.
        let mut results = results.iter().map(|&buffer| unsafe { self.write(buffer) });
        let mut result = results.next().expect("a kernel has a result");
        let mut further = results.map(|result| match result {
            FloatsMut::F32(values) => values,
            FloatsMut::Bf16(_) => unreachable!("only attention's first result can be bf16"),
        });
        let mut next = || further.next().expect("the kernel has another result");
        let norm = |epsilon| Norm {
            set,
            x: self.read(operands[0]),
            scale: self.read(operands[1]),
            epsilon,
        };
        match (kernel, &mut result) {
            (Kernel::Attention { node, qkv_shape }, _) => {
                self.attention(*node, qkv_shape, operands, |attention| {
                    attention.forward(result, next())
                });
            }
            (Kernel::AttentionGradient { node, qkv_shape }, _) => {
                let &[.., output, saved, upstream] = operands else { unreachable!() };
                let ([output, upstream], saved) =
                    ([output, upstream].map(|span| self.floats(span)), self.read(saved));
                let learned = [node.has_bias, node.has_position_keys, node.has_position_queries];
                let learned = learned.map(|is_present| is_present.then(&mut next));
                self.attention(*node, qkv_shape, operands, |attention| {
                    attention.backward(output, saved, upstream, result, learned);
                });
            }
            (Kernel::Reduce(reduce), FloatsMut::F32(result)) => {
                let zeros = self.zeros[operands[0].buffer].filter(|_| operands[0].offset == 0);
                reduce.apply(set, self.floats(operands[0]), zeros, scratch, result);
            }
            (Kernel::ScatterAdd(number), FloatsMut::F32(table)) => {
                scatter_add(set, *number, self.read(operands[0]), self.read(operands[1]), table);
            }
            (Kernel::Norm { epsilon }, FloatsMut::F32(result)) => {
                norm(*epsilon).forward(operands.get(2).map(|&shift| self.read(shift)), result);
            }
            (Kernel::NormGradient { epsilon }, FloatsMut::F32(result)) => {
                norm(*epsilon).backward(self.read(operands[2]), result, next(), next());
            }
            (_, FloatsMut::Bf16(_)) => unreachable!("only attention's first result can be bf16"),
        }
    }

    /// Notes which values of variables a call may change. For a scatter, those are only its rows.
    fn forget_zeros(&self, kernel: &Kernel, operands: &[Span], results: &[usize]) {
        for zeros in results.iter().filter_map(|&buffer| self.zeros[buffer]) {
            let (Kernel::ScatterAdd(_), &[rows, indices]) = (kernel, operands) else {
                zeros.forget(0..usize::MAX);
                continue;
            };
            let width = rows.len / indices.len.max(1);
            for row in self.read::<i32>(indices).iter().filter_map(|&row| usize::try_from(row).ok())
            {
                zeros.forget(row * width..(row + 1) * width);
            }
        }
    }

    /// Lends `work` the attention of this node, whose own operands come first in `operands`.
    fn attention(
        &self,
        node: Attention,
        qkv_shape: &[usize],
        operands: &[Span],
        work: impl FnOnce(&TrainingAttention<'_>),
    ) {
        let &[_, length, _, heads, head_width] = qkv_shape else {
            unreachable!("attention over {qkv_shape:?}");
        };
        let operands = node.operands(operands.iter().copied());
        let dropout = node.dropout.zip(operands.dropout).map(|(dropout, spans)| {
            let [diagonal, first, second] = spans.map(|span| self.read(span));
            let mask = Mask::new(dropout.rate, dropout.salts, [first[0], second[0]]);
            AttentionDropout { mask, diagonal, head_stride: node.head_stride }
        });
        let positions = operands.position_rows.map(|rows| PositionTables {
            rows: self.read(rows),
            tables: [operands.position_keys, operands.position_queries]
                .map(|table| table.map(|table| self.read(table))),
        });
        work(&TrainingAttention {
            set: self.set,
            qkv: self.floats(operands.qkv),
            heads,
            head_width,
            sequences: &sequences(self.read(operands.sequences), length),
            scale: node.scale as f32,
            window: node.window,
            bias: operands.bias.map(|bias| self.read(bias)),
            positions,
            dropout,
            scratch: self.scratch,
        });
    }

    fn floats(&self, span: Span) -> Floats<'_> {
        match self.plan.buffers[span.buffer].is_bf16 {
            true => Floats::Bf16(self.read(span)),
            false => Floats::F32(self.read(span)),
        }
    }

    fn read<T: bytemuck::Pod>(&self, Span { buffer, offset, len }: Span) -> &[T] {
        let own = self.plan.buffers[buffer];
        let size = if own.is_bf16 { size_of::<u16>() } else { size_of::<f32>() };
        assert!(size_of::<T>() == size && offset + len <= own.len && own.home != Home::Nowhere);
        // SAFETY: the elements are within the buffer, which the step that reads it does not write.
        unsafe { slice::from_raw_parts(self.addresses[buffer].cast::<T>().add(offset), len) }
    }

    /// # Safety
    ///
    /// While the slice lives, nothing else may use the buffer.
    unsafe fn write(&self, buffer: usize) -> FloatsMut<'_> {
        let (own, start) = (self.plan.buffers[buffer], self.addresses[buffer]);
        assert!(matches!(own.home, Home::Arena(_) | Home::Variable(_)));
        // SAFETY: the buffer has this many elements there, and the caller has it to itself.
        unsafe {
            match own.is_bf16 {
                true => FloatsMut::Bf16(slice::from_raw_parts_mut(start.cast(), own.len)),
                false => FloatsMut::F32(slice::from_raw_parts_mut(start.cast(), own.len)),
            }
        }
    }
}

/// The tokens of each sequence, given the number of each token's sequence in rows of this length.
fn sequences(owners: &[i32], row_length: usize) -> Vec<Range<usize>> {
    let runs = owners.chunks(row_length).flat_map(|row| row.chunk_by(i32::eq));
    let ranges = runs.scan(0, |end, run| {
        *end += run.len();
        Some(*end - run.len()..*end)
    });
    ranges.collect()
}
