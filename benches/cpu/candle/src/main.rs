//! candle, answering the requests that `encoder_peer.py` describes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use candle_core::{DType, Device, IndexOp, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use candle_transformers::models::distilbert::DistilBertModel;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    rows: PathBuf,
    batch_size: usize,
    every: usize,
    save: Option<PathBuf>,
}

enum Model {
    Bert(BertModel),
    DistilBert(DistilBertModel),
}

impl Model {
    fn load(checkpoint: &Path) -> Result<Self> {
        let config: Value = serde_json::from_slice(&fs::read(checkpoint.join("config.json"))?)?;
        let weights = fs::read(checkpoint.join("model.safetensors"))?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        Ok(if config["model_type"] == "distilbert" {
            Self::DistilBert(DistilBertModel::load(weights, &serde_json::from_value(config)?)?)
        } else {
            Self::Bert(BertModel::load(weights, &serde_json::from_value(config)?)?)
        })
    }

    fn hidden_states(&self, ids: &Tensor, mask: &Tensor) -> Result<Tensor> {
        Ok(match self {
            Self::Bert(model) => model.forward(ids, &ids.zeros_like()?, Some(mask))?,
            // This one's mask marks the padding.
            Self::DistilBert(model) => {
                model.forward(ids, &mask.eq(0_u32)?.unsqueeze(1)?.unsqueeze(1)?)?
            }
        })
    }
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
    let model = Model::load(&PathBuf::from(std::env::args().nth(1).context("name a checkpoint")?))?;
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let rows: Vec<Vec<u32>> = serde_json::from_slice(&fs::read(&request.rows)?)?;
        let batches = Vec::from_iter(rows.chunks(request.batch_size).step_by(request.every));
        let feeds = batches.iter().map(|batch| padded(batch)).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let outputs = feeds.iter().map(|[ids, mask]| model.hidden_states(ids, mask));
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
