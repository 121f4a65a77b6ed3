//! One error type for programs that use several modules.

use std::error::Error as StdError;
use std::{fmt, io};

use diptych_error::ErrorKind;

/// Any of Diptych's errors. The `?` operator converts each module's error into it, and `std::io::Error` too.
///
/// ```
/// use diptych::ErrorKind;
/// use diptych::encoder::Embedder;
///
/// fn width(model: &str) -> Result<usize, diptych::Error> {
///     Ok(Embedder::load(model)?.encoder().hidden_size())
/// }
///
/// let error = width("./no/such/folder").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::MissingModel);
/// assert!(error.reason().contains("no/such/folder"));
/// assert!(error.remedy().is_some());
/// assert!(error.downcast_ref::<diptych::encoder::Error>().is_some());
/// ```
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    inner: Box<dyn StdError + Send + Sync>,
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error that this was converted from, if that is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.inner.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.inner.source()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self { kind: ErrorKind::Io, inner: error.into() }
    }
}

macro_rules! convert_from {
    ($($error:ty),* $(,)?) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self { kind: error.kind(), inner: error.into() }
            }
        }
    )*};
}

convert_from!(
    crate::data::Error,
    crate::data::UnknownEncoding,
    crate::encoder::Error,
    crate::export::Error,
    crate::hub::Error,
    crate::hub::RuntimeError,
    crate::output::Error,
    crate::output::StreamError,
    crate::pipeline::Error,
    crate::preprocessor::Error,
    crate::qa::Error,
    crate::tasks::Error,
    crate::trainer::Error,
);
#[cfg(feature = "search")]
convert_from!(crate::search::Error);
#[cfg(feature = "serve")]
convert_from!(crate::serve::Error);
