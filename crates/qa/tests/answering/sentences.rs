use diptych_qa::Sentence;

fn around(context: &str, answer: &str) -> String {
    let start = context.find(answer).unwrap();
    let sentence = Sentence::around(context, start..start + answer.len()).unwrap();
    let chars = sentence.answer_char_range();
    assert_eq!(
        sentence.text().chars().take(chars.end).skip(chars.start).collect::<String>(),
        answer
    );
    assert_eq!(sentence.answer(), answer);
    format!("{}|{}", sentence.before(), sentence.after())
}

#[test]
fn an_answer_is_shown_in_its_own_sentence() {
    assert_eq!(
        around("It snowed. The ferry\r\nleft at dawn. We slept.", "dawn"),
        "The ferry\r\nleft at |."
    );
    assert_eq!(around("Timetable\n\nAt dawn\r\n\r\nFares", "dawn"), "At |");
    assert_eq!(around("图书馆周一闭馆。周二九点开门。请排队。", "九点"), "周二|开门。");
    assert_eq!(around("One. Two. Three. Four.", "wo. Th"), "T|ree.");
    assert_eq!(around("He chose plan B. Then he left at dawn.", "dawn"), "Then he left at |.");
    assert_eq!(around("It sank. Dr. Lee built it in 1990.", "1990"), "Dr. Lee built it in |.");
    assert_eq!(around("Timetable\r\rAt dawn\r\rFares", "dawn"), "At |");
}

#[test]
fn an_endless_sentence_is_cut_between_characters() {
    let (all, shown) = ("熊".repeat(1000), "熊".repeat(100));
    assert_eq!(around(&format!("{all}x{all}"), "x"), format!("…{shown}|{shown}…"));
}

#[test]
fn a_range_that_is_no_slice_has_no_sentence() {
    assert_eq!([Sentence::around("熊", 0..1), Sentence::around("a", 0..2)], [None, None]);
}
