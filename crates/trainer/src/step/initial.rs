//! The weights that training starts from.

use std::collections::HashSet;
use std::sync::Arc;

use diptych_artifact::{Part, WeightSource};
use diptych_families::heads::Transform;
use diptych_ops::{Role, Variable};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::head::TrainedHead;
use crate::lora::Lora;
use crate::{Error, TrainableModel};

/// BERT's standard deviation for new weights.
const DEVIATION: f64 = 0.02;

/// The weights of one saved part.
type SavedWeights = Arc<dyn WeightSource + Send>;

/// A backbone's saved weights, joined with the saved or new weights of its heads.
pub struct StartingWeights {
    backbone: SavedWeights,
    /// Each variable of a head, with its saved name, and where it is saved unless it is new.
    heads: Vec<(Variable, String, Option<SavedWeights>)>,
    lora: Option<Lora>,
    seed: u64,
}

/// A saved encoder, of whose layers only some are taken. Layer `i` is the one at index `i` of the list.
struct ChosenLayers(SavedWeights, Vec<usize>);

impl WeightSource for ChosenLayers {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let saved_name = || {
            let (index, member) = name.strip_prefix("layers.")?.split_once('.')?;
            Some(format!("layers.{}.{member}", self.1.get(index.parse::<usize>().ok()?)?))
        };
        self.0.read(saved_name().as_deref().unwrap_or(name), shape)
    }
}

/// A checkpoint of a job with adapters, and the frozen backbone that it leaves out.
pub(super) struct Adapted<'a> {
    pub checkpoint: &'a dyn WeightSource,
    pub backbone: SavedWeights,
    pub frozen: HashSet<String>,
}

impl WeightSource for Adapted<'_> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        match self.frozen.contains(name) {
            true => self.backbone.read(name, shape),
            false => self.checkpoint.read(name, shape),
        }
    }
}

/// The weights that the model's backbone starts from.
pub(super) fn backbone_of(model: &TrainableModel) -> Result<SavedWeights, Error> {
    let saved = open(&model.folder.encoder()?)?;
    Ok(match &model.source_layers {
        Some(layers) => Arc::new(ChosenLayers(saved, layers.clone())),
        None => saved,
    })
}

impl StartingWeights {
    /// The weights in the model's own folder. A head that has none there gets new ones.
    pub(crate) fn of(model: &TrainableModel) -> Result<Self, Error> {
        let head = |head: &TrainedHead| head.starts_from.as_ref().map(open).transpose();
        Self::new(model, backbone_of(model)?, head)
    }

    /// The weights of `backbone`, and for each head those that `of_head` gives, or else new ones.
    pub fn new(
        model: &TrainableModel,
        backbone: SavedWeights,
        of_head: impl Fn(&TrainedHead) -> Result<Option<SavedWeights>, Error>,
    ) -> Result<Self, Error> {
        let mut heads = Vec::new();
        for head in &model.heads {
            let saved = of_head(head)?;
            let transform = head.transform_from.as_ref().map(open).transpose()?;
            for variable in &head.variables {
                let name = head.saved_name(variable);
                let source =
                    saved.as_ref().or(transform.as_ref().filter(|_| Transform::owns(name)));
                heads.push((variable.clone(), name.into(), source.cloned()));
            }
        }
        Ok(Self { backbone, heads, lora: model.lora.clone(), seed: model.options.seed })
    }
}

pub(crate) fn open(part: &Part) -> Result<SavedWeights, Error> {
    Ok(Arc::new(part.weights()?))
}

impl WeightSource for StartingWeights {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        match self.heads.iter().enumerate().find(|(_, (variable, ..))| variable.name == name) {
            None => {
                let adapter =
                    self.lora.as_ref().and_then(|lora| lora.initial_values(name, self.seed));
                adapter.map_or_else(|| self.backbone.read(name, shape), Ok)
            }
            Some((_, (_, saved_name, Some(saved)))) => saved.read(saved_name, shape),
            Some((index, (variable, _, None))) => {
                Ok(fresh_values(variable, self.seed, index as u64))
            }
        }
    }
}

/// Kernels and tables are normal, cut at two deviations; biases are 0 and scales 1.
pub(crate) fn fresh_values(variable: &Variable, seed: u64, stream: u64) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream);
    let value = || match variable.role {
        Role::Bias => 0.0,
        Role::Scale => 1.0,
        _ => (DEVIATION * truncated_normal(&mut random)) as f32,
    };
    std::iter::repeat_with(value).take(variable.shape.iter().product()).collect()
}

/// Rejection sampling: a uniform draw from ±2 is kept in proportion to the normal density.
fn truncated_normal(random: &mut ChaCha8Rng) -> f64 {
    loop {
        let x: f64 = random.random_range(-2.0..2.0);
        if random.random::<f64>() < (-0.5 * x * x).exp() {
            return x;
        }
    }
}
