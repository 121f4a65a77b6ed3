//! An answer as a person reads it: marked in its sentence, and under its source if it comes from an index.

use diptych::output::escape_control_characters;
use diptych::qa::{Prediction, Sentence};
use diptych::search::{IndexPrediction, SourcedSpan, Staleness};

/// How many other places with the same answer are named.
const OTHER_PLACES: usize = 3;

/// The answer on a line of its own, for scripts, and then in its sentence.
pub fn describe(prediction: &Prediction, context: &str, colour: bool) -> String {
    let Some(span) = prediction.answer() else {
        return no_answer(prediction.no_answer_probability());
    };
    let sentence = Sentence::around(context, span.byte_range());
    let sentence = marked(&sentence.expect("an answer is a slice of its context"), colour);
    format!("{}\n\n{sentence}\nprobability {:.2}\n", one_line(span.text()), span.probability())
}

/// The answer on a line of its own, and then its source and its sentence. Runners-up follow, to make `count` in all.
pub fn describe_sourced(prediction: &IndexPrediction, count: usize, colour: bool) -> String {
    let (mut text, first_runner_up) = match prediction.answer() {
        Some(span) => (format!("{}\n\n{}", one_line(span.text()), evidence(span, colour)), 1),
        None => (no_answer(prediction.no_answer_probability()) + &closest(prediction), 0),
    };
    for (span, rank) in prediction.n_best()[first_runner_up..].iter().zip(2..=count) {
        text += &format!("\n{rank}. {}\n{}", one_line(span.text()), evidence(span, colour));
    }
    text
}

fn no_answer(probability: Option<f64>) -> String {
    match probability {
        Some(probability) => format!("(no answer)\n\nprobability {probability:.2}\n"),
        None => "(no answer)\n".to_owned(),
    }
}

/// Where to look after "no answer": a reader abstains on much that a person can read.
fn closest(prediction: &IndexPrediction) -> String {
    let Some(hit) = prediction.hits().first() else { return String::new() };
    let (source, heading) = (place(hit.source(), hit.line(), hit.id()), one_line(&hit.heading()));
    format!("closest passage: {source}  {heading}").trim_end().to_owned() + "\n"
}

/// The lines that say where an answer comes from.
fn evidence(span: &SourcedSpan, colour: bool) -> String {
    let source = place(span.source(), span.line(), span.id());
    let source = if colour { console::style(source).magenta().to_string() } else { source };
    let heading = one_line(span.heading());
    let mut lines =
        vec![format!("{source}  {heading}").trim_end().to_owned(), marked(span.sentence(), colour)];
    lines.push(format!("probability {:.2}", span.probability()));
    let others = span.also_in();
    if !others.is_empty() {
        let named =
            others.iter().take(OTHER_PLACES).map(|it| place(it.source(), it.line(), it.id()));
        let more = match others.len().saturating_sub(OTHER_PLACES) {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        lines.push(format!("also in {}{more}", Vec::from_iter(named).join(", ")));
    }
    if let Some(staleness) = span.staleness() {
        let fate = if staleness == Staleness::Missing { "is gone" } else { "has changed" };
        let file = name(span.source());
        lines.push(format!("note: {file} {fate} since it was indexed"));
    }
    lines.join("\n") + "\n"
}

/// `file:line`, which editors and terminals can open, and the id of a record.
fn place(source: &str, line: usize, id: Option<&str>) -> String {
    let id = id.map_or(String::new(), |id| format!(" (id {})", name(id)));
    format!("{}:{line}{id}", name(source))
}

fn marked(sentence: &Sentence, colour: bool) -> String {
    let [before, answer, after] =
        [sentence.before(), sentence.answer(), sentence.after()].map(one_line);
    if colour {
        format!("{before}{}{after}", console::style(answer).bold().green())
    } else {
        format!("{before}[{answer}]{after}")
    }
}

fn one_line(text: &str) -> String {
    escape_control_characters(&text.replace("\r\n", " ").replace(['\r', '\n'], " "))
}

/// A line end in a name is no wrapping, so it is spelled out.
fn name(text: &str) -> String {
    escape_control_characters(text).replace('\n', "\\n")
}
