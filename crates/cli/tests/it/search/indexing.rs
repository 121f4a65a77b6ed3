//! What `index` takes in, what it remembers, and what it refuses.

use std::fs;

use serde_json::{Value, json};

use super::support::{index, indexed, search, sources, with_notes};

fn changes(counts: &Value) -> [u64; 4] {
    ["added", "changed", "removed", "unchanged"].map(|name| counts[name].as_u64().unwrap())
}

#[test]
fn a_second_run_takes_in_only_what_changed() {
    let sandbox = with_notes();
    let first = index(&sandbox, "notes --embedder model");
    assert_eq!(changes(&first), [5, 0, 0, 0]);
    assert_eq!((&first["files"], &first["embedded"]), (&json!(5), &first["passages"]));

    sandbox.write("notes/new.txt", "A walrus sang.");
    sandbox.write("notes/plain.txt", "A walrus slept.");
    fs::remove_file(sandbox.path("notes/page.html")).unwrap();
    // The index remembers its paths and its embedder.
    let second = index(&sandbox, "");
    assert_eq!((changes(&second), &second["embedded"]), ([1, 1, 1, 3], &json!(2)));
    let found = search(&sandbox, "--lexical-only", "walrus oslo dawn");
    assert_eq!(sources(&found), ["notes/new.txt", "notes/plain.txt"]);
    assert_eq!(changes(&index(&sandbox, "notes")), [0, 0, 0, 5]);
}

#[test]
fn flags_choose_the_files_and_are_remembered() {
    let sandbox = with_notes();
    sandbox.write("notes/.ignore", "*.txt\n");
    sandbox.write("notes/.draft.md", "The ferry is late.");
    for (flags, files) in [
        ("notes", 3),
        ("--no-ignore", 5),
        ("", 5),
        ("--glob !*.html --glob !.ignore", 4),
        ("--hidden", 5),
        ("--hidden=false", 4),
        ("--rebuild", 4),
        ("--glob=", 5),
        ("notes --rebuild", 3),
    ] {
        assert_eq!(index(&sandbox, flags)["files"], files, "{flags}");
    }
    let [usual, short] = ["", "--passage-words 4"].map(|flags| index(&sandbox, flags));
    assert!(short["passages"].as_u64() > usual["passages"].as_u64(), "{usual} {short}");
}

#[test]
fn an_ignore_file_that_is_not_utf8_is_reported() {
    let utf16 = Vec::from_iter("\u{FEFF}plain.txt\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for name in ["notes/.diptychignore", ".ignore"] {
        let sandbox = with_notes();
        sandbox.write(name, &utf16);
        let warns = |flags| {
            let run = sandbox.run("index notes --out index", flags).succeeds();
            run.stderr.contains(&format!("{name} is not applied in full"))
        };
        assert!(warns(&[]) && !warns(&["--no-ignore"]), "{name}");
    }
}

#[test]
fn an_index_that_moved_says_so_if_it_passes_over_the_folder_beside_it() {
    let sandbox = indexed("");
    fs::create_dir_all(sandbox.path("copy/notes")).unwrap();
    fs::rename(sandbox.path("index"), sandbox.path("copy/index")).unwrap();
    let run = sandbox.run("index --out copy/index", &[]).succeeds();
    assert!(run.stderr.contains("copy/notes lacks too many of its files"), "{run:?}");
}

#[test]
fn records_keep_their_ids_titles_and_fields() {
    let sandbox = with_notes();
    let rows = b"key;name;body;shelf\nk7;Ferry;The caf\xe9 opens at dawn.;B2\nbroken\nk8;Snow;It fell.;C1\n";
    sandbox.write("faq.csv", rows);
    let flags = "--text-column body --title-column name --id-column key --encoding windows-1252";
    let counts = index(&sandbox, &format!("faq.csv {flags} --skip-invalid"));
    assert_eq!((&counts["passages"], &counts["skipped_records"]), (&json!(2), &json!(1)));
    let hit = &search(&sandbox, "", "café")[0];
    let found = ["source", "line", "id", "title", "text"].map(|name| &hit[name]);
    assert_eq!(json!(found), json!(["faq.csv", 2, "k7", "Ferry", "The café opens at dawn."]));
    assert_eq!(hit["fields"], json!({"shelf": "B2"}));
}

