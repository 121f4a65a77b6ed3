//! The model and batches in the work folder.

use std::path::PathBuf;

use anyhow::{Context, Result};
use diptych_encoder::EncoderOptions;
use diptych_qa::SpanHead;
use diptych_trainer::step::{Checkpoint, Example, Label, TrainState};
use diptych_trainer::{TrainableModel, TrainingOptions};
use safetensors::tensor::{Dtype, TensorView};
use serde::Deserialize;

#[derive(Deserialize)]
struct WorkloadFile {
    max_seq_length: usize,
    learning_rate: f64,
    weight_decay: f64,
    repeated_steps: usize,
    batches: Vec<Vec<Window>>,
}

#[derive(Deserialize)]
struct Window {
    word_ids: Vec<i32>,
    type_ids: Vec<i32>,
    start: i32,
    end: i32,
}

pub struct Workload {
    pub folder: PathBuf,
    pub options: EncoderOptions,
    pub batches: Vec<Vec<Example>>,
    pub learning_rate: f64,
    repeated_steps: usize,
    max_seq_length: usize,
    training: TrainingOptions,
}

impl Workload {
    pub fn read(folder: PathBuf, options: EncoderOptions, recompute: bool) -> Result<Self> {
        let path = folder.join("workload.json");
        let bytes = std::fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
        let WorkloadFile { max_seq_length, learning_rate, weight_decay, repeated_steps, batches } =
            serde_json::from_slice(&bytes)?;
        let example = |window: Window| {
            Example::new(
                window.word_ids,
                window.type_ids,
                vec![Label::Index(window.start), Label::Index(window.end)],
            )
        };
        let batches =
            batches.into_iter().map(|batch| batch.into_iter().map(example).collect()).collect();
        let training = TrainingOptions::new().weight_decay(weight_decay).recompute(recompute);
        Ok(Self {
            folder,
            options,
            batches,
            learning_rate,
            repeated_steps,
            max_seq_length,
            training,
        })
    }

    pub fn import(&self) -> Result<()> {
        self.options.hub().import(self.folder.join("model"), None, self.folder.join("imported"))?;
        Ok(())
    }

    /// Puts the imported encoder and its span head on the device, or else a checkpoint of them.
    pub fn start(&self, dropout: bool, checkpoint: Option<&Checkpoint<()>>) -> Result<TrainState> {
        let Self { folder, options, training, .. } = self;
        let training = if dropout { training.clone() } else { training.clone().dropout(0.0) };
        let mut model = TrainableModel::open(&folder.join("imported"), options, &training)?;
        model.add_only_head::<SpanHead>("qa", &Default::default(), self.max_seq_length)?;
        Ok(TrainState::start(options.open_executor()?, model, checkpoint)?)
    }

    /// The same batch each time, so that a short check compiles one shape.
    pub fn first_batch_repeated(&self) -> impl Iterator<Item = &[Example]> {
        std::iter::repeat_n(self.batches[0].as_slice(), self.repeated_steps)
    }

    /// Saves flat tensors under a name of this process's own, and gives the file's path.
    pub fn save_tensors(&self, stem: &str, tensors: &[(String, Vec<f32>)]) -> Result<PathBuf> {
        let path = self.folder.join(format!("{stem}-{}.safetensors", std::process::id()));
        let views = tensors.iter().map(|(name, values)| {
            Ok((
                name,
                TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?,
            ))
        });
        safetensors::serialize_to_file(views.collect::<Result<Vec<_>>>()?, None, &path)?;
        Ok(path)
    }
}
