//! TF Serving's two forms, and a preprocessor that feeds an encoder elsewhere. `scripts/serve_check` compares the
//! signatures with TensorFlow's.

use diptych_encoder::Embedder;
use diptych_serve::{ServeOptions, ServedModel};
use serde_json::{Value, json};

use crate::support::{Running, float, heads, tiny};

const PREDICT: &str = "/v1/models/tiny:predict";

fn floats(tensor: &Value) -> Vec<f32> {
    tensor
        .as_array()
        .map_or_else(|| vec![float(tensor)], |items| items.iter().flat_map(floats).collect())
}

#[test]
fn a_preprocessor_alone_feeds_an_encoder_on_another_server() {
    let front =
        Running::start(ServeOptions::new().model(ServedModel::new(heads().join("preprocessor"))));
    let inputs = front
        .post(
            "/preprocess",
            json!({"inputs": [["snow fell", "the fox"], ["a", "b"]], "seq_length": 9}),
        )
        .json();
    let outputs =
        Running::start(tiny()).post(PREDICT, json!({"inputs": inputs})).json()["outputs"].take();

    let embedder = Embedder::load(heads()).unwrap();
    let segments = [["snow fell", "a"], ["the fox", "b"]]
        .map(|it| embedder.preprocessor().tokenize(&it).unwrap());
    let expected = embedder
        .encoder()
        .encode(&embedder.preprocessor().bert_pack_inputs(&segments, 9).unwrap())
        .unwrap();
    assert_eq!(
        floats(&outputs["sequence_output"]),
        expected.sequence_output().unwrap().as_slice().unwrap()
    );
    assert_eq!(
        floats(&outputs["pooled_output"]),
        expected.pooled_output().unwrap().as_slice().unwrap()
    );

    let by_signature =
        front.post("/v1/models/preprocessor:predict", json!({"inputs": ["snow"]})).json();
    assert_eq!(
        by_signature["outputs"],
        front.post("/preprocess", json!({"inputs": "snow"})).json()
    );
    front
        .post("/models/preprocessor/embed", json!({"inputs": "a"}))
        .assert_refused(424, "a preprocessor alone");
}

#[test]
fn rows_and_columns_give_the_same_tensors_under_the_names_in_the_metadata() {
    let server = Running::start(tiny());
    let columns = server
        .post("/preprocess", json!({"inputs": [["snow fell"], ["a"]], "seq_length": 6}))
        .json();
    let metadata = server.get("/v1/models/tiny/versions/1/metadata").json();
    let signatures = metadata["metadata"]["signature_def"]["signature_def"].as_object().unwrap();
    assert_eq!(signatures.len(), 9);
    for (name, signature) in signatures.iter().filter(|(name, _)| *name != "preprocess") {
        let mut columns = columns.clone();
        if signature["inputs"].get("masked_lm_positions").is_some() {
            columns["masked_lm_positions"] = json!([[2, 1], [1, 0]]);
        }
        let row = |of: &Value, index: usize| match of.as_object() {
            Some(named) => {
                Value::from_iter(named.iter().map(|(name, all)| (name, all[index].clone())))
            }
            None => of[index].clone(),
        };
        let instances = [row(&columns, 0), row(&columns, 1)];
        let outputs = server
            .post(PREDICT, json!({"signature_name": name, "inputs": columns}))
            .json()["outputs"]
            .take();
        let by_rows = server.post(
            "/v1/models/tiny/versions/1:predict",
            json!({"signature_name": name, "instances": instances}),
        );
        assert_eq!(by_rows.json(), json!({"predictions": [row(&outputs, 0), row(&outputs, 1)]}));
        for (output, spec) in signature["outputs"].as_object().unwrap() {
            let mut tensor = outputs.get(output).unwrap_or(&outputs);
            for dimension in spec["tensor_shape"]["dim"].as_array().unwrap() {
                let size = tensor.as_array().unwrap().len().to_string();
                assert!(dimension["size"] == "-1" || dimension["size"] == size, "{name} {output}");
                tensor = &tensor[0];
            }
            assert!(tensor.is_number());
        }
    }
    let [plain, encoded] = [json!("snow"), json!({"b64": "c25vdw=="})]
        .map(|it| server.post(PREDICT, json!({"instances": [it]})));
    assert_eq!(plain.json(), encoded.json());
}

#[test]
fn unfit_tensors_are_refused_by_name() {
    let server = Running::start(tiny());
    let ids = |words: Value, mask: Value| json!({"input_word_ids": words, "input_mask": mask, "input_type_ids": [[0, 0]]});
    for (body, phrase) in [
        (json!({}), "exactly one"),
        (json!({"instances": []}), "`instances` is empty"),
        (
            json!({"instances": ["a", {"sentences": "a", "sentences_b": "b"}]}),
            "`instances[1]` has other inputs",
        ),
        (json!({"inputs": {"sentences": ["a"], "sentences_b": []}}), "`sentences_b` has 0 rows"),
        (json!({"inputs": {"input_word_ids": [[1]]}}), "a whole set"),
        (
            json!({"inputs": ids(json!([[1, 2], [3]]), json!([[1, 1]]))}),
            "row 1 of `input_word_ids`",
        ),
        (json!({"inputs": ids(json!([[1, -2]]), json!([[1, 1]]))}), "the word id -2"),
        (json!({"inputs": ids(json!([[1, 2]]), json!([[0, 1]]))}), "1 after a 0"),
        (json!({"inputs": ids(json!([[1, 2]]), json!([[0, 0]]))}), "has no tokens"),
        (json!({"inputs": ["a"], "signature_name": "reading"}), "takes pairs"),
        (json!({"inputs": ["a"], "signature_name": "words"}), "needs `masked_lm_positions`"),
        (
            json!({"inputs": {"sentences": ["a"], "masked_lm_positions": [[3]]}, "signature_name": "words"}),
            "position 3",
        ),
        (json!({"inputs": ["a"], "signature_name": "nope"}), "choose one of crf"),
    ] {
        server.post(PREDICT, body).assert_refused(400, phrase);
    }
    for path in [
        "/v1/models/other:predict",
        "/v1/models/tiny/versions/2:predict",
        "/v1/models/tiny:classify",
    ] {
        server.post(path, json!({"inputs": ["a"]})).assert_refused(404, r#"{"error":""#);
    }
}
