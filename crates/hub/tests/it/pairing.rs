//! An encoder is paired only with the preprocessor that it was trained with.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// The `bert` fixture's vocabulary alone in a folder, after `edit`.
fn tokenizer(sandbox: &Sandbox, edit: impl FnOnce(&mut Vec<&str>)) -> PathBuf {
    let text = fs::read_to_string(fixture("bert").join("vocab.txt")).unwrap();
    let mut tokens: Vec<_> = text.lines().collect();
    edit(&mut tokens);
    sandbox.folder(&Tree::from([("vocab.txt".into(), tokens.join("\n").into())]))
}

#[test]
fn a_preprocessor_that_differs_in_size_order_or_casing_is_refused() {
    let sandbox = Sandbox::new();
    let cased = tokenizer(&sandbox, |_| {});
    write(&cased.join("tokenizer_config.json"), r#"{"do_lower_case": false}"#);
    for (other, difference) in [
        (tokenizer(&sandbox, |tokens| tokens.push("extra")), "244 entries"),
        (tokenizer(&sandbox, |tokens| tokens.swap(20, 21)), "vocabulary"),
        (cased, "lower-casing"),
    ] {
        let other = Some(other.as_path());
        assert_refused(sandbox.import(&fixture("bert"), other), &["does not match", difference]);
        assert_refused(sandbox.import(&saved_v1(), other), &["does not match", "fingerprint"]);
    }
}

#[test]
fn a_vocabulary_larger_than_the_word_table_is_refused() {
    let sandbox = Sandbox::new();
    let checkpoint = sandbox.checkpoint("bert");
    let larger = tokenizer(&sandbox, |tokens| tokens.push("extra"));
    let words = ["244 entries", "243 rows"];
    delete(&checkpoint.join("vocab.txt"));
    assert_refused(sandbox.import(&checkpoint, Some(&larger)), &words);
    write_tree(&checkpoint, &read_tree(&larger));
    assert_refused(sandbox.hub().resolve(&checkpoint), &words);
}

#[test]
fn a_checkpoint_without_a_tokenizer_takes_one_that_fits() {
    let sandbox = Sandbox::new();
    let checkpoint = sandbox.checkpoint("bert");
    delete(&checkpoint.join("vocab.txt"));
    assert_refused(sandbox.import(&checkpoint, None), &["--preprocessor"]);
    assert_refused(sandbox.import(&checkpoint, Some(&fixture("xlm-roberta"))), &["pads with id 1"]);
    for other in [tokenizer(&sandbox, |_| {}), fixture("bert"), saved_v1().join("preprocessor")] {
        assert_is_v1(&sandbox.folder(&sandbox.import(&checkpoint, Some(&other)).unwrap()));
    }
}

#[test]
fn a_model_put_together_from_two_fails_import_and_inspection() {
    let sandbox = Sandbox::new();
    let mut mixed = sandbox.import(&fixture("distilbert"), None).unwrap();
    mixed
        .extend(read_tree(&saved_v1()).into_iter().filter(|(name, _)| name.starts_with("encoder")));
    let dir = sandbox.folder(&mixed);
    assert_refused(sandbox.import(&dir, None), &["does not match"]);
    let inspection = sandbox.hub().inspect(&dir).unwrap();
    assert!(inspection.problems().any(|problem| problem.contains("does not match")));
}
