//! Why a request gets no result, and how each family of clients expects to be told.

use std::fmt::Display;

use axum::http::StatusCode;
use diptych_error::ErrorKind;
use serde_json::{Value, json};

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// The wire format of a route's errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Tei,
    OpenAi,
    Cohere,
    HuggingFace,
    TfServing,
}

impl Dialect {
    pub const ALL: [Self; 5] =
        [Self::Tei, Self::OpenAi, Self::Cohere, Self::HuggingFace, Self::TfServing];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tei => "text-embeddings-inference",
            Self::OpenAi => "OpenAI",
            Self::Cohere => "Cohere",
            Self::HuggingFace => "Hugging Face tasks",
            Self::TfServing => "TF Serving",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The body is not JSON.
    Syntax,
    Empty,
    /// The body is JSON, but a field has the wrong type or is out of range.
    Validation,
    /// The model cannot do what the route asks.
    WrongModel,
    Unauthorized,
    Forbidden,
    NotFound,
    Method,
    Timeout,
    TooLarge,
    MediaType,
    Overloaded,
    /// The model, or the server, failed on a sound request.
    Backend,
    Unhealthy,
}

impl Cause {
    /// Its label in the metrics and in the log, and OpenAI's `code`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Syntax => "syntax",
            Self::Empty => "empty",
            Self::Validation => "validation",
            Self::WrongModel => "wrong_model",
            Self::Unauthorized => "invalid_api_key",
            Self::Forbidden => "origin",
            Self::NotFound => "not_found",
            Self::Method => "method",
            Self::Timeout => "timeout",
            Self::TooLarge => "too_large",
            Self::MediaType => "media_type",
            Self::Overloaded => "overloaded",
            Self::Backend => "backend",
            Self::Unhealthy => "unhealthy",
        }
    }

    pub fn status(self, dialect: Dialect) -> StatusCode {
        match (self, dialect) {
            (Self::Validation, Dialect::Tei) => StatusCode::UNPROCESSABLE_ENTITY,
            (Self::WrongModel | Self::Backend, Dialect::Tei) => StatusCode::FAILED_DEPENDENCY,
            (Self::Syntax | Self::Empty | Self::Validation | Self::WrongModel, _) => {
                StatusCode::BAD_REQUEST
            }
            (Self::Unauthorized, _) => StatusCode::UNAUTHORIZED,
            (Self::Forbidden, _) => StatusCode::FORBIDDEN,
            (Self::NotFound, _) => StatusCode::NOT_FOUND,
            (Self::Method, _) => StatusCode::METHOD_NOT_ALLOWED,
            (Self::Timeout, _) => StatusCode::REQUEST_TIMEOUT,
            (Self::TooLarge, _) => StatusCode::PAYLOAD_TOO_LARGE,
            (Self::MediaType, _) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            (Self::Overloaded, _) => StatusCode::TOO_MANY_REQUESTS,
            (Self::Backend, _) => StatusCode::INTERNAL_SERVER_ERROR,
            (Self::Unhealthy, _) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// TEI's clients know only these names.
    fn tei_type(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::WrongModel | Self::Backend => "Backend",
            Self::Overloaded => "Overloaded",
            Self::Unhealthy => "Unhealthy",
            _ => "Validation",
        }
    }

    fn openai_type(self) -> &'static str {
        match self {
            Self::Overloaded => "rate_limit_error",
            Self::Backend | Self::Unhealthy => "server_error",
            _ => "invalid_request_error",
        }
    }
}

/// The message may quote the request, so it goes to the client and never to the log.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub cause: Cause,
    pub message: String,
}

impl Refusal {
    pub fn new(cause: Cause, problem: impl Display, remedy: impl Display) -> Self {
        Self { cause, message: format!("{problem}; {remedy}") }
    }

    pub fn invalid(problem: impl Display, remedy: impl Display) -> Self {
        Self::new(Cause::Validation, problem, remedy)
    }

    pub fn overloaded(problem: impl Display) -> Self {
        Self::new(Cause::Overloaded, problem, "try again in a moment")
    }

    pub fn failed(problem: impl Display) -> Self {
        Self::new(Cause::Backend, problem, "the server's log may say more")
    }

    pub fn body(&self, dialect: Dialect) -> Value {
        let Self { cause, message } = self;
        match dialect {
            Dialect::Tei => json!({"error": message, "error_type": cause.tei_type()}),
            Dialect::OpenAi => json!({"error": {
                "message": message, "type": cause.openai_type(), "param": null, "code": cause.label(),
            }}),
            Dialect::Cohere => json!({"message": message}),
            Dialect::HuggingFace | Dialect::TfServing => json!({"error": message}),
        }
    }

    pub fn of_library(kind: ErrorKind, error: &dyn Display) -> Self {
        let cause = match kind {
            ErrorKind::BadInput | ErrorKind::BadSetting => Cause::Validation,
            ErrorKind::WrongModel => Cause::WrongModel,
            _ => Cause::Backend,
        };
        let parts = [diptych_error::reason(error)].into_iter().chain(diptych_error::remedy(error));
        Self { cause, message: Vec::from_iter(parts).join("; ") }
    }
}

macro_rules! convert_from {
    ($($error:ty),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Self::of_library(error.kind(), &error)
            }
        }
    )*};
}

convert_from!(
    diptych_encoder::Error,
    diptych_preprocessor::Error,
    diptych_qa::Error,
    diptych_tasks::Error
);

/// A client's string in quotes, cut short so that a message never repeats a whole body.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
