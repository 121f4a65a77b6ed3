//! Each head learns a small task, and its saved model predicts it.

use diptych_data::Columns;
use diptych_proptests::{TinyModel, family_dir};
use diptych_tasks::{
    Classifier, ClassifyTask, MaskFiller, MaskedLmTask, MatchTask, TagTask, Tagger,
};
use serde_json::json;

use crate::support::Scratch;

#[test]
fn a_classifier_without_a_pooler_learns_names_and_goes_on_from_its_own_head() {
    let (scratch, model) = (Scratch::new(), TinyModel::import("distilbert"));
    let task = ClassifyTask::new(scratch.topics()).dev(scratch.topics()).max_seq_length(24);
    let task = task.test(scratch.write("test.jsonl", r#"{"id": 7, "text": "a fox in oslo"}"#));
    let options = scratch.options().max_steps(60).eval_steps(0);
    let outcome =
        scratch.job_from(model.as_ref(), "run", options).task("topic", task.clone()).run().unwrap();
    assert_eq!([outcome.dev_score("accuracy"), outcome.dev_score("macro_f1")], [Some(100.0); 2]);
    let tested = scratch.lines("run/test/predictions.jsonl").remove(0);
    assert_eq!((&tested["id"], &tested["label"]), (&json!("7"), &json!("fox")));

    let classifier = Classifier::load(outcome.model_dir()).unwrap();
    assert_eq!(classifier.labels(), ["dog", "ferry", "fox", "soup"]);
    let found = classifier.classify(&["a fox in oslo"]).unwrap().remove(0);
    assert!(
        (f64::from(found.logits()[2]) - tested["logits"][2].as_f64().unwrap()).abs() < 1e-4
            && found.score().is_none()
    );
    assert!(
        classifier
            .classify_pairs(&[("a", "b")])
            .unwrap_err()
            .to_string()
            .contains("trained on single texts")
    );

    let again = scratch
        .job_from(outcome.model_dir(), "again", scratch.options().max_steps(0))
        .task("other", task)
        .run();
    assert_eq!(again.unwrap().dev_score("accuracy"), Some(100.0));
}

#[test]
fn a_pairwise_matcher_ranks_and_then_goes_on_from_labels() {
    let scratch = Scratch::new();
    let triples = scratch.scenes("triples.csv", "query,positive,negative\n", |thing, place| {
        format!("{thing},{place} opens,{place} is closed")
    });
    let task = MatchTask::new(&triples).dev(&triples).max_seq_length(16);
    let outcome = scratch
        .job("run", scratch.options().max_steps(40).eval_steps(0))
        .task("match", task)
        .run()
        .unwrap();
    assert_eq!(outcome.dev_score("accuracy"), Some(100.0));
    let ranking = Classifier::load(outcome.model_dir())
        .unwrap()
        .rank("fox", &["oslo is closed", "oslo opens"])
        .unwrap();
    assert!(ranking[0].index == 1 && ranking[0].score - ranking[1].score > 0.4, "{ranking:?}");

    let pairs = scratch.scenes("pairs.tsv", "text_a\ttext_b\tlabel\n", |thing, place| {
        format!("{thing}\t{place} opens\tyes\n{thing}\t{place} is closed\tno")
    });
    let job = scratch.job_from(
        outcome.model_dir(),
        "again",
        scratch.options().max_steps(12).eval_steps(0).learning_rate(3e-3).batch_size(32),
    );
    let outcome = job.task("match", MatchTask::new(&pairs).dev(&pairs)).run().unwrap();
    assert_eq!([outcome.dev_score("auc"), outcome.dev_score("f1")], [Some(100.0); 2]);
    let found = Classifier::load(outcome.model_dir())
        .unwrap()
        .classify_pairs(&[("dog", "oslo opens")])
        .unwrap()
        .remove(0);
    assert_eq!((found.label(), found.logits().len()), (Some("yes"), 1));
}

#[test]
fn a_tagger_finds_entities_by_their_offsets_with_or_without_a_crf() {
    for crf in [false, true] {
        let scratch = Scratch::new();
        let task = TagTask::new(scratch.places()).dev(scratch.places()).crf(crf).max_seq_length(24);
        let outcome = scratch
            .job("run", scratch.options().max_steps(40).eval_steps(0))
            .task("tag", task)
            .run()
            .unwrap();
        assert_eq!(outcome.dev_score("f1"), Some(100.0), "{crf}");

        let tagger = Tagger::load(outcome.model_dir()).unwrap();
        let input = scratch
            .write("texts.txt", format!("Dógs in  the old town.\n{}", "dogs in oslo. ".repeat(30)));
        assert!(
            tagger
                .predict_to_folder(input, &Columns::new(), scratch.path("out"), |_, _| {})
                .unwrap()
                .is_none()
        );
        let lines = scratch.lines("out/predictions.jsonl");
        assert_eq!(lines[0]["label"], json!(["O", "O", "B-LOC", "I-LOC", "I-LOC", "O"]));
        assert_eq!(
            ["text", "start", "end"].map(|key| lines[0]["entities"][0][key].clone()),
            [json!("the old town"), json!(9), json!(21)]
        );
        assert_eq!(lines[1]["label"].as_array().unwrap().len(), 120);
        let records = [
            json!({"text": "Dógs  in oslo.", "tokens": ["Dógs", "in", "oslo", "."]}),
            json!({"tokens": ["Dógs", "in", "oslo", "."]}),
        ];
        let input = scratch.write("words.jsonl", json!(records).to_string());
        tagger.predict_to_folder(input, &Columns::new(), scratch.path("out"), |_, _| {}).unwrap();
        let lines = scratch.lines("out/predictions.jsonl");
        assert_eq!([0, 1].map(|line| lines[line]["entities"][0]["start"].clone()), [9, 8]);
        assert_eq!(lines[1]["text"], "Dógs in oslo .");
        assert_eq!(tagger.tag(&["Dógs in oslo."]).unwrap()[0].entities[0].byte_range, 9..13);
        assert_eq!(
            tagger.tag_words(&["dogs", "in", "\u{200b}", "oslo", "."]).unwrap().tags,
            ["O", "O", "O", "B-LOC", "O"]
        );
    }
}

#[test]
fn a_tagger_of_chinese_characters_reads_plain_text_as_it_was_trained() {
    let scratch = Scratch::new();
    // With no tag for "outside", every word is an entity with its probability.
    let task = TagTask::new(scratch.write("a.conll", "北 B-A\n京 B-B\n"));
    let job = scratch.job_from(family_dir("xlm-roberta"), "run", scratch.options().max_steps(0));
    let tagger = Tagger::load(job.task("tag", task).run().unwrap().model_dir()).unwrap();
    let plain = tagger.tag(&["the北京left"]).unwrap().remove(0);
    let given = tagger.tag_words(&["the", "北", "京", "left"]).unwrap();
    assert_eq!(plain.words, [0..3, 3..6, 6..9, 9..13]);
    let [plain, given] = [plain, given]
        .map(|found| Vec::from_iter(found.entities.iter().map(|entity| entity.probability)));
    assert_eq!(plain, given);
}

#[test]
fn a_masked_lm_learns_its_text_under_fresh_masks() {
    let scratch = Scratch::new();
    let texts =
        scratch.write("texts.txt", "the ferry left at dawn\nsnow fell on old town\n".repeat(8));
    let options = scratch
        .options()
        .max_steps(80)
        .eval_steps(0)
        .shuffle(false)
        .write_batches(scratch.path("batches.jsonl"));
    let outcome = scratch
        .job("run", options)
        .task("mlm", MaskedLmTask::new(&texts).dev(&texts).max_seq_length(16))
        .run()
        .unwrap();
    let batches = scratch.lines("batches.jsonl");
    assert_ne!(batches[0]["masked_ids"], batches[1]["masked_ids"]);
    assert!(outcome.dev_score("perplexity").unwrap() < 1.5, "{outcome:?}");

    let filler = MaskFiller::load(outcome.model_dir()).unwrap();
    assert_eq!(filler.fill("the [MASK] left at dawn", 2).unwrap()[0][0].token, "ferry");
    assert_eq!(filler.fill(&"snow [MASK] on old town ".repeat(9), 1).unwrap().len(), 9);
    assert!(filler.fill("no mask", 1).unwrap_err().to_string().contains("has no [MASK]"));
}
