//! A job's logged loss, which comes from the training step, against its definition on plain logits.

use diptych_encoder::{EncoderOptions, Head, HeadedModel};
use diptych_tasks::{
    ClassifyTask, MaskedLmHead, MaskedLmTask, MatchTask, SequenceHead, TagTask, TokenHead,
};
use diptych_trainer::Task;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::Scratch;

/// The first step of a job whose rate is then still 0, so that it saves the model that made the step.
struct FirstStep<H> {
    model: HeadedModel<H>,
    batch: Value,
    logged: Value,
}

impl<H: Head> FirstStep<H> {
    fn of(scratch: &Scratch, task: impl Task) -> Self {
        let options = scratch
            .options()
            .max_steps(1)
            .warmup_steps(1)
            .write_batches(scratch.path("batches.jsonl"));
        let outcome = scratch.job("run", options).task("head", task).run().unwrap();
        let model = HeadedModel::load(outcome.model_dir(), None, &EncoderOptions::new()).unwrap();
        Self {
            model,
            batch: scratch.lines("batches.jsonl").remove(0),
            logged: scratch.lines("run/log.jsonl").remove(0),
        }
    }

    fn column<T: DeserializeOwned>(&self, name: &str) -> Vec<T> {
        serde_json::from_value(self.batch[name].clone()).unwrap()
    }

    fn logits(&self, prefix: &str) -> Vec<Vec<f64>> {
        let [word_ids, type_ids] =
            ["word", "type"].map(|kind| self.column::<Vec<i32>>(&format!("{prefix}_{kind}_ids")));
        let logits =
            self.model.run_rows(&Vec::from_iter(word_ids.iter().zip(type_ids))).unwrap().remove(0);
        logits
            .values
            .chunks(logits.width)
            .map(|row| row.iter().copied().map(f64::from).collect())
            .collect()
    }

    #[track_caller]
    fn logs(&self, name: &str, terms: impl IntoIterator<Item = f64>) {
        let terms = Vec::from_iter(terms);
        let (expected, found) =
            (terms.iter().sum::<f64>() / terms.len() as f64, self.logged[name].as_f64().unwrap());
        assert!(
            (found - expected).abs() < 1e-5 * expected.max(1.0),
            "{name} is {found}, not {expected}"
        );
    }

    #[track_caller]
    fn logs_cross_entropy(&self, classes: Vec<i32>) {
        let rows = Vec::from_iter(
            self.logits("input").into_iter().zip(classes).filter(|&(_, class)| class >= 0),
        );
        self.logs(
            "loss",
            rows.iter().map(|(row, class)| {
                row.iter().map(|x| x.exp()).sum::<f64>().ln() - row[*class as usize]
            }),
        );
        self.logs(
            "accuracy",
            rows.iter().map(|(row, class)| {
                100.0 * f64::from(row.iter().all(|&x| x <= row[*class as usize]))
            }),
        );
    }
}

#[test]
fn classes_and_scores() {
    let scratch = Scratch::new();
    let step = FirstStep::<SequenceHead>::of(
        &scratch,
        ClassifyTask::new(scratch.topics()).max_seq_length(24),
    );
    step.logs_cross_entropy(step.column("label"));

    let scratch = Scratch::new();
    let file = scratch.scenes("scores.csv", "text_a;text_b;score\n", |thing, place| {
        format!("{thing};{place};{},5", place.len())
    });
    let step = FirstStep::<SequenceHead>::of(&scratch, ClassifyTask::new(file).max_seq_length(24));
    step.logs(
        "loss",
        step.logits("input")
            .iter()
            .zip(step.column::<f64>("label"))
            .map(|(row, score)| (row[0] - score).powi(2)),
    );
}

#[test]
fn better_and_worse_candidates() {
    let scratch = Scratch::new();
    let file = scratch.scenes("triples.tsv", "text_a\ttext_b\ttext_b_neg\n", |thing, place| {
        format!("{thing}\t{place}\ta {thing}")
    });
    let step = FirstStep::<SequenceHead>::of(
        &scratch,
        MatchTask::new(file).margin(0.001).max_seq_length(13),
    );
    let [better, worse] = ["input", "second"].map(|prefix| step.logits(prefix).concat());
    let sigmoid = |x: &f64| 1.0 / (1.0 + (-x).exp());
    step.logs(
        "loss",
        better
            .iter()
            .zip(&worse)
            .map(|(better, worse)| (0.001 - sigmoid(better) + sigmoid(worse)).max(0.0)),
    );
    step.logs(
        "accuracy",
        better.iter().zip(&worse).map(|(better, worse)| 100.0 * f64::from(better > worse)),
    );
}

#[test]
fn tags_of_first_pieces() {
    let scratch = Scratch::new();
    let step =
        FirstStep::<TokenHead>::of(&scratch, TagTask::new(scratch.places()).max_seq_length(24));
    let tags = step.column::<Vec<i32>>("tags");
    // `[CLS] ferry ##s in …`, with B-LOC, I-LOC and O in that order.
    assert!(tags.iter().all(|tags| tags[..5] == [-1, 2, -1, 2, 0]), "{tags:?}");
    step.logs_cross_entropy(tags.concat());
}

#[test]
fn masked_tokens() {
    for ratio in [0.15, 1.0] {
        let scratch = Scratch::new();
        let file = scratch
            .scenes("texts.txt", "", |thing, place| format!("the {thing} left {place} at dawn"));
        let step = FirstStep::<MaskedLmHead>::of(
            &scratch,
            MaskedLmTask::new(file).mask_ratio(ratio).max_seq_length(24),
        );
        step.logs_cross_entropy(step.column::<Vec<i32>>("masked_ids").concat());
    }
}
