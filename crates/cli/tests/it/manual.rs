//! Runs the `diptych` commands of the manual, each page's in order, on tiny stand-ins for its models and files.
#![cfg(unix)]

use std::process::Command;

use diptych_native::NativeExecutor;
use diptych_proptests::manual::{Block, blocks, write_stand_ins};
use diptych_proptests::repository_path;

use crate::background::Background;
use crate::sandbox::{Run, Sandbox, lend_runtime};

/// A command with one of these needs a download, a compiler for other hardware or an open port, so it is only parsed.
const PARSED_ONLY: [&str; 6] =
    ["://", "--compile-only", "runtime ", "cache remove", "/shared/", "--port"];

/// The arguments of each `diptych` command in `block`, with the CPU in place of a GPU.
fn commands(block: &Block) -> Vec<String> {
    let text = block.text.replace("\\\n", "");
    // Several GPUs train on `pjrt`, and so do the CPU's virtual devices that stand in for them.
    let text = text.replace("--device gpu --replicas", "--engine pjrt --replicas");
    let text = text.replace("--device gpu", "--device cpu");
    // Without the instructions, bf16 trains on `tensorflow`, whose runtime is lent only to a command that names it.
    let engine = if NativeExecutor::has_bf16() { "" } else { " --engine tensorflow" };
    let adapted = |command: &str| match command.starts_with("train") {
        true => command.replace("--precision bf16", &format!("--precision bf16{engine}")),
        false => command.to_owned(),
    };
    let prefix = if block.language == "console" { "$ diptych " } else { "diptych " };
    text.lines().filter_map(|line| line.strip_prefix(prefix).map(adapted)).collect()
}

/// A sandbox with the stand-ins, among them those heads that the tiny model lacks, if `page` names them.
fn sandbox_for(page: &[Block]) -> Sandbox {
    let sandbox = Sandbox::new();
    write_stand_ins(&sandbox.path(""));
    sandbox.write("words.conll", "in O\nOslo B-LOC\n");
    for (mention, name, job) in [
        ("dslim/", "dslim/bert-base-NER", "tag --train words.conll"),
        ("diptych rank", "cross-encoder/ms-marco-MiniLM-L6-v2", "match --train pairs.tsv"),
        ("--reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "match --train pairs.tsv"),
        ("=cross-encoder/", "cross-encoder/ms-marco-MiniLM-L6-v2", "match --train pairs.tsv"),
    ] {
        if page.iter().any(|block| block.text.contains(mention)) {
            sandbox
                .train(&format!("{job} --model model --max-steps 0 --out head --overwrite"))
                .succeeds();
            diptych_proptests::copy_dir(&sandbox.path("head/model"), &sandbox.path(name));
        }
    }
    std::fs::remove_dir_all(sandbox.path("model")).unwrap();
    sandbox
}

/// Runs a server on a free port until it is ready.
fn serve_and_stop(command: &mut Command) -> Run {
    let mut server = Background::start(command.args(["--port", "0"]));
    if !server.wait_for_line().is_empty() {
        server.signal("TERM");
    }
    server.finish()
}

#[test]
fn every_command_of_the_manual_runs() {
    let (mut count, mut failures) = (0, Vec::new());
    for page in blocks(&repository_path("")).chunk_by(|a, b| a.page == b.page) {
        let mut sandbox = None;
        for block in page {
            let is_job = block.language == "toml" && block.text.contains("model = ");
            if is_job {
                // A job file opens a new topic, and may reuse the names of earlier outputs.
                sandbox.insert(sandbox_for(page)).write("job.toml", &block.text);
            }
            for arguments in commands(block) {
                let sandbox = sandbox.get_or_insert_with(|| sandbox_for(page));
                let mut command = sandbox.command("", &[]);
                command.args(shlex::split(&arguments).unwrap());
                lend_runtime(&mut command, &arguments);
                let is_parsed_only = PARSED_ONLY.iter().any(|sign| arguments.contains(sign));
                if is_parsed_only {
                    command.arg("--help");
                }
                let run = match arguments.starts_with("serve") && !is_parsed_only {
                    true => serve_and_stop(&mut command),
                    false => Run::of(&mut command),
                };
                if run.code != Some(0) {
                    failures
                        .push(format!("{}.md: diptych {arguments}\n{}", block.page, run.stderr));
                }
                count += 1;
            }
        }
    }
    assert!(count >= 30 && failures.is_empty(), "{count} commands\n{}", failures.join("\n"));
}
