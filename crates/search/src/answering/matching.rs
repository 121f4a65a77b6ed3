//! When two answers are the same, and when a passage holds a gold answer.

use diptych_segmentation::{content_keys, units};

const ARTICLES: [&str; 3] = ["a", "an", "the"];
/// These say nothing at the ends of an answer. Other signs do, as in `-5`, `5%` and `C++`.
const LEADING_MARKS: &str = "\"'“‘「『《(（";
const TRAILING_MARKS: &str = "\"'”’」』》)）.,;:!?。，、；：！？";

/// What equal answers share. It ignores case, width, spacing, a leading article, and quotes and stops at the ends.
pub(super) fn answer_key(text: &str) -> Vec<u64> {
    let bare = text.trim_start_matches(|mark| LEADING_MARKS.contains(mark));
    let bare = bare.trim_end_matches(|mark| TRAILING_MARKS.contains(mark));
    let bare = match bare.split_once(char::is_whitespace) {
        Some((first, rest)) if ARTICLES.iter().any(|it| it.eq_ignore_ascii_case(first)) => rest,
        _ if bare.is_empty() => text,
        _ => bare,
    };
    units(bare).map(|unit| unit.key).collect()
}

/// Whether `passage` has the words and Chinese characters of one of the `answers` in a row. Case, width, spacing and
/// punctuation are ignored, but for an answer that is nothing but punctuation.
pub(super) fn holds_any(passage: &str, answers: &[String]) -> bool {
    let keys = Vec::from_iter(content_keys(passage));
    answers.iter().map(|answer| answer.trim()).any(|answer| {
        match &Vec::from_iter(content_keys(answer))[..] {
            [] => !answer.is_empty() && passage.contains(answer),
            wanted => keys.windows(wanted.len()).any(|run| run == wanted),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_equal_whatever_their_dress_but_not_their_signs() {
        let are_equal = |a, b| answer_key(a) == answer_key(b);
        for (a, b) in
            [("the Old Mill.", "old  mill"), ("《红楼梦》", "红楼梦。"), ("１９９０年", "1990 年")]
        {
            assert!(are_equal(a, b), "{a}, {b}");
        }
        for (a, b) in
            [("1.5", "15"), ("-5", "5"), ("5%", "5"), ("C++", "C#"), ("a", "the"), (".", "?")]
        {
            assert!(!are_equal(a, b), "{a}, {b}");
        }
    }

    #[test]
    fn a_passage_holds_whole_words_and_any_run_of_chinese_characters() {
        let holds = |passage, answer: &str| holds_any(passage, &[answer.into()]);
        assert!(holds("It left NEW\nYork, at dawn.", "new york"));
        assert!(!holds("It was built in 1990 by Parisians.", "19") && !holds("Parisians", "Paris"));
        assert!(
            holds("大桥于1990年由李明设计。", "李明") && holds("大桥于1990年建成。", "1990 年")
        );
        assert!(!holds("大桥由李小明设计。", "李明"));
        assert!(holds("It ends in a ?", "?") && !holds("It ends.", "?") && !holds("It ends.", ""));
    }
}
