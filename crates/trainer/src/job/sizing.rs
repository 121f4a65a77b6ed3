//! How much of a device's memory a job would take.

use serde::Serialize;

use super::plan::Plan;
use super::roster::Roster;
use crate::step::Rehearsal;
use crate::{Blueprint, Error, TrainingOptions};

/// What a compiler says of a job's largest step. In JSON it has these fields.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sizing {
    /// The card or the TPU slice.
    pub target: String,
    /// The devices that share each batch.
    pub replicas: usize,
    /// The most tokens, padding included, that one device takes at once.
    pub tokens_per_device: usize,
    /// The most that one device holds: weights, optimizer state, the program and its working memory.
    pub device_memory_bytes: u64,
    /// What a job may take of one device.
    pub usable_memory_bytes: u64,
    /// Whether the first is within the second.
    pub fits: bool,
}

impl Sizing {
    /// Packs every batch of the job, and compiles the largest step for `target`.
    pub(super) fn of(
        blueprint: Blueprint,
        roster: &Roster,
        options: &TrainingOptions,
        target: &str,
    ) -> Result<Self, Error> {
        let Blueprint { assembly, settings, engine, .. } = blueprint;
        let plan = Plan::of(options, roster)?;
        Error::unless(
            plan.total_steps > 0,
            "max_steps",
            0,
            "1 or more, for there to be a step to compile",
        )?;
        let sizer = engine.open_sizer(target)?;
        let replicas = options.replicas;
        Error::unless(
            options.total_replicas()? == replicas,
            "TF_CONFIG",
            "a cluster",
            "nothing, to size a job on one machine",
        )?;
        let mut rehearsal = Rehearsal::new(assembly, settings, replicas)?;
        log::info!("{plan}");
        for update in plan.updates(roster, 0)? {
            let update = update?;
            rehearsal.step(update.task, &update.batches())?;
        }

        let tokens_per_device = rehearsal.most_tokens();
        log::info!(
            "compiling the largest step, of {tokens_per_device} tokens a device, for {target}"
        );
        let (device_memory_bytes, usable_memory_bytes) =
            (rehearsal.peak_memory(sizer.as_ref())?, sizer.usable_memory());
        let fits = device_memory_bytes <= usable_memory_bytes;
        Ok(Self {
            target: target.to_owned(),
            replicas,
            tokens_per_device,
            device_memory_bytes,
            usable_memory_bytes,
            fits,
        })
    }
}
