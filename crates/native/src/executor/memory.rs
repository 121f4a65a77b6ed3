//! Gives each buffer a place: a variable's own memory, or a part of the arena that is free just then.

use std::collections::HashMap;
use std::ops::Range;

use diptych_graph::VariableId;

use super::plan::{Home, Plan, Step};
use crate::buffer::LINE;
use crate::kernels::elementwise::Access;

/// Places the buffers that the plan's steps write. `updates` has the one of each variable's new value.
pub(super) fn assign_homes(plan: &mut Plan, updates: &[(VariableId, usize)]) {
    // For each buffer, the first step that writes it and the last that reads it.
    let mut first_writes = vec![None; plan.buffers.len()];
    let mut last_reads = vec![None; plan.buffers.len()];
    for (index, step) in plan.steps.iter().enumerate() {
        step.for_each_read(|buffer| last_reads[buffer] = Some(index));
        step.for_each_write(|buffer| _ = first_writes[buffer].get_or_insert(index));
    }

    let old_values: HashMap<VariableId, usize> = (plan.buffers.iter().enumerate())
        .filter_map(|(index, buffer)| match buffer.home {
            Home::Variable(variable) => Some((variable, index)),
            _ => None,
        })
        .collect();
    for &(variable, new) in updates {
        let old = old_values.get(&variable).copied();
        let is_free = |written: usize| match old.and_then(|old| Some((old, last_reads[old]?))) {
            Some((old, read)) if read == written => can_replace(&plan.steps[read], old, new),
            Some((_, read)) => read < written,
            None => true,
        };
        match plan.buffers[new].home {
            Home::Nowhere if first_writes[new].is_some_and(is_free) => {
                plan.buffers[new].home = Home::Variable(variable);
            }
            home if home == Home::Variable(variable) => {}
            _ => plan.late_updates.push((variable, new)),
        }
    }
    let mut is_new_value = vec![false; plan.buffers.len()];
    updates.iter().for_each(|&(_, new)| is_new_value[new] = true);
    for step in &mut plan.steps {
        let Step::Loop(code, _) = step else { continue };
        for store in &mut code.stores {
            store.is_variable = is_new_value[store.access.buffer];
        }
    }

    let mut ends = Vec::from_iter(last_reads.iter().map(|read| read.unwrap_or(0)));
    for (index, step) in plan.steps.iter().enumerate() {
        step.for_each_write(|buffer| ends[buffer] = ends[buffer].max(index));
    }
    let outputs = plan.outputs.iter().map(|output| output.0.buffer);
    outputs
        .chain(updates.iter().map(|update| update.1))
        .for_each(|buffer| ends[buffer] = usize::MAX);
    fill_arena(plan, ends);
}

/// Whether `step` reads each element of the buffer `old` only where it writes that of `new`.
fn can_replace(step: &Step, old: usize, new: usize) -> bool {
    let Step::Loop(code, _) = step else { return false };
    let Some(store) = code.stores.iter().find(|store| store.access.buffer == new) else {
        return false;
    };
    let same_place = Access { buffer: old, ..store.access.clone() };
    let harmless =
        code.loads.iter().filter(|load| load.lookup.is_none() && load.access == same_place);
    let mut reads = 0;
    step.for_each_read(|buffer| reads += usize::from(buffer == old));
    harmless.count() == reads
}

/// Gives each remaining buffer words of the arena, from its first write until the step at its `end`.
fn fill_arena(plan: &mut Plan, mut ends: Vec<usize>) {
    let Plan { steps, buffers, arena_len, .. } = plan;
    let mut arena = Arena::default();
    let mut taken = vec![0..0; buffers.len()];
    for (index, step) in steps.iter().enumerate() {
        step.for_each_write(|id| {
            let buffer = &mut buffers[id];
            if buffer.home == Home::Nowhere {
                let words = if buffer.is_bf16 { buffer.len.div_ceil(2) } else { buffer.len };
                taken[id] = arena.take(words.next_multiple_of(LINE));
                buffer.home = Home::Arena(taken[id].start);
            }
        });
        let mut release = |id: usize| {
            if ends[id] == index {
                ends[id] = usize::MAX;
                arena.give_back(taken[id].clone());
            }
        };
        step.for_each_read(&mut release);
        step.for_each_write(&mut release);
    }
    *arena_len = arena.len;
}

#[derive(Default)]
struct Arena {
    len: usize,
    /// In order, and with no two touching.
    free: Vec<Range<usize>>,
}

impl Arena {
    /// The start of the smallest gap that is large enough, or else new words at the end.
    fn take(&mut self, len: usize) -> Range<usize> {
        let gaps = self.free.iter_mut().filter(|gap| gap.len() >= len);
        let start = if let Some(gap) = gaps.min_by_key(|gap| gap.len()) {
            gap.start += len;
            gap.start - len
        } else {
            self.free.pop_if(|gap| gap.end == self.len).map_or(self.len, |gap| gap.start)
        };
        self.free.retain(|gap| !gap.is_empty());
        self.len = self.len.max(start + len);
        start..start + len
    }

    fn give_back(&mut self, mut words: Range<usize>) {
        if words.is_empty() {
            return;
        }
        let mut at = self.free.partition_point(|gap| gap.start < words.start);
        if self.free.get(at).is_some_and(|next| next.start == words.end) {
            words.end = self.free.remove(at).end;
        }
        if at > 0 && self.free[at - 1].end == words.start {
            at -= 1;
            words.start = self.free.remove(at).start;
        }
        self.free.insert(at, words);
    }
}
