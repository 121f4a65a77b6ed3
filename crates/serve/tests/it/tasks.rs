//! Hugging Face's task bodies: their replies are the library's results, and bad ones are refused.

use diptych_qa::{Prediction, QaOptions, Span};
use diptych_tasks::{Classification, HeadOptions};
use serde_json::{Value, json};

use crate::support::{Reply, Running, float, heads, tiny};

const QUESTION: &str = "where is the fox";
const TRUNCATED: &str = "x-truncated-inputs";

/// A text of several windows, whose code points are not its bytes.
fn long_text() -> String {
    "Zoë's 猫 and the quick ferry left oslo, 🙂 and the fox is in the old town. ".repeat(3)
}

fn ask(server: &Running, head: &str, inputs: impl Into<Value>, parameters: Value) -> Reply {
    let body = json!({"inputs": inputs.into(), "parameters": parameters});
    server.post(&format!("/models/tiny/{head}"), body)
}

fn question(context: &str) -> Value {
    json!({"question": QUESTION, "context": context})
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// The code points of `text` from an item's `start` to its `end`.
fn slice(text: &str, item: &Value) -> String {
    let [start, end] = ["start", "end"].map(|key| item[key].as_u64().unwrap() as usize);
    text.chars().take(end).skip(start).collect()
}

/// An answer as it reads after the way through JSON.
fn answer(prediction: &Prediction, span: Option<&Span>) -> Value {
    let (text, range) = span.map_or(("", 0..0), |span| (span.text(), span.char_range()));
    let score = span.map(Span::probability).or(prediction.no_answer_probability()).unwrap_or(0.0);
    let answer = json!({"answer": text, "score": score, "start": range.start, "end": range.end});
    serde_json::from_str(&answer.to_string()).unwrap()
}

#[test]
fn answers_are_the_librarys_under_the_same_settings() {
    let (server, context) = (Running::start(tiny()), long_text());
    let own = || QaOptions::new().head("reading");
    let windows = json!({"max_seq_len": 40, "doc_stride": 9, "handle_impossible_answer": false});
    let short =
        json!({"max_question_len": 2, "max_answer_len": 1, "handle_impossible_answer": false});
    for (parameters, options) in [
        (json!({}), own()),
        (windows, own().max_seq_length(40).doc_overlap(9).allow_no_answer(false)),
        (short, own().max_query_length(2).max_answer_length(1).allow_no_answer(false)),
    ] {
        let (answerer, contexts) = (options.load(heads()).unwrap(), [&context, "the fox", ""]);
        let predictions = contexts.map(|context| answerer.answer(QUESTION, context).unwrap());
        assert!(predictions[0].window_count() > 2);
        let expected = predictions.each_ref().map(|it| answer(it, it.answer()));
        assert_eq!(
            ask(&server, "reading", question(&context), parameters.clone()).json(),
            expected[0]
        );
        let all = ask(&server, "reading", contexts.map(question), parameters);
        assert_eq!(all.json(), json!(expected));
        assert_eq!(all.header(TRUNCATED), predictions[0].question_was_cut().then_some("3"));
    }

    for (top_k, n_best) in [(3, 20), (30, 30)] {
        let answerer = own().allow_no_answer(false).n_best_size(n_best).load(heads()).unwrap();
        let prediction = answerer.answer(QUESTION, &context).unwrap();
        let spans = prediction.n_best()[..top_k].iter().map(|span| answer(&prediction, Some(span)));
        let parameters = json!({"top_k": top_k, "handle_impossible_answer": false});
        assert_eq!(
            ask(&server, "reading", question(&context), parameters).json(),
            Value::from_iter(spans)
        );
    }
}

#[test]
fn aligned_answers_are_whole_words_and_share_all_of_the_probability() {
    let (server, context) = (Running::start(tiny()), "Zoë Hurtigruten");
    let [pieces, words] = [false, true].map(|aligns| {
        let parameters = json!({"top_k": 100, "align_to_words": aligns});
        ask(&server, "reading", question(context), parameters).json()
    });
    assert!(items(&pieces).count() > 4);
    let mut found = Vec::from_iter(items(&words).map(|it| slice(context, it)));
    assert!(items(&words).zip(&found).all(|(it, text)| it["answer"] == *text));
    found.sort();
    assert_eq!(found, ["", "Hurtigruten", "Zoë", "Zoë Hurtigruten"]);
    assert!((items(&words).map(|it| float(&it["score"])).sum::<f32>() - 1.0).abs() < 1e-5);
}

#[test]
fn entities_are_the_librarys_with_and_without_a_crf() {
    let (server, long) = (Running::start(tiny()), long_text());
    let texts = [&long, " ", "the fox is in oslo"];
    for head in ["tags", "crf"] {
        let expected =
            HeadOptions::new().head(head).load_tagger(heads()).unwrap().tag(&texts).unwrap();
        assert!(expected[0].entities.len() > 2);
        let reply = ask(&server, head, texts, json!({})).json();
        assert_eq!(items(&reply).count(), texts.len());
        for ((found, tagging), text) in items(&reply).zip(&expected).zip(texts) {
            assert_eq!(items(found).count(), tagging.entities.len());
            for (found, entity) in items(found).zip(&tagging.entities) {
                assert_eq!(
                    (&found["entity_group"], &found["word"]),
                    (&json!(entity.label), &json!(entity.text))
                );
                assert_eq!(
                    (slice(text, found), float(&found["score"])),
                    (entity.text.clone(), entity.probability)
                );
                let start = text[..entity.byte_range.start].chars().count();
                assert_eq!(found["start"], start);
            }
        }
        assert_eq!(
            ask(&server, head, texts[0], json!({"aggregation_strategy": "first"})).json(),
            reply[0]
        );
    }
}

#[test]
fn every_stride_and_strategy_covers_a_long_text_once() {
    let (server, text) = (Running::start(tiny()), long_text());
    let mut tokens_read = Vec::new();
    for stride in [0, 7, 21] {
        for strategy in ["none", "simple", "first", "average", "max"] {
            let parameters =
                json!({"aggregation_strategy": strategy, "stride": stride, "ignore_labels": []});
            let reply = ask(&server, "crf", &*text, parameters);
            let covered = String::from_iter(items(&reply.json()).map(|it| slice(&text, it)));
            assert_eq!(covered.replace(' ', ""), text.replace(' ', ""), "{strategy}, {stride}");
            tokens_read.push(reply.header("x-compute-tokens").unwrap().parse::<usize>().unwrap());
        }
    }
    tokens_read.dedup();
    assert!(tokens_read.len() == 3 && tokens_read.is_sorted(), "{tokens_read:?}");
}

#[test]
fn labels_and_scores_are_the_librarys() {
    let (server, long) = (Running::start(tiny()), long_text());
    let load = |head| HeadOptions::new().head(head).load_classifier(heads()).unwrap();
    let listed = |labels: &Value| {
        let pair = |it: &Value| (it["label"].as_str().unwrap().to_owned(), float(&it["score"]));
        Vec::from_iter(items(labels).map(pair))
    };
    let best_first = |found: &Classification| {
        let mut all =
            Vec::from_iter(found.probabilities().map(|(label, share)| (label.to_owned(), share)));
        all.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        all
    };

    let texts = ["the fox is in town", &long];
    let expected = Vec::from_iter(load("labels").classify(&texts).unwrap().iter().map(best_first));
    let reply = ask(&server, "labels", texts, json!({}));
    assert_eq!(Vec::from_iter(items(&reply.json()).map(listed)), expected);
    assert_eq!(reply.header(TRUNCATED), Some("1"));
    assert_eq!(
        listed(&ask(&server, "labels", texts[0], json!({"top_k": 1})).json()[0]),
        expected[0][..1]
    );

    let pair = json!({"text": QUESTION, "text_pair": "in town"});
    let of_pair =
        |head, parameters| listed(&ask(&server, head, pair.clone(), parameters).json()[0]);
    let [score, ranking] = ["scores", "ranking"]
        .map(|head| load(head).classify_pairs(&[(QUESTION, "in town")]).unwrap().remove(0));
    assert_eq!(of_pair("scores", json!({})), [("LABEL_0".into(), score.score().unwrap())]);
    assert_eq!(of_pair("ranking", json!({})), best_first(&ranking));
    let raw = of_pair("ranking", json!({"function_to_apply": "none"}));
    assert_eq!(raw, [("1".into(), ranking.logits()[0])]);
}

#[test]
fn candidates_are_the_librarys_for_masks_in_several_windows() {
    let (server, text) = (Running::start(tiny()), format!("[MASK] [MASK] {} [MASK]", long_text()));
    let filler = HeadOptions::new().head("words").load_mask_filler(heads()).unwrap();
    let (expected, reply) =
        (filler.fill(&text, 5).unwrap(), ask(&server, "words", text, json!({})).json());
    assert_eq!((expected.len(), items(&reply).count()), (3, 3));
    for (found, candidates) in items(&reply).zip(expected) {
        let found =
            items(found).map(|it| (it["token"].as_i64().unwrap() as i32, float(&it["score"])));
        assert!(found.eq(candidates.iter().map(|it| (it.id, it.probability))), "{reply}");
    }
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let server = Running::start(tiny());
    let (fox, asked, masked) = (json!("the fox"), question("the fox"), json!("a [MASK]"));
    let pair = json!({"text": "a", "text_pair": "b"});
    let (long, huge) = (json!(long_text()), "a ".repeat(100_000));
    for (head, inputs, parameters, phrase) in [
        ("reading", &fox, json!({}), "expected an object with `question` and `context`"),
        (
            "reading",
            &json!([asked, {"question": "a"}]),
            json!({}),
            "`inputs[1]`: missing field `context`",
        ),
        ("reading", &json!({"question": " ", "context": "a"}), json!({}), "the question is empty"),
        ("reading", &asked, json!({"top_k": 0}), "from 1 to 100"),
        ("reading", &asked, json!({"max_answer_len": u64::MAX}), "from 1 to 512"),
        ("reading", &asked, json!({"max_seq_len": 100_000}), "`parameters.max_seq_len` is 100000"),
        ("reading", &asked, json!({"max_seq_len": 5}), "lower `max_question_len`"),
        ("reading", &asked, json!({"doc_stride": 20}), "set `doc_stride` below"),
        ("reading", &asked, json!({"doc_stride": u64::MAX}), "a number from 0 to"),
        ("tags", &fox, json!({"candidate_labels": ["a"]}), "this head tags words"),
        (
            "reading",
            &asked,
            json!({"max_question_len": 1, "truncate": false}),
            "`inputs.question` has",
        ),
        (
            "reading",
            &question(&huge),
            json!({"max_seq_len": 60, "doc_stride": 48}),
            "tokens or more",
        ),
        ("reading", &question(&" ".repeat(500_000)), json!({"top_k": 100}), "lower it to 80"),
        ("tags", &json!([]), json!({}), "`inputs` is empty"),
        ("tags", &json!(["a", ""]), json!({}), "`inputs[1]` is empty"),
        ("tags", &fox, json!({"aggregation_strategy": "last"}), "unknown value `last`"),
        ("tags", &fox, json!({"stride": 22}), "set it below 22"),
        ("tags", &json!(huge), json!({"stride": 21}), "tokens or more"),
        ("labels", &pair, json!({}), "trained on single texts; send a string"),
        ("labels", &long, json!({"truncation": false}), "and the limit is 24"),
        ("labels", &fox, json!({"multi_label": true}), "add `candidate_labels`"),
        ("labels", &fox, json!({"candidate_labels": ["a"]}), "the label `entailment`"),
        ("scores", &fox, json!({}), "send an object with `text` and `text_pair`"),
        ("scores", &pair, json!({"function_to_apply": "softmax"}), "always 1"),
        ("words", &json!([masked, fox]), json!({}), "`inputs[1]`: the text has no [MASK]"),
        ("words", &masked, json!({"targets": ["hurtigruten"]}), "is not one token"),
        ("words", &masked, json!({"targets": []}), "`parameters.targets` is empty"),
        ("words", &json!("[MASK]".repeat(1000)), json!({}), "the candidates' sequences"),
        ("words", &json!("[MASK]".repeat(50_000)), json!({}), "the outputs would have"),
    ] {
        ask(&server, head, inputs.clone(), parameters).assert_refused(400, phrase);
    }
    let whole = json!({"inputs": long, "truncate": false});
    server.post("/models/tiny/labels", whole).assert_refused(400, "and the limit is 24");
}
