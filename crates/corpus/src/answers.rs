//! All the answers to one question, as what none of its negatives may hold.

use aho_corasick::AhoCorasick;
use diptych_segmentation::fold;

/// With more answers than this, one automaton is faster than a search for each.
const FEW: usize = 16;

/// A question's answers, which are found whatever their case, spacing and punctuation.
pub(crate) struct Answers {
    folded: Vec<String>,
    automaton: Option<AhoCorasick>,
    /// Those such as "£", of which folding leaves nothing.
    symbols: Vec<String>,
}

impl Answers {
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut folded, mut symbols) = (Vec::new(), Vec::new());
        for text in texts.into_iter().map(str::trim).filter(|text| !text.is_empty()) {
            match fold(text) {
                nothing if nothing.is_empty() => symbols.push(text.to_owned()),
                letters => folded.push(letters),
            }
        }
        for list in [&mut folded, &mut symbols] {
            list.sort_unstable();
            list.dedup();
        }
        let automaton = (folded.len() > FEW).then(|| AhoCorasick::new(&folded).ok()).flatten();
        Self { folded, automaton, symbols }
    }

    pub fn occur_in(&self, text: &str) -> bool {
        self.occur_in_folded(text, &fold(text))
    }

    /// Whether an answer occurs in a `text` that has been `folded` already.
    pub fn occur_in_folded(&self, text: &str, folded: &str) -> bool {
        let has_letters = match &self.automaton {
            Some(automaton) => automaton.is_match(folded),
            None => self.folded.iter().any(|answer| folded.contains(answer)),
        };
        has_letters || self.symbols.iter().any(|symbol| text.contains(symbol))
    }
}
