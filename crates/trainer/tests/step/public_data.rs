//! BERT-Tiny on SQuAD. `scripts/record_tiny_losses.py` picks the same batches for PyTorch.

use diptych_artifact::WeightSource;
use diptych_data::{QaDataset, QaExample};
use diptych_encoder::{Engine, Precision};
use diptych_hub::Hub;
use diptych_preprocessor::Preprocessor;
use diptych_proptests::data_file;
use diptych_qa::Settings;
use diptych_trainer::step::Example;

use crate::recorded::recording;
use crate::setup::{Setup, assert_close, span_example, step};

const MODEL: &str = "google/bert_uncased_L-2_H-128_A-2";
const WINDOW_LENGTH: usize = 256;
const BATCH_SIZE: usize = 8;
const QUESTION_STRIDE: usize = 12;
const LEARNING_RATE: f64 = 3e-4;

on_every_engine! {
    #[ignore = "needs BERT-Tiny from huggingface.co, and SQuAD in $DIPTYCH_DATA"]
    bert_tiny_follows_pytorch_in_f32_and_itself_in_bf16,
}

fn bert_tiny_follows_pytorch_in_f32_and_itself_in_bf16(engine: Engine) {
    let examples = squad_examples(100 * BATCH_SIZE);
    let model = diptych_hub::fetch_model(&Hub::new(), MODEL).unwrap();
    let mut setup = Setup::new(model, std::sync::Arc::new(RecordedHead), WINDOW_LENGTH);
    setup.set(|options| options.weight_decay(0.01));
    let [exact, rounded] = [Precision::F32, Precision::Bf16].map(|precision| {
        setup.precision = precision;
        let mut state = setup.start(engine);
        let batches = examples.chunks(BATCH_SIZE);
        Vec::from_iter(batches.map(|batch| step(&mut state, batch, LEARNING_RATE).loss))
    });

    let pytorchs = &recording("bert-tiny")["losses"];
    let gaps = exact.iter().zip(pytorchs).map(|(ours, theirs)| (ours - theirs).abs());
    let ratios = Vec::from_iter(rounded.iter().zip(&exact).map(|(rounded, exact)| rounded / exact));
    println!("largest gap to PyTorch's loss: {:e}", gaps.fold(0.0, f32::max));
    println!(
        "bf16's largest share off: {}",
        ratios.iter().map(|r| (r - 1.0).abs()).fold(0.0, f32::max)
    );
    assert_close("f32 losses", &exact[..50], pytorchs, 1e-3);
    assert_close("bf16 losses over f32's", &ratios, &[1.0; 100], 0.03);
    assert_ne!(rounded, exact);
}

/// Evenly spaced questions, from those that need only one window.
fn squad_examples(count: usize) -> Vec<Example> {
    let dataset = QaDataset::read(data_file("squad/train-v1.1-part.json.gz")).unwrap();
    let settings = Settings { max_seq_length: Some(WINDOW_LENGTH), ..Settings::default() };
    let preprocessor = Preprocessor::load(MODEL).unwrap();
    let windowing = settings.windowing(&Settings::default(), preprocessor).unwrap();
    let only_window = |example: &QaExample| {
        let question = windowing.question(example.question()).unwrap();
        let passage = windowing.passage(example.context()).unwrap();
        let plan = windowing.plan(&question, &passage).unwrap();
        let window = plan.window(0).filter(|_| plan.window_count() == 1)?;
        let row = windowing.row(&question, &passage, window);
        let answer = passage.tokens_of(example.answers()[0].byte_range(example.context()).unwrap());
        let (start, end) = row.window.label(answer.as_ref(), row.passage_start);
        Some(span_example(row.word_ids, row.type_ids, start, end))
    };
    dataset.examples().iter().step_by(QUESTION_STRIDE).filter_map(only_window).take(count).collect()
}

/// The new head that PyTorch started from.
struct RecordedHead;

impl WeightSource for RecordedHead {
    fn read(&self, name: &str, _: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        Ok(recording("bert-tiny").remove(name).unwrap())
    }
}
