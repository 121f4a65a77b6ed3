//! Commands between two other programs, and on inputs that are larger than memory should be.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::Value;

use super::support::{HEADS, PATIENCE, record, records, sandbox};

#[test]
fn each_line_is_answered_while_the_pipe_stays_open() {
    let sandbox = sandbox();
    let commands = HEADS.map(|head| (format!("predict --head {head}"), head));
    let others = ["encode", "tokenize", "preprocess", "preprocess --task classify --labels no,yes"]
        .map(|command| (command.to_owned(), "labels"));
    for (command, head) in others.into_iter().chain(commands) {
        let mut process = sandbox.command(&format!("{command} --model heads --input -"), &[]);
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = process.spawn().unwrap();
        let (output, (sender, lines)) = (child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|line| sender.send(line).ok())
        });
        let mut input = child.stdin.take().unwrap();
        // One line, one more, and then many at once.
        for numbers in [0..1, 1..2, 2..40] {
            let sent = String::from_iter(numbers.clone().map(|n| format!("{}\n", record(head, n))));
            input.write_all(sent.as_bytes()).unwrap();
            for number in numbers {
                let line = lines.recv_timeout(PATIENCE).expect(&command).unwrap();
                assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["index"], number);
            }
        }
        drop(input);
        assert!(child.wait().unwrap().success(), "{command}");
    }
}

/// Only the last line shows that the table has quoting.
#[test]
fn a_pause_cannot_fail_a_command_whose_results_come_at_the_end() {
    let sandbox = sandbox();
    let commands =
        ["encode --out v.npy", "predict --head labels --out out", "rank --head ranking --query a"];
    let mut children = commands.map(|command| {
        let mut process = sandbox.command(&format!("{command} --model heads --input -"), &[]);
        process.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    });
    let mut send = |lines: &str| {
        for child in &mut children {
            child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
        }
    };
    send("id\ttext\n1\t\"a\"\n");
    std::thread::sleep(Duration::from_secs(1));
    send("2\t\"5\"\" nail\"\n");
    for (command, mut child) in commands.into_iter().zip(children) {
        assert!(child.wait().unwrap().success(), "{command}");
    }
}

#[test]
fn predict_ends_quietly_when_its_reader_has_gone() {
    let sandbox = sandbox();
    for head in ["reading", "labels"] {
        sandbox.write("in.jsonl", records(head, 5));
        let words = format!("predict --quiet --model heads --head {head} --input in.jsonl");
        let (_, closed) = std::io::pipe().unwrap();
        let output = sandbox.command(&words, &[]).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[test]
fn the_lines_before_a_bad_record_are_printed() {
    let sandbox = sandbox();
    for (command, head) in [
        ("encode", "labels"),
        ("predict --head labels", "labels"),
        ("predict --head reading", "reading"),
    ] {
        sandbox.write("in.jsonl", records(head, 3) + "{\"id\": 1}\n");
        let run = sandbox.run(&format!("{command} --model heads --input in.jsonl"), &[]);
        assert_eq!(run.fails(1, &["line 4"]).stdout.lines().count(), 3);
    }
}

#[cfg(target_os = "linux")]
fn peak_kilobytes(sandbox: &crate::sandbox::Sandbox, words: &str) -> usize {
    let mut child =
        sandbox.command(words, &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = line.map_or(peak, |kilobytes| kilobytes.trim().parse::<usize>().unwrap());
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    peak
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_input() {
    const TEXT_KILOBYTES: usize = 100;
    let sandbox = sandbox();
    // Spaces take memory as any text does, and are quick to tokenize.
    let line = format!("the{}fox\n", " ".repeat(TEXT_KILOBYTES << 10));
    let (few, many) = (20, 160);
    sandbox.write("few.txt", line.repeat(few));
    sandbox.write("many.txt", line.repeat(many));
    for command in ["predict --head labels --out out", "rank --head ranking --query fox --top-k 1"]
    {
        let [small, large] = ["few", "many"].map(|name| {
            peak_kilobytes(&sandbox, &format!("{command} --model heads --input {name}.txt"))
        });
        assert!(
            large < small + (many - few) * TEXT_KILOBYTES / 2,
            "{command}: {small} kB, then {large} kB"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn embedding_short_texts_takes_no_more_memory_when_long_ones_are_allowed() {
    let sandbox = crate::sandbox::Sandbox::new().with_family("modernbert");
    sandbox.write("texts.txt", "a\n".repeat(2000));
    let [short, long] = [16, 8192].map(|length| {
        let flags = format!("--seq-length {length} --out {length}.npy");
        peak_kilobytes(&sandbox, &format!("encode --model modernbert --input texts.txt {flags}"))
    });
    // Ids that were padded to 8,192 tokens would take over 30 MB.
    assert!(long < short + 10_000, "{short} kB, then {long} kB");
    assert!(sandbox.read("16.npy") == sandbox.read("8192.npy"));
}
