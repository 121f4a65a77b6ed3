//! The three kinds of negative, and their shares.

use diptych_corpus::CorpusOptions;
use diptych_data::{QaExample, QaRecords};

use crate::support::{Built, record};

/// Towns in groups of five that share a river. Only one context in `one_in` has a second sentence.
fn towns(count: usize, one_in: usize) -> Vec<QaExample> {
    let town = |n: usize| {
        let more = if n.is_multiple_of(one_in) { " It snows there." } else { "" };
        let context = format!("Town{n} on the river{} was built by builder{n}x.{more}", n / 5);
        record(
            &n.to_string(),
            &format!("Who built Town{n} on river{}?", n / 5),
            &context,
            &format!("builder{n}x"),
        )
        .with_title(format!("Title{n}"))
    };
    (0..count).map(town).collect()
}

#[test]
fn the_shares_are_kept_when_most_questions_cannot_have_one_kind() {
    let built = Built::of(&CorpusOptions::new(), towns(200, 4));
    assert_eq!(built.negatives(), [100, 40, 60]);
    assert!(built.report.negatives_not_possible.deleted > 100);
    for n in 0..200 {
        let own = built
            .dataset
            .examples()
            .iter()
            .filter(|example| example.id().starts_with(&format!("{n}-")));
        assert_eq!(own.count(), 1, "question {n}");
    }
    for example in built.dataset.examples().iter().filter(|example| example.is_unanswerable()) {
        let number = example.title().unwrap().strip_prefix("Title").unwrap();
        let is_deleted = example.id().ends_with("deleted");
        assert!(
            example.context().starts_with(&if is_deleted {
                "It snows".into()
            } else {
                format!("Town{number} ")
            }),
            "{example:?}"
        );
    }
    assert_eq!(
        Built::of(&CorpusOptions::new().negatives(3.0), towns(200, 1)).negatives(),
        [300, 120, 180]
    );
    assert_eq!(
        Built::of(&CorpusOptions::new().negatives(0.5), towns(200, 1)).negatives(),
        [50, 20, 30]
    );
}

#[test]
fn a_kind_that_no_question_can_have_is_made_up_by_the_others() {
    let built = Built::of(&CorpusOptions::new(), towns(161, 1000)[1..].to_vec());
    assert_eq!(
        (built.negatives(), built.report.negatives_not_possible.deleted),
        ([100, 0, 60], 160)
    );
    let lone = Built::of(&CorpusOptions::new().negatives(10.0), towns(1, 1));
    assert_eq!(lone.negatives(), [0, 1, 0]);
}

#[test]
fn the_best_match_serves_only_for_an_entity() {
    let only_the_best =
        CorpusOptions::new().random_share(0.0).deleted_share(0.0).retrieved_candidates(1);
    for is_entity in [false, true] {
        let mut records = towns(40, 1);
        records.push(
            record("asked", "Who built Town7?", "Nobody but Ann.", "Ann").with_entity(is_entity),
        );
        let built = Built::of(&only_the_best, records);
        assert_eq!(built.negatives(), [0, 0, usize::from(is_entity)]);
        assert!(!is_entity || built.example("asked-retrieved").context().starts_with("Town7 "));
    }
}

#[test]
fn a_question_is_never_paired_with_a_context_that_answers_it_in_other_words() {
    let records = vec![
        record("a", "Who?", "It was Ann.", "Ann"),
        record("b", "Who?", "It was the queen.", "the queen"),
    ];
    assert_eq!(Built::of(&CorpusOptions::new(), records).negatives(), [0; 3]);
}

#[test]
fn no_negative_holds_any_records_answer_in_any_spelling() {
    let both = "Ann founded Acme. Bob founded Acme with her. It rains.";
    let records = vec![
        record("ann", "Who founded Acme?", both, "Ann"),
        record("bob", "Who founded Acme?", both, "Bob"),
        record("city", "Where?", "In New York. It was 1968.", "New York."),
        record("spelled", "When?", "ＮＥＷ\u{a0}YORK, by bob, in May", "May"),
        record("dropped", "Where?", both, "at Acme's seat"),
    ];
    let built = Built::of(&CorpusOptions::new().negatives(10.0), records);
    let contexts = |question| {
        let negatives = built
            .dataset
            .examples()
            .iter()
            .filter(|example| example.is_unanswerable() && example.question() == question);
        std::collections::BTreeSet::from_iter(negatives.map(QaExample::context))
    };
    assert_eq!(contexts("Who founded Acme?"), ["In New York. It was 1968.", "It rains."].into());
    assert_eq!(contexts("Where?"), ["It was 1968."].into());
}

#[test]
fn a_few_questions_fill_a_quota_that_the_rest_cannot() {
    // Only the towns' questions share a word with any context.
    let mut records = towns(20, 1);
    records.extend((0..180).map(|n| {
        record(
            &format!("q{n}"),
            &format!("Query{n}?"),
            &format!("See item{n}x. Go."),
            &format!("item{n}x"),
        )
    }));
    assert_eq!(Built::of(&CorpusOptions::new(), records).negatives(), [100, 40, 60]);
}

#[test]
fn the_seed_decides_the_bytes_and_the_threads_do_not() {
    let sources = [QaRecords::new("towns", towns(3000, 2))];
    let [first, on_more_threads, with_other_seed] =
        [(1, 1), (1, 5), (2, 1)].map(|(seed, threads)| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let mut bytes = Vec::new();
            pool.install(|| CorpusOptions::new().seed(seed).build(&sources, &[]))
                .unwrap()
                .write(&mut bytes)
                .unwrap();
            bytes
        });
    assert!(first == on_more_threads && first != with_other_seed);
}
