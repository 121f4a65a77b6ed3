//! A learner's whole state as an artifact. It resumes on any engine.

use std::path::Path;

use diptych_artifact::{Manifest, Part, PartWriter, Signature, WeightSpec};
use diptych_graph::Executor;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Assembly, Learner, StepSettings};
use crate::Error;

const KIND: &str = "checkpoint";

#[derive(Serialize, Deserialize)]
struct Config<P> {
    updates: u64,
    progress: P,
}

/// A saved learner, with the `progress` that its loop saved beside it.
pub struct Checkpoint<P> {
    part: Part,
    config: Config<P>,
}

impl<P: DeserializeOwned> Checkpoint<P> {
    /// Opens the checkpoint in `dir` and checks its digests.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let part = Part::open(dir)?;
        part.expect_kind(KIND)?;
        Ok(Self { config: part.config()?, part })
    }

    /// The progress of the checkpoint in `dir`, without a look at its weights.
    pub fn read_progress(dir: &Path) -> Option<P> {
        Some(Config::deserialize(Manifest::read(dir).ok()?.config).ok()?.progress)
    }

    /// The number of updates that it holds.
    pub fn updates(&self) -> u64 {
        self.config.updates
    }

    /// What was given to [`Learner::save`].
    pub fn progress(&self) -> &P {
        &self.config.progress
    }

    /// The learner as it was saved. Dropout masks depend only on the seed and the update's number.
    pub fn resume(
        &self,
        executor: Box<dyn Executor>,
        assembly: Assembly,
        settings: StepSettings,
    ) -> Result<Learner, Error> {
        Learner::load(
            executor,
            assembly,
            settings,
            &self.part.weights()?,
            Some(self.config.updates),
        )
    }
}

impl Learner {
    /// Saves weights and optimizer state atomically, unless any of it is not finite.
    pub fn save(&self, dir: impl AsRef<Path>, progress: &impl Serialize) -> Result<(), Error> {
        let weights = self.assembly.schema.variables().map(|variable| {
            (self.model.weights().id(&variable), WeightSpec::new(variable.name, variable.shape))
        });
        let state = self.trainables.iter().flat_map(|trainable| {
            trainable
                .named_state()
                .map(|(name, id)| (id, WeightSpec::new(name, trainable.variable.shape.clone())))
        });
        let (ids, specs): (Vec<_>, Vec<_>) = weights.chain(state).unzip();

        let mut part = PartWriter::create(
            dir,
            KIND,
            &Config { updates: self.updates(), progress },
            Signature::default(),
        )?;
        let mut writer = part.stream_weights(&specs)?;
        for (id, spec) in ids.into_iter().zip(&specs) {
            writer.append(&self.read_finite(&spec.name, id)?)?;
        }
        writer.finish()?;
        Ok(part.finish()?)
    }
}
