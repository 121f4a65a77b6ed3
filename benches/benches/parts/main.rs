//! Each part of Diptych by itself, for finding what a change gained or lost.

mod kernels;
mod models;
mod text;

use std::time::Duration;

use criterion::Criterion;

const SENTENCE_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const ENGLISH: &str = "The overnight ferry to Bergen, refitted in 2019, leaves Hirtshals at dawn. ";

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(20)
        .configure_from_args();
    text::tokenizing(&mut criterion);
    text::packing(&mut criterion);
    text::decoding(&mut criterion);
    kernels::kernels(&mut criterion);
    models::encoding(&mut criterion);
    models::training_step(&mut criterion);
    criterion.final_summary();
}
