//! The YAML or TOML that a site generator puts at the top of a Markdown file.

use std::ops::Range;

use saphyr_parser::{Event, Parser};
use toml::de::DeTable;

use super::text::lines;

/// The value of `title`, if there is one, after the range that spells it.
type Title = Option<(Range<usize>, String)>;

pub(super) struct FrontMatter {
    pub(super) title: Title,
    /// Where the Markdown starts.
    pub(super) end: usize,
}

/// What does not parse as keys and values is left to be read as Markdown: it may be prose between two rules.
///
/// The Markdown parser's own option for this would also hide any text between two rules further down.
pub(super) fn front_matter(source: &str) -> Option<FrontMatter> {
    let mut lines = lines(source, 0..source.len());
    let first = lines.next()?;
    let (fences, parse): (&[&str], fn(&str) -> _) = match source[first.clone()].trim_end() {
        "---" => (&["---", "..."], yaml_title),
        "+++" => (&["+++"], toml_title),
        _ => return None,
    };
    let last = lines.find(|line| fences.contains(&source[line.clone()].trim_end()))?;
    // TOML has no lone CR. Each replacement keeps the offsets.
    let block = source[first.end..last.start].replace("\r\n", " \n").replace('\r', "\n");
    let title = parse(&block)?.and_then(|(range, title)| {
        let title = title.trim().to_owned();
        // Quotes stay outside the range, unless the title has escapes or several lines.
        let inner = block.get(range.clone())?.find(&title).map(|at| range.start + at);
        let range = inner.map_or(range, |start| start..start + title.len());
        Some((first.end + range.start..first.end + range.end, title))
    });
    Some(FrontMatter { title, end: last.end })
}

fn yaml_title(block: &str) -> Option<Title> {
    // The keys and the values of the top mapping, in turn. A list or a mapping is no scalar.
    let (mut nodes, mut depth, mut is_mapping) = (Vec::new(), 0, false);
    for event in Parser::new_from_str(block) {
        let (event, span) = event.ok()?;
        is_mapping |= depth == 0 && matches!(event, Event::MappingStart(..));
        match event {
            Event::Scalar(text, ..) if depth == 1 => nodes.push(Some((span, text))),
            Event::Alias(_) if depth == 1 => nodes.push(None),
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                nodes.extend((depth == 1).then_some(None));
                depth += 1;
            }
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
    }
    // The parser counts code points.
    let byte = |at| block.char_indices().nth(at).map_or(block.len(), |(byte, _)| byte);
    let title = nodes.chunks(2).find_map(|entry| match entry {
        [Some((_, key)), Some((span, title))] if key.eq_ignore_ascii_case("title") => {
            Some((byte(span.start.index())..byte(span.end.index()), title.to_string()))
        }
        _ => None,
    });
    is_mapping.then_some(title)
}

fn toml_title(block: &str) -> Option<Title> {
    let table = DeTable::parse(block).ok()?.into_inner();
    let entry = table.iter().find(|(key, _)| key.get_ref().eq_ignore_ascii_case("title"));
    Some(entry.and_then(|(_, value)| Some((value.span(), value.get_ref().as_str()?.to_owned()))))
}
