//! Runs each example on a tiny model, outside cargo's environment: with no library path, and no home.

use std::ffi::OsStr;
use std::process::{Command, Output};

use diptych_proptests::{family_dir, repository_path};
use flate2::Compression;
use flate2::write::GzEncoder;
use tiny_http::{Response, Server};

fn run(program: &str, arguments: &[impl AsRef<OsStr>]) -> Output {
    let cache = tempfile::tempdir().unwrap();
    Command::new(program)
        .args(arguments)
        .env_clear()
        .env("DIPTYCH_CACHE", cache.path())
        .output()
        .unwrap()
}

fn lines(output: Output) -> Vec<String> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

#[test]
fn embed_sentences_prints_a_cosine_for_each_two() {
    let lines = lines(run(env!("CARGO_BIN_EXE_embed_sentences"), &[family_dir("bert")]));
    let cosines: Vec<f32> =
        lines.iter().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
    assert!(cosines.len() == 3 && cosines.iter().all(|cosine| cosine.abs() < 1.0), "{cosines:?}");
}

#[test]
fn stream_batches_reads_every_record_with_its_label() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("reviews.csv");
    // Both classes have the same texts, in the same shares.
    let rows = "Snow fell.,bad\nSnow fell.,good\nThe ferry left.,good\nThe ferry left.,bad\nSnow fell.,good\nThe ferry left.,good\n";
    std::fs::write(&file, format!("text,label\n{}", rows.repeat(40))).unwrap();
    let arguments = [family_dir("bert"), file, "bad".into(), "good".into()];
    let lines = lines(run(env!("CARGO_BIN_EXE_stream_batches"), &arguments));
    assert_eq!(lines, ["80 bad, 160 good", "cosine of their means: 1.000"]);
}

#[test]
fn train_from_memory_goes_on_until_every_pair_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("model");
    let lines = lines(run(env!("CARGO_BIN_EXE_train_from_memory"), &[&family_dir("bert"), &out]));
    assert!(lines.len() > 1 && lines[lines.len() - 1].ends_with("nDCG@10 100.0"), "{lines:?}");
    assert!(out.join("encoder").exists());
}

#[test]
fn pack_a_pair_prints_the_row() {
    let lines = lines(run(env!("CARGO_BIN_EXE_pack_a_pair"), &[family_dir("bert")]));
    assert!(
        lines[0].ends_with(" [CLS] the ferry left at dawn [SEP] it was early . [SEP] [PAD] [PAD]"),
        "{lines:?}"
    );
    assert!(lines[3].ends_with(" [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0]"), "{lines:?}");
    assert_eq!(lines[4], "sequence_output [1, 14, 32]");
}

#[test]
fn answer_long_document_reads_several_windows() {
    let lines = lines(run(env!("CARGO_BIN_EXE_answer_long_document"), &[family_dir("bert")]));
    assert_eq!((lines[0].as_str(), lines.len()), ("read 6 windows", 4));
}

#[test]
fn answer_from_folder_names_the_file_and_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let [notes, index] = ["notes", "index"].map(|name| folder.path().join(name));
    std::fs::create_dir(&notes).unwrap();
    std::fs::write(notes.join("ferry.md"), "# Ferry\n\nThe ferry left at dawn.\n").unwrap();
    std::fs::write(notes.join("snow.txt"), "Snow fell.\n").unwrap();
    let arguments = [notes, index, "Which ferry left?".into(), repository_path("artifacts/v1")];
    let lines = lines(run(env!("CARGO_BIN_EXE_answer_from_folder"), &arguments));
    assert_eq!(lines[0], "2 passages in 2 files");
    assert!(lines[1].contains("ferry.md:3: "), "{lines:?}");
}

#[test]
fn an_async_program_loads_from_a_server_or_says_how_to_get_its_engine() {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append_dir_all(".", repository_path("artifacts/v1")).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/model.tar.gz", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            request.respond(Response::from_data(&archive[..])).unwrap();
        }
    });

    let program = env!("CARGO_BIN_EXE_share_between_tasks");
    let lines = lines(run(program, &[&url]));
    assert!(lines.len() == 2 && lines[0].ends_with(" values for \"Snow fell.\""), "{lines:?}");

    let refused = run(program, &[&url, "tensorflow"]);
    let message = String::from_utf8_lossy(&refused.stderr);
    assert_eq!(refused.status.code(), Some(1), "{message}");
    // Which remedy applies depends on whether this build of the workspace has the engine.
    assert!(message.contains("runtime install") || message.contains("feature"), "{message}");
}
