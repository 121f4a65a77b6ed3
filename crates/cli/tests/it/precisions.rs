//! What the commands say and do with `--precision bf16` and `--precision auto`.

use diptych::encoder::{EncoderOptions, Precision};
use diptych_native::Method;

use crate::sandbox::{JOB, Sandbox};

const ASK: &str = "answer --question Where? --context Oslo --json";

/// What `auto` gives the sandbox's model, which is a BERT, on this processor.
fn chosen(sandbox: &Sandbox) -> Precision {
    let options = EncoderOptions::new().precision(Precision::Auto);
    options.load(sandbox.path("model")).unwrap().precision()
}

#[test]
fn auto_says_once_what_it_chose_unless_quiet() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", r#"{"question": "Where?", "context": "in Oslo"}"#);
    let precision = chosen(&sandbox);
    for command in [
        &format!("{ASK} --model model"),
        &format!("{ASK} --model model --model model"),
        "encode --model model snow",
        "predict --model model --input in.jsonl",
    ] {
        let auto = sandbox.run(command, &["--precision", "auto"]).succeeds();
        let notice = format!("note: precision auto chose {precision}, because");
        assert_eq!(auto.stderr.matches(&notice).count(), 1, "{auto:?}");
        let named = sandbox.run(command, &["--precision", precision.name()]).succeeds();
        assert_eq!(auto.stdout, named.stdout);
        let quiet = sandbox.run(command, &["--precision", "auto", "--quiet"]).succeeds();
        assert!(!quiet.stderr.contains("precision"), "{quiet:?}");
    }
}

#[test]
fn an_ensemble_takes_the_precision_that_all_its_models_allow() {
    let sandbox = Sandbox::new().with_family("bert").with_family("ernie");
    let run = sandbox.run(ASK, &["--model=bert", "--model=ernie", "--precision=auto"]).succeeds();
    assert!(run.stderr.contains("auto chose f32"), "{run:?}");
}

#[test]
fn bf16_says_once_if_the_processor_makes_it_slow() {
    let words = "--model model --model model --precision bf16";
    let run = Sandbox::new().run(&format!("{ASK} {words}"), &[]).succeeds();
    let expected = usize::from(!Method::fastest_bf16().is_accelerated());
    assert_eq!(run.stderr.matches("slower than f32").count(), expected, "{run:?}");
}

#[test]
fn a_resumed_job_compares_the_precision_that_auto_chose() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", r#"{"text": "snow", "question": "Where?", "context": "in Oslo"}"#);
    let precision = chosen(&sandbox);
    let other = if precision == Precision::F32 { "int8" } else { "f32" };
    for job in ["encode --text-column text --out v.npy", "predict --out out"] {
        let job = format!("{job} --model model --input in.jsonl --resume --precision");
        sandbox.run(&job, &["auto"]).succeeds();
        sandbox.run(&job, &[precision.name()]).succeeds();
        sandbox.run(&job, &[other]).fails(1, &[&format!("precision was \"{precision}\"")]);
    }
}

#[test]
fn training_and_the_compiled_engines_refuse_auto() {
    let sandbox = Sandbox::new().with_questions();
    let refusal = ["cannot choose a precision", "auto is for inference"];
    sandbox.train(&format!("{JOB} --precision auto --out run")).fails(2, &refusal);
    assert!(!sandbox.path("run").exists());
    sandbox.run("encode --model model snow --precision auto --engine pjrt", &[]).fails(2, &refusal);
}
