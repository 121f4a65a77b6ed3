//! Embedders, rerankers and approximate search.

use std::fs;

use diptych_encoder::{Embedder, EncoderOptions, Precision};
use diptych_proptests::{copy_dir, family_dir};
use diptych_search::{Error, Index, IndexOptions, SearchOptions, build_with_vectors};
use serde_json::Value;

use crate::support::{Project, files_under, numbers, paragraphs, tiny_model, with_embedder};

#[test]
fn a_vector_score_is_the_cosine_of_the_prompted_embeddings() {
    let project = Project::new(&[("a.md", &format!("# Trips\n\n{}", paragraphs(0, 4)))]);
    project.build(&with_embedder().query_prompt("find: ").document_prompt("snow: "));
    // The query shares no term with any passage.
    let hits = project.search("boats");
    assert_eq!(hits.len(), 4);
    for hit in hits {
        let texts = ["find: boats".into(), format!("snow: Trips\n{}", hit.text())];
        let vectors = Embedder::load(tiny_model()).unwrap().embed(&texts).unwrap();
        let products = vectors.dot(&vectors.t());
        let cosine = products[(0, 1)] / (products[(0, 0)] * products[(1, 1)]).sqrt();
        assert!((hit.vector_score().unwrap() - f64::from(cosine)).abs() < 5e-4);
    }
    let lexical = SearchOptions::new().lexical_only(true).open(project.index()).unwrap();
    assert!(lexical.search("boats", 10).unwrap().is_empty());
}

#[test]
fn another_embedder_is_refused_and_a_moved_one_is_taken() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    let (first, moved) = (project.0.path().join("first"), project.0.path().join("moved"));
    copy_dir(&tiny_model(), &first);
    project.build(&IndexOptions::new().embedder(&first));
    let before = project.search("boats");
    fs::rename(first, &moved).unwrap();
    let searcher = SearchOptions::new().embedder(&moved).open(project.index()).unwrap();
    assert_eq!(searcher.search("boats", 10).unwrap(), before);
    assert_eq!(project.build(&IndexOptions::new().embedder(&moved)).embedded, 0);
    assert_eq!(project.search("boats"), before);

    let other = family_dir("electra");
    let opened = SearchOptions::new().embedder(&other).open(project.index());
    assert!(matches!(opened, Err(Error::WrongEmbedder { .. })));
    for options in [IndexOptions::new().embedder(&other), IndexOptions::new().document_prompt("a ")]
    {
        let built = options.build([project.docs()], project.index());
        assert!(matches!(built, Err(Error::WrongEmbedder { .. })));
    }
    assert_eq!(project.build(&IndexOptions::new().embedder(&other).rebuild(true)).embedded, 1);
}

#[test]
fn a_large_segment_is_searched_through_a_graph_that_skips_dead_rows() {
    // Wide vectors make a segment large with few passages. They vary in only a few directions, as real ones do.
    const DIMENSIONS: usize = 8192;
    let made_up = |text: &str| {
        let mut below = numbers(text);
        Vec::from_iter((0..16).map(|_| below(201) as f32 - 100.0)).repeat(DIMENSIONS / 16)
    };
    let project = Project::new(&[("a.txt", &paragraphs(1, 700)), ("b.txt", &paragraphs(2, 340))]);
    let build = || {
        let (options, paths) = (IndexOptions::new(), [project.docs()]);
        build_with_vectors(&options, &paths, &project.index(), (DIMENSIONS, &made_up)).unwrap();
        let files = files_under(&project.index());
        assert!(files.iter().any(|file| file.ends_with("vectors.usearch")));
        Index::open(project.index()).unwrap().snapshot()
    };
    let first = build();
    fs::remove_file(project.docs().join("b.txt")).unwrap();
    let second = build();
    for query in paragraphs(2, 3).split_terminator("\n\n").map(made_up) {
        for (snapshot, has_it) in [(&first, true), (&second, false)] {
            let nearest = snapshot.nearest(&query, 10, false).unwrap();
            assert_eq!(nearest, snapshot.nearest(&query, 10, true).unwrap());
            assert_eq!(nearest[0] > 0.999, has_it);
        }
    }
}

#[test]
fn an_embedder_is_known_in_other_files_whatever_the_precision() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    let int8 = EncoderOptions::new().precision(Precision::Int8);
    project.build(&IndexOptions::new().embedder(family_dir("bert")).encoder(int8.clone()));
    // The same weights, with a manifest that differs.
    let copy = project.0.path().join("copy");
    copy_dir(&family_dir("bert"), &copy);
    let mut config: Value =
        serde_json::from_slice(&fs::read(copy.join("config.json")).unwrap()).unwrap();
    config["hidden_dropout_prob"] = 0.37.into();
    fs::write(copy.join("config.json"), config.to_string()).unwrap();
    let searcher = SearchOptions::new().embedder(&copy).open(project.index()).unwrap();
    assert_eq!(searcher.search("boats", 10).unwrap(), project.search("boats"));
    let bf16 = int8.precision(Precision::Bf16);
    let searcher = SearchOptions::new().embedder(&copy).encoder(bf16).open(project.index());
    assert_eq!(searcher.unwrap().search("boats", 10).unwrap().len(), 1);
}
