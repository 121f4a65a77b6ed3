//! Many clients at once, on mixed routes, each of whom gets the library's own bits.

use diptych_encoder::{Embedder, EncoderOptions, Precision};
use diptych_qa::{QaOptions, QuestionAnswerer};
use diptych_serve::{ServeOptions, ServedModel};
use diptych_tasks::{Classifier, HeadOptions, MaskFiller, Tagger};
use serde_json::{Value, json};

use crate::support::{Running, float, heads};

const CLIENTS: usize = 64;
const JOBS: usize = 10;

/// Each head, loaded alone as a program would.
struct Library {
    embedder: Embedder,
    answerer: QuestionAnswerer,
    classifier: Classifier,
    ranker: Classifier,
    tagger: Tagger,
    filler: MaskFiller,
}

impl Library {
    fn load(options: &EncoderOptions) -> Self {
        let head = |name: &str| HeadOptions::new().encoder(options.clone()).head(name);
        Self {
            embedder: options.load_embedder(heads()).unwrap(),
            answerer: QaOptions::new().encoder(options.clone()).load(heads()).unwrap(),
            classifier: head("labels").load_classifier(heads()).unwrap(),
            ranker: head("ranking").load_classifier(heads()).unwrap(),
            tagger: head("crf").load_tagger(heads()).unwrap(),
            filler: head("words").load_mask_filler(heads()).unwrap(),
        }
    }

    /// Does one of the jobs on the server and here, on texts that no other client sends.
    fn check(&self, server: &Running, job: usize, seed: usize) {
        let texts = [1, 2, 3].map(|part| text(seed * 3 + part));
        let [first, second, _] = &texts;
        let vectors = || {
            Vec::from_iter(self.embedder.embed(&texts).unwrap().outer_iter().map(|it| it.to_vec()))
        };
        let ranking =
            || self.ranker.rank(first, &texts).unwrap().into_iter().map(|it| (it.index, it.score));
        let ranks = |reply: &Value, score: &'static str| {
            let rank = |it: &Value| (it["index"].as_u64().unwrap() as usize, float(&it[score]));
            Vec::from_iter(reply.as_array().unwrap().iter().map(rank))
        };
        match job {
            0 => {
                let reply = server.post("/embed", json!({"inputs": texts, "normalize": false}));
                assert_eq!(reply.ok::<Vec<Vec<f32>>>(), vectors());
            }
            1 => {
                let reply = server.post("/v1/models/tiny:predict", json!({"inputs": texts})).json();
                let found = reply["outputs"]["default"].to_string();
                assert_eq!(serde_json::from_str::<Vec<Vec<f32>>>(&found).unwrap(), vectors());
            }
            2 => {
                let inputs = self.embedder.preprocessor().preprocess(&[first]).unwrap();
                let outputs = self.embedder.encoder().encode(&inputs).unwrap();
                let found: Vec<Vec<Vec<f32>>> =
                    server.post("/embed_all", json!({"inputs": first})).ok();
                assert_eq!(found[0].len() as i32, inputs.input_mask().sum());
                let expected = outputs.sequence_output().unwrap().as_slice().unwrap();
                assert_eq!(found[0].concat(), expected[..found[0].len() * 32]);
            }
            3 => {
                let reply = server.post("/predict", json!({"inputs": first})).json();
                let expected = self.classifier.classify(&[first]).unwrap().remove(0);
                assert_eq!(reply[0]["label"].as_str(), expected.label());
                for (label, probability) in expected.probabilities() {
                    let found =
                        reply.as_array().unwrap().iter().find(|it| it["label"] == label).unwrap();
                    assert_eq!(float(&found["score"]), probability);
                }
            }
            4 => {
                let reply = server.post("/rerank", json!({"query": first, "texts": texts})).json();
                assert_eq!(ranks(&reply, "score"), Vec::from_iter(ranking()));
            }
            5 => {
                let reply =
                    server.post("/v2/rerank", json!({"query": first, "documents": texts})).json();
                assert_eq!(ranks(&reply["results"], "relevance_score"), Vec::from_iter(ranking()));
            }
            6 => {
                let (question, context) = ("where is the fox", texts.join(" . "));
                let body = json!({"inputs": {"question": question, "context": context}});
                let reply = server.post("/models/tiny/reading", body).json();
                let prediction = self.answerer.answer(question, &context).unwrap();
                let (answer, score, range) = match prediction.answer() {
                    Some(span) => (span.text(), span.probability(), span.char_range()),
                    None => ("", prediction.no_answer_probability().unwrap(), 0..0),
                };
                let expected = json!({"answer": answer, "score": score, "start": range.start, "end": range.end});
                assert_eq!(reply, expected);
            }
            7 => {
                let reply = server.post("/models/tiny/crf", json!({"inputs": second})).json();
                let found = reply.as_array().unwrap().iter();
                let found =
                    found.map(|it| (it["start"].as_u64().unwrap() as usize, float(&it["score"])));
                let entities = self.tagger.tag(&[second]).unwrap().remove(0).entities;
                let expected = entities.iter().map(|it| (it.byte_range.start, it.probability));
                assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
            }
            8 => {
                let text = format!("{first} [MASK] {second}");
                let reply = server.post("/models/tiny/words", json!({"inputs": text})).json();
                let found = reply.as_array().unwrap().iter();
                let found =
                    found.map(|it| (it["token"].as_i64().unwrap() as i32, float(&it["score"])));
                let expected = self.filler.fill(&text, 5).unwrap().remove(0);
                assert_eq!(
                    Vec::from_iter(found),
                    Vec::from_iter(expected.iter().map(|it| (it.id, it.probability)))
                );
            }
            // A bad input in the midst of the others.
            _ => server
                .post("/embed", json!({"inputs": [first, [5, 99_999]]}))
                .assert_refused(422, "99999"),
        }
    }
}

/// Up to 150 words, so that some texts are cut and some take several windows.
fn text(seed: usize) -> String {
    const WORDS: [&str; 11] =
        ["the", "quick", "fox", "left", "oslo", "at", "dawn", "snow", "town", "ferry", "old"];
    let words = (0..1 + seed * 37 % 150)
        .map(|place| WORDS[(seed + place * (place + seed / 7)) % WORDS.len()]);
    Vec::from_iter(words).join(" ")
}

#[test]
fn every_reply_under_64_clients_is_the_librarys_own_to_the_bit() {
    for precision in [Precision::F32, Precision::Int8] {
        let options = EncoderOptions::new().precision(precision);
        let model = ServedModel::new(heads()).name("tiny").encoder(options.clone());
        let (server, library) =
            (&Running::start(ServeOptions::new().model(model)), &Library::load(&options));
        std::thread::scope(|scope| {
            for client in 0..CLIENTS {
                let turns = client..client + JOBS;
                scope.spawn(move || {
                    turns.for_each(|turn| library.check(server, turn % JOBS, client * JOBS + turn))
                });
            }
        });
        assert_eq!(server.metric("te_request_success"), (CLIENTS * (JOBS - 1)) as f64);
    }
}
