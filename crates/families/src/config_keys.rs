//! The keys of transformers' `config.json`. A family lists them once, and that list both reads and writes them.

use diptych_artifact::{Activation, config_value};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// transformers' names for each activation. An export writes the first. One with no name here is refused both ways.
///
/// `gelu` is the erf form here, although in TensorFlow's configs it is the tanh form.
const ACTIVATIONS: [(&str, Activation); 12] = [
    ("gelu", Activation::GeluErf),
    ("gelu_python", Activation::GeluErf),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("gelu_python_tanh", Activation::GeluTanh),
    ("gelu_new", Activation::GeluTanh),
    ("gelu_fast", Activation::GeluTanh),
    ("gelu_accurate", Activation::GeluTanh),
    ("relu", Activation::Relu),
    ("silu", Activation::Silu),
    ("swish", Activation::Silu),
    ("tanh", Activation::Tanh),
    ("linear", Activation::Identity),
];

/// Why a `config.json` describes no encoder that Diptych runs. The importer adds the file and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigError {
    /// The file is incomplete or contradicts itself. The text says how.
    Invalid(String),
    /// A setting asks for another network. The text has it as `key = value`, and may name that network.
    UnsupportedNetwork(String),
    /// This setting, as `key = value`, asks for an activation that Diptych lacks.
    UnsupportedActivation(String),
}

pub(crate) type Result<T = ()> = std::result::Result<T, ConfigError>;

/// A `config.json`. Each method ties a key to a field: it fills the field when reading, and the key when writing.
///
/// A key inside an object is spelled with dots, as in `rope_parameters.rope_theta`.
pub(crate) enum ConfigKeys<'a> {
    Read(&'a Value),
    Write(&'a mut Value),
}

impl ConfigKeys<'_> {
    /// A key that a file may leave out. The `default` is that of transformers.
    pub fn or<T: Serialize + DeserializeOwned>(
        &mut self,
        key: &str,
        field: &mut T,
        default: T,
    ) -> Result {
        match self {
            Self::Read(json) => *field = read(json, key)?.unwrap_or(default),
            Self::Write(json) => {
                let place = key.split('.').fold(&mut **json, |object, name| &mut object[name]);
                *place = config_value(field).map_err(invalid(key))?;
            }
        }
        Ok(())
    }

    /// A key that says the opposite of its `field`. The `default` is the key's, in transformers.
    pub fn negated(&mut self, key: &str, field: &mut bool, default: bool) -> Result {
        let mut value = !*field;
        self.or(key, &mut value, default)?;
        *field = !value;
        Ok(())
    }

    /// The value of a key that is never written, or else `default`.
    pub fn value_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(read(self.read_json(), key)?.unwrap_or(default))
    }

    /// Whether the file that is read has an object with members under this key.
    pub fn has(&self, key: &str) -> bool {
        at(self.read_json(), key).as_object().is_some_and(|members| !members.is_empty())
    }

    /// Whether the file that is read has this key, and says that it is null.
    pub fn is_null(&self, key: &str) -> bool {
        self.read_json().get(key).is_some_and(Value::is_null)
    }

    /// A key that may be null, and is written only if it has a value.
    pub fn optional<T: Serialize + DeserializeOwned>(
        &mut self,
        key: &str,
        field: &mut Option<T>,
    ) -> Result {
        if field.is_some() || matches!(self, Self::Read(_)) {
            self.or(key, field, None)?;
        }
        Ok(())
    }

    /// Another name for a key that was already tied, which wins over it. It is never written.
    pub fn alias<T: DeserializeOwned>(&self, key: &str, field: &mut T) -> Result {
        if let Self::Read(json) = self
            && let Some(value) = read(json, key)?
        {
            *field = value;
        }
        Ok(())
    }

    /// A key that is false if it is left out, and is written only if it is true. It returns the key's value.
    pub fn flag(&mut self, key: &str, mut is_set: bool) -> Result<bool> {
        if is_set || matches!(self, Self::Read(_)) {
            self.or(key, &mut is_set, false)?;
        }
        Ok(is_set)
    }

    /// A key that names an activation. The `default` is that of transformers.
    pub fn activation(&mut self, key: &str, field: &mut Activation, default: &str) -> Result {
        let known = ACTIVATIONS.iter().find(|(_, activation)| activation == field);
        let mut name = known.map_or_else(|| format!("{field:?}"), |(name, _)| name.to_string());
        self.or(key, &mut name, default.to_owned())?;
        let unsupported = || ConfigError::UnsupportedActivation(format!("{key} = {name:?}"));
        *field = ACTIVATIONS.iter().find(|(known, _)| *known == name).ok_or_else(unsupported)?.1;
        Ok(())
    }

    /// A key that changes the computation unless it has its `usual` value. It is never written.
    pub fn only<T: DeserializeOwned + PartialEq>(&self, key: &str, usual: T) -> Result {
        match self {
            Self::Read(json) if read::<T>(json, key)?.is_some_and(|found| found != usual) => {
                Err(unsupported(json, key))
            }
            _ => Ok(()),
        }
    }

    /// As [`Self::only`], for a key whose other values ask for `what`, which Diptych lacks.
    pub fn lacks<T: DeserializeOwned + PartialEq>(
        &self,
        what: &str,
        key: &str,
        usual: T,
    ) -> Result {
        self.only(key, usual).map_err(|error| match error {
            ConfigError::UnsupportedNetwork(_) => self.refusal(what, key),
            other => other,
        })
    }

    /// The error for a `key` that asks for `what`, which Diptych lacks.
    pub fn refusal(&self, what: &str, key: &str) -> ConfigError {
        ConfigError::UnsupportedNetwork(format!("{what} ({key} = {})", at(self.read_json(), key)))
    }

    fn read_json(&self) -> &Value {
        match self {
            Self::Read(json) => json,
            Self::Write(_) => &Value::Null,
        }
    }

    /// Refuses to write a file from which transformers could not build a working model, for this `reason`.
    pub fn refuse_to_write_if(&self, condition: bool, reason: &str) -> Result {
        match self {
            Self::Write(_) if condition => Err(ConfigError::Invalid(reason.to_owned())),
            _ => Ok(()),
        }
    }
}

/// The value of `key`, unless it is absent or null.
pub(crate) fn read<T: DeserializeOwned>(json: &Value, key: &str) -> Result<Option<T>> {
    serde_json::from_value(at(json, key).clone()).map_err(invalid(key))
}

pub(crate) fn unsupported(json: &Value, key: &str) -> ConfigError {
    ConfigError::UnsupportedNetwork(format!("{key} = {}", at(json, key)))
}

fn at<'a>(json: &'a Value, key: &str) -> &'a Value {
    key.split('.').fold(json, |object, name| &object[name])
}

fn invalid(key: &str) -> impl FnOnce(serde_json::Error) -> ConfigError {
    move |cause| ConfigError::Invalid(format!("{key}: {cause}"))
}
