//! The work on either side of the network.

use criterion::{Criterion, Throughput};
use diptych::preprocessor::Preprocessor;
use diptych::qa::decoding::{DecoderSettings, Passage, RowLogits, SpanDecoder, Stride, WindowPlan};

use crate::{ENGLISH, SENTENCE_MODEL};

const CHINESE: &str = "开往卑尔根的渡轮于2019年翻新，每天黎明从希茨海尔斯出发。";

fn preprocessor(model: &str) -> Preprocessor {
    Preprocessor::load(model).expect("the model can be downloaded")
}

pub fn tokenizing(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tokenize");
    for (name, model, sentence) in [
        ("English", SENTENCE_MODEL, ENGLISH),
        ("Chinese", "google-bert/bert-base-chinese", CHINESE),
    ] {
        let (preprocessor, texts) = (preprocessor(model), vec![sentence.repeat(10); 256]);
        group.throughput(Throughput::Bytes(texts.concat().len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| preprocessor.tokenize(&texts).unwrap())
        });
    }
}

pub fn packing(criterion: &mut Criterion) {
    let preprocessor = preprocessor(SENTENCE_MODEL);
    let segments =
        [1, 10].map(|count| preprocessor.tokenize(&vec![ENGLISH.repeat(count); 256]).unwrap());
    criterion.bench_function("pack/256 pairs", |bencher| {
        bencher.iter(|| preprocessor.bert_pack_inputs(&segments, 128).unwrap());
    });
}

pub fn decoding(criterion: &mut Criterion) {
    const TOKENS: usize = 2000;
    const PASSAGE_START: usize = 16;
    let text = "word ".repeat(TOKENS);
    let passage = Passage::new(&text, (0..TOKENS).map(|at| (0, 5 * at..5 * at + 4))).unwrap();
    let plan = WindowPlan::new(TOKENS, 384 - PASSAGE_START - 1, Stride::Step(128)).unwrap();
    let wave = |pitch: f32| (0..384).map(|at| (at as f32 * pitch).sin()).collect();
    let logits = RowLogits::new(wave(1.7), wave(2.9));
    let settings = DecoderSettings::new(20, 30, None).unwrap();
    criterion.bench_function("decode/2,000 tokens", |bencher| {
        bencher.iter(|| {
            let mut decoder = SpanDecoder::new(settings);
            for window in plan.windows() {
                decoder.push(&passage, &window, PASSAGE_START, &logits).unwrap();
            }
            decoder.finish(&passage)
        });
    });
}