#[cfg(unix)]
#[test]
fn every_unreadable_file_is_counted_and_named() {
    let sandbox = with_notes();
    let mut names = Vec::from_iter((0..40).map(|number| format!("binary-{number}.txt")));
    names
        .iter()
        .for_each(|name| sandbox.write(&format!("notes/{name}"), b"\x7fELF\x02\x01\0\0\0\xff\x01"));
    sandbox.write("notes/scan\u{1b}[2J.pdf", "%PDF-1.7");
    std::os::unix::fs::symlink(".", sandbox.path("notes/loop")).unwrap();
    std::os::unix::fs::symlink("nowhere", sandbox.path("notes/broken.md")).unwrap();
    names.extend([r"scan\u{1b}[2J.pdf", "loop", "broken.md"].map(String::from));

    // The second run has nothing to update, and must name them all the same.
    for _ in 0..2 {
        let run = sandbox.run("index notes --out index --quiet", &[]);
        for name in &names {
            assert!(run.stderr.contains(&format!("notes/{name}")), "{name} in {}", run.stderr);
        }
        let counts = &run.json()[0];
        assert_eq!((&counts["files"], &counts["unreadable"]), (&json!(5), &json!(names.len())));
    }
}

#[test]
fn a_folder_with_nothing_to_index_is_an_error_that_leaves_the_old_index() {
    let sandbox = indexed("");
    let before = search(&sandbox, "", "ferry");
    fs::create_dir(sandbox.path("empty")).unwrap();
    for out in ["index", "other"] {
        sandbox.run("index empty --out", &[out]).fails(1, &["empty"]);
        // The path is reported, and not the model, which would have been downloaded first.
        sandbox.run("index ntoes --embedder no/model --out", &[out]).fails(1, &["ntoes"]);
    }
    assert_eq!(search(&sandbox, "", "ferry"), before);
    assert!(!sandbox.path("other").exists());
}

#[test]
fn a_folder_of_other_files_never_becomes_an_index() {
    let sandbox = with_notes();
    let before = sandbox.list("notes");
    for flags in ["", "--rebuild"] {
        sandbox.run(&format!("index notes --out notes {flags}"), &[]).fails(1, &["notes"]);
    }
    assert_eq!(sandbox.list("notes"), before);
    // An index within the folder that it mirrors does not take itself in.
    for _ in 0..2 {
        let counts = &sandbox.run("index notes --out notes/index", &[]).json()[0];
        assert_eq!((&counts["files"], &counts["unreadable"]), (&json!(5), &json!(0)));
    }
}

#[test]
fn another_embedder_is_refused_and_a_moved_one_is_not() {
    let sandbox = indexed("--embedder model").with_family("roberta");
    let before = search(&sandbox, "", "ferry");
    sandbox.run("index --out index --embedder roberta", &[]).fails(1, &["embedder", "--rebuild"]);
    sandbox
        .run("search --index index --query ferry --embedder roberta", &[])
        .fails(1, &["embedder"]);
    fs::rename(sandbox.path("model"), sandbox.path("moved")).unwrap();
    sandbox.run("search --index index --query ferry", &[]).fails(1, &["model"]);
    assert_eq!(search(&sandbox, "--embedder moved", "ferry"), before);
    index(&sandbox, "notes --embedder roberta --rebuild");
    assert_ne!(search(&sandbox, "", "ferry"), before);
}

#[test]
fn each_prompt_changes_the_vectors() {
    let sandbox = with_notes();
    let score = |flags| {
        index(&sandbox, &format!("notes/plain.txt --rebuild --embedder model {flags}"));
        search(&sandbox, "", "ferry")[0]["vector_score"].as_f64().unwrap()
    };
    let [plain, query, document] =
        ["", "--query-prompt snow:", "--document-prompt snow:"].map(score);
    assert!(plain != query && plain != document && query != document);
}

#[test]
fn a_damaged_index_is_reported_and_a_rebuild_mends_it() {
    let sandbox = indexed("");
    let before = search(&sandbox, "", "ferry");
    let damages: [fn(&std::path::Path); 2] = [
        |index| fs::write(index.join("diptych-index.json"), "{\"form").unwrap(),
        |index| {
            let entries = fs::read_dir(index).unwrap().map(|entry| entry.unwrap().path());
            entries.filter(|path| path.is_dir()).for_each(|path| fs::remove_dir_all(path).unwrap());
        },
    ];
    for damage in damages {
        damage(&sandbox.path("index"));
        for words in ["search --index index --query ferry", "index notes --out index"] {
            sandbox.run(words, &[]).fails(1, &["damaged", "--rebuild"]);
        }
        index(&sandbox, "notes --rebuild");
        assert_eq!(search(&sandbox, "", "ferry"), before);
    }
}
