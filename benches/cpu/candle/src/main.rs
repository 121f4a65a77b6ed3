//! candle, answering the requests that `encoder_peer.py` describes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use candle_core::{DType, Device, IndexOp, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    rows: PathBuf,
    batch_size: usize,
    every: usize,
    save: Option<PathBuf>,
}

/// Parts of DistilBERT's weight names, and BERT's for them.
const RENAMES: [(&str, &str); 10] = [
    ("distilbert.", ""),
    ("transformer.", "encoder."),
    ("q_lin", "self.query"),
    ("k_lin", "self.key"),
    ("v_lin", "self.value"),
    ("out_lin", "output.dense"),
    ("sa_layer_norm", "attention.output.LayerNorm"),
    ("ffn.lin1", "intermediate.dense"),
    ("ffn.lin2", "output.dense"),
    ("output_layer_norm", "output.LayerNorm"),
];

/// candle's own DistilBERT approximates GELU by tanh, and so gives other outputs. Its BERT is the same network, exactly.
fn distilbert_as_bert(config: &mut Value, weights: &mut HashMap<String, Tensor>) -> Result<()> {
    let width = config["dim"].as_u64().context("no width in config.json")? as usize;
    *config = json!({
        "vocab_size": config["vocab_size"],
        "hidden_size": width,
        "num_hidden_layers": config["n_layers"],
        "num_attention_heads": config["n_heads"],
        "intermediate_size": config["hidden_dim"],
        "hidden_act": config["activation"],
        "hidden_dropout_prob": 0.0,
        "max_position_embeddings": config["max_position_embeddings"],
        "type_vocab_size": 1,
        "initializer_range": 0.02,
        "layer_norm_eps": 1e-12,
        "pad_token_id": 0,
    });
    let rename =
        |name| RENAMES.iter().fold(name, |name: String, (old, new)| name.replace(old, new));
    *weights = weights.drain().map(|(name, weight)| (rename(name), weight)).collect();
    let no_types = Tensor::zeros((1, width), DType::F32, &Device::Cpu)?;
    weights.insert("embeddings.token_type_embeddings.weight".into(), no_types);
    Ok(())
}

fn load(checkpoint: &Path) -> Result<BertModel> {
    let mut config: Value = serde_json::from_slice(&fs::read(checkpoint.join("config.json"))?)?;
    let mut weights =
        candle_core::safetensors::load(checkpoint.join("model.safetensors"), &Device::Cpu)?;
    if config["model_type"] == "distilbert" {
        distilbert_as_bert(&mut config, &mut weights)?;
    }
    let weights = VarBuilder::from_tensors(weights, DType::F32, &Device::Cpu);
    Ok(BertModel::load(weights, &serde_json::from_value(config)?)?)
}

fn padded(rows: &[Vec<u32>]) -> Result<[Tensor; 2]> {
    let shape = (rows.len(), rows[0].len());
    let (mut ids, mut mask) = (vec![0; shape.0 * shape.1], vec![0_u32; shape.0 * shape.1]);
    for (row, start) in rows.iter().zip((0..).step_by(shape.1)) {
        ids[start..][..row.len()].copy_from_slice(row);
        mask[start..][..row.len()].fill(1);
    }
    Ok([Tensor::from_vec(ids, shape, &Device::Cpu)?, Tensor::from_vec(mask, shape, &Device::Cpu)?])
}

fn main() -> Result<()> {
    let model = load(&PathBuf::from(std::env::args().nth(1).context("name a checkpoint")?))?;
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let rows: Vec<Vec<u32>> = serde_json::from_slice(&fs::read(&request.rows)?)?;
        let batches = Vec::from_iter(rows.chunks(request.batch_size).step_by(request.every));
        let feeds = batches.iter().map(|batch| padded(batch)).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let outputs = feeds
            .iter()
            .map(|[ids, mask]| Ok(model.forward(ids, &ids.zeros_like()?, Some(mask))?));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let seconds = start.elapsed().as_secs_f64();
        if let Some(file) = request.save {
            let mut values = Vec::<f32>::new();
            for (batch, output) in batches.iter().zip(outputs) {
                for (index, row) in batch.iter().enumerate() {
                    values.extend(output.i((index, ..row.len()))?.flatten_all()?.to_vec1::<f32>()?);
                }
            }
            fs::write(file, bytemuck::cast_slice(&values))?;
        }
        let tokens: usize = batches.iter().flat_map(|batch| batch.iter().map(Vec::len)).sum();
        println!("{}", json!({ "seconds": seconds, "tokens": tokens }));
    }
    Ok(())
}
