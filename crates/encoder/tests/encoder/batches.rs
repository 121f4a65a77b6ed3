//! Lengths, positions, and what a row shares a batch with.

use diptych_artifact::{Activation, PartWriter, Pooling, Signature, WeightSource, WeightSpec};
use diptych_encoder::{
    BackboneSpec, Embedder, Encoder, Engine, Error, Feature, Features, Head, HeadedModel, Output,
    tokens,
};
use diptych_ops::{Dense, Ops, Schema, TokenBatch};
use diptych_proptests::relative_error;
use ndarray::{Array2, Axis, s};

use crate::support::{TOLERANCE, assert_refused, family, load, options, pack, raw_inputs};

on_every_engine!(
    a_row_does_not_depend_on_its_neighbours_or_its_padding,
    roberta_takes_512_tokens_but_not_513,
    a_batch_beyond_the_token_budget_keeps_its_order,
    long_and_short_rows_can_share_a_batch,
    an_empty_batch_gives_empty_outputs,
    threads_can_share_an_encoder,
);

/// Gives `pooled_output`, through an identity matrix, and the first token of `sequence_output`.
struct Summary(Dense);

struct IdentityWeights;

impl WeightSource for IdentityWeights {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(if shape.len() == 2 {
            Array2::eye(shape[0]).into_iter().collect()
        } else {
            vec![0.0; shape[0]]
        })
    }
}

fn with_summary(name: &str, engine: Engine) -> Result<HeadedModel<Summary>, Error> {
    let model = family(name);
    let dir = model.as_ref().join("heads/summary");
    let signature = Signature { inputs: Vec::new(), outputs: Vec::new() };
    let mut head = PartWriter::create(dir, Summary::KIND, &(), signature)?;
    let specs =
        [WeightSpec::new("copy.weight", vec![32, 32]), WeightSpec::new("copy.bias", vec![32])];
    head.write_weights(&specs, &IdentityWeights)?;
    head.finish()?;
    HeadedModel::load(model, None, &options(engine))
}

impl Head for Summary {
    const KIND: &'static str = "summary";
    type Config = ();

    fn declare((): &(), _: &BackboneSpec, schema: &mut Schema) -> Result<Self, String> {
        Ok(Self(schema.dense("copy", 32, 32)))
    }

    fn features(&self) -> Vec<Feature> {
        vec![Feature::PooledOutput, Feature::SequenceOutput]
    }

    fn forward<O: Ops>(&self, ops: &mut O, features: &Features<O::Tensor>) -> Vec<O::Tensor> {
        vec![
            ops.dense(features.get(Feature::PooledOutput), &self.0, Activation::Identity),
            ops.pool(features.get(Feature::SequenceOutput), Pooling::First),
        ]
    }
}

fn a_row_does_not_depend_on_its_neighbours_or_its_padding(engine: Engine) {
    let (preprocessor, encoder) = load(family("bert"), engine);
    let alone = encoder.encode(&pack(&preprocessor, "Blue door.", None, 5)).unwrap();
    let long = "the ferry left ".repeat(100);
    for (texts, length) in [(&["Blue door."][..], 512), (&[&long, "Blue door."], 302)] {
        let inputs =
            preprocessor.bert_pack_inputs(&[preprocessor.tokenize(texts).unwrap()], length);
        let (outputs, row) = (encoder.encode(&inputs.unwrap()).unwrap(), texts.len() - 1);
        let sequence = outputs.sequence_output().unwrap();
        assert_eq!(sequence.dim(), (texts.len(), length, 32));
        let tokens = sequence.slice(s![row, ..5, ..]);
        assert!(relative_error(tokens, alone.sequence_output().unwrap()) < TOLERANCE);
        let pooled = outputs.pooled_output().unwrap().row(row);
        assert!(relative_error(pooled, alone.pooled_output().unwrap()) < TOLERANCE);
    }
}

fn roberta_takes_512_tokens_but_not_513(engine: Engine) {
    let (_, encoder) = load(family("roberta"), engine);
    let encode = |length| encoder.encode(&raw_inputs(&[(vec![9; length], vec![0; length])]));
    let outputs = encode(512).unwrap();
    let sequence = outputs.sequence_output().unwrap();
    assert!(sequence.iter().all(|value| value.is_finite()));
    // An engine that clamped the last position would repeat the one before it.
    assert_ne!(sequence.slice(s![0, 511, ..]), sequence.slice(s![0, 510, ..]));
    assert_refused(encode(513), &["513", "at most 512"]);
}

#[test]
fn roberta_counts_positions_from_2_and_skips_a_literal_pad() {
    for (name, expected) in [("roberta", [2, 3, 1, 4]), ("bert", [0, 1, 2, 3])] {
        let (_, encoder) = load(family(name), Engine::Native);
        let mut batch = TokenBatch::default();
        tokens::push_row(&encoder.backbone().spec, &mut batch, &[0, 9, 1, 2], &[0; 4]);
        assert_eq!(batch.positions(), expected);
    }
}

