//! The pinned wheels, and how their libraries are unpacked.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::error::at;
use super::{Runtime, RuntimeError};

/// A wheel that holds a runtime.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wheel {
    pub runtime: Runtime,
    pub package: &'static str,
    pub version: &'static str,
    pub file_name: &'static str,
    pub sha256: &'static str,
    /// The download's size, for the notice.
    pub megabytes: u32,
    /// The folder of the archive that holds `libraries`.
    pub folder: &'static str,
    /// The library that an engine opens, then those that it needs beside it.
    pub libraries: &'static [&'static str],
}

impl Wheel {
    /// The wheel that Diptych installs. Accelerator plugins need a whole tree of wheels, and have none.
    pub fn pinned(runtime: Runtime) -> Option<Self> {
        match runtime {
            Runtime::TensorFlow => Some(Self {
                runtime,
                package: "tensorflow-cpu",
                version: "2.22.0",
                file_name: "tensorflow_cpu-2.22.0-cp311-cp311-manylinux_2_27_x86_64.whl",
                sha256: "8650f30f7d78344c8d0169dd3f3e27dc918970c27f74fe6b73c71dd54fe3d73e",
                megabytes: 294,
                folder: "tensorflow",
                libraries: &["libtensorflow_cc.so.2", "libtensorflow_framework.so.2"],
            }),
            Runtime::PjrtCpu => Some(Self {
                runtime,
                package: "xla-cpu-pjrt",
                version: "0.0.1",
                file_name: "xla_cpu_pjrt-0.0.1-py3-none-manylinux_2_27_x86_64.whl",
                sha256: "55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc",
                megabytes: 63,
                folder: "xla_plugins/xla_cpu_pjrt",
                libraries: &["xla_cpu_pjrt.so"],
            }),
            Runtime::PjrtCuda | Runtime::PjrtTpu => None,
        }
    }

    /// Holds a file that bears the pinned name to the pinned digest. Another is the user's choice.
    pub fn verify(&self, file: &Path) -> Result<(), RuntimeError> {
        let mut hasher = Sha256::new();
        self.for_each_chunk(file, self.open(file)?, |chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        let digest: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        if digest != self.sha256 {
            if file.ends_with(self.file_name) {
                return Err(self.bad(file, format!("its SHA-256 is {digest}, not {}", self.sha256)));
            }
            log::warn!("{} is not the tested wheel, {}", file.display(), self.file_name);
        }
        Ok(())
    }

    /// Copies one library out of the archive `file`. The archive's own checksum is verified.
    pub fn unpack(&self, file: &Path, library: &str, to: &Path) -> Result<(), RuntimeError> {
        let mut archive = ZipArchive::new(BufReader::new(self.open(file)?))
            .map_err(|error| self.bad(file, format!("this is not a wheel: {error}")))?;
        let member = format!("{}/{library}", self.folder);
        let packed = archive
            .by_name(&member)
            .map_err(|error| self.bad(file, format!("{member} cannot be unpacked: {error}")))?;
        let mut unpacked = File::create(to).map_err(at(to))?;
        self.for_each_chunk(file, packed, |chunk| unpacked.write_all(chunk).map_err(at(to)))?;
        unpacked.sync_all().map_err(at(to))
    }

    fn open(&self, file: &Path) -> Result<File, RuntimeError> {
        File::open(file).map_err(|error| self.bad(file, error.to_string()))
    }

    /// Unlike `io::copy`, tells a bad wheel from a full disk.
    fn for_each_chunk(
        &self,
        file: &Path,
        mut reader: impl Read,
        mut consume: impl FnMut(&[u8]) -> Result<(), RuntimeError>,
    ) -> Result<(), RuntimeError> {
        let mut buffer = vec![0; 1 << 20];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(length) => consume(&buffer[..length])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.bad(file, error.to_string())),
            }
        }
    }

    fn bad(&self, file: &Path, cause: String) -> RuntimeError {
        RuntimeError::BadWheel { wheel: file.to_owned(), cause, expected: self.file_name }
    }
}
