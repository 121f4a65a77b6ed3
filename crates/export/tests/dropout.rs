//! Each family and head has dropout where transformers has it, and at its rate.

use diptych_artifact::{
    MaskedLmConfig, SequenceHeadConfig, SequenceInput, SequenceOutput, TokenHeadConfig,
};
use diptych_encoder::{Backbone, Head};
use diptych_families::{FAMILIES, Network, find};
use diptych_ops::{
    Activation, AttentionSpec, Dense, Gate, Lookup, Norm, Ops, Pooling, Schema, Sealed, Table,
};
use diptych_qa::SpanHead;
use diptych_tasks::{MaskedLmHead, SequenceHead, TokenHead};
use serde_json::{Value, from_value, json};

/// Notes the steps of a pass. Dense layers that follow each other count as one.
#[derive(Default)]
struct Steps(Vec<String>);

impl Sealed for Steps {}

impl Ops for Steps {
    type Tensor = ();

    fn dense(&mut self, _: &(), _: &Dense, _: Activation) {
        if self.0.last().is_none_or(|last| last != "dense") {
            self.0.push("dense".into());
        }
    }

    fn dense_add(&mut self, x: &(), dense: &Dense, dropout: f32, _: &()) {
        self.dense(x, dense, Activation::Identity);
        self.dropout(x, dropout);
    }

    fn pre_norm(&mut self, _: &(), _: &Norm) {
        self.0.push("norm".into());
    }

    fn attention(&mut self, x: &(), spec: &AttentionSpec) {
        if let Some(positions) = &spec.disentangled {
            self.dropout(x, positions.dropout);
            self.0.push("dense".into());
        }
        self.dropout(x, spec.dropout);
    }

    fn dropout(&mut self, _: &(), rate: f32) {
        self.0.extend((rate > 0.0).then(|| format!("dropout {rate}")));
    }

    fn embed(&mut self, _: &[(Table, Lookup)]) {}
    fn add(&mut self, _: &(), _: &()) {}
    fn concat(&mut self, _: &(), _: &()) {}
    fn gated_multiply(&mut self, _: &(), _: Activation, _: Gate) {}
    fn pool_after(&mut self, _: &(), _: Pooling, _: usize) {}
    fn l2_normalize(&mut self, _: ()) {}
}

fn steps<H: Head>(network: &Network, config: &H::Config) -> String {
    let head = H::declare(config, &network.spec(), &mut Schema::default()).unwrap();
    let mut steps = Steps::default();
    let features = network.forward(&mut steps, &head.features());
    head.forward(&mut steps, &features);
    steps.0.join(", ")
}

fn fixture(name: &str) -> Value {
    let path = format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn every_family_and_head_drops_out_as_transformers_does() {
    let cases: Vec<Value> = from_value(fixture("settings/dropout.json")).unwrap();
    // transformers has no span head for two of the families.
    assert_eq!(cases.len(), 4 * FAMILIES.len() - 2);
    for case in cases {
        let family = find(case["family"].as_str().unwrap()).unwrap();
        let mut json = fixture(&format!("families/{}/config.json", family.model_type));
        json.as_object_mut().unwrap().extend(case["rates"].as_object().unwrap().clone());
        let mut config = family.read_config(&json).unwrap();
        config.has_pooler = family.has_pooler || family.sequence_head.transform.is_none();
        let network = &Network::new(&config, &mut Schema::default());
        let found = match case["task"].as_str().unwrap() {
            "SequenceClassification" => {
                // A new classifier reads the pooler of a checkpoint that has one.
                let pooled = config.has_pooler.then_some(SequenceInput::PooledOutput);
                let inputs = [family.sequence_input(&config)].into_iter().chain(pooled);
                let config = |input| SequenceHeadConfig::new(input, SequenceOutput::Score);
                inputs.map(|input| steps::<SequenceHead>(network, &config(input))).collect()
            }
            "TokenClassification" => {
                let config: TokenHeadConfig = from_value(json!({"labels": ["O"]})).unwrap();
                vec![steps::<TokenHead>(network, &config)]
            }
            "QuestionAnswering" => {
                vec![steps::<SpanHead>(network, &from_value(json!({})).unwrap())]
            }
            _ => {
                let config = json!({"activation": "relu", "norm_epsilon": 1e-12});
                let config: MaskedLmConfig = from_value(config).unwrap();
                vec![steps::<MaskedLmHead>(network, &config)]
            }
        };
        assert!(
            !found.is_empty() && found.iter().all(|it| *it == case["steps"]),
            "{found:?}\n{case}"
        );
    }
}
