//! The order in which a runtime is looked for, and the ways to install one.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::store::{Check, Store};
use crate::{Runtime, RuntimeError, discover, pip};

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
    /// The library's path, if this machine has it. A damaged install is an error.
    pub fn find(self) -> Result<Option<PathBuf>, RuntimeError> {
        Ok(self.locate(Check::IfModified)?.map(|(path, _)| path))
    }

    /// Where [`Runtime::find`] finds the library, or `None` if it is missing or unusable.
    pub fn origin(self) -> Option<Origin> {
        Some(self.locate(Check::IfModified).ok()??.1)
    }

    /// Like [`Runtime::find`], but a missing runtime is an error with the remedy.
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
