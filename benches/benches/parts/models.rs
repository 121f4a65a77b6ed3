//! Whole passes of small pretrained models.

use std::cell::LazyCell;

use criterion::{Criterion, Throughput};
use diptych::encoder::{EncoderOptions, Output, Precision};
use diptych::qa::{QaOptions, QaTrainer};
use diptych::trainer::{Example, Label, TrainingOptions};

use crate::{ENGLISH, SENTENCE_MODEL};

pub fn encoding(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("encode");
    for precision in [Precision::F32, Precision::Int8] {
        let model =
            EncoderOptions::new().precision(precision).load_embedder(SENTENCE_MODEL).unwrap();
        for rows in [1, 64] {
            let inputs = model.preprocessor().preprocess(&vec![ENGLISH; rows]).unwrap();
            group.throughput(Throughput::Elements(rows as u64));
            group.bench_function(format!("{precision}/{rows} sentences"), |bencher| {
                bencher
                    .iter(|| model.encoder().encode_outputs(&inputs, &[Output::Default]).unwrap());
            });
        }
    }
}

pub fn training_step(criterion: &mut Criterion) {
    // TensorFlow is opened only if this benchmark is chosen.
    let mut model = LazyCell::new(|| {
        let options = QaOptions::new()
            .max_seq_length(128)
            .encoder(EncoderOptions::new().install_runtime(true));
        QaTrainer::load("google/bert_uncased_L-2_H-128_A-2", &options, &TrainingOptions::new())
            .unwrap()
    });
    let labels = vec![Label::Index(20), Label::Index(23)];
    let batch = vec![Example::new((2000..2128).collect(), vec![0; 128], labels); 8];
    criterion.bench_function("train/BERT-Tiny, 8 rows of 128", |bencher| {
        let trainer = model.trainer_mut();
        bencher.iter(|| trainer.step(&batch, 1e-5).unwrap());
    });
}
