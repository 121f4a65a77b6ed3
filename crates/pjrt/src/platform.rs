//! What differs between the CPU, CUDA and TPU plugins.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use diptych_environment::{set_variables, unless_set, with_variables};
use diptych_error::ErrorKind;
use diptych_graph::EngineError;

use crate::failure;
use crate::ffi::OptionValue;
use crate::plugin::Plugin;

const GOOGLE_PCI_VENDOR: &str = "0x1ae0";

/// Failures reach us as errors; the log only adds noise to standard error.
const QUIET: [(&str, &str); 1] = [("TF_CPP_MIN_LOG_LEVEL", "3")];

/// What libtpu would otherwise learn from its host. These need not match the topology.
const LIBTPU_WITHOUT_A_DEVICE: [(&str, &str); 5] = [
    ("TPU_ACCELERATOR_TYPE", "v5litepod-4"),
    ("TPU_WORKER_HOSTNAMES", "localhost"),
    ("TPU_WORKER_ID", "0"),
    ("TPU_LOG_DIR", "disabled"),
    ("ALLOW_MULTIPLE_LIBTPU_LOAD", "1"),
];

/// The kind of device that a plugin drives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    /// The host's processor.
    #[default]
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
    /// A Google TPU.
    Tpu,
}

impl Platform {
    /// The name that the platform's plugin gives itself.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Tpu => "tpu",
        }
    }

    /// An XLA flag that must be off for results to be right.
    pub(crate) fn faulty_flag(self) -> Option<&'static str> {
        // XNNPACK's products go on using the weights that they packed before an update.
        (self == Self::Cpu).then_some("xla_cpu_use_xnnpack")
    }

    /// Refuses a platform that this machine plainly lacks, before its plugin is fetched or loaded.
    pub fn check_present(self) -> Result<(), EngineError> {
        let action = match self {
            // WSL shows a GPU as /dev/dxg.
            Self::Cuda
                if !["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists()) =>
            {
                "use an NVIDIA GPU"
            }
            Self::Tpu if !has_tpu(Path::new("/")) => "use a TPU",
            _ => return Ok(()),
        };
        Err(failure(action, "this machine has none")
            .with_kind(ErrorKind::MissingRuntime)
            .with_help(self.remedy()))
    }

    /// Loads a plugin, which is to drive a device or only to compile for one.
    pub(crate) fn load(self, path: &Path, drives_device: bool) -> Result<Plugin, EngineError> {
        let names_libtpu = |path: &Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("libtpu"))
        };
        let is_libtpu = self == Self::Tpu
            || names_libtpu(path)
            || path.canonicalize().is_ok_and(|real| names_libtpu(&real));
        if is_libtpu && drives_device {
            Self::Tpu.check_present()?;
        } else if is_libtpu && !has_tpu(Path::new("/")) {
            // Without TPU_SKIP_MDS_QUERY, libtpu asks a cloud metadata server.
            let mut variables = vec![("TPU_SKIP_MDS_QUERY", OsStr::new("1"))];
            variables.extend(unless_set(&LIBTPU_WITHOUT_A_DEVICE));
            set_variables(&variables);
        }
        quietly(|| Plugin::open(path)).map_err(|cause| {
            failure(format!("load {}", path.display()), cause).with_kind(ErrorKind::MissingRuntime)
                .with_help("name a PJRT plugin's library, such as xla_cuda_plugin.so; `diptych runtime status` lists those it finds")
        })
    }

    /// The options of a client for this many devices, or for all.
    pub(crate) fn client_options(self, devices: Option<usize>) -> Vec<(&'static str, OptionValue)> {
        let devices = devices.map(|count| count as i64);
        match self {
            // Take the cards' memory as it is needed. The default takes 75% of every card at once.
            Self::Cuda => [
                ("preallocate", OptionValue::Boolean(false)),
                ("memory_fraction", OptionValue::Float(0.95)),
            ]
            .into_iter()
            .chain(
                devices
                    .map(|count| ("visible_devices", OptionValue::Integers((0..count).collect()))),
            )
            .collect(),
            Self::Cpu => vec![("cpu_device_count", OptionValue::Integer(devices.unwrap_or(1)))],
            Self::Tpu => Vec::new(),
        }
    }

    /// What to do when the plugin starts no client.
    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Cpu => {
                "install the CPU plugin again with `diptych runtime install`, or choose the device that this plugin drives"
            }
            Self::Cuda => {
                "check that `nvidia-smi` shows enough GPUs, with driver 580 or later, or choose another device"
            }
            Self::Tpu => {
                "run on a TPU host where no other process holds the TPU, or choose another device"
            }
        }
    }
}

/// Runs `work`, in which a plugin may first read its log level, with that log turned off.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    with_variables(&unless_set(&QUIET), work)
}

/// Whether the file system at `root` shows a TPU: a Google PCI device, and a driver's node for it.
fn has_tpu(root: &Path) -> bool {
    let is_googles = |device: fs::DirEntry| {
        fs::read_to_string(device.path().join("vendor"))
            .is_ok_and(|vendor| vendor.trim() == GOOGLE_PCI_VENDOR)
    };
    let entries = |folder: &str| fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    // `/dev/vfio/vfio` exists without any device; a device adds a numbered node.
    let has_node = root.join("dev/accel0").exists()
        || entries("dev/vfio").any(|node| node.file_name() != "vfio");
    has_node && entries("sys/bus/pci/devices").any(is_googles)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_google_network_card_is_not_a_tpu() {
        let root = tempfile::tempdir().unwrap();
        let add = |file: &str, text: &str| {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        add("sys/bus/pci/devices/0000:00:04.0/vendor", "0x1ae0\n");
        add("dev/vfio/vfio", "");
        assert!(!has_tpu(root.path()));
        add("dev/vfio/0", "");
        assert!(has_tpu(root.path()));
    }
}
