//! The text of web pages, and the way back to their source.

use crate::{outline, read, source_of};

#[track_caller]
fn assert_reads(source: &str, expected: &[&str]) {
    for line_end in ["\n", "\r\n", "\r"] {
        assert_eq!(
            outline(&read("a.html", source.replace('\n', line_end))),
            expected,
            "{line_end:?}"
        );
    }
}

#[test]
fn a_page_is_its_title_headings_and_visible_text() {
    assert_reads(
        "<!DOCTYPE html>\n<html><head><TITLE>Boats &amp;\noars</TITLE><meta charset=utf-8><style>p{}</style>\n\
         <script>if (a<b) '<p>no</p>'</script><body hidden><nav><ul><li>no</ul></nav><div role=navigation>no</div>\n\
         <svg><title>no</title><path/></svg><template><h1>no</h1></template><!-- <p>no -->\n\
         <header><h1><div>Use</div><a href=#use>¶</a></h1></header><p hidden>no<p>Row <i>h</i>ard.\n\
         <h2>Care<br>at sea</h2><p hidden=until-found><ruby>熊<rt>xióng</ruby>猫<img alt=no>",
        &["Boats & oars > Use > Row hard.", "Boats & oars > Use > Care at sea > 熊猫"],
    );
}

#[test]
fn cells_items_and_lines_do_not_run_together() {
    assert_reads(
        "<table><tr><th>a<th>b<tr><td>熊<td>猫</table><ul><li>竹<li>子</ul>c<br>d<div>e</div>f",
        &["a b 熊 猫 竹 子 c d e f"],
    );
    assert_eq!(read("a.html", "<pre>a\r\n  <b>b</b><br>  c</pre>")[0].text(), "a\r\n  b\nc");
}

#[test]
fn a_line_break_parts_chinese_and_a_superscript_parts_numbers() {
    assert_reads("联系人：张三<br>电话", &["联系人：张三 电话"]);
    assert_reads(
        "10<sup>6</sup> 10<sup>&minus;3</sup> 1990<sup><a>3</a></sup> 101<sub>2</sub> 19<sup>th</sup> H<sub>2</sub>O",
        &["10^6 10^−3 1990^3 101_2 19th H2O"],
    );
    assert_eq!(source_of("a.html", "10<sup>6</sup> t", "10^6"), (1, "10<sup>6"));
}

#[test]
fn entities_are_decoded_as_browsers_do() {
    assert_reads(
        "&lt;a&gt; &eacute;&#233;&#xE9 &copy2024 &notin; &notit; &fjlig; &#x1F600; &#150; &#0; AT&T &nosuch; & &#; a&nbsp;b &amp;lt;",
        &["<a> ééé ©2024 ∉ ¬it; fj 😀 – \u{FFFD} AT&T &nosuch; & &#; a b &lt;"],
    );
}

#[test]
fn tag_soup_loses_no_text() {
    assert_reads(
        "</div>a < b <<i>c</b></i> <h1>d<p>e</h2><div><nav>no</div>f<nav>no<main>g <a href='",
        &["a < b <c", "d > e f g"],
    );
    assert_reads(
        "<script src='a.js'/><title/><iframe src='b'/><p>Row.</p><noframes><nav></noframes>On.",
        &["Row. On."],
    );
}

#[test]
fn nesting_may_have_any_depth() {
    let source = format!("{}Row.{}", "<div><b>".repeat(30_000), "</i>".repeat(30_000));
    assert_eq!(outline(&read("a.html", source)), ["Row."]);
}

#[test]
fn a_location_covers_the_markup_within_it_and_none_around_it() {
    let source = "<h1>é</h1>\r\n<p>The <b>old</b> <a\r\nhref=a>ferry</a> of\r\n  R&amp;D<!-- \r -->&eacute;<td>left</td><td>at";
    for (wanted, expected) in [
        ("old", (2, "old")),
        ("old ferry", (2, "old</b> <a\r\nhref=a>ferry")),
        ("of R", (3, "of\r\n  R")),
        ("R&D", (4, "R&amp;D")),
        ("é", (5, "&eacute;")),
        ("left at", (5, "left</td><td>at")),
    ] {
        assert_eq!(source_of("a.html", source, wanted), expected);
    }
}
