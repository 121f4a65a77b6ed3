//! Collects operations into steps, and orders the steps.
//!
//! An elementwise operation joins the groups that compute its operands, for as long as they are
//! open. A group closes when anything else reads one of its results, and only such results are stored.

use diptych_graph::DType;

use super::group::{Group, Member};
use super::plan::{Buffer, Factors, Home, Kernel, Span, Step};
use super::view::View;
use crate::kernels::elementwise::{Lookup, Operation};

/// A group with this many members closes. A loop runs only when all its operands exist, so a sum of
/// very many tensors would otherwise keep them all in memory. An optimizer's update has about 30.
const MAX_MEMBERS: usize = 64;

#[derive(Default)]
pub(super) struct Fusion {
    /// The index of the node that is being added. A step runs at its first node's turn, or as soon
    /// after it as its operands allow: so a weight's gradient is summed while its operands are still cached.
    pub turn: usize,
    buffers: Vec<Buffer>,
    states: Vec<BufferState>,
    groups: Vec<GroupState>,
    /// The steps and their turns, each after those whose results it reads.
    steps: Vec<(usize, Pending)>,
}

#[derive(Clone, Copy, Default)]
struct BufferState {
    /// The group that computes it, and the last one that read it.
    writer: Option<usize>,
    reader: Option<usize>,
    /// The turn of the last step that writes it.
    ready: usize,
    is_stored: bool,
}

enum GroupState {
    Open { group: Group, turn: usize },
    MergedInto(usize),
    Closed,
}

enum Pending {
    Group(Group),
    Step(Step),
}

impl Fusion {
    pub fn add_buffer(&mut self, len: usize, is_bf16: bool, home: Home) -> usize {
        self.buffers.push(Buffer { len, is_bf16, home });
        self.states.push(BufferState::default());
        self.buffers.len() - 1
    }

    /// All of a new buffer, for a step to write.
    pub fn add_result(&mut self, shape: &[usize], dtype: DType) -> View {
        let buffer = self.add_buffer(shape.iter().product(), dtype == DType::Bf16, Home::Nowhere);
        View::whole(buffer, shape)
    }

    pub fn buffer(&self, view: &View) -> Buffer {
        self.buffers[view.buffer]
    }

    /// The open group in whose registers an operation of this shape would find `view`.
    pub fn group_of(&self, view: &View, shape: &[usize]) -> Option<usize> {
        let is_whole = view.offset == 0 && view.is_contiguous(shape);
        self.open(self.states[view.buffer].writer?)
            .filter(|&id| is_whole && *self.group(id).shape == *shape)
    }

    pub fn elementwise(
        &mut self,
        operation: Operation,
        operands: &[View],
        shape: &[usize],
        dtype: DType,
    ) -> View {
        for view in operands {
            let group = self.group_of(view, shape);
            if group.is_none_or(|id| self.group(id).members.len() >= MAX_MEMBERS) {
                self.store(view.buffer);
            }
        }
        let mut joined = None;
        for view in operands {
            if let Some(other) = self.group_of(view, shape) {
                joined = Some(joined.map_or(other, |joined| self.merge(joined, other)));
            }
        }
        let group =
            joined.unwrap_or_else(|| self.start(Group { shape: shape.into(), ..Group::default() }));
        self.join(group, operation, operands, None, dtype)
    }

    /// A copy of `view`, which is made beside the last operation on the buffer `neighbour` if it can be.
    pub fn copy_beside(&mut self, view: &View, shape: &[usize], neighbour: Option<usize>) -> View {
        self.store(view.buffer);
        let reader = neighbour.and_then(|buffer| self.open(self.states[buffer].reader?));
        let group = reader.filter(|&id| *self.group(id).shape == *shape);
        let group =
            group.unwrap_or_else(|| self.start(Group { shape: shape.into(), ..Group::default() }));
        self.join(group, Operation::Copy, std::slice::from_ref(view), None, DType::F32)
    }

    /// Copies each view, of the given shape, into its target, which is a part of a buffer.
    ///
    /// A loop that is computing a view writes it there itself.
    pub fn copy_into(&mut self, parts: &[(&View, &[usize], View)]) {
        // A part that is read from memory closes its group, so those are dealt with first.
        for (view, shape, _) in parts {
            if self.group_of(view, shape).is_none() {
                self.store(view.buffer);
            }
        }
        let mut writers = Vec::with_capacity(parts.len());
        for &(view, shape, ref target) in parts {
            self.store(target.buffer);
            let id = self.group_of(view, shape).unwrap_or_else(|| {
                self.store(view.buffer);
                self.start(Group { shape: shape.into(), ..Group::default() })
            });
            let (mut group, turn) = self.take(id, GroupState::Closed);
            let (operation, operands) = (Operation::Copy, [view.clone()].into_iter().collect());
            group.members.push(Member {
                operation,
                operands,
                lookup: None,
                result: target.clone(),
            });
            self.groups[id] = GroupState::Open { group, turn };
            writers.push(id);
        }
        for id in writers {
            if let Some(id) = self.open(id) {
                self.close(id);
            }
        }
    }

    /// The rows of `table` that `lookup` names.
    pub fn gather(&mut self, table: &View, lookup: Lookup, shape: &[usize], dtype: DType) -> View {
        self.store(table.buffer);
        let group = self.start(Group { shape: shape.into(), ..Group::default() });
        self.join(group, Operation::Copy, std::slice::from_ref(table), Some(lookup), dtype)
    }

