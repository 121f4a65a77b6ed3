//! The loss and the dev scores against the step, as SVG.

use std::collections::BTreeMap;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::entry::Entry;

const PANEL_SIZE: (u32, u32) = (840, 300);
/// A longer log is averaged down to this many points.
const MAX_POINTS: usize = 600;
/// A curve of so few points has each marked.
const MAX_MARKED_POINTS: usize = 40;
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

type Curves<'a> = BTreeMap<&'a str, Vec<(u64, f64)>>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub(super) fn draw(entries: &[Entry], best: Option<u64>) -> String {
    let [mut losses, mut dev_losses, mut scores] = <[Curves<'_>; 3]>::default();
    for entry in entries {
        let only = entry.loss.filter(|_| entry.tasks.is_empty()).map(|loss| ("loss", loss));
        for (name, loss) in
            entry.tasks.iter().map(|(name, task)| (name.as_str(), task.loss)).chain(only)
        {
            losses.entry(name).or_default().push((entry.step, loss));
        }
        for (name, &score) in &entry.dev {
            // A loss would be a flat line beside percentages.
            let curves =
                if name.rsplit('/').next() == Some("loss") { &mut dev_losses } else { &mut scores };
            curves.entry(name).or_default().push((entry.step, score));
        }
    }
    let mean = |run: &[(u64, f64)]| {
        (run[run.len() - 1].0, run.iter().map(|&(_, loss)| loss).sum::<f64>() / run.len() as f64)
    };
    for points in losses.values_mut() {
        *points = points.chunks(points.len().div_ceil(MAX_POINTS)).map(mean).collect();
    }
    let mut panels = vec![("Training loss", losses)];
    panels.extend(
        [("Dev loss", dev_losses), ("Dev scores", scores)]
            .into_iter()
            .filter(|(_, it)| !it.is_empty()),
    );

    let mut svg = String::new();
    let last_step = entries.last().map_or(1, |entry| entry.step);
    draw_panels(&mut svg, &panels, last_step.max(1), best).expect("memory takes every write");
    svg
}

fn draw_panels(
    svg: &mut String,
    panels: &[(&str, Curves<'_>)],
    last_step: u64,
    best: Option<u64>,
) -> Drawn {
    let (width, height) = PANEL_SIZE;
    let page =
        SVGBackend::with_string(svg, (width, height * panels.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    for (area, (title, curves)) in page.split_evenly((panels.len(), 1)).iter().zip(panels) {
        draw_panel(area, title, curves, last_step, best)?;
    }
    page.present()
}

fn draw_panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    curves: &Curves<'_>,
    last_step: u64,
    best: Option<u64>,
) -> Drawn {
    let values = || curves.values().flatten().map(|&(_, value)| value);
    let (low, high) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
    let top = if high > 0.0 { 1.08 * high } else { 1.0 };
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(12)
        .margin_right(28)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(0..last_step, low..top)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("step")
        .y_labels(8)
        .label_style(("sans-serif", 15))
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1));
    // A job that diverges has losses too long to spell out.
    let scientific = |value: &f64| format!("{value:.0e}");
    if high >= 1e4 {
        mesh.y_label_formatter(&scientific);
    }
    mesh.draw()?;

    for ((&name, points), colour) in curves.iter().zip(COLOURS.into_iter().cycle()) {
        let style = colour.filled().stroke_width(2);
        let marker = if points.len() <= MAX_MARKED_POINTS { 3 } else { 0 };
        let series =
            chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(marker))?;
        series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    if let Some(step) = best {
        let style = BLACK.mix(0.45).stroke_width(3);
        let mark = chart.draw_series(LineSeries::new([(step, low), (step, top)], style))?;
        mark.label(format!("best step, {step}"))
            .legend(move |(x, y)| PathElement::new([(x + 9, y - 6), (x + 9, y + 6)], style));
    }
    if curves.len() > 1 || best.is_some() {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::LowerLeft)
            .label_font(("sans-serif", 15))
            .background_style(WHITE.mix(0.8));
        legend.draw()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(step: u64, loss: f64) -> Entry {
        let dev = BTreeMap::from_iter(step.is_multiple_of(1000).then(|| ("f1".into(), 0.0)));
        Entry { step, loss: Some(loss), dev, ..Entry::default() }
    }

    #[test]
    fn a_name_is_text_and_never_markup() {
        let dev = BTreeMap::from([("f1".into(), 1.0), ("<script>&".into(), 2.0)]);
        assert!(
            draw(&[Entry { step: 1, dev, ..Entry::default() }], None)
                .contains("&lt;script&gt;&amp;")
        );
    }

    #[test]
    fn any_history_gives_a_small_chart() {
        for count in [0, 1, 2, 7, 20_000] {
            for loss in [0.0, 1e-40, 2.5, 3e38] {
                let svg =
                    draw(&Vec::from_iter((1..=count).map(|step| entry(step, loss))), Some(count));
                assert!(svg.len() < 30_000 && svg.contains("Training loss"), "{count} of {loss}");
                assert_eq!(svg.contains("Dev scores"), count >= 1000);
            }
        }
        assert!(draw(&[entry(u32::MAX.into(), 1.0)], None).trim_end().ends_with("</svg>"));
    }
}
