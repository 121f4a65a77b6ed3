//! An encoder of TF Hub. Its variables give its sizes, and Keras' settings and its graph give the rest.

use std::collections::BTreeSet;

use diptych_artifact::preprocessor::{Dialect, PreprocessorFiles, WordPiece};
use diptych_artifact::{Activation, EncoderConfig, ModelWriter, SharedLayers};
use diptych_families::{ALBERT, BERT, Family};
use diptych_formats::checkpoint::TrackableObjectGraph;
use diptych_formats::saved_model::{ASSETS, GRAPH_FILE};
use diptych_formats::sentencepiece;
use serde_json::{Value, json};

use super::model::{SavedModel, short_name};
use super::sentence_piece::{self, Preparation};
use super::variables;
use crate::Error;
use crate::import::checkpoint::Checkpoint;
use crate::import::config_file::ConfigFile;
use crate::import::pairing::{self, Choices};
use crate::import::parts::Parts;
use crate::import::weight_files::WeightFile;
use crate::tokenizer_import::TokenizerImportError;

/// The names that Model Garden's classes for BERT and ALBERT have had.
const ENCODERS: [&str; 6] =
    ["BertEncoder", "BertEncoderV2", "TransformerEncoder", "BertModel", ALBERTS[0], ALBERTS[1]];
const ALBERTS: [&str; 2] = ["AlbertEncoder", "AlbertTransformerEncoder"];

/// What an encoder's only asset holds.
#[derive(Clone, Copy)]
enum Vocabulary {
    WordPiece,
    SentencePiece,
}

pub(super) struct HubEncoder<'a> {
    model: &'a SavedModel,
    checkpoint: Checkpoint,
    config: EncoderConfig,
    vocabulary: Option<Vocabulary>,
    lower_case: Option<bool>,
}

impl<'a> HubEncoder<'a> {
    pub fn open(model: &'a SavedModel) -> Result<Self, Error> {
        refuse_other_networks(model)?;
        let bundle = model.checkpoint()?;
        let objects: TrackableObjectGraph = bundle.object_graph()?.unwrap_or_default();
        let flag = objects.find(&["do_lower_case"]).and_then(|flag| flag.variable());
        let lower_case = flag.map(|flag| bundle.read_bool(&flag.checkpoint_key)).transpose()?;

        let is_albert = model.keras_configs(&ALBERTS).next().is_some();
        let family = if is_albert { &ALBERT } else { &BERT };
        let (mut tensors, mut num_heads) = (Vec::new(), None);
        for variable in variables::weights(&bundle, &objects) {
            match (variable.translate(family, is_albert), variable.shape) {
                (Some(tensor), &[_, heads, _]) if variable.name.ends_with("/query/kernel") => {
                    if *num_heads.get_or_insert(heads) != heads {
                        return Err(
                            model.not_bert("its layers differ in their number of attention heads")
                        );
                    }
                    tensors.push(tensor);
                }
                (Some(tensor), _) => tensors.push(tensor),
                (None, _) if variable.key.starts_with("mlm/") => {
                    log::info!("left out {:?}, which only pre-training uses", variable.name)
                }
                (None, _) => {
                    let problem =
                        format!("{} has no variable like its {:?}", family.name, variable.name);
                    return Err(model.not_bert(problem));
                }
            }
        }
        let num_heads = num_heads.ok_or_else(|| model.not_bert("it has no attention layer"))?;
        let mut checkpoint = Checkpoint::new(&model.dir);
        checkpoint.add(tensors, WeightFile::TensorFlow(bundle))?;
        let config = config(model, family, &checkpoint, num_heads)
            .map_err(|error| name_missing(model, family, error))?;
        let assets =
            [("vocab_file", Vocabulary::WordPiece), ("sp_model_file", Vocabulary::SentencePiece)];
        let asset = assets.into_iter().find(|&(name, _)| objects.find(&[name]).is_some());
        Ok(Self {
            model,
            checkpoint,
            config,
            vocabulary: asset.map(|(_, vocabulary)| vocabulary),
            lower_case,
        })
    }

