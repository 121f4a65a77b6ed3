//! The pooling and normalization that a sentence-transformers model adds to its encoder.

use std::path::Path;

use diptych_artifact::{DefaultOutput, Pooling, layout};
use serde::Deserialize;
use serde_json::Value;

use super::files::{Files, fetch_json, read_json};
use crate::Error;

const MODULES: &str = "modules.json";
const MODEL_CONFIG: &str = "config_sentence_transformers.json";

const REMEDY: &str = "Diptych follows one cls, mean, mean_sqrt_len_tokens or max pooling, then an \
    optional Normalize; to import the encoder alone, leave modules.json out of a copy of the model";

/// The older layout has a flag for each mode; the newer one names the mode.
const MODE_FLAGS: [(&str, &str); 6] = [
    ("pooling_mode_cls_token", "cls"),
    ("pooling_mode_max_tokens", "max"),
    ("pooling_mode_mean_tokens", "mean"),
    ("pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    ("pooling_mode_weightedmean_tokens", "weightedmean"),
    ("pooling_mode_lasttoken", "lasttoken"),
];

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Module {
    /// The library's classes have moved between its packages, but kept their names.
    fn is(&self, name: &str) -> bool {
        self.class.starts_with("sentence_transformers.")
            && self.class.ends_with(&format!(".{name}"))
    }

    fn config_name(&self) -> String {
        format!("{}/config.json", self.path)
    }

    fn fetch_config(&self, files: &mut dyn Files) -> Result<Option<Value>, Error> {
        if !layout::is_plain_name(&self.path) {
            let problem = format!("{:?} is not a folder of the model", self.path);
            return Err(Error::invalid_checkpoint(&files.dir().join(MODULES), problem));
        }
        fetch_json(files, &self.config_name())
    }
}

/// The sentence embedding that `modules.json` describes, if there is one.
pub(super) fn default_output(files: &mut dyn Files) -> Result<Option<DefaultOutput>, Error> {
    let Some(modules) = fetch_json::<Vec<Module>>(files, MODULES)? else { return Ok(None) };
    files.fetch(MODEL_CONFIG)?;

    let mut expected = ["Transformer", "Pooling", "Normalize"].into_iter();
    let stray = modules.iter().find(|module| !expected.next().is_some_and(|name| module.is(name)));
    if let Some(Module { class, .. }) = stray {
        return Err(unsupported(&files.dir().join(MODULES), format!("the module {class}")));
    }
    // A cross-encoder lists only its Transformer.
    let Some(pooling) = modules.get(1) else { return Ok(None) };
    let pooling = read_pooling(pooling, files)?;
    if let Some(normalize) = modules.get(2) {
        check_normalize(normalize, files)?;
    }
    Ok(Some(DefaultOutput::SequenceOutput { pooling, normalize: modules.len() == 3 }))
}

/// Warns if sentence-transformers would put a prompt before each text, which Diptych does not.
pub(super) fn report_prompt(dir: &Path) {
    if let Ok(config) = read_json::<Value>(&dir.join(MODEL_CONFIG))
        && let Some(name) = config["default_prompt_name"].as_str()
        && let Some(prompt) = config["prompts"][name].as_str().filter(|text| !text.is_empty())
    {
        log::warn!("this model expects each text to start with {prompt:?}; add that yourself");
    }
}

fn read_pooling(module: &Module, files: &mut dyn Files) -> Result<Pooling, Error> {
    let file = files.dir().join(module.config_name());
    let config = module.fetch_config(files)?.ok_or_else(|| {
        Error::invalid_checkpoint(&file, "modules.json needs this file, but it is missing")
    })?;
    let modes: Vec<&str> = match &config["pooling_mode"] {
        Value::Null => {
            let set = MODE_FLAGS.iter().filter(|(flag, _)| config[flag] == true);
            set.map(|(_, mode)| *mode).collect()
        }
        Value::Array(modes) => modes.iter().map(|mode| mode.as_str().unwrap_or("?")).collect(),
        mode => vec![mode.as_str().unwrap_or("?")],
    };
    match modes[..] {
        [] | ["mean"] => Ok(Pooling::Mean),
        ["cls"] => Ok(Pooling::First),
        ["max"] => Ok(Pooling::Max),
        ["mean_sqrt_len_tokens"] => Ok(Pooling::MeanSqrtLength),
        _ => Err(unsupported(&file, format!("the pooling {}", modes.join(" + ")))),
    }
}

fn check_normalize(module: &Module, files: &mut dyn Files) -> Result<(), Error> {
    let config = module.fetch_config(files)?.unwrap_or_default();
    for key in ["module_input_name", "module_output_name"] {
        if config[key].as_str().is_some_and(|name| name != "sentence_embedding") {
            let file = files.dir().join(module.config_name());
            return Err(unsupported(&file, format!("{key} = {}", config[key])));
        }
    }
    Ok(())
}

fn unsupported(file: &Path, what: String) -> Error {
    Error::Unsupported { file: file.to_owned(), what, remedy: REMEDY }
}
