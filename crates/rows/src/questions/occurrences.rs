//! Where an answer's text occurs in a context, as byte offsets.

/// Every start of `text`, overlapping ones included.
pub fn occurrences(whole: &str, text: &str) -> Vec<usize> {
    let step = text.chars().next().map_or(1, char::len_utf8);
    let from = |start: usize| Some(start + whole.get(start..)?.find(text)?);
    std::iter::successors(from(0), |&start| from(start + step)).collect()
}

/// Those of `starts` at which `text` is whole words, if there are any: "art" means the word, and not a
/// part of "started". A start beyond the context is in its title, and counts as whole.
pub fn prefer_whole_words(context: &str, text: &str, starts: Vec<usize>) -> Vec<usize> {
    let is_whole = |&start: &usize| {
        let Some(after) = context.get(start + text.len()..) else { return true };
        let neighbours = [context[..start].chars().next_back(), after.chars().next()];
        !neighbours.into_iter().flatten().any(|neighbour| neighbour.is_ascii_alphanumeric())
    };
    let whole = Vec::from_iter(starts.iter().copied().filter(is_whole));
    if whole.is_empty() { starts } else { whole }
}

/// The start that `claimed` gives exactly if it counts bytes or UTF-16 units, or else the nearest.
pub fn closest(context: &str, starts: &[usize], claimed: usize) -> usize {
    let (mut counted, mut chars, mut utf16) = (0, 0, 0);
    let distance = |&start: &usize| {
        let passed = &context[std::mem::replace(&mut counted, start)..start];
        chars += passed.chars().count();
        utf16 += passed.encode_utf16().count();
        (if [start, utf16].contains(&claimed) { 0 } else { chars.abs_diff(claimed) }, start)
    };
    starts.iter().map(distance).min().expect("the text occurs").1
}
