//! Running `index` again.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use diptych_data::{Columns, Encoding, ReadOptions, TextFormat};
use diptych_proptests::copy_dir;
use diptych_search::{
    Error, Index, IndexOptions, IndexReport, Searcher, Staleness, build_with_vectors,
};

use crate::support::{Project, files_under, numbers, paragraphs, with_embedder};

const NO_PATHS: [&str; 0] = [];

fn counts(report: &IndexReport) -> [usize; 4] {
    [report.added, report.changed, report.removed, report.unchanged]
}

#[test]
fn only_what_was_added_changed_or_removed_is_taken_in() {
    let project = Project::new(&[("a.txt", "Ada rows."), ("b.txt", "Bo sings."), ("c.txt", "Cy.")]);
    // Until a file is two seconds old its times are not trusted, and it is hashed in any case.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    assert_eq!(counts(&project.build(&IndexOptions::new())), [3, 0, 0, 0]);
    // The same bytes again, and other bytes of the same length with the time set back.
    project.write("a.txt", "Ada rows.");
    let modified = project.docs().join("b.txt").metadata().unwrap().modified().unwrap();
    project.write("b.txt", "Bo swims.");
    let file = fs::File::options().write(true).open(project.docs().join("b.txt")).unwrap();
    file.set_modified(modified).unwrap();
    fs::remove_file(project.docs().join("c.txt")).unwrap();
    project.write("d.txt", "Di sings.");

    let report = IndexOptions::new().build(NO_PATHS, project.index()).unwrap();
    assert_eq!((counts(&report), report.files, report.passages), ([1, 1, 1, 1], 3, 3));
    assert_eq!(project.sources("sings cy"), ["d.txt"]);
    assert_eq!(project.sources("swims"), ["b.txt"]);
}

#[test]
fn any_history_of_updates_gives_the_hits_of_a_fresh_build() {
    let (project, mut below) = (Project::new(&[("kept.txt", &paragraphs(0, 60))]), numbers(1));
    for step in 0..24 {
        let name = format!("{}.txt", below(6));
        match below(4) {
            0 => drop(fs::remove_file(project.docs().join(name))),
            // Few seeds, so that files repeat each other's passages and scores tie.
            _ => project.write(&name, &paragraphs(below(3), 1 + below(25))),
        }
        project.build(&with_embedder());
        if step % 4 == 3 {
            let fresh = project.0.path().join(format!("fresh-{step}"));
            with_embedder().build([project.docs()], &fresh).unwrap();
            for query in ["violin storm", "ferry", "the garden of the captain"] {
                let hits = |dir| Searcher::open(dir).unwrap().search(query, 120).unwrap();
                assert_eq!(hits(project.index()), hits(fresh.clone()), "step {step}: {query}");
            }
        }
    }
    let entries = fs::read_dir(project.index()).unwrap().count();
    assert!(entries <= 14, "{:?}", files_under(&project.index()));
}

#[test]
fn a_passage_keeps_its_vector_when_its_file_is_edited_or_renamed() {
    let project = Project::new(&[("a.txt", &paragraphs(1, 5)), ("b.txt", &paragraphs(2, 4))]);
    assert_eq!(project.build(&with_embedder()).embedded, 9);
    project.write("a.txt", &(paragraphs(3, 1) + &paragraphs(1, 5).replace('\n', "\r\n")));
    fs::rename(project.docs().join("b.txt"), project.docs().join("c.txt")).unwrap();
    // The index remembers its embedder.
    let report = project.build(&IndexOptions::new());
    assert_eq!((counts(&report), report.passages, report.embedded), ([1, 1, 1, 0], 10, 1));
}

