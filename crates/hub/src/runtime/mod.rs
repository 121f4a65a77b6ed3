//! Finds and installs the libraries that the compiled engines open.
//!
//! A runtime is looked for in `$TENSORFLOW_DIR` (TensorFlow only), then in Diptych's cache, then
//! among the packages of the active Python. Nothing here opens a library.

mod discover;
mod error;
mod pip;
mod store;
#[cfg(test)]
mod tests;
mod wheel;

use std::fmt;
use std::path::{Path, PathBuf};

pub use error::RuntimeError;
use store::{Check, Store};

/// A shared library that an engine opens at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Runtime {
    /// TensorFlow's C library.
    TensorFlow,
    /// Its build for NVIDIA GPUs, with NVIDIA's libraries.
    TensorFlowCuda,
    /// XLA's PJRT plugin for the CPU.
    PjrtCpu,
    /// XLA's PJRT plugin for NVIDIA GPUs, with NVIDIA's libraries.
    PjrtCuda,
    /// That plugin with NVIDIA's compiler alone, which is enough to size a job.
    PjrtCudaCompiler,
    /// libtpu, the PJRT plugin for TPUs.
    PjrtTpu,
}

/// Where a runtime was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The folder that `$TENSORFLOW_DIR` names.
    Environment,
    /// Diptych's cache.
    Cache,
    /// A package of the active Python.
    Python,
}

/// Whether a runtime can be used. It displays as one line, followed by the remedy if there is one.
#[derive(Debug)]
#[non_exhaustive]
pub enum Status {
    /// It is there.
    #[non_exhaustive]
    Found {
        /// The library that an engine would open.
        path: PathBuf,
        /// Where that came from.
        origin: Origin,
    },
    /// It is nowhere.
    #[non_exhaustive]
    Missing {
        /// How to get it.
        remedy: &'static str,
    },
    /// It is damaged, or a setting points to the wrong place.
    Unusable(RuntimeError),
}

impl Runtime {
    /// Every runtime.
    pub const ALL: &[Self] = &[
        Self::TensorFlow,
        Self::TensorFlowCuda,
        Self::PjrtCpu,
        Self::PjrtCuda,
        Self::PjrtCudaCompiler,
        Self::PjrtTpu,
    ];

    /// The runtime's name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::TensorFlow => "tensorflow",
            Self::TensorFlowCuda => "tensorflow-cuda",
            Self::PjrtCpu => "pjrt-cpu",
            Self::PjrtCuda => "pjrt-cuda",
            Self::PjrtCudaCompiler => "pjrt-cuda-compiler",
            Self::PjrtTpu => "pjrt-tpu",
        }
    }

    /// The library's path, if this machine has it. A damaged install is an error.
    pub fn find(self) -> Result<Option<PathBuf>, RuntimeError> {
        Ok(self.locate(Check::IfModified)?.map(|(path, _)| path))
    }

    /// Where [`Runtime::find`] would find it.
    #[doc(hidden)]
    pub fn origin(self) -> Option<Origin> {
        Some(self.locate(Check::IfModified).ok()??.1)
    }

    /// Like [`Runtime::find`], but a missing runtime is an error with the remedy.
    #[doc(hidden)]
    pub fn require(self) -> Result<PathBuf, RuntimeError> {
        self.find()?.ok_or(RuntimeError::Missing { runtime: self })
    }

    /// Finds the library, or else installs it with a notice. A damaged install is replaced.
    pub fn ensure(self) -> Result<PathBuf, RuntimeError> {
        match self.require() {
            Err(RuntimeError::Missing { .. } | RuntimeError::Damaged { .. }) => self.install(),
            found => found,
        }
    }

    /// Fetches the pinned wheels with the user's pip and unpacks them into the cache, unless an intact
    /// copy is there. Returns the library's path.
    pub fn install(self) -> Result<PathBuf, RuntimeError> {
        Store::for_runtime(self)?.install(pip::download)
    }

    /// Unpacks a wheel, or a folder of the runtime's wheels, into the cache in place of any earlier
    /// install. It needs no Python.
    pub fn install_from(self, wheel: impl AsRef<Path>) -> Result<PathBuf, RuntimeError> {
        Store::for_runtime(self)?.install_from(wheel.as_ref())
    }

    /// Where the runtime is. A copy in the cache is read in full and held to its digests.
    pub fn status(self) -> Status {
        match self.locate(Check::Always) {
            Ok(Some((path, origin))) => Status::Found { path, origin },
            Ok(None) => Status::Missing { remedy: self.remedy() },
            Err(error) => Status::Unusable(error),
        }
    }

    fn locate(self, check: Check) -> Result<Option<(PathBuf, Origin)>, RuntimeError> {
        if let Some(path) = discover::in_environment(self)? {
            return Ok(Some((path, Origin::Environment)));
        }
        if let Some(path) = Store::for_runtime(self)?.find(check)? {
            return Ok(Some((path, Origin::Cache)));
        }
        Ok(discover::in_python(self).map(|path| (path, Origin::Python)))
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::TensorFlow => {
                "run `diptych runtime install tensorflow`, or set TENSORFLOW_DIR to a folder that \
                 holds TensorFlow's library"
            }
            Self::TensorFlowCuda => "run `diptych runtime install tensorflow-cuda`",
            Self::PjrtCpu => "run `diptych runtime install pjrt-cpu`",
            Self::PjrtCuda => "run `diptych runtime install pjrt-cuda`",
            Self::PjrtCudaCompiler => "run `diptych runtime install pjrt-cuda-compiler`",
            Self::PjrtTpu => "run `diptych runtime install pjrt-tpu`",
        }
    }

    /// The library that an engine opens, then those that it needs beside it, as paths in the wheel.
    fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::TensorFlow | Self::TensorFlowCuda => {
                &["tensorflow/libtensorflow_cc.so.2", "tensorflow/libtensorflow_framework.so.2"]
            }
            Self::PjrtCpu => &["xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"],
            Self::PjrtCuda | Self::PjrtCudaCompiler => {
                &["jax_plugins/xla_cuda13/xla_cuda_plugin.so"]
            }
            Self::PjrtTpu => &["libtpu/libtpu.so"],
        }
    }

    /// What a user should know of a runtime that is not under an open licence.
    fn terms(self) -> Option<&'static str> {
        match self {
            Self::TensorFlow | Self::PjrtCpu => None,
            Self::TensorFlowCuda | Self::PjrtCuda | Self::PjrtCudaCompiler => {
                Some("it comes with software of NVIDIA's, which is under NVIDIA's own licences")
            }
            Self::PjrtTpu => Some("libtpu is under the Google Cloud terms of service"),
        }
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found { path, origin } => {
                let origin = match origin {
                    Origin::Environment => "from TENSORFLOW_DIR",
                    Origin::Cache => "installed by Diptych",
                    Origin::Python => "from the active Python",
                };
                write!(f, "{} ({origin})", path.display())
            }
            Self::Missing { remedy } => write!(f, "not installed; {remedy}"),
            Self::Unusable(error) => error.fmt(f),
        }
    }
}
