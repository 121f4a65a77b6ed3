//! The modules that follow the first, and the settings of the whole model.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use diptych_artifact::{Activation, DefaultOutput, DenseConfig, EmbeddingConfig, Pooling};
use diptych_families::pooling_modes::POOLING_MODES;
use diptych_families::torch_modules;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::modules::{Module, only, unsupported};
use crate::Error;
use crate::foreign::{CONFIG, MODULES};
use crate::import::files::{Files, fetch_json};
use crate::import::warnings::warn;
use crate::import::weight_files::WeightFiles;

const MODEL_CONFIG: &str = "config_sentence_transformers.json";

/// What the model does with its first module's output. A plain checkpoint has the default, which is nothing.
#[derive(Default)]
pub(in crate::import) struct Pipeline {
    /// The sentence embedding, if the model has one.
    pub default_output: Option<DefaultOutput>,
    pub embedding: EmbeddingConfig,
    /// The folder and the weights of each Dense module.
    pub dense_weights: Vec<(PathBuf, WeightFiles)>,
    /// Whether the model was saved as a `CrossEncoder`.
    pub is_cross_encoder: bool,
    /// The `activation_fn` that it was saved with as one.
    pub activation_fn: Option<String>,
}

impl Pipeline {
    /// Reads the pipeline of a model whose encoder has this `width`.
    pub fn fetch(files: &mut dyn Files, width: usize) -> Result<Self, Error> {
        let Some(modules) = Module::fetch_all(files)? else { return Ok(Self::default()) };
        let file = files.dir().join(MODEL_CONFIG);
        let config = fetch_json::<Map<_, _>>(files, MODEL_CONFIG)?.into();
        let text = |key| setting::<String>(&file, &config, key);
        only(&file, &config, "model_type", &[json!("SentenceTransformer"), json!("CrossEncoder")])?;
        let is_cross_encoder = config["model_type"] == "CrossEncoder";
        let activation_fn = text("activation_fn")?.filter(|_| is_cross_encoder);
        let mut pipeline = Self { is_cross_encoder, activation_fn, ..Self::default() };
        pipeline.read_modules(&modules, files)?;

        let embedding = &mut pipeline.embedding;
        let prompts: Option<BTreeMap<String, Option<String>>> = setting(&file, &config, "prompts")?;
        let prompts =
            prompts.into_iter().flatten().map(|(name, text)| (name, text.unwrap_or_default()));
        // The library saves an empty `query` and `document` in every model, and they are implied here.
        let is_own =
            |(name, text): &(String, String)| EmbeddingConfig::default().prompt(name) != Some(text);
        embedding.prompts = prompts.filter(is_own).collect();
        embedding.default_prompt_name = text("default_prompt_name")?;
        if let Some(name) = &embedding.default_prompt_name
            && embedding.prompt(name).is_none()
        {
            let problem =
                format!("default_prompt_name is {name:?}, which is not among the prompts");
            return Err(Error::invalid_checkpoint(&file, problem));
        }
        let width = embedding.width(width);
        let kept: Option<NonZeroUsize> = setting(&file, &config, "truncate_dim")?;
        embedding.truncate_dim = kept.map(usize::from).filter(|&kept| kept < width);
        embedding.similarity_fn_name = text("similarity_fn_name")?.filter(|name| name != "cosine");
        Ok(pipeline)
    }

    /// Warns of the settings that Diptych does not follow.
    pub fn warn(&self) {
        let prompt = self.embedding.default_prompt();
        if self.is_cross_encoder && !prompt.is_empty() {
            warn(format!(
                "default_prompt_name is not applied to a cross-encoder; start each query with {prompt:?} yourself"
            ));
        }
    }

