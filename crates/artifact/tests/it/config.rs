use diptych_artifact::{EncoderConfig, Error, Part, PartWriter, Signature};
use serde_json::{Value, json};

fn saved_config() -> Value {
    let encoder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1/encoder");
    Part::open(encoder).unwrap().config().unwrap()
}

#[test]
fn settings_that_describe_no_network_are_refused_on_saving_and_on_loading() {
    for (key, value, problem) in [
        ("num_heads", json!(5), "5 attention heads do not divide the width of 32"),
        ("num_heads", json!(0), "num_heads is 0"),
        ("hidden_size", json!(0), "hidden_size is 0"),
        ("num_layers", json!(0), "num_layers is 0"),
        ("num_layers", json!(1_u64 << 40), "num_layers is 1099511627776"),
        ("first_position", json!(512), "first_position is 512"),
        ("norm_epsilon", json!(0.0), "norm_epsilon is 0"),
        ("hidden_dropout", json!(1.0), "hidden_dropout is 1"),
        ("has_pooler", json!(false), "there is no pooler"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let out = dir.path().join("encoder");
        let mut json = saved_config();
        json[key] = value;

        let config: EncoderConfig = serde_json::from_value(json.clone()).unwrap();
        let error = PartWriter::encoder(&out, &config, "").unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");

        PartWriter::create(&out, "encoder", &json, Signature::default()).unwrap().finish().unwrap();
        let error = Part::open(&out).unwrap().encoder_config().unwrap_err();
        assert!(matches!(error, Error::InvalidConfig { .. }));
        assert!(error.to_string().contains(problem), "{error}");
    }
}
