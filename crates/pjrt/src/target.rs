//! The accelerators that a program can be compiled for when there is none at hand.

use std::str::FromStr;

use diptych_error::ErrorKind;
use diptych_graph::EngineError;

use crate::ffi::OptionValue;
use crate::{Platform, failure};

const MIB: u64 = 1 << 20;

/// Each generation's name, the most chips in one host, and the memory that libtpu lets a program use
/// on one, as its refusals state it.
const TPUS: [(&str, u8, u64); 3] =
    [("v5e", 8, 16_128 * MIB), ("v5p", 4, 98_027 * MIB), ("v6e", 8, 31_989 * MIB)];

#[derive(Clone, Copy, Debug)]
struct Card {
    name: &'static str,
    memory: u64,
    bytes_per_second: u64,
}

/// The supported NVIDIA cards, which have the same Hopper processor.
const CARDS: [Card; 2] = [
    Card { name: "h100", memory: 81_079 * MIB, bytes_per_second: 3_352_000_000_000 },
    Card { name: "h200", memory: 143_156 * MIB, bytes_per_second: 4_814_000_000_000 },
];

/// A card such as `h100`, or a TPU slice such as `v5e:2x2`.
#[derive(Clone, Debug)]
pub struct Target {
    name: String,
    card: Option<Card>,
    usable_memory: u64,
}

impl FromStr for Target {
    type Err = EngineError;

    fn from_str(text: &str) -> Result<Self, EngineError> {
        let name = text.to_lowercase();
        if let Some(card) = CARDS.into_iter().find(|card| card.name == name) {
            // A client takes at most 95% of a card.
            return Ok(Self { name, card: Some(card), usable_memory: card.memory / 20 * 19 });
        }
        let (generation, chips) = name.split_once(':').unwrap_or_default();
        // A job on a TPU uses one host.
        let chips =
            chips.split('x').try_fold(1, |count: u8, side| count.checked_mul(side.parse().ok()?));
        match TPUS.into_iter().find(|&(known, ..)| known == generation) {
            Some((_, most, usable_memory)) if chips.is_some_and(|chips| (1..=most).contains(&chips)) => Ok(Self { name, card: None, usable_memory }),
            _ => Err(failure(format!("compile for {text:?}"), "that is no card, and no slice of one TPU host").with_kind(ErrorKind::BadSetting)
                .with_help("name h100, h200, or a slice such as v5e:1x1, v5e:2x2, v5e:2x4, v5p:2x2x1 or v6e:2x2")),
        }
    }
}

impl Target {
    /// The platform whose plugin compiles for it.
    pub fn platform(&self) -> Platform {
        if self.card.is_some() { Platform::Cuda } else { Platform::Tpu }
    }

    /// The bytes that a job may take on one device.
    pub fn usable_memory(&self) -> u64 {
        self.usable_memory
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The name and options of its topology. A host is taken to have as many cards as are wanted.
    pub(crate) fn topology(&self, replicas: usize) -> (&str, Vec<(&'static str, OptionValue)>) {
        let Some(Card { name, memory, bytes_per_second }) = self.card else {
            return (&self.name, Vec::new());
        };
        // A `GpuTargetConfigProto`, in text form.
        let config = format!(
            "platform_name: 'CUDA' device_description_str: 'NVIDIA {}' dnn_version_info {{ major: 9 minor: 19 }}
             gpu_device_info {{
               cuda_compute_capability {{ major: 9 minor: 0 }}
               core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
               device_memory_size: {memory} memory_bandwidth: {bytes_per_second} l2_cache_size: 52428800
               threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
               shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
               registers_per_block_limit: 65536 registers_per_core_limit: 65536
               block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
             }}",
            name.to_uppercase()
        );
        let shape = format!("1x1x{replicas}");
        (
            "cuda",
            vec![
                ("topology", OptionValue::Text(shape)),
                ("target_config", OptionValue::Text(config)),
            ],
        )
    }
}