#[test]
fn a_run_that_breaks_off_leaves_the_old_index_and_keeps_its_vectors() {
    let project = Project::new(&[("a.txt", &paragraphs(1, 3))]);
    project.build(&with_embedder());
    let before = project.search("violin");
    project.write("b.txt", &paragraphs(2, 200));
    let broken = catch_unwind(AssertUnwindSafe(|| {
        with_embedder().build_with_progress([project.docs()], project.index(), |progress| {
            assert!(progress.passages < 150, "breaking off");
        })
    }));
    assert!(broken.is_err());
    assert_eq!(project.search("violin"), before);

    // The last of the 128 vectors in the journal is torn.
    let journal = project.index().join("embeddings.journal");
    let file = fs::File::options().write(true).open(&journal).unwrap();
    file.set_len(file.metadata().unwrap().len() - 5).unwrap();
    assert_eq!(project.build(&with_embedder()).embedded, 200 - 127);
    assert!(!journal.exists());
    let resumed = project.search("violin");
    project.build(&with_embedder().rebuild(true));
    assert_eq!(project.search("violin"), resumed);
}

#[test]
fn a_searcher_sees_an_update_when_it_is_refreshed() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    project.build(&IndexOptions::new());
    let searcher = Searcher::open(project.index()).unwrap();
    assert!(!searcher.refresh().unwrap());
    project.write("a.txt", "Ada swims.");
    project.build(&IndexOptions::new());
    assert_eq!(searcher.search("Ada", 1).unwrap()[0].text(), "Ada rows.");
    assert!(searcher.refresh().unwrap());
    assert_eq!(searcher.search("Ada", 1).unwrap()[0].text(), "Ada swims.");

    project.build(&with_embedder());
    assert!(searcher.refresh().unwrap_err().to_string().contains("embedder has changed"));
    assert_eq!(searcher.search("Ada", 1).unwrap()[0].vector_score(), None);
}

#[test]
fn an_index_opens_whole_at_any_moment_of_an_update() {
    let project = Project::new(&[("a.txt", &paragraphs(0, 7))]);
    project.build(&IndexOptions::new());
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(Searcher::open(project.index()).unwrap().passage_count(), 7);
            }
        });
        let update = |seed| {
            project.write("a.txt", &paragraphs(seed, 7));
            IndexOptions::new().build([project.docs()], project.index()).map(drop)
        };
        let updated = (1..20).try_for_each(update);
        is_done.store(true, Ordering::Relaxed);
        updated.unwrap();
    });
}

#[test]
fn a_second_writer_is_refused() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    let mut refusals = Vec::new();
    let second = |_| refusals.push(IndexOptions::new().build([project.docs()], project.index()));
    IndexOptions::new().build_with_progress([project.docs()], project.index(), second).unwrap();
    assert!(matches!(refusals[0], Err(Error::InUse { .. })));
}

#[test]
fn settings_are_remembered_and_a_new_one_reads_every_file_again() {
    let project = Project::new(&[("a.txt", &paragraphs(0, 2)), (".b.txt", "Bo hides.")]);
    let first = project.build(&IndexOptions::new().hidden(true).passage_words(15));
    let again = project.build(&IndexOptions::new());
    assert_eq!((counts(&again), again.passages), ([0, 0, 0, 2], first.passages));
    let wider = project.build(&IndexOptions::new().passage_words(200));
    assert!(counts(&wider) == [0, 2, 0, 0] && wider.passages < first.passages);
    let rebuild = IndexOptions::new().rebuild(true);
    assert_eq!(counts(&rebuild.build(NO_PATHS, project.index()).unwrap()), [2, 0, 0, 0]);
    assert_eq!(project.build(&rebuild).files, 1);
}

#[test]
fn one_setting_for_records_leaves_the_others_as_they_were() {
    let project = Project::new(&[("a.jsonl", "{\"key\": \"k\", \"note\": \"Ada rows.\"}\n{}\n")]);
    project.build(&IndexOptions::new().columns(Columns::new().text("note")).skip_invalid(true));
    let reading = ReadOptions::new().encoding(Encoding::UTF_8);
    let report =
        project.build(&IndexOptions::new().columns(Columns::new().id("key")).reading(reading));
    assert_eq!((report.skipped_records, project.search("rows")[0].id()), (1, Some("k")));
    let strict = IndexOptions::new().skip_invalid(false).build(NO_PATHS, project.index());
    assert!(strict.unwrap_err().reason().contains("line 2"));
}

