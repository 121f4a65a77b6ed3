//! The type of a question, by its question word.

/// Each type, with the English words and the Chinese expressions that show it. Of the Chinese ones, the more specific
/// come first, since 为什么 and 什么时候 both hold 什么.
const TYPES: [(&str, &[&str], &[&str]); 8] = [
    ("why", &["why"], &["为什么", "为何"]),
    ("when", &["when"], &["什么时候", "何时", "哪一年", "哪年", "什么时间"]),
    ("where", &["where"], &["哪里", "哪儿", "何处", "什么地方"]),
    ("who", &["who", "whom", "whose"], &["谁"]),
    ("how many", &[], &["多少", "几"]),
    ("how", &["how"], &["怎么", "怎样", "如何"]),
    ("which", &["which"], &["哪"]),
    ("what", &["what"], &["什么", "何"]),
];

/// The type that the first question word gives, or `other`.
pub(super) fn question_type(question: &str) -> &'static str {
    let question = question.to_lowercase();
    let mut words = question.split(|c: char| !c.is_alphanumeric());
    let english = words.find_map(|word| TYPES.iter().find(|(_, own, _)| own.contains(&word)));
    let chinese = || TYPES.iter().find(|(.., own)| own.iter().any(|word| question.contains(word)));
    match english.or_else(chinese) {
        Some(("how", ..)) if matches!(words.next(), Some("many" | "much")) => "how many",
        Some((name, ..)) => name,
        None => "other",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_question_word_decides() {
        let questions = [
            "In what year, and why?",
            "How many rowed?",
            "Somehow she won?",
            "他为什么来？",
            "Who's there?",
        ];
        assert_eq!(questions.map(question_type), ["what", "how many", "other", "why", "who"]);
    }
}
