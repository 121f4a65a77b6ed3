//! What an import tells the user without failing.

use std::cell::RefCell;
use std::path::Path;

use log::{LevelFilter, Log, Metadata, Record};

use crate::support::*;

thread_local!(static NOTICES: RefCell<String> = const { RefCell::new(String::new()) });

/// Keeps each thread's notices apart, since tests run side by side.
struct Recorder;

impl Log for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        NOTICES.with_borrow_mut(|notices| *notices += &format!("{}\n", record.args()));
    }

    fn flush(&self) {}
}

fn notices_of_import(sandbox: &Sandbox, checkpoint: &Path) -> String {
    notices_of(|| drop(sandbox.import(checkpoint, None).unwrap()))
}

pub fn notices_of(work: impl FnOnce()) -> String {
    let _ = log::set_logger(&Recorder);
    log::set_max_level(LevelFilter::Info);
    NOTICES.take();
    work();
    NOTICES.take()
}

#[test]
fn what_is_left_out_or_untrained_is_reported() {
    let sandbox = Sandbox::new();
    let checkpoint = sandbox.checkpoint("bert");
    let add = |name: &str| {
        edit_tensors(&checkpoint, |all| drop(all.insert(name.into(), (vec![32], vec![0.0; 32]))));
    };
    add("bert.embeddings.position_ids");
    assert_eq!(notices_of_import(&sandbox, &checkpoint), "");

    add("cls.predictions.bias");
    for name in ["transform.dense.bias", "transform.LayerNorm.bias", "decoder.weight"] {
        add(&format!("cls.predictions.{name}"));
    }
    add("bert.pooler.dense.bias");
    set_config(&checkpoint, "num_hidden_layers", 1.into());
    let notices = notices_of_import(&sandbox, &checkpoint);
    for words in [
        "does not import: cls.predictions,",
        "decoder is not the word table",
        "never trained",
        "left out 16 tensors",
    ] {
        assert!(notices.contains(words), "{notices}");
    }
}