#[test]
fn a_broken_file_or_a_forgotten_path_costs_no_embedding_once_it_is_put_right() {
    let records =
        |count| String::from_iter((0..count).map(|n| format!("{{\"text\": \"Boat {n}.\"}}\n")));
    let project = Project::new(&[("a.jsonl", &records(5)), ("b.txt", "Bo rows.")]);
    project.build(&with_embedder());
    project.write("a.jsonl", &(records(1) + "{\"text\": \"New.\"}\n{\"te\n" + &records(5)));
    let broken = project.build(&IndexOptions::new());
    assert_eq!((broken.removed, broken.embedded), (1, 1));
    // Each run tries the file again, and this one gets no further than its first line.
    project.write("a.jsonl", "{\"te\n");
    assert_eq!(project.build(&IndexOptions::new()).embedded, 0);
    project.write("a.jsonl", &("{\"text\": \"New.\"}\n".to_owned() + &records(5)));
    assert_eq!(project.build(&IndexOptions::new()).embedded, 0);

    let forgotten = IndexOptions::new().build([project.docs().join("b.txt")], project.index());
    assert_eq!(forgotten.unwrap().passages, 1);
    // A run with nothing to do keeps the journal.
    IndexOptions::new().build(NO_PATHS, project.index()).unwrap();
    let whole = project.build(&IndexOptions::new());
    assert_eq!((whole.passages, whole.embedded), (7, 0));
    assert!(!project.index().join("embeddings.journal").exists());
}

#[cfg(unix)]
#[test]
fn files_behind_a_link_that_breaks_for_a_while_keep_their_vectors() {
    let (project, disk) =
        (Project::new(&[("a.txt", "Rows.")]), Project::new(&[("b.txt", &paragraphs(0, 3))]));
    std::os::unix::fs::symlink(disk.docs(), project.docs().join("share")).unwrap();
    assert_eq!(project.build(&with_embedder()).embedded, 4);
    let away = disk.0.path().join("away");
    fs::rename(disk.docs(), &away).unwrap();
    assert_eq!(project.build(&IndexOptions::new()).passages, 1);
    fs::rename(away, disk.docs()).unwrap();
    let back = project.build(&IndexOptions::new());
    assert_eq!((back.passages, back.embedded), (4, 0));
}

#[test]
fn a_file_of_another_type_is_read_if_it_is_named_beside_its_folder() {
    let project = Project::new(&[("a.txt", "Ada rows."), ("b.log", "Bo sings.")]);
    let (folder, file) = (project.docs(), project.docs().join("b.log"));
    for paths in [[&folder, &file], [&file, &folder]] {
        let report = IndexOptions::new().build(paths, project.index()).unwrap();
        assert_eq!((report.files, report.unreadable_files()), (2, &[][..]));
    }
    fs::remove_file(file).unwrap();
    let message = IndexOptions::new().build(NO_PATHS, project.index()).unwrap_err().to_string();
    assert!(message.contains("b.log, which is gone") && message.contains("give all the paths"));
}

#[test]
fn a_file_may_span_segments() {
    let record = |n| format!("{{\"text\": \"n{n}\"}}\n");
    let project = Project::new(&[("a.jsonl", &String::from_iter((0..65_540).map(record)))]);
    let made_up =
        |text: &str| Vec::from_iter([1009, 1013, 1019].map(|it| numbers(text)(it) as f32 - 500.0));
    let paths = [project.docs()];
    build_with_vectors(&IndexOptions::new(), &paths, &project.index(), (3, &made_up)).unwrap();
    assert!(project.index().join("segment-1/vectors.usearch").exists());
    let snapshot = Index::open(project.index()).unwrap().snapshot();
    for n in [0, 65_535, 65_536, 65_539] {
        let query = format!("n{n}");
        let hit = &snapshot.retrieve(&query, Some(&made_up(&query)), 1).unwrap()[0];
        assert!(hit.line() == n + 1 && hit.vector_score().unwrap() > 0.999, "{n}");
    }
    assert!(project.index().join("segment-2").exists());
}

