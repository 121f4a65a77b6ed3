//! Completions, colours, and the runtimes' own logs.

use std::process::Command;

use crate::sandbox::{JOB, Run, Sandbox};

#[test]
fn bash_completes_commands_options_and_values() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.run("completions bash", &[]).succeeds().stdout);
    let complete = |words: &str| {
        let probe = r#"source ./script; COMP_WORDS=(diptych "$@"); COMP_CWORD=$#
            _diptych diptych "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-c", probe, "bash"]).args(words.split(' ')).current_dir(sandbox.path(""));
        Run::of(&mut bash).succeeds().stdout
    };
    assert_eq!(complete("ans"), "answer\n");
    assert_eq!(complete("answer --ques"), "--question\n");
    assert_eq!(complete("encode --engine t"), "tensorflow\n");
}

#[test]
fn no_color_turns_colours_off() {
    let sandbox = Sandbox::new();
    for words in ["--help", "answer --model model --question where --context oslo"] {
        let is_coloured = |variables: &[&str]| {
            let mut command = sandbox.command(words, &[]);
            command.envs(variables.iter().map(|name| (name, "1")));
            Run::of(&mut command).succeeds().stdout.contains('\u{1b}')
        };
        assert!(is_coloured(&["CLICOLOR_FORCE"]), "{words}");
        assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]), "{words}");
    }
}

#[test]
fn tensorflow_logs_only_when_asked() {
    let sandbox = Sandbox::new().with_questions();
    let job =
        format!("{JOB} --engine tensorflow --freeze-encoder --max-steps 1 --out run --overwrite");
    let has_foreign_lines = |run: Run| {
        let is_ours = |line: &str| line.starts_with("note: ") || line.starts_with("warning: ");
        !run.succeeds().stderr.lines().all(is_ours)
    };
    assert!(!has_foreign_lines(sandbox.train(&job)));
    assert!(has_foreign_lines(Run::of(
        sandbox.train_command(&job).env("TF_CPP_MIN_LOG_LEVEL", "0")
    )));
}
