//! An answer as a person reads it: marked in its sentence.

use std::ops::Range;

use diptych::output::escape_control_characters;
use diptych::qa::Prediction;
use unicode_segmentation::UnicodeSegmentation;

/// How far from the answer its sentence is followed, in bytes.
const REACH: usize = 300;

/// The answer on a line of its own, for scripts, and then in its sentence.
pub fn describe(prediction: &Prediction, context: &str, colour: bool) -> String {
    let Some(span) = prediction.answer() else {
        return match prediction.no_answer_probability() {
            Some(probability) => format!("(no answer)\n\nprobability {probability:.2}\n"),
            None => "(no answer)\n".to_owned(),
        };
    };
    let answer = one_line(span.text());
    let (before, after) = surroundings(context, span.byte_range());
    let marked = if colour {
        console::style(&answer).bold().green().to_string()
    } else {
        format!("[{answer}]")
    };
    format!("{answer}\n\n{before}{marked}{after}\nprobability {:.2}\n", span.probability())
}

/// The parts of the answer's sentence that come before and after it.
fn surroundings(context: &str, answer: Range<usize>) -> (String, String) {
    let from = context.floor_char_boundary(answer.start.saturating_sub(REACH));
    let to = context.ceil_char_boundary(answer.end + REACH);
    let answer = answer.start - from..answer.end - from;
    // A single line end comes from wrapping, so only a blank line ends a sentence. Each replacement keeps the offsets.
    let near = context[from..to]
        .replace("\r\n\r\n", " \u{2029}")
        .replace("\n\n", "\u{85}")
        .replace(['\r', '\n'], " ");
    let mut sentence = 0..near.len();
    for (boundary, _) in near.split_sentence_bound_indices() {
        if boundary <= answer.start {
            sentence.start = boundary;
        } else if boundary >= answer.end {
            sentence.end = boundary;
            break;
        }
    }
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    let before = one_line(context[from + sentence.start..from + answer.start].trim_start());
    let after = one_line(context[from + answer.end..from + sentence.end].trim_end());
    (
        format!("{}{before}", ellipsis(sentence.start == 0 && from > 0)),
        format!("{after}{}", ellipsis(sentence.end == near.len() && to < context.len())),
    )
}

fn one_line(text: &str) -> String {
    escape_control_characters(&text.replace("\r\n", " ").replace(['\r', '\n'], " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(context: &str, answer: &str) -> String {
        let start = context.find(answer).unwrap();
        let (before, after) = surroundings(context, start..start + answer.len());
        format!("{before}|{after}")
    }

    #[test]
    fn an_answer_is_shown_in_its_own_sentence() {
        assert_eq!(
            around("It snowed. The ferry\r\nleft at dawn. We slept.", "dawn"),
            "The ferry left at |."
        );
        assert_eq!(around("Timetable\n\nAt dawn\r\n\r\nFares", "dawn"), "At |");
        assert_eq!(around("图书馆周一闭馆。周二九点开门。请排队。", "九点"), "周二|开门。");
        assert_eq!(around("One. Two. Three. Four.", "wo. Th"), "T|ree.");
    }

    #[test]
    fn an_endless_sentence_is_cut_between_characters() {
        let (all, shown) = ("熊".repeat(1000), "熊".repeat(100));
        assert_eq!(around(&format!("{all}x{all}"), "x"), format!("…{shown}|{shown}…"));
    }
}