#[test]
fn an_index_that_leaves_its_documents_still_finds_them() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    IndexOptions::new().build([project.docs()], project.docs().join("index")).unwrap();
    fs::rename(project.docs().join("index"), project.index()).unwrap();
    assert_eq!(project.search("rows")[0].staleness(), None);
    assert_eq!(
        counts(&IndexOptions::new().build(NO_PATHS, project.index()).unwrap()),
        [0, 0, 0, 1]
    );
}

#[cfg(unix)]
#[test]
fn a_path_that_is_a_link_is_followed_anew_in_each_run() {
    let (first, second) =
        (Project::new(&[("a.txt", "Rows.")]), Project::new(&[("a.txt", "Sings")]));
    let link = first.0.path().join("current");
    std::os::unix::fs::symlink(first.docs(), &link).unwrap();
    IndexOptions::new().build([&link], first.index()).unwrap();
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(second.docs(), &link).unwrap();
    assert_eq!(first.search("rows")[0].staleness(), Some(Staleness::Changed));
    assert_eq!(IndexOptions::new().build(NO_PATHS, first.index()).unwrap().changed, 1);
}

#[test]
fn a_file_that_fails_midway_is_left_out_whole() {
    let records = "{\"text\": \"Ada rows.\"}\n{\"text\": \"Bo rows.\"}\n{\"text\": \n";
    let project = Project::new(&[("a.jsonl", records), ("b.txt", "Cy rows.")]);
    let report = project.build(&IndexOptions::new());
    assert!(report.unreadable_files()[0].reason.contains("line 3"), "{report:?}");
    assert_eq!((report.passages, project.sources("rows")), (1, vec!["b.txt".into()]));
}

#[test]
fn a_source_that_changed_or_went_is_reported_and_a_moved_one_is_not() {
    let project = Project::new(&[("a.txt", "Rows."), ("b.txt", "Rows."), ("c.txt", "Rows.")]);
    project.build(&IndexOptions::new());
    let (together, alone) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    copy_dir(project.0.path(), together.path());
    copy_dir(&project.index(), &alone.path().join("index"));
    project.write("a.txt", "Sings");
    fs::remove_file(project.docs().join("b.txt")).unwrap();

    let staleness = |dir: &std::path::Path| {
        let hits = Searcher::open(dir.join("index")).unwrap().search("rows", 3).unwrap();
        Vec::from_iter(hits.iter().map(|hit| hit.staleness()))
    };
    let expected = [Some(Staleness::Changed), Some(Staleness::Missing), None];
    assert_eq!(staleness(project.0.path()), expected);
    assert_eq!(staleness(alone.path()), expected);
    assert_eq!(staleness(together.path()), [None; 3]);
}

#[test]
fn an_index_inside_its_documents_is_not_indexed_and_a_file_is_indexed_once() {
    let project = Project::new(&[("a.txt", "Ada rows.")]);
    let paths = [project.docs(), project.docs().join("a.txt"), project.docs().join("../docs")];
    for _ in 0..2 {
        let report = IndexOptions::new().build(&paths, project.docs().join("index")).unwrap();
        assert_eq!((report.files, report.unreadable_files()), (1, &[][..]));
    }
}

#[test]
fn a_chosen_format_makes_records_of_a_text_file() {
    let project = Project::new(&[("a.txt", "{\"id\": 7, \"text\": \"Ada rows.\"}\n")]);
    project.build(&IndexOptions::new().columns(Columns::new().format(TextFormat::Json)));
    assert_eq!(project.search("rows")[0].id(), Some("7"));
}
