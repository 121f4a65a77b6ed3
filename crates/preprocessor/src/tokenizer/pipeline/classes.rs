//! A table of each character's class. Unicode's own tables are searched, which is too slow to do for every character.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The first two planes, which hold nearly all text, with the emoji.
const NOTED: usize = 1 << 17;

/// A class is a number below 255, noted when its character is first met. All calls must classify in the same way.
pub(super) struct Classes(Box<[AtomicU8; NOTED]>);

impl Classes {
    pub fn new() -> Self {
        Self(Box::new([const { AtomicU8::new(0) }; NOTED]))
    }

    #[inline]
    pub fn get(&self, character: char, classify: impl Fn(char) -> u8) -> u8 {
        match self.0.get(character as usize).map(|noted| noted.load(Relaxed)) {
            None | Some(0) => self.note(character, classify),
            Some(noted) => noted - 1,
        }
    }

    /// Where the characters of this `class` that start at byte `at` end.
    #[inline]
    pub fn end_of_run(
        &self,
        text: &str,
        at: usize,
        class: u8,
        classify: impl Fn(char) -> u8 + Copy,
    ) -> usize {
        let mut rest = text[at..].char_indices();
        rest.find(|&(_, character)| self.get(character, classify) != class)
            .map_or(text.len(), |(length, _)| at + length)
    }

    #[cold]
    fn note(&self, character: char, classify: impl Fn(char) -> u8) -> u8 {
        let class = classify(character);
        if let Some(noted) = self.0.get(character as usize) {
            noted.store(class + 1, Relaxed);
        }
        class
    }
}
