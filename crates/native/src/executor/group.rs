//! Elementwise operations of one shape, and their translation into a loop.

use diptych_graph::BinaryOp;
use smallvec::SmallVec;

use super::plan::{Buffer, Factors};
use super::view::{Axes, View};
use crate::kernels::elementwise::{
    Access, Instruction, Load, Lookup, Loop, MAX_OPERANDS, Number, Operation, SUMS, Store,
};

/// Operations that will share one pass over memory.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub shape: Axes,
    /// The product whose sums it starts from, and the buffer that stands for them.
    pub product: Option<(Factors, usize)>,
    /// Each comes after those whose results it takes.
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub(super) struct Member {
    pub operation: Operation,
    pub operands: SmallVec<[View; 2]>,
    /// If the one operand is a table, the rows to take from it.
    pub lookup: Option<Lookup>,
    pub result: View,
}

/// Where an instruction's operand comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Sums,
    Load(usize),
    Instruction(usize),
}

/// A loop's instructions, before they have registers.
#[derive(Default)]
struct Code {
    loads: Vec<Load>,
    instructions: Vec<(Operation, SmallVec<[Source; MAX_OPERANDS]>)>,
    stores: Vec<(Source, Access)>,
}

impl Group {
    /// The loop that computes the members, and stores the results whose buffers are `stored`.
    ///
    /// # Panics
    ///
    /// If a view or a lookup reaches past its buffer. The loop's own accesses are not checked.
    pub fn to_loop(&self, buffers: &[Buffer], stored: &[bool]) -> Loop {
        let axes = self.loop_axes();
        let access = |view: &View, shape: &[usize]| {
            let Buffer { len, is_bf16, .. } = buffers[view.buffer];
            assert!(view.end(shape) <= len, "{view:?} of {shape:?} reaches past {len} elements");
            let stride = |axis: Option<usize>| axis.map_or(0, |axis| view.strides[axis]);
            let [ref leading @ .., (_, row), (_, column)] = axes[..] else { unreachable!() };
            Access {
                buffer: view.buffer,
                is_bf16,
                offset: view.offset,
                leading: leading.iter().map(|&(size, axis)| (size, stride(axis))).collect(),
                row_stride: stride(row),
                column_stride: stride(column),
            }
        };

        let mut code = Code::default();
        // For each buffer that is computed here, its values and whether they have yet to be rounded to bf16.
        let mut own: Vec<(usize, Source, bool)> = Vec::with_capacity(self.members.len() + 1);
        if let Some((_, buffer)) = self.product {
            own.push((buffer, Source::Sums, buffers[buffer].is_bf16));
            let whole = || access(&View::whole(buffer, &self.shape), &self.shape);
            code.stores.extend(stored[buffer].then(|| (Source::Sums, whole())));
        }
        for Member { operation, operands, lookup, result } in &self.members {
            if let Some(Lookup { buffer, offset, table_rows }) = *lookup {
                let Buffer { len, is_bf16, .. } = buffers[buffer];
                let fits = table_rows > 0 && offset + self.shape[0] <= len && !is_bf16;
                assert!(fits, "{lookup:?} has no row for each of {:?}", self.shape);
            }
            let sources = operands.iter().map(|view| {
                let found = own.iter().rev().find(|own| own.0 == view.buffer);
                let (source, rounds) = found.map(|own| (own.1, own.2)).unwrap_or_else(|| {
                    let table = lookup.map(|lookup| [lookup.table_rows, self.shape[1]]);
                    let access = access(view, table.as_ref().map_or(&self.shape, |table| table));
                    (code.load(Load::new(access, *lookup)), false)
                });
                if rounds || view.rounds { code.push(Operation::Round, &[source]) } else { source }
            });
            let sources = SmallVec::<[Source; MAX_OPERANDS]>::from_iter(sources);
            let source = match (operation, sources[0]) {
                // A load's register may be the tensor's own memory, which a store must not read.
                (Operation::Copy, Source::Sums | Source::Instruction(_)) => sources[0],
                _ => code.push(*operation, &sources),
            };
            own.push((result.buffer, source, buffers[result.buffer].is_bf16));
            code.stores
                .extend(stored[result.buffer].then(|| (source, access(result, &self.shape))));
        }

        let [ref leading @ .., (rows, _), (columns, _)] = axes[..] else { unreachable!() };
        let matrices = leading.iter().map(|axis| axis.0).product();
        Loop {
            follows_product: self.product.is_some(),
            matrices,
            rows,
            columns,
            ..code.with_registers()
        }
    }