    /// What its published preprocessor does with the vocabulary that it carries. `lower_case` stands in if it has no flag.
    pub fn preprocessor(&self, lower_case: Option<bool>) -> Result<PreprocessorFiles, Error> {
        let dir = &self.model.dir;
        let Some(vocabulary) = self.vocabulary else {
            let (folder, needs) = (dir.clone(), "its preprocessor");
            return Err(TokenizerImportError::Missing { folder, needs }.into());
        };
        let lower_case = self
            .lower_case
            .or(lower_case)
            .ok_or_else(|| Error::UnknownCasing { dir: dir.clone() })?;
        let mut files = match vocabulary {
            Vocabulary::WordPiece => {
                let word_piece =
                    WordPiece::new(Dialect::TfText, lower_case, self.model.vocabulary()?);
                word_piece.files().map_err(|cause| Error::invalid_checkpoint(dir, cause))?
            }
            Vocabulary::SentencePiece => {
                let file = dir.join(ASSETS).join(self.model.only_asset()?);
                // Model Garden's exporter always strips accents.
                let preparation = Preparation { strip_accents: true, lower_case };
                sentence_piece::files(&sentencepiece::Model::read(&file)?, preparation)
                    .map_err(|problem| self.model.not_bert(problem))?
            }
        };
        let config = &mut files.config;
        config.max_seq_length = self.config.max_seq_length();
        config.default_seq_length = config.default_seq_length.min(config.max_seq_length);
        Ok(files)
    }

    pub fn write(self, choices: Choices, out: &ModelWriter) -> Result<(), Error> {
        let own = self.preprocessor(choices.casing());
        let Self { model, checkpoint, config, .. } = self;
        let preprocessor = pairing::Encoder { dir: &model.dir, config: &config, padding: None }
            .pair(own, choices)?;
        let file = &ConfigFile {
            path: model.dir.join(GRAPH_FILE),
            json: Value::Null,
            module: Default::default(),
        };
        let family = diptych_families::of(&config);
        let parts = Parts {
            checkpoint: &checkpoint,
            config,
            pipeline: Default::default(),
            cut_length: None,
            file,
            head_kinds: &crate::import::heads::EVERY_KIND,
        };
        parts.write(&preprocessor, out).map_err(|error| name_missing(model, family, error))
    }
}

fn name_missing(model: &SavedModel, family: &Family, error: Error) -> Error {
    match error {
        Error::MissingTensor { name, .. } => {
            model.not_bert(format!("it has no variable for {}'s {name}", family.name))
        }
        other => other,
    }
}

/// Refuses whatever changes the computation without changing any variable.
fn refuse_other_networks(model: &SavedModel) -> Result<(), Error> {
    let outputs = &model.keras_root(&ENCODERS)?["output_layers"];
    if !outputs["default"].is_null() && outputs["default"] != outputs["pooled_output"] {
        return Err(model.not_bert("its `default` output is not its `pooled_output`"));
    }
    let usual = json!({
        "norm_first": false,
        "output_range": null,
        "scale_factor": null,
        "src_block_size": null,
        "use_query_residual": true,
        "use_rms_norm": false,
        "use_sigmoid_attn": false,
    });
    for object in model.outline.keras_objects() {
        for (key, usual) in usual.as_object().into_iter().flatten() {
            if let Some(found) =
                object["config"].get(key).filter(|found| !found.is_null() && *found != usual)
            {
                return Err(model.not_bert(format!("it has {key} = {found}")));
            }
        }
    }
    Ok(())
}

