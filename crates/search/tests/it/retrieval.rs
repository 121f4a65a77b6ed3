//! Lexical search.

use diptych_search::{Error, IndexOptions, MAX_QUERY_BYTES, MAX_TOP_K, Searcher};
use tantivy::collector::TopDocs;
use tantivy::query::QueryParser;
use tantivy::schema::{Schema, TEXT};

use crate::support::{Project, paragraphs};

#[test]
fn scores_are_those_of_tantivys_own_search() {
    // These passages have under 40 terms, so tantivy does not round their lengths.
    let text = paragraphs(0, 300);
    let project = Project::new(&[("a.txt", &text)]);
    assert_eq!(project.build(&IndexOptions::new()).passages, 300);

    let mut schema = Schema::builder();
    let field = schema.add_text_field("text", TEXT);
    let index = tantivy::Index::create_in_ram(schema.build());
    let mut writer = index.writer_with_num_threads(1, 16 << 20).unwrap();
    for paragraph in text.split_terminator("\n\n") {
        writer.add_document(tantivy::doc!(field => paragraph)).unwrap();
    }
    writer.commit().unwrap();
    for query in ["violin", "storm garden ferry"] {
        let parsed = QueryParser::for_index(&index, vec![field]).parse_query(query).unwrap();
        let top = TopDocs::with_limit(10).order_by_score();
        let expected = index.reader().unwrap().searcher().search(&parsed, &top).unwrap();
        let hits = project.search(query);
        assert_eq!(hits.len(), expected.len());
        for (hit, (score, address)) in hits.iter().zip(expected) {
            assert!((hit.lexical_score() - f64::from(score)).abs() < 1e-5, "{query}");
            assert_eq!(hit.line(), 2 * address.doc_id as usize + 1, "{query}");
        }
    }
}

#[test]
fn stems_accents_headings_and_chinese_words_match() {
    let project = Project::new(&[
        ("cafe.md", "# Opening hours\n\nThe caf\u{e9}s were closing early."),
        ("cat.txt", "我的猫住在四川。"),
        ("panda.txt", "熊猫喜欢吃竹子。"),
    ]);
    project.build(&IndexOptions::new());
    for query in ["CAFE\u{301}", "closed", "hour"] {
        assert_eq!(project.sources(query), ["cafe.md"], "{query}");
    }
    assert_eq!(project.sources("熊猫吃什么？"), ["panda.txt", "cat.txt"]);
    assert_eq!(project.sources("川"), ["cat.txt"]);
}

#[test]
fn a_query_is_text_within_its_limits() {
    let project = Project::new(&[("a.txt", "Ada rows."), ("b.txt", "Bo sings.")]);
    project.build(&IndexOptions::new());
    for query in ["ada -bo", "+ada AND bo", "\"ada bo", "terms:ada^9 (bo~2", "[ada TO bo}"] {
        assert_eq!(project.sources(query), ["a.txt", "b.txt"], "{query}");
    }
    assert!(project.search("*").is_empty() && project.search("ad*").is_empty());

    let searcher = Searcher::open(project.index()).unwrap();
    assert!(matches!(searcher.search(" \n", 1), Err(Error::EmptyQuery)));
    let long = "a".repeat(MAX_QUERY_BYTES + 1);
    assert!(matches!(searcher.search(&long, 1), Err(Error::QueryTooLong { .. })));
    for top_k in [0, MAX_TOP_K + 1] {
        assert!(matches!(searcher.search("ada", top_k), Err(Error::InvalidSetting { .. })));
    }
}

#[test]
fn passages_that_tie_come_in_the_order_of_their_sources() {
    let repeated = paragraphs(0, 1).repeat(250);
    let project = Project::new(&[("b.txt", &repeated)]);
    project.build(&IndexOptions::new());
    project.write("a.txt", &paragraphs(0, 1).repeat(3));
    project.build(&IndexOptions::new());
    let lines = Vec::from_iter(project.search("ferry").iter().map(|hit| hit.line()));
    assert_eq!(lines, [1, 3, 5, 1, 3, 5, 7, 9, 11, 13]);
}
