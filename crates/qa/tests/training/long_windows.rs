//! Windows as long as ModernBERT's 8,192 positions.

use diptych_proptests::{TinyModel, family_preprocessor};
use diptych_qa::{QaJob, QaOptions};
use serde_json::json;

use crate::support::Scratch;

#[test]
fn a_models_whole_length_is_a_window_in_training_and_in_answering() {
    let (scratch, model) = (Scratch::new(), TinyModel::import("modernbert"));
    let sentence = "The ferry left at dawn. ";
    let preprocessor = family_preprocessor("modernbert");
    let tokens = preprocessor.tokenize(&[&sentence.repeat(100)]).unwrap()[0].ids().len();
    // About 9,000 tokens, which take two long windows.
    let context = format!("{}Oslo", sentence.repeat(900_000 / tokens));
    let answers = json!([{"text": "Oslo", "answer_start": context.len() - 4}]);
    let question = json!({"id": "q", "question": "Where?", "answers": answers});
    let paragraph = json!({"context": context, "qas": [question]});
    let train = scratch.write("train.json", json!({"data": [{"paragraphs": [paragraph]}]}));

    let training = scratch.training().max_steps(1).write_batches(scratch.path("batches.jsonl"));
    let job = QaJob::new(model.as_ref(), &train, scratch.path("run")).training(training);
    let outcome = job.options(QaOptions::new().max_seq_length(8192)).run().unwrap();
    let rows = scratch.json_lines("batches.jsonl").remove(0)["input_word_ids"].take();
    let lengths = rows.as_array().unwrap().iter().map(|row| row.as_array().unwrap().len());
    assert_eq!((lengths.len(), lengths.max()), (2, Some(8192)));

    let count_windows = |options: QaOptions| {
        let answerer = options.load(outcome.model_dir()).unwrap();
        answerer.answer("Where?", &context).unwrap().window_count()
    };
    assert_eq!(count_windows(QaOptions::new()), 2);
    // The remembered step of 7,808 becomes 3,712, and so the windows still overlap.
    assert_eq!(count_windows(QaOptions::new().max_seq_length(4096)), 3);
    let error = QaOptions::new().max_seq_length(8193).load(outcome.model_dir()).unwrap_err();
    assert!(error.to_string().contains("at most 8192"), "{error}");
}
