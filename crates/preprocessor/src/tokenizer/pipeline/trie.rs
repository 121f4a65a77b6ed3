//! A double-array trie (Aoe, 1989), for finding every piece that a text starts with.

use std::ops::Range;

use super::super::pieces::first_bytes;

/// The parent of a slot that holds no node.
const VACANT: u32 = u32::MAX;
const ROOTS_PARENT: u32 = u32::MAX - 1;
const NO_ID: i32 = -1;
/// Room for several children is sought only among this many of the last slots, which keeps building linear.
const OPEN_SLOTS: usize = 256;

/// The child of a node by some byte is in the slot `base + byte`, if that slot names the node as its parent.
#[derive(Clone, Copy)]
struct Slot {
    base: u32,
    parent: u32,
    id: i32,
}

const VACANT_SLOT: Slot = Slot { base: 0, parent: VACANT, id: NO_ID };

pub(crate) struct Trie {
    /// The root is first.
    slots: Vec<Slot>,
}

impl Trie {
    /// Numbers `pieces` from 0. A piece that is given twice has the later id. `None` if they are too many to number.
    pub fn new<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        // Most comparisons are settled by the first bytes, with no pointer to follow.
        let keyed =
            |(id, piece)| Some((first_bytes(piece).swap_bytes(), piece, i32::try_from(id).ok()?));
        let mut sorted: Vec<_> = pieces.enumerate().map(keyed).collect::<Option<_>>()?;
        sorted.sort_unstable();

        let mut trie = Self { slots: vec![Slot { parent: ROOTS_PARENT, ..VACANT_SLOT }] };
        let (mut first_vacant, mut children) = (1, Vec::<(u8, Range<usize>)>::new());
        // Each entry is a node, its depth, and the pieces that lead through it.
        let mut pending = vec![(0_u32, 0, 0..sorted.len())];
        while let Some((node, depth, members)) = pending.pop() {
            for member in members {
                let (_, piece, id) = sorted[member];
                match (piece.get(depth), children.last_mut()) {
                    (None, _) => trie.slots[node as usize].id = id,
                    (Some(byte), Some((last, members))) if byte == last => members.end += 1,
                    (Some(&byte), _) => children.push((byte, member..member + 1)),
                }
            }
            let Some(&(lowest, _)) = children.first() else { continue };
            first_vacant = (first_vacant..).find(|&slot| trie.is_vacant(slot))?;
            // Only children fill the gaps that larger families leave.
            let from = match children.len() {
                1 => first_vacant,
                _ => first_vacant.max(trie.slots.len().saturating_sub(OPEN_SLOTS)),
            };
            let place = |first: usize, byte: u8| first + usize::from(byte - lowest);
            let first = (from..).find(|&first| {
                children.iter().all(|&(byte, _)| trie.is_vacant(place(first, byte)))
            })?;
            trie.slots[node as usize].base = (first as u32).wrapping_sub(lowest.into());
            for (byte, members) in children.drain(..).rev() {
                let child = place(first, byte);
                if child >= trie.slots.len() {
                    trie.slots.resize(child + 1, VACANT_SLOT);
                }
                trie.slots[child].parent = node;
                pending.push((i32::try_from(child).ok()? as u32, depth + 1, members));
            }
        }
        trie.slots.shrink_to_fit();
        Some(trie)
    }

    fn is_vacant(&self, slot: usize) -> bool {
        self.slots.get(slot).is_none_or(|slot| slot.parent == VACANT)
    }

    /// The id of `piece`.
    #[inline]
    pub fn get(&self, piece: &[u8]) -> Option<i32> {
        let node = piece.iter().try_fold(0, |node, &byte| self.child(node, byte))?;
        Some(self.slots[node as usize].id).filter(|&id| id != NO_ID)
    }

    /// Hands `visit` the id and the length of each piece that `text` starts with, from the shortest.
    #[inline]
    pub fn for_each_prefix(&self, text: &[u8], mut visit: impl FnMut(i32, usize)) {
        let mut node = 0;
        for (at, &byte) in text.iter().enumerate() {
            let Some(child) = self.child(node, byte) else { return };
            node = child;
            if self.slots[node as usize].id != NO_ID {
                visit(self.slots[node as usize].id, at + 1);
            }
        }
    }

    #[inline]
    fn child(&self, node: u32, byte: u8) -> Option<u32> {
        let child = self.slots[node as usize].base.wrapping_add(byte.into());
        (self.slots.get(child as usize)?.parent == node).then_some(child)
    }
}