    /// A product, which later operations may join.
    pub fn product(&mut self, factors: Factors, shape: &[usize], dtype: DType) -> View {
        factors.operands.iter().for_each(|factor| self.store(factor.span.buffer));
        let result = self.add_result(shape, dtype);
        let product = Some((factors, result.buffer));
        let group = self.start(Group { shape: shape.into(), product, members: Vec::new() });
        self.states[result.buffer].writer = Some(group);
        result
    }

    /// The elements of `view` as neighbours in memory, copied there if they are not or if `dtype` is not their buffer's.
    pub fn span(&mut self, view: &View, shape: &[usize], dtype: DType) -> Span {
        let has_type = !view.rounds && self.buffer(view).is_bf16 == (dtype == DType::Bf16);
        let view = match has_type && view.is_contiguous(shape) {
            true => view,
            false => &self.elementwise(Operation::Copy, std::slice::from_ref(view), shape, dtype),
        };
        self.store(view.buffer);
        Span { buffer: view.buffer, offset: view.offset, len: shape.iter().product() }
    }

    pub fn call(&mut self, kernel: Kernel, operands: Vec<Span>, results: Vec<usize>) {
        results.iter().for_each(|&buffer| self.store(buffer));
        let all = operands.iter().map(|span| span.buffer).chain(results.iter().copied());
        let turn = all.map(|buffer| self.states[buffer].ready).fold(self.turn, usize::max);
        results.iter().for_each(|&buffer| self.states[buffer].ready = turn);
        self.steps.push((turn, Pending::Step(Step::Call { kernel, operands, results })));
    }

    /// Has `buffer` in memory before any step that is added later.
    pub fn store(&mut self, buffer: usize) {
        self.states[buffer].is_stored = true;
        if let Some(group) = self.states[buffer].writer.and_then(|group| self.open(group)) {
            self.close(group);
        }
    }

    /// The steps in the order to run them, and their buffers.
    pub fn finish(mut self) -> (Vec<Step>, Vec<Buffer>) {
        let stored = Vec::from_iter(self.states.iter().map(|state| state.is_stored));
        self.steps.sort_by_key(|&(turn, _)| turn);
        let steps = self.steps.into_iter().map(|(_, pending)| match pending {
            Pending::Group(group) => {
                let code = group.to_loop(&self.buffers, &stored);
                Step::Loop(code, group.product.map(|(factors, _)| factors))
            }
            Pending::Step(step) => step,
        });
        (steps.collect(), self.buffers)
    }

    fn start(&mut self, group: Group) -> usize {
        self.groups.push(GroupState::Open { group, turn: self.turn });
        self.groups.len() - 1
    }

    /// The group that `id` has become, if that is open.
    fn open(&self, mut id: usize) -> Option<usize> {
        loop {
            match self.groups[id] {
                GroupState::Open { .. } => return Some(id),
                GroupState::MergedInto(other) => id = other,
                GroupState::Closed => return None,
            }
        }
    }

    fn group(&self, id: usize) -> &Group {
        match &self.groups[id] {
            GroupState::Open { group, .. } => group,
            _ => unreachable!("group {id} is not open"),
        }
    }

    fn take(&mut self, id: usize, successor: GroupState) -> (Group, usize) {
        match std::mem::replace(&mut self.groups[id], successor) {
            GroupState::Open { group, turn } => (group, turn),
            _ => unreachable!("group {id} is not open"),
        }
    }

    fn join(
        &mut self,
        id: usize,
        operation: Operation,
        operands: &[View],
        lookup: Option<Lookup>,
        dtype: DType,
    ) -> View {
        for view in operands {
            let writer = self.states[view.buffer].writer.and_then(|writer| self.open(writer));
            let state = &mut self.states[view.buffer];
            (state.reader, state.is_stored) = (Some(id), state.is_stored || writer != Some(id));
        }
        let (mut group, turn) = self.take(id, GroupState::Closed);
        let result = self.add_result(&group.shape, dtype);
        let operands = operands.iter().cloned().collect();
        group.members.push(Member { operation, operands, lookup, result: result.clone() });
        self.groups[id] = GroupState::Open { group, turn };
        self.states[result.buffer].writer = Some(id);
        result
    }

    /// One open group for an operation on the results of two. Of two products, the earlier is stored.
    fn merge(&mut self, one: usize, other: usize) -> usize {
        let (first, second) = (one.min(other), one.max(other));
        if first == second {
            return first;
        }
        if self.group(first).product.is_some() && self.group(second).product.is_some() {
            let sums = |id| self.group(id).product.as_ref().map(|product| product.1);
            let [earlier, later] =
                if sums(first) < sums(second) { [first, second] } else { [second, first] };
            self.close(earlier);
            return later;
        }
        let (more, other_turn) = self.take(second, GroupState::MergedInto(first));
        let (mut group, turn) = self.take(first, GroupState::Closed);
        group.product = group.product.or(more.product);
        group.members.extend(more.members);
        self.groups[first] = GroupState::Open { group, turn: turn.min(other_turn) };
        first
    }

    fn close(&mut self, id: usize) {
        let (group, turn) = self.take(id, GroupState::Closed);
        let (members, product) = (group.members.iter(), group.product.iter());
        let writes = members.clone().map(|member| member.result.buffer);
        let writes = writes.chain(product.clone().map(|product| product.1));
        let reads = members.clone().flat_map(|member| &member.operands).map(|view| view.buffer);
        let reads = reads
            .chain(members.filter_map(|member| Some(member.lookup?.buffer)))
            .chain(product.flat_map(|product| product.0.operands).map(|factor| factor.span.buffer));
        let all = reads.chain(writes.clone());
        let turn = all.map(|buffer| self.states[buffer].ready).fold(turn, usize::max);
        writes.for_each(|buffer| self.states[buffer].ready = turn);
        self.steps.push((turn, Pending::Group(group)));
    }
}