    /// The loop's two or more axes: the size of each, and which axis of the shape has its strides.
    ///
    /// Axes that every tensor walks with one stride become one, so that tiles are full. A product
    /// and a lookup keep their rows and columns.
    fn loop_axes(&self) -> SmallVec<[(usize, Option<usize>); 5]> {
        let all = self.shape.iter().enumerate().map(|(axis, &size)| (size, Some(axis)));
        if self.product.is_some() || self.members.iter().any(|member| member.lookup.is_some()) {
            return all.collect();
        }
        let views = self.members.iter().flat_map(|own| own.operands.iter().chain([&own.result]));
        let mut axes = SmallVec::<[(usize, Option<usize>); 5]>::new();
        for (axis, &size) in self.shape.iter().enumerate().filter(|&(_, &size)| size != 1) {
            let continues = |last: usize| {
                views.clone().all(|view| view.strides[last] == size * view.strides[axis])
            };
            match axes.last_mut() {
                Some(last) if last.1.is_some_and(continues) => *last = (last.0 * size, Some(axis)),
                _ => axes.push((size, Some(axis))),
            }
        }
        while axes.len() < 2 {
            axes.insert(0, (1, None));
        }
        axes
    }
}

impl Code {
    fn load(&mut self, load: Load) -> Source {
        Source::Load(self.loads.iter().position(|known| *known == load).unwrap_or_else(|| {
            self.loads.push(load);
            self.loads.len() - 1
        }))
    }

    fn push(&mut self, operation: Operation, sources: &[Source]) -> Source {
        self.instructions.push((operation, sources.into()));
        Source::Instruction(self.instructions.len() - 1)
    }

    /// Lets a sum compute a product that nothing else takes. The product is left with no operands.
    fn join_products_to_sums(&mut self) {
        let mut uses = vec![0; self.instructions.len()];
        let reads = self.instructions.iter().flat_map(|(_, sources)| sources);
        for source in reads.chain(self.stores.iter().map(|store| &store.0)) {
            if let Source::Instruction(index) = *source {
                uses[index] += 1;
            }
        }
        let of_floats = |op| Operation::Binary(op, Number::Float);
        for index in 0..self.instructions.len() {
            let (earlier, [(operation, sources), ..]) = self.instructions.split_at_mut(index)
            else {
                break;
            };
            let product = sources.iter().enumerate().find_map(|(at, source)| match *source {
                Source::Instruction(own)
                    if uses[own] == 1 && earlier[own].0 == of_floats(BinaryOp::Multiply) =>
                {
                    Some((at, own))
                }
                _ => None,
            });
            if let Some((at, product)) = product.filter(|_| *operation == of_floats(BinaryOp::Add))
            {
                let term = sources[1 - at];
                (*operation, *sources) =
                    (Operation::MultiplyAdd, std::mem::take(&mut earlier[product].1));
                sources.push(term);
            }
        }
    }

    /// Gives each result the register of one that is no longer needed, so that few are in the cache.
    fn with_registers(mut self) -> Loop {
        self.join_products_to_sums();
        let mut last_uses = vec![0; self.instructions.len()];
        let reads = self.instructions.iter().enumerate();
        let reads = reads.flat_map(|(index, (_, all))| all.iter().map(move |&one| (index, one)));
        for (index, source) in reads.chain(self.stores.iter().map(|store| (usize::MAX, store.0))) {
            if let Source::Instruction(earlier) = source {
                last_uses[earlier] = index;
            }
        }

        let mut instructions = Vec::<Instruction>::with_capacity(self.instructions.len());
        let mut results = vec![SUMS; self.instructions.len()];
        let register = |source, results: &[usize]| match source {
            Source::Sums => SUMS,
            Source::Load(index) => SUMS + 1 + index,
            Source::Instruction(index) => results[index],
        };
        let (mut registers, mut free) = (SUMS + 1 + self.loads.len(), Vec::new());
        for (index, (operation, sources)) in self.instructions.into_iter().enumerate() {
            if sources.is_empty() {
                continue;
            }
            let mut operands = [register(sources[0], &results); MAX_OPERANDS];
            for (operand, source) in operands.iter_mut().zip(sources) {
                *operand = register(source, &results);
                let is_done = matches!(source, Source::Instruction(at) if last_uses[at] == index);
                if is_done && !free.contains(operand) {
                    free.push(*operand);
                }
            }
            let result = free.pop().unwrap_or(registers);
            registers = registers.max(result + 1);
            results[index] = result;
            instructions.push(Instruction { operation, operands, result });
        }
        let stores = self.stores.into_iter().map(|(source, access)| Store {
            register: register(source, &results),
            access,
            is_variable: false,
        });
        let stores = stores.collect();
        Loop { loads: self.loads, instructions, stores, registers, ..Loop::default() }
    }
}
