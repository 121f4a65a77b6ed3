//! `report.html`: one file that loads nothing and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use crate::review::{Confusion, Mistakes, Review};
use crate::table::{Table, tables};

const STYLE: &str = include_str!("page.css");
/// A second guard, beside escaping, against markup in users' text.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A report on a training job, or on a file's predictions.
#[derive(Debug, Default)]
pub struct Page<'a> {
    /// What it is a report on.
    pub title: String,
    /// A few sentences on the job.
    pub summary: String,
    /// A job's curves as SVG, in which any text is escaped already.
    pub chart: Option<String>,
    /// The results of each task.
    pub sections: Vec<Section<'a>>,
}

/// The results of one task.
#[derive(Debug)]
pub struct Section<'a> {
    /// Its heading.
    pub title: String,
    /// What `metrics.json` holds of it.
    pub scores: &'a Value,
    /// What went wrong.
    pub review: &'a Review,
}

impl<'a> Page<'a> {
    /// The report on the predictions for the data called `name`.
    pub fn of_predictions(name: &str, scores: &'a Value, review: &'a Review) -> Self {
        let file = std::path::Path::new(name).file_name().and_then(|file| file.to_str());
        Self {
            title: format!("Predictions for {}", file.unwrap_or(name)),
            sections: vec![Section { title: "Scores".into(), scores, review }],
            ..Self::default()
        }
    }

    /// The whole file.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="generator" content="Diptych";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.title) }
                    @if !self.summary.is_empty() { p { (self.summary) } }
                    @if let Some(chart) = &self.chart { figure { (PreEscaped(chart)) } }
                    @for own in &self.sections { (section(own)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}

fn section(Section { title, scores, review }: &Section<'_>) -> Markup {
    let own = scores.as_object().map(|scores| tables("", scores)).unwrap_or_default();
    html! {
        h2 { (title) }
        @if !review.never_predicted.is_empty() {
            p.warning { "The model never predicts these labels: " (review.never_predicted.join(", ")) }
        }
        div.tables {
            @for one in own.iter().chain(&tables("question type", &review.question_types)) { (table(one)) }
        }
        @if let Some(confusion) = &review.confusion { (matrix(confusion)) }
        @if review.mistakes.count > 0 { (errors(&review.mistakes)) }
    }
}

fn table(Table { title, rows }: &Table) -> Markup {
    html! {
        table.scores {
            thead { tr { th { (title) } @for name in &rows[0][1..] { th scope="col" { (name) } } } }
            tbody {
                @for row in &rows[1..] {
                    tr { th scope="row" dir="auto" { (row[0]) } @for cell in &row[1..] { td { (cell) } } }
                }
            }
        }
    }
}

fn matrix(Confusion { labels, rows, left_out }: &Confusion) -> Markup {
    // A cell's shade is its share of its row, so that a rare label's errors show.
    let shade = |is_right: bool, count: usize, row: &[usize]| {
        let share = count as f64 / row.iter().sum::<usize>().max(1) as f64;
        let colour = if is_right { "0 114 178" } else { "213 94 0" };
        format!("background: rgb({colour} / {:.2})", 0.6 * share.sqrt())
    };
    html! {
        h3 { "Confusion matrix" }
        p {
            "Each row is a gold label, and each column a predicted one."
            @if *left_out > 0 { " It leaves out the " (left_out) " labels that are in the fewest errors." }
        }
        div.wide {
            table.matrix {
                thead { tr { td {} @for label in labels { th scope="col" { span dir="auto" { (label) } } } } }
                tbody {
                    @for (gold, row) in rows.iter().enumerate() {
                        tr {
                            th scope="row" dir="auto" { (labels[gold]) }
                            @for (predicted, &count) in row.iter().enumerate() {
                                td.zero[count == 0] style=(shade(gold == predicted, count, row)) { (count) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn errors(Mistakes { count, worst }: &Mistakes) -> Markup {
    html! {
        h3 { "Worst errors" }
        @if worst.len() < *count {
            p { "These are the " (worst.len()) " worst of " (count) "." }
        } @else {
            p { "These are all the errors, with the worst first." }
        }
        table.errors {
            thead { tr { @for name in ["Id", "Text", "Gold", "Predicted"] { th scope="col" { (name) } } } }
            tbody {
                @for mistake in worst {
                    tr {
                        th scope="row" dir="auto" { (mistake.id) }
                        td { @for text in &mistake.texts { p dir="auto" { (text) } } }
                        td dir="auto" { (mistake.gold) }
                        td dir="auto" { (mistake.predicted) }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{ConfusionCounts, Mistake};

    #[test]
    fn users_text_is_never_markup() {
        let text = "\"><script>alert(1)</script>";
        let (mut review, mut counts) = (Review::default(), ConfusionCounts::default());
        counts.add(0, 0);
        review.confusion = counts.matrix(&[text.into()]);
        review.mistakes.extend([Mistake::new(text, [text], [text, text], 1.0)]);
        review.never_predicted.push(text.into());
        review.question_types.insert(text.into(), json!({"f1": 1.0}));
        let scores = json!({text: text, "labels": {text: {text: 1.0}}});
        let mut page = Page::of_predictions("<i>", &scores, &review);
        page.summary = text.into();
        let html = page.to_html();
        assert!(!html.contains("<script") && !html.contains("<i>"), "{html}");
        assert_eq!(html.matches("&quot;&gt;&lt;script&gt;").count(), 13);
    }
}
