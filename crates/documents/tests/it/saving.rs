//! The JSON of a passage, which indexes hold.

use diptych_documents::Passage;

use crate::read;

/// Indexes with these forms exist, so each must keep its meaning.
#[test]
fn saved_passages_keep_their_form() {
    for (name, source, saved) in [
        ("a.txt", "\né", r#"{"text":"é","map":[[0,1,1,1]]}"#),
        (
            "a.html",
            "<h1>é</h1>\n<b>R</b>&amp;D",
            r#"{"text":"R&D","headings":["é"],"map":[[0,15,14,1],[1,5,5,0,[5,5]],[1,5,5,0]]}"#,
        ),
        (
            "a.csv",
            "id,title,text,n\n7,T,a,1",
            r#"{"text":"a","headings":["T"],"map":[[0,0,0,0]],"record":{"index":0,"line":2,"id":"7","title":"T","fields":{"n":"1"}}}"#,
        ),
    ] {
        let passage = read(name, source).remove(0);
        assert_eq!(serde_json::to_string(&passage).unwrap(), saved);
        assert_eq!(serde_json::from_str::<Passage>(saved).unwrap(), passage);
    }
}

#[test]
fn a_damaged_map_or_a_wrong_range_still_gives_a_range() {
    let most = usize::MAX;
    for map in [
        "[]".into(),
        "[[0,9,9,0],[1,0,0,0]]".into(),
        format!("[[0,{most},0,{most}],[2,1,1,1,[{most},1]],[{most},0,0,0]]"),
    ] {
        let passage: Passage =
            serde_json::from_str(&format!(r#"{{"text":"é a","map":{map}}}"#)).unwrap();
        for (start, end) in [(0, 4), (1, 1), (1, 3), (3, 0), (4, 4), (most, most)] {
            let location = passage.locate(passage.plain().to_text(start..end));
            assert!(location.bytes.start <= location.bytes.end && location.line > 0);
        }
    }
}
