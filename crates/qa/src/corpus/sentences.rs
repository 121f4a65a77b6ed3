//! A context without the sentences that hold an answer.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::occurrences::occurrences;

/// Unicode's rules end a sentence at these when a capital or a digit follows.
const ABBREVIATIONS: [&str; 20] = [
    "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Mt", "Jr", "Sr", "Gen", "Col", "Lt", "Capt", "Rev",
    "Gov", "Sen", "No", "Fig", "vs", "approx",
];

/// What is left of `context` once every sentence is gone that any of the `answers` touches, unless
/// nothing is. An answer in another case counts too.
pub(super) fn without_answers(context: &str, answers: &[&str]) -> Option<String> {
    let spans = answers.iter().flat_map(|answer| {
        occurrences(context, answer).into_iter().map(|start| start..start + answer.len())
    });
    let mut is_answer = vec![false; context.len()];
    spans.for_each(|span| is_answer[span].fill(true));
    let lowercase = Vec::from_iter(answers.iter().map(|answer| answer.to_lowercase()));
    let holds_answer = |text: &str| {
        let text = text.to_lowercase();
        lowercase.iter().any(|answer| text.contains(answer))
    };
    let is_clean = |bytes: &Range<usize>| {
        !is_answer[bytes.clone()].contains(&true) && !holds_answer(&context[bytes.clone()])
    };
    let rest = String::from_iter(
        sentences(context).into_iter().filter(is_clean).map(|bytes| &context[bytes]),
    );
    // Sentences that have become neighbours could spell an answer anew.
    (rest.contains(char::is_alphanumeric) && !holds_answer(&rest)).then(|| rest.trim().to_owned())
}

fn sentences(text: &str) -> Vec<Range<usize>> {
    let mut sentences: Vec<Range<usize>> = Vec::new();
    for (start, piece) in text.split_sentence_bound_indices() {
        match sentences.last_mut() {
            Some(last) if ends_in_abbreviation(&text[last.clone()]) => {
                last.end = start + piece.len()
            }
            _ => sentences.push(start..start + piece.len()),
        }
    }
    sentences
}

/// Also true of an initial, such as the last of "J. R. R." or "U.S.".
fn ends_in_abbreviation(piece: &str) -> bool {
    let Some(rest) = piece.trim_end_matches(' ').strip_suffix('.') else { return false };
    let word = rest.rsplit([' ', '.', '(', '"']).next().unwrap_or_default();
    ABBREVIATIONS.contains(&word)
        || word.len() == 1 && word.chars().all(|letter| letter.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sentence_that_touches_an_answer_goes() {
        let english =
            "Dr. J. R. Hale paid $3.50 in Oslo. It snowed! The U.S. Army left OSLO. Nobody knew.";
        assert_eq!(without_answers(english, &["Oslo"]).unwrap(), "It snowed! Nobody knew.");
        assert_eq!(
            without_answers(english, &["Oslo. It", "knew"]).unwrap(),
            "The U.S. Army left OSLO."
        );
        let chinese = "熊猫吃竹子。他问：“它住哪里？”它住在四川！竹子很多\n天冷了";
        assert_eq!(
            without_answers(chinese, &["竹子"]).unwrap(),
            "他问：“它住哪里？”它住在四川！天冷了"
        );
    }

    #[test]
    fn nothing_is_left_of_one_sentence_or_where_the_answer_forms_anew() {
        assert_eq!(without_answers("It is in Oslo.", &["Oslo"]), None);
        assert_eq!(without_answers("甲。甲。乙。乙。", &["甲。乙"]), None);
    }
}
