//! The text of Markdown, and the way back to its source.

use crate::{outline, read, source_of};

#[track_caller]
fn assert_reads(source: &str, expected: &[&str]) {
    for line_end in ["\n", "\r\n", "\r"] {
        assert_eq!(
            outline(&read("a.md", source.replace('\n', line_end))),
            expected,
            "{line_end:?}"
        );
    }
}

#[test]
fn inline_markup_is_left_out() {
    assert_reads(
        "**Ada** ~~once~~ [rowed](http://a.example \"tip\") ![a *boat*](b.png)`` `x` ``[^1] 2\\*3 &amp; <b>A</b>&#x42;\\\n\
         <http://c.example> [it][ref]<!-- no --><script>no()</script>, <nav> too\n\n[ref]: d.html\n[^1]: A note.",
        &["Ada once rowed `x` 2*3 & AB http://c.example it, too A note."],
    );
}

#[test]
fn cells_and_items_do_not_run_together() {
    assert_reads(
        "|a|b|\n|-|-|\n|熊|猫<br>竹|\n|`c\\|d`||\n\n- [x] 子\n  - 吃\n- 了\n\n> e\n> f",
        &["a b 熊 猫 竹 c|d 子 吃 了 e f"],
    );
}

#[test]
fn headings_lose_their_markup_and_ids() {
    assert_reads(
        "The *big*\nboat\n===\n## `GET` /a/{b} {#get}\nRow.\n\n    # code",
        &["The big boat > GET /a/{b} > Row. # code"],
    );
}

#[test]
fn front_matter_gives_only_its_title() {
    assert_reads(
        "---\ntags:\n  - a\ntitle: \"Oars: a guide\"\n---\n# Use\nRow.",
        &["Oars: a guide > Use > Row."],
    );
    assert_reads("+++\ntitle = 'Oars'\n+++\n# Oars\nRow.", &["Oars > Row."]);
    for (front_matter, title) in [
        ("---\ndate created: 2024-01-01\ntitle: Oars # draft\n---", "Oars"),
        ("---\nseo:\n  title: No\nalso: title\ntitle: >-\n  Long\n  oars\n...", "Long oars"),
        ("---\n作者: 李\nTitle: 'It''s'\n---", "It's"),
        ("+++\ntitle = \"Caf\\u00E9\"\n[[resources]]\ntitle = 'No'\n+++", "Café"),
    ] {
        assert_reads(&format!("{front_matter}\nRow."), &[&format!("{title} > Row.")]);
    }
    assert_eq!(source_of("a.md", "---\r\n作者: 李\r\ntitle: \"Oars\"\r\n---", "Oars"), (3, "Oars"));
    assert_reads(
        "---\nNot front matter, but prose.\n\n---\nkey: kept\n\n---",
        &["Not front matter, but prose. key: kept"],
    );
}

#[test]
fn a_hard_break_parts_chinese_and_a_superscript_parts_numbers() {
    assert_reads("张三  \n电话\\\n地\n址 10<sup>6</sup>", &["张三 电话 地址 10^6"]);
}

#[test]
fn blocks_of_html_are_read_as_html() {
    assert_reads(
        "<h1 align=center>Oars</h1>\n\n<!--\nno\n-->\n\n> <table\n> class=a><td>b &lt;\n> c<td>d</table>\n\n<nav>no\n\nYes.",
        &["Oars > b < c d Yes."],
    );
}

#[test]
fn text_keeps_the_sources_line_ends() {
    let passages = read("a.md", "> a\r\n> `b\r\n> c`\r\n\r\n```\r\nd\r\n  e\r\n```\r\n");
    assert_eq!(passages[0].text(), "a\r\nb\r\nc\n\nd\r\n  e");
}

#[test]
fn a_location_covers_the_markup_within_it_and_none_around_it() {
    let source = "# é\r\n\r\n> The **old** [ferry](a.md) of\r\n> R&amp;D \\*left\\* `at dawn`.";
    for (wanted, expected) in [
        ("old", (3, "old")),
        ("old ferry", (3, "old** [ferry")),
        ("of R", (3, "of\r\n> R")),
        ("R&D", (4, "R&amp;D")),
        ("&", (4, "&amp;")),
        ("*left*", (4, "*left\\*")),
        ("dawn", (4, "dawn")),
    ] {
        assert_eq!(source_of("a.md", source, wanted), expected);
    }
}
