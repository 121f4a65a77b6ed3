//! A context without the sentences that hold an answer.

use std::ops::Range;

use diptych_segmentation::sentences;

use crate::answers::Answers;

/// What is left of `context` without the sentences that overlap the `labelled` bytes or hold any of
/// the `answers`, unless nothing is.
pub(crate) fn without_answers(
    context: &str,
    labelled: &[Range<usize>],
    answers: &Answers,
) -> Option<String> {
    let is_clean = |bytes: &Range<usize>| {
        labelled.iter().all(|span| span.end <= bytes.start || bytes.end <= span.start)
            && !answers.occur_in(&context[bytes.clone()])
    };
    let rest = String::from_iter(
        sentences(context).into_iter().filter(is_clean).map(|bytes| &context[bytes]),
    );
    // Sentences that have become neighbours could spell an answer anew.
    (rest.contains(char::is_alphanumeric) && !answers.occur_in(&rest))
        .then(|| rest.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first answer is labelled where it first occurs.
    fn rest(context: &str, answers: &[&str]) -> Option<String> {
        let labelled = context.find(answers[0]).map(|start| start..start + answers[0].len());
        without_answers(context, labelled.as_slice(), &Answers::new(answers.iter().copied()))
    }

    #[test]
    fn every_sentence_that_touches_an_answer_goes() {
        let english =
            "Dr. J. R. Hale paid $3.50 in Oslo. It snowed! The U.S. Army left OSLO. Nobody knew.";
        assert_eq!(rest(english, &["Oslo."]).unwrap(), "It snowed! Nobody knew.");
        assert_eq!(rest(english, &["Oslo. It", "knew"]).unwrap(), "The U.S. Army left OSLO.");
        assert_eq!(rest(english, &["$", "US army"]).unwrap(), "It snowed! Nobody knew.");
        assert_eq!(
            rest("he is ed . she left . it rained .", &["left"]).unwrap(),
            "he is ed . it rained ."
        );
        let chinese = "熊猫吃竹子。他问：“它住哪里？”它住在四川！竹子很多\n天冷了";
        assert_eq!(rest(chinese, &["竹子"]).unwrap(), "他问：“它住哪里？”它住在四川！天冷了");
    }

    #[test]
    fn nothing_is_left_of_one_sentence_or_where_the_answer_forms_anew() {
        assert_eq!(rest("It is in Oslo.", &["Oslo"]), None);
        assert_eq!(rest("甲。甲。乙。乙。", &["甲。乙"]), None);
    }
}