    fn read_modules(&mut self, modules: &[Module], files: &mut dyn Files) -> Result<(), Error> {
        let (mut pooling, mut normalize) = (None, false);
        // A Dropout module does nothing to an embedding.
        for (index, module) in modules.iter().filter(|module| !module.is("Dropout")).enumerate() {
            let is_pooled = pooling.is_some();
            match index {
                0 if module.is("Transformer") => {}
                1 if module.is("Pooling") && !self.is_cross_encoder => {
                    pooling = Some(self.read_pooling(&mut module.files(files))?);
                }
                _ if is_pooled && !normalize && module.is("Dense") => {
                    self.read_dense(&mut module.files(files))?
                }
                _ if is_pooled && module.is("Normalize") => {
                    let files = &mut module.files(files);
                    let config = fetch_json(files, CONFIG)?.unwrap_or_default();
                    check_names(&files.dir().join(CONFIG), &config)?;
                    normalize = true;
                }
                _ => {
                    let what = format!("the module {} in this place", module.class);
                    return Err(unsupported(&files.dir().join(MODULES), what));
                }
            }
        }
        self.default_output =
            pooling.map(|pooling| DefaultOutput::SequenceOutput { pooling, normalize });
        Ok(())
    }

    fn read_pooling(&mut self, files: &mut dyn Files) -> Result<Pooling, Error> {
        let (file, config) = required_config(files)?;
        self.embedding.excludes_prompt = setting(&file, &config, "include_prompt")? == Some(false);
        let named = |name: &Value| {
            let mode = POOLING_MODES.iter().find(|mode| name == mode.name);
            mode.ok_or_else(|| unsupported(&file, format!("pooling_mode = {name}")))
        };
        let modes = match &config["pooling_mode"] {
            Value::Null => POOLING_MODES.iter().filter(|mode| config[mode.flag] == true).collect(),
            Value::Array(names) => names.iter().map(named).collect::<Result<_, _>>()?,
            name => vec![named(name)?],
        };
        let mut poolings = modes.into_iter().map(|mode| mode.pooling);
        let first = poolings.next().unwrap_or(Pooling::Mean);
        self.embedding.more_poolings = poolings.collect();
        Ok(first)
    }

    fn read_dense(&mut self, files: &mut dyn Files) -> Result<(), Error> {
        let (file, config) = required_config(files)?;
        check_names(&file, &config)?;
        let activation = match setting::<String>(&file, &config, "activation_function")? {
            None => Activation::Tanh,
            Some(path) => torch_modules::activation(&path)
                .ok_or_else(|| unsupported(&file, format!("activation_function = {path:?}")))?,
        };
        let width = setting(&file, &config, "out_features")?.filter(|&width| width > 0);
        let width =
            width.ok_or_else(|| Error::invalid_checkpoint(&file, "it gives no out_features"))?;
        let bias = setting(&file, &config, "bias")?.unwrap_or(true);
        let residual = setting(&file, &config, "use_residual")?.unwrap_or(false);
        self.embedding.dense_layers.push(DenseConfig { width, bias, activation, residual });
        self.dense_weights.push((files.dir().to_owned(), WeightFiles::fetch(files)?));
        Ok(())
    }
}

fn required_config(module: &mut dyn Files) -> Result<(PathBuf, Value), Error> {
    let file = module.dir().join(CONFIG);
    match fetch_json(module, CONFIG)? {
        Some(config) => Ok((file, config)),
        None => {
            Err(Error::invalid_checkpoint(&file, "modules.json needs this file, but it is missing"))
        }
    }
}

fn setting<T: DeserializeOwned>(
    file: &Path,
    config: &Value,
    key: &str,
) -> Result<Option<T>, Error> {
    serde_json::from_value(config[key].clone())
        .map_err(|cause| Error::invalid_checkpoint(file, format!("{key}: {cause}")))
}

/// Refuses a module that reads or writes anything but the sentence embedding.
fn check_names(file: &Path, config: &Value) -> Result<(), Error> {
    ["module_input_name", "module_output_name"]
        .into_iter()
        .try_for_each(|key| only(file, config, key, &[json!("sentence_embedding")]))
}