fn a_batch_beyond_the_token_budget_keeps_its_order(engine: Engine) {
    let (_, encoder) = load(family("bert"), engine);
    let headed = with_summary("bert", engine).unwrap();
    let kinds = [128, 3, 60, 125, 68].map(|length| (vec![length as i32; length], vec![0; length]));
    let rows: Vec<_> = kinds.iter().cycle().take(headed.token_budget() / 70).cloned().collect();
    assert!(rows.iter().map(|row| row.0.len()).sum::<usize>() > headed.token_budget());

    let reference = Encoder::load(family("bert")).unwrap().encode(&raw_inputs(&kinds)).unwrap();
    let outputs = encoder.encode(&raw_inputs(&rows)).unwrap();
    let from_head = headed.run_rows(&rows).unwrap();

    let (sequence, pooled) =
        (reference.sequence_output().unwrap(), reference.pooled_output().unwrap());
    for (row, (word_ids, _)) in rows.iter().enumerate() {
        let (kind, values) = (row % kinds.len(), row * 32..(row + 1) * 32);
        let last = word_ids.len() - 1;
        let errors = [
            relative_error(
                outputs.sequence_output().unwrap().slice(s![row, last, ..]),
                sequence.slice(s![kind, last, ..]),
            ),
            relative_error(outputs.pooled_output().unwrap().row(row), pooled.row(kind)),
            relative_error(&from_head[0].values[values.clone()], pooled.row(kind)),
            relative_error(&from_head[1].values[values], sequence.slice(s![kind, 0, ..])),
        ];
        assert!(errors.iter().all(|&error| error < TOLERANCE), "row {row}: {errors:?}");
    }
}

fn long_and_short_rows_can_share_a_batch(engine: Engine) {
    let model = family("modernbert");
    let row = |length: i32| {
        (Vec::from_iter((0..length).map(|at| 5 + at * 7 % 90)), vec![0; length as usize])
    };
    let rows = [20, 1100, 7].map(row);
    let (outputs, reference) = (
        load(&model, engine).1.encode(&raw_inputs(&rows)).unwrap(),
        Encoder::load(&model).unwrap(),
    );
    for (index, row) in rows.into_iter().enumerate() {
        let found = outputs.sequence_output().unwrap().slice(s![index, ..row.0.len(), ..]);
        let alone = reference.encode(&raw_inputs(&[row])).unwrap();
        assert!(relative_error(found, alone.sequence_output().unwrap()) < TOLERANCE, "row {index}");
    }
}

fn an_empty_batch_gives_empty_outputs(engine: Engine) {
    let (preprocessor, encoder) = load(family("bert"), engine);
    let outputs = encoder.encode(&preprocessor.preprocess(&[""; 0]).unwrap()).unwrap();
    assert_eq!(outputs.sequence_output().unwrap().dim(), (0, 128, 32));

    let headed = with_summary("bert", engine).unwrap();
    let matrices = headed.run_rows(&[([0], [0]); 0]).unwrap();
    assert_eq!(Vec::from_iter(matrices.iter().map(|m| (m.width, m.values.len()))), [(32, 0); 2]);
    assert_eq!(
        Embedder::new(preprocessor, encoder).unwrap().embed(&[""; 0]).unwrap().dim(),
        (0, 32)
    );
}

fn threads_can_share_an_encoder(engine: Engine) {
    let (preprocessor, encoder) = load(family("ernie"), engine);
    let embedder = Embedder::new(preprocessor, encoder).unwrap();
    let texts = ["Snow fell.", "Blue door.", "The soup is cold."];
    let expected = texts.map(|text| embedder.embed(&[text]).unwrap());
    assert_ne!(expected[0], expected[1]);
    std::thread::scope(|scope| {
        for (text, expected) in texts.iter().zip(&expected) {
            scope.spawn(|| {
                (0..10).for_each(|_| assert_eq!(embedder.embed(&[*text]).unwrap(), *expected))
            });
        }
    });
}

#[test]
fn each_output_is_the_same_when_asked_for_alone() {
    let (preprocessor, encoder) = load(family("bert"), Engine::Native);
    let inputs = preprocessor.preprocess(&["Snow fell.", "The ferry left at dawn."]).unwrap();
    let all = encoder.encode_outputs(&inputs, Output::ALL).unwrap();
    let only = |output| encoder.encode_outputs(&inputs, &[output]).unwrap();
    assert_eq!(
        only(Output::SequenceOutput).sequence_output().unwrap(),
        all.sequence_output().unwrap()
    );
    assert_eq!(only(Output::PooledOutput).pooled_output().unwrap(), all.pooled_output().unwrap());
    assert_eq!(only(Output::Default).default_output().unwrap(), all.default_output().unwrap());
    assert_eq!(
        only(Output::EncoderOutputs).encoder_outputs().unwrap(),
        all.encoder_outputs().unwrap()
    );
    assert_refused(only(Output::Default).sequence_output(), &["sequence_output was not computed"]);
}

#[test]
fn a_missing_pooler_is_an_error_and_default_pools_the_tokens() {
    let (preprocessor, encoder) = load(family("distilbert"), Engine::Native);
    let inputs = pack(&preprocessor, "Blue door.", None, 5);
    assert_refused(encoder.encode_outputs(&inputs, &[Output::PooledOutput]), &["no pooler"]);
    let outputs = encoder.encode(&inputs).unwrap();
    assert_refused(outputs.pooled_output(), &["no pooler"]);
    let mean = outputs.sequence_output().unwrap().mean_axis(Axis(1)).unwrap();
    assert!(relative_error(outputs.default_output().unwrap(), &mean) < TOLERANCE);

    assert_refused(
        with_summary("distilbert", Engine::Native),
        &["needs pooled_output", "offers only sequence_output"],
    );
}
