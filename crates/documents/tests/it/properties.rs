//! What holds for every source, however strange.

use diptych_documents::{MAX_BYTES_PER_WORD, Passage};
use diptych_proptests::seeded;
use html5gum::{Token, Tokenizer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{checked, outline, read_in, try_read};

#[rustfmt::skip]
const PROSE: &[&str] = &[
    " ", " ", " ", "  ", "\t", "\n", "\n", "\n\n", "\u{a0}", "\u{3000}", "\u{2028}", "\u{1680}", "\u{b}", "\u{1f}", "the", "ferry", "Ada", "Dr.", ". ", "42",
    "é", "e\u{301}", "熊", "猫", "𠮷", "。", "，", "“", "😀", "ไทย", "antidisestablishmentarianism-and-then-some",
];
const RETURNS: &[&str] = &["\r", "\r\n", "\r\n"];
/// None of these hides or moves text.
#[rustfmt::skip]
const INLINE_HTML: &[&str] = &[
    "<b>", "</b>", "<a\nhref='>'>", "<!-- é\n -->", "<?x?>", "<!DOCTYPE a>", "< ", "<<i>", ">", "&", "&amp;", "&amp", "&#233;",
    "&#x718A", "&nbsp;", "&notit;", "&fjlig;", "&#10;", "&#", ";",
];
#[rustfmt::skip]
const BLOCK_HTML: &[&str] = &[
    "<p>", "</p>", "<br>", "<td>", "<tr>", "<li>", "<h1>", "</h1>", "<h2>", "<pre>", "</pre>", "<title>", "</title>", "<nav>",
    "</nav>", "<script>", "</script>", "<div>", "</div>", "<!--", "-->", "<", "</", "<![CDATA[", "<img/>",
];
#[rustfmt::skip]
const MARKDOWN: &[&str] = &[
    "\n# ", "\n## ", "\n> ", "\n> ", "\n- ", "\n1. ", "\n    ", "\n\t", "\n```\n", "\n---\n", "\n===\n", "*", "**", "_", "~~", "`", "``", "\\",
    "[", "]", "](a)", "![", "[^a]", "\n[^a]: ", "\n[a]: b", "[ ] ", "|", "\n|a|b|\n|-|-|\n", "---\ntitle: ", " {#a}", "[!NOTE]", "-",
];

fn source(fragments: &[&[&'static str]]) -> impl Strategy<Value = String> + use<> {
    vec(select(fragments.concat()), 0..60).prop_map(|fragments| fragments.concat())
}

fn any_source() -> impl Strategy<Value = String> {
    prop_oneof![
        source(&[PROSE, RETURNS, MARKDOWN]),
        source(&[PROSE, RETURNS, INLINE_HTML, BLOCK_HTML]),
        source(&[RETURNS, MARKDOWN, INLINE_HTML, BLOCK_HTML, &["a", " ", "\n"]]),
    ]
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Each character is where its passage says, or else an entity or the markup that it stands for is.
fn check_locations(passages: &[Passage], source: &str) {
    let mut previous = 0;
    for passage in passages {
        let text = passage.text();
        assert!(!text.is_empty() && text.trim() == text, "{text:?}");
        let (mut start, mut end) = (usize::MAX, 0);
        for (at, character) in text.char_indices() {
            let range = at..at + character.len_utf8();
            let (_, slice) = checked(passage, range.clone(), source);
            let is_entity = slice.starts_with('&') && slice.len() > 2;
            assert!(
                slice == &text[range.clone()] || is_entity || " \t\n".contains(character),
                "{slice:?} for {character:?}"
            );
            let bytes = passage.locate(range).bytes;
            assert!(bytes.start >= previous);
            previous = if is_entity || character.is_whitespace() { bytes.start } else { bytes.end };
            (start, end) = (start.min(bytes.start), bytes.end);
        }
        assert_eq!(passage.locate(0..text.len()).bytes, start..end);
        let saved = serde_json::to_string(passage).unwrap();
        assert_eq!(&serde_json::from_str::<Passage>(&saved).unwrap(), passage);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_character_maps_back_and_passages_keep_their_limits(source in any_source(), words in 1..30_usize) {
        for name in ["a.txt", "a.md", "a.html"] {
            let passages = read_in(words, name, &source);
            check_locations(&passages, &source);
            for passage in passages {
                prop_assert!(passage.text().replace("\r\n", "\n").len() <= words * MAX_BYTES_PER_WORD);
                prop_assert!(passage.text().split_whitespace().filter(|word| word.is_ascii()).count() <= words);
            }
        }
    }

    #[test]
    fn the_passages_of_a_text_are_its_slices_and_leave_nothing_out(source in source(&[PROSE, RETURNS]), words in 1..30_usize) {
        let passages = read_in(words, "a.txt", &source);
        for passage in &passages {
            prop_assert_eq!(checked(passage, 0..passage.text().len(), &source).1, passage.text());
            let plain = passage.plain();
            prop_assert!(plain.text().split(' ').all(|word| !word.is_empty() && !word.contains(char::is_whitespace)));
            for (at, character) in plain.text().char_indices() {
                let original = &passage.text()[plain.to_text(at..at + character.len_utf8())];
                prop_assert_eq!(original.trim().to_owned(), without_spaces(&character.to_string()));
            }
        }
        prop_assert_eq!(without_spaces(&outline(&passages).concat()), without_spaces(&source));
    }

    #[test]
    fn line_ends_do_not_change_the_passages(source in any_source(), words in 1..30_usize) {
        let source = source.replace('\r', "");
        for name in ["a.txt", "a.md", "a.html"] {
            let expected = outline(&read_in(words, name, &source));
            for line_end in ["\r\n", "\r"] {
                prop_assert_eq!(&outline(&read_in(words, name, &source.replace('\n', line_end))), &expected, "{} {:?}", name, line_end);
            }
        }
    }

    #[test]
    fn wrapping_does_not_change_the_passages(
        words in vec((select(&["the", "Ada", "rowed.", "Dr.", "home,", "42"][..]), 0..5), 0..90),
        limit in 2..30_usize,
    ) {
        let line = String::from_iter(words.iter().flat_map(|&(word, _)| [word, " "]));
        let wrapped = String::from_iter(words.iter().flat_map(|&(word, gap)| [word, if gap == 0 { "\n  " } else { " " }]));
        for name in ["a.md", "a.html"] {
            prop_assert_eq!(outline(&read_in(limit, name, &wrapped)), outline(&read_in(limit, name, &line)));
        }
    }

    /// The tokenizer decodes each text whole, and keeps no offsets within it.
    #[test]
    fn the_text_of_html_is_what_the_tokenizer_decodes(source in source(&[PROSE, RETURNS, INLINE_HTML])) {
        let texts = Tokenizer::new(&source).flatten().filter_map(|token| match token {
            Token::String(text) => Some(String::from_utf8_lossy(&text).into_owned()),
            _ => None,
        });
        let found = outline(&read_in(200, "a.html", &source)).concat();
        prop_assert_eq!(without_spaces(&found), without_spaces(&String::from_iter(texts)));
    }

    #[test]
    fn any_bytes_give_passages_or_an_error_with_a_remedy(
        start in select(&["", "text\n", "id,text\n\"", "{\"text\": \"", "{\"data\": [", "<p>"][..]),
        bytes in vec(any::<u8>(), 0..40),
    ) {
        for name in ["a.txt", "a.md", "a.html", "a.json", "a.csv"] {
            if let Err(error) = try_read(name, [start.as_bytes(), &bytes].concat()) {
                prop_assert!(error.reason().contains(name) && error.remedy().is_some(), "{}", error);
            }
        }
    }
}
