//! Indexing that is killed or interrupted.
#![cfg(unix)]

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::Instant;

use crate::background::Background;
use crate::sandbox::Sandbox;

const INDEX: &str = "index notes --embedder model --out";
const WORDS: [&str; 11] =
    ["ferry", "snow", "dawn", "town", "bridge", "city", "old", "cold", "left", "fell", "early"];

/// Writes files of 20 passages each. No two passages are equal, whatever their `edition`.
fn write_notes(sandbox: &Sandbox, files: Range<usize>, edition: usize) {
    fs::create_dir_all(sandbox.path("notes")).unwrap();
    for file in files {
        let sections = (0..20).map(|section| {
            let number = (edition * 100 + file) * 20 + section;
            let words = [1, 11, 121, 1331].map(|unit| WORDS[number / unit % WORDS.len()]);
            format!("# Part {number}\n\nThe {}.\n\n", words.join(" "))
        });
        sandbox.write(&format!("notes/{file}.md"), String::from_iter(sections));
    }
}

/// What a search of `index` prints, or `None` if there is no index.
fn results(sandbox: &Sandbox, index: &str) -> Option<String> {
    sandbox.write("queries.txt", "The ferry left at dawn.\nold cold bridge\nPart 2007\n");
    let run = sandbox.run("search --input queries.txt --top-k 20 --index", &[index]);
    match run.code {
        Some(0) => Some(run.stdout),
        _ => {
            run.fails(1, &["there is no index"]);
            None
        }
    }
}

/// Brings `index` up to date, and gives the number of passages that this embedded.
fn finish(sandbox: &Sandbox, index: &str) -> u64 {
    sandbox.run(INDEX, &[index]).json()[0]["embedded"].as_u64().unwrap()
}

#[test]
fn indexing_that_is_killed_at_random_moments_ends_as_an_unbroken_build() {
    let sandbox = Sandbox::new();
    // A first build, and then an update that changes, adds and removes files.
    for (edition, files) in [0..16, 8..24].into_iter().enumerate() {
        write_notes(&sandbox, files, edition);
        fs::remove_file(sandbox.path(&format!("notes/{edition}.md"))).unwrap();
        let (unbroken, start) = (format!("unbroken-{edition}"), Instant::now());
        finish(&sandbox, &unbroken);
        let whole_time = start.elapsed();
        let (old, new) = (results(&sandbox, "killed"), results(&sandbox, &unbroken));
        assert!(new.is_some() && old != new && old.is_some() == (edition > 0));

        let percents = [(); 4].map(|()| RandomState::new().hash_one(()) as u32 % 70);
        for percent in percents {
            let job = Background::start(&mut sandbox.command(INDEX, &["killed"]));
            std::thread::sleep(whole_time * percent / 100);
            drop(job);
            let found = results(&sandbox, "killed");
            assert!(found == old || found == new, "after kills at {percents:?}% of the time");
        }
        finish(&sandbox, "killed");
        assert_eq!(results(&sandbox, "killed"), new, "after kills at {percents:?}% of the time");
    }
}

#[test]
fn a_kill_or_an_interrupt_keeps_the_old_index_and_the_embedding_work() {
    let sandbox = Sandbox::new();
    for (edition, signal) in ["KILL", "INT", "KILL"].into_iter().enumerate() {
        write_notes(&sandbox, 0..40, edition);
        let old = results(&sandbox, "index");
        let mut job = Background::start(&mut sandbox.command(INDEX, &["index"]));
        let journal = sandbox.path("index/embeddings.journal");
        job.wait_until(|| journal.metadata().is_ok_and(|journal| journal.len() > 0));
        job.signal(signal);
        // On a busy machine the job may end before the signal comes.
        job.finish();
        let found = results(&sandbox, "index");
        let embedded = finish(&sandbox, "index");
        assert!(embedded < 40 * 20, "{signal} in edition {edition}");
        assert!(found == old || embedded == 0, "{signal} in edition {edition}");
    }
}
