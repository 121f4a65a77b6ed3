//! Streams a labelled file of any size through an encoder, and prints how alike its two classes are.
//!
//! `cargo run --release -p diptych-examples --bin stream_batches MODEL FILE NO_LABEL YES_LABEL`

use diptych::encoder::{Encoder, Output};
use diptych::ndarray::Array2;
use diptych::pipeline::Pipeline;
use diptych::preprocessor::Preprocessor;

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [model, file, no, yes] = &arguments[..] else {
        anyhow::bail!("give a model, a file, and its two labels")
    };
    let encoder = Encoder::load(model)?;
    let pipeline = Pipeline::new(Preprocessor::load(model)?).batch_size(64).labels([no, yes]);

    let (mut sums, mut counts) = (Array2::<f32>::zeros((2, encoder.hidden_size())), [0; 2]);
    // While the encoder works on one batch, other threads read and tokenize the next.
    for batch in pipeline.classes(file)? {
        let batch = batch?;
        let outputs = encoder.encode_outputs(batch.inputs(), &[Output::Default])?;
        for (embedding, &class) in
            outputs.default_output()?.outer_iter().zip(batch.ints("label_ids")?)
        {
            sums.row_mut(class as usize).scaled_add(1.0, &embedding);
            counts[class as usize] += 1;
        }
    }

    let products = sums.dot(&sums.t());
    println!("{} {no}, {} {yes}", counts[0], counts[1]);
    println!(
        "cosine of their means: {:.3}",
        products[[0, 1]] / (products[[0, 0]] * products[[1, 1]]).sqrt()
    );
    Ok(())
}
