//! Reads the merges of a `tokenizer.json`, which the `tokenizers` crate keeps private. Tokens are borrowed from the
//! file's text, so this takes a small part of that crate's time.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct SavedTokenizer<'a> {
    #[serde(borrow)]
    model: SavedBpe<'a>,
}

#[derive(Deserialize)]
pub(super) struct SavedBpe<'a> {
    #[serde(borrow)]
    vocab: HashMap<Text<'a>, i32, ahash::RandomState>,
    /// Pairs of tokens, or in older files the lines of `merges.txt`.
    merges: &'a RawValue,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> SavedBpe<'a> {
    pub fn read(json: &'a str) -> Option<Self> {
        Some(serde_json::from_str::<SavedTokenizer>(json).ok()?.model)
    }

    pub fn id(&self, token: &str) -> Option<i32> {
        self.vocab.get(&Text(token.into())).copied()
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = i32> {
        self.vocab.values().copied()
    }

    /// The ids of each merge's two tokens and of the token that it makes, by rank.
    pub fn merges(&self) -> Option<Vec<[i32; 3]>> {
        let mut merged = String::new();
        let mut ids = |(left, right): (&str, &str)| {
            merged.clear();
            merged.extend([left, right]);
            Some([self.id(left)?, self.id(right)?, self.id(&merged)?])
        };
        if let Ok(pairs) = serde_json::from_str::<Vec<(Text, Text)>>(self.merges.get()) {
            return pairs.iter().map(|(left, right)| ids((&left.0, &right.0))).collect();
        }
        let lines: Vec<Text> = serde_json::from_str(self.merges.get()).ok()?;
        let lines = lines.iter().filter(|line| !line.0.starts_with("#version"));
        lines.map(|line| ids(line.0.split_once(' ')?)).collect()
    }
}