fn config(
    model: &SavedModel,
    family: &Family,
    checkpoint: &Checkpoint,
    num_heads: usize,
) -> Result<EncoderConfig, Error> {
    let matrix = |layer| {
        let name = family.layers.of(layer).concat() + ".weight";
        match *checkpoint.shape(&name)? {
            [rows, columns] => Ok((rows, columns)),
            _ => Err(model.not_bert(format!("its {name} is not a matrix"))),
        }
    };
    let (vocab_size, embedding_size) = matrix("embeddings.word")?;
    let (intermediate_size, hidden_size) = matrix("layers.0.feed_forward.expand")?;

    // Later releases renamed these settings.
    let settings = model.keras_configs(&ENCODERS).next().unwrap_or(&Value::Null);
    let setting =
        |keys: [&str; 2]| keys.iter().find_map(|key| settings.get(key)).unwrap_or(&Value::Null);
    let rate = |keys| setting(keys).as_f64().map_or(0.1, |rate| rate as f32);
    let mut config = EncoderConfig {
        vocab_size,
        embedding_size,
        hidden_size,
        intermediate_size,
        num_heads,
        position_table_size: matrix("embeddings.position")?.0,
        type_vocab_size: matrix("embeddings.type")?.0,
        activation: activation(model, setting(["inner_activation", "activation"]))?,
        norm_epsilon: norm_epsilon(model)?,
        hidden_dropout: rate(["output_dropout", "dropout_rate"]),
        attention_dropout: rate(["attention_dropout", "attention_dropout_rate"]),
        ..family.blank_config()
    };
    if family.model_type == ALBERT.model_type {
        config.num_layers = shared_depth(model, settings)?;
        config.architecture.shared_layers = Some(SharedLayers { groups: 1, group_size: 1 });
    } else {
        let layers = checkpoint.names().filter_map(|name| family.layers.block_index(name));
        config.num_layers = BTreeSet::from_iter(layers).len();
    }
    config.validate().map_err(|problem| model.not_bert(problem))?;
    // Its `default` comes from the pooler, so without one it would become another output.
    checkpoint.shape(&(family.pooler("") + ".weight"))?;
    Ok(config)
}

/// How often ALBERT runs its one block, which the variables do not show. Early releases have no `encoder_outputs`.
fn shared_depth(model: &SavedModel, settings: &Value) -> Result<usize, Error> {
    let outputs = &model.keras_root(&ENCODERS)?["output_layers"]["encoder_outputs"];
    let stated = settings["num_layers"].as_u64().and_then(|depth| depth.try_into().ok());
    match (outputs.as_array().map(Vec::len), stated) {
        (Some(counted), Some(stated)) if counted != stated => {
            Err(model
                .not_bert(format!("it has {counted} encoder_outputs, but num_layers = {stated}")))
        }
        (counted, stated) => counted.or(stated).ok_or_else(|| {
            model.not_bert("neither encoder_outputs nor num_layers says how many layers it has")
        }),
    }
}

/// `gelu` has named both forms, and a lambda has no name, so there the graph decides.
fn activation(model: &SavedModel, setting: &Value) -> Result<Activation, Error> {
    let has = |operation| model.outline.has(operation);
    // A function is saved as its name, or as an object that holds the name.
    let name = short_name(setting.get("config").unwrap_or(setting)).unwrap_or("<lambda>");
    let may_be_gelu = ["gelu", "approx_gelu", "<lambda>"].contains(&name);
    match name {
        "relu" => Ok(Activation::Relu),
        "tanh" => Ok(Activation::Tanh),
        "linear" | "identity" => Ok(Activation::Identity),
        _ if may_be_gelu && (has("Erf") || has("Erfc")) => Ok(Activation::GeluErf),
        _ if may_be_gelu && has("Pow") => Ok(Activation::GeluTanh),
        _ => Err(model.not_bert(format!("its activation, {name:?}, is not a GELU, ReLU or tanh"))),
    }
}

fn norm_epsilon(model: &SavedModel) -> Result<f32, Error> {
    let mut epsilons = model
        .keras_configs(&["LayerNormalization"])
        .filter_map(|config| config["epsilon"].as_f64());
    let first = epsilons.next().unwrap_or(1e-12);
    match epsilons.find(|&other| other != first) {
        Some(other) => {
            Err(model
                .not_bert(format!("its layer norms differ in epsilon: {first:e} and {other:e}")))
        }
        None => Ok(first as f32),
    }
}
