//! Sentences, by Unicode's rules and a list of abbreviations.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// Unicode's rules end a sentence at these when a capital or a digit follows.
const ABBREVIATIONS: [&str; 20] = [
    "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Mt", "Jr", "Sr", "Gen", "Col", "Lt", "Capt", "Rev",
    "Gov", "Sen", "No", "Fig", "vs", "approx",
];

/// The bytes of each sentence of `text`, with the spaces after it. A line end always ends a sentence.
pub fn sentences(text: &str) -> Vec<Range<usize>> {
    let mut sentences: Vec<Range<usize>> = Vec::new();
    // Unicode's rules end no sentence at a full stop before a small letter, which a lowercased text needs.
    let is_lowercased = !text.contains(char::is_uppercase);
    let pieces = text.split_sentence_bounds().flat_map(|piece| match is_lowercased {
        true => Vec::from_iter(piece.split_inclusive(". ")),
        false => vec![piece],
    });
    for piece in pieces {
        let start = sentences.last().map_or(0, |last| last.end);
        match sentences.last_mut() {
            Some(last) if is_unfinished(&text[last.clone()]) => last.end = start + piece.len(),
            _ => sentences.push(start..start + piece.len()),
        }
    }
    sentences
}

/// Whether `piece` ends in a title such as "Dr.", or another abbreviation that a name or a number follows.
pub fn ends_in_abbreviation(piece: &str) -> bool {
    word_before_stop(piece).is_some_and(|word| ABBREVIATIONS.contains(&word))
}

/// Also true after an initial, such as the last of "J. R. R." or "U.S.".
fn is_unfinished(piece: &str) -> bool {
    let is_initial =
        |word: &str| matches!(word.as_bytes(), [letter] if letter.is_ascii_alphabetic());
    ends_in_abbreviation(piece) || word_before_stop(piece).is_some_and(is_initial)
}

fn word_before_stop(piece: &str) -> Option<&str> {
    piece.trim_end_matches(' ').strip_suffix('.')?.rsplit([' ', '.', '(', '"']).next()
}
