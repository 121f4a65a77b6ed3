//! What differs between the CPU, CUDA and TPU plugins.

use std::fs;
use std::path::Path;

use crate::ffi::OptionValue;

const GOOGLE_PCI_VENDOR: &str = "0x1ae0";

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

    pub(crate) fn client_options(self) -> &'static [(&'static str, OptionValue)] {
        match self {
            // Take one card's memory as it is needed. The default takes 75% of every card at once.
            Self::Cuda => &[
                ("visible_devices", OptionValue::Integers(&[0])),
                ("preallocate", OptionValue::Boolean(false)),
                ("memory_fraction", OptionValue::Float(0.95)),
            ],
            Self::Cpu | Self::Tpu => &[],
        }
    }

    /// What to do when the plugin starts no client.
    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Cpu => {
                "install the CPU plugin again with `diptych runtime install`, or choose the device that this plugin drives"
            }
            Self::Cuda => {
                "check that `nvidia-smi` shows a GPU and that the plugin is complete: pip install \"jax[cuda13]\""
            }
            Self::Tpu => {
                "run on a TPU host where no other process holds the TPU, or choose another device"
            }
        }
    }
}

/// Whether the file system at `root` shows a TPU: a Google PCI device, and a driver's node for it.
pub(crate) fn has_tpu(root: &Path) -> bool {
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
