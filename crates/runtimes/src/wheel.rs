//! The pinned wheels, and how their libraries are unpacked.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::error::at;
use crate::{Runtime, RuntimeError};

const PINS: &str = include_str!("wheels.txt");

/// A wheel that holds a runtime, or libraries of NVIDIA's that a runtime opens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wheel {
    pub file_name: &'static str,
    /// The download's size, for the notice.
    pub megabytes: u32,
    pub sha256: &'static str,
}

impl Wheel {
    /// The runtime's own wheel, and then its companions.
    pub fn pinned(runtime: Runtime) -> Vec<Self> {
        let parse = |line: &'static str| {
            let [runtimes, file_name, megabytes, sha256] = Vec::from_iter(line.split(' '))[..]
            else {
                return None;
            };
            let is_needed = runtimes.split(',').any(|name| name == runtime.name());
            is_needed.then_some(Self { file_name, megabytes: megabytes.parse().ok()?, sha256 })
        };
        PINS.lines().filter_map(parse).collect()
    }

    /// The package, its version, and the tags for Python, its ABI and the platform.
    pub fn name_parts(&self) -> [&'static str; 5] {
        let parts = Vec::from_iter(self.file_name.trim_end_matches(".whl").split('-'));
        parts.try_into().expect("no pinned wheel has a build tag")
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

    /// The members of a companion wheel that an engine may open or run.
    pub fn nvidia_members(&self, file: &Path) -> Result<Vec<String>, RuntimeError> {
        let is_used = |member: &String| {
            let name = member.rsplit('/').next().unwrap_or_default();
            let stays_inside = member.starts_with("nvidia/") && !member.contains("..");
            stays_inside
                && (name.contains(".so") || ["ptxas", "nvlink", "libdevice.10.bc"].contains(&name))
        };
        let mut archive = self.archive(file)?;
        let names =
            (0..archive.len()).filter_map(|index| archive.by_index(index).ok()?.enclosed_name());
        Ok(names
            .filter_map(|name| name.into_os_string().into_string().ok())
            .filter(is_used)
            .collect())
    }

    /// Copies a member of the archive `file` to its own path under `root`, where the libraries' search
    /// paths expect it. The archive's own checksum is verified.
    pub fn unpack(&self, file: &Path, member: &str, root: &Path) -> Result<PathBuf, RuntimeError> {
        let mut archive = self.archive(file)?;
        let packed = archive.by_name(member).map_err(|error| {
            self.unreadable(file, format!("{member} cannot be unpacked: {error}"), error)
        })?;
        let to = root.join(member);
        let mut options = File::options();
        // ptxas and nvlink are programs.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o755);
        let mut unpacked = fs::create_dir_all(to.parent().unwrap_or(root))
            .and_then(|()| options.write(true).create(true).truncate(true).open(&to))
            .map_err(at(&to))?;
        self.for_each_chunk(file, packed, |chunk| unpacked.write_all(chunk).map_err(at(&to)))?;
        unpacked.sync_all().map_err(at(&to))?;
        Ok(to)
    }

    fn archive(&self, file: &Path) -> Result<ZipArchive<BufReader<File>>, RuntimeError> {
        ZipArchive::new(BufReader::new(self.open(file)?))
            .map_err(|error| self.unreadable(file, format!("this is not a wheel: {error}"), error))
    }

    fn open(&self, file: &Path) -> Result<File, RuntimeError> {
        File::open(file).map_err(|error| self.unreadable(file, error.to_string(), error))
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
                Err(error) => return Err(self.unreadable(file, error.to_string(), error)),
            }
        }
    }

    pub fn bad(&self, file: &Path, cause: String) -> RuntimeError {
        RuntimeError::BadWheel {
            wheel: file.to_owned(),
            cause,
            expected: self.file_name,
            source: None,
        }
    }

    fn unreadable(&self, file: &Path, cause: String, source: impl Into<io::Error>) -> RuntimeError {
        let (wheel, source) = (file.to_owned(), Some(source.into()));
        RuntimeError::BadWheel { wheel, cause, expected: self.file_name, source }
    }
}
