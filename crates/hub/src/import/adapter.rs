//! A LoRA adapter of PEFT, which is merged into its base's checkpoint.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use diptych_artifact::layout::{SEQUENCE, SPAN, TOKEN};
use diptych_artifact::{AdapterConfig, EncoderConfig};
use diptych_families::Network;
use diptych_ops::Schema;
use serde_json::{Map, Value};

use super::checkpoint::{Checkpoint, Update};
use super::files::{Files, fetch_json};
use super::heads::EVERY_KIND;
use super::weight_files::WeightFiles;
use crate::Error;
use crate::foreign::{ADAPTER_CONFIG, CONFIG};

/// Settings with which an adapter is more than W + s·B·A.
const VARIANTS: [&str; 10] = [
    "use_dora",
    "lora_bias",
    "layer_replication",
    "fan_in_fan_out",
    "target_parameters",
    "trainable_token_indices",
    "alora_invocation_tokens",
    "use_qalora",
    "use_bdlora",
    "arrow_config",
];
/// The named ways of starting an adapter that leave the base's weights as they are.
const PLAIN_STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];
/// With `bias = "all"`, PEFT saves the bias of a whole module under these names too.
const COPIES: [&str; 2] = [".original_module.", ".modules_to_save."];
const HEAD_KEYS: [&str; 4] = ["id2label", "problem_type", "thresholds", "sentence_transformers"];
const MERGE_IT: &str = "save the model with PEFT's merge_and_unload, and load that";

/// An adapter whose files are present, and whose settings Diptych supports.
pub(crate) struct Adapter {
    dir: PathBuf,
    settings: Value,
    /// The keys of `config.json` that describe its head, where they are known.
    head: Value,
    base_digest: Option<String>,
    weights: WeightFiles,
}

impl Adapter {
    /// Fetches the adapter among `files`, if there is one.
    pub fn fetch(files: &mut dyn Files) -> Result<Option<Self>, Error> {
        let Some(settings) = fetch_json::<Map<_, _>>(files, ADAPTER_CONFIG)? else {
            return Ok(None);
        };
        let (settings, dir) = (Value::Object(settings), files.dir().to_owned());
        let start =
            settings["init_lora_weights"].as_str().filter(|start| !PLAIN_STARTS.contains(start));
        let refused = (settings["peft_type"] != "LORA")
            .then_some("peft_type")
            .or(start.map(|_| "init_lora_weights"));
        let is_set = |key: &&str| !matches!(settings[key], Value::Null | Value::Bool(false));
        if let Some(key) = refused.or(VARIANTS.into_iter().find(is_set)) {
            let what = format!("{key} = {}", settings[key]);
            return Err(Error::Unsupported {
                file: dir.join(ADAPTER_CONFIG),
                what,
                remedy: MERGE_IT,
            });
        }
        let lacking = || {
            Error::invalid_checkpoint(
                &dir.join(ADAPTER_CONFIG),
                "there is no adapter_model.safetensors beside it",
            )
        };
        let weights = fetch_weights(files)?.ok_or_else(lacking)?;
        let notes: Value = fetch_json(files, AdapterConfig::NOTES)?.unwrap_or_default();
        let head = fetch_json(files, CONFIG)?.unwrap_or_else(|| notes["head"].clone());
        Ok(Some(Self {
            dir,
            settings,
            head,
            base_digest: notes["base_digest"].as_str().map(String::from),
            weights,
        }))
    }

    /// Whether `files` have an adapter's settings without its weights, as a merged checkpoint may.
    pub fn is_left_over(files: &mut dyn Files) -> Result<bool, Error> {
        Ok(files.fetch(ADAPTER_CONFIG)?.is_some() && fetch_weights(files)?.is_none())
    }

    /// Whether `files` are an adapter without its base's weights.
    pub fn is_alone(files: &mut dyn Files) -> Result<bool, Error> {
        Ok(files.fetch(ADAPTER_CONFIG)?.is_some() && !WeightFiles::are_among(files)?)
    }

    /// The handle of its base, as its settings have it.
    pub fn base(&self) -> Option<String> {
        let name =
            self.settings["base_model_name_or_path"].as_str().filter(|name| !name.is_empty())?;
        Some(
            self.settings["revision"]
                .as_str()
                .map_or_else(|| name.to_owned(), |revision| format!("{name}@{revision}")),
        )
    }

    /// Whether it can tell its base from another model of the same shape.
    pub fn knows_its_base(&self) -> bool {
        self.base_digest.is_some()
    }

    pub fn unfit(&self, problem: impl Into<String>) -> Error {
        unfit(&self.dir, problem.into())
    }

    /// Makes the base's `config.json` describe the adapter's head, and gives the kinds of head that suit the adapted
    /// encoder.
    pub(super) fn describe_head(
        &self,
        config: &mut Value,
    ) -> Result<&'static [&'static str], Error> {
        let (task, kinds): (_, &[_]) = match self.settings["task_type"].as_str() {
            None => return Ok(&EVERY_KIND),
            Some("FEATURE_EXTRACTION") => return Ok(&[]),
            Some("SEQ_CLS") => ("SequenceClassification", &[SEQUENCE]),
            Some("TOKEN_CLS") => ("TokenClassification", &[TOKEN]),
            Some("QUESTION_ANS") => ("QuestionAnswering", &[SPAN]),
            Some(other) => {
                let (file, what) =
                    (self.dir.join(ADAPTER_CONFIG), format!("task_type = {other:?}"));
                return Err(Error::Unsupported { file, what, remedy: MERGE_IT });
            }
        };
        let has_own =
            config["architectures"][0].as_str().is_some_and(|class| class.ends_with(task));
        if !has_own || self.head["id2label"].is_object() {
            HEAD_KEYS.into_iter().for_each(|key| config[key] = self.head[key].clone());
        }
        config["architectures"] = [format!("AutoModelFor{task}")].into();
        Ok(kinds)
    }

    /// Changes `base`, a checkpoint of the `encoder` that has `prefix` before that one's names.
    pub(super) fn apply(
        self,
        base: &mut Checkpoint,
        encoder: &EncoderConfig,
        prefix: &str,
    ) -> Result<(), Error> {
        let Self { dir, settings, base_digest, weights, .. } = self;
        let (family, renamed) = (diptych_families::of(encoder), renamed_kernels(encoder, prefix));
        let (own, file) = (Checkpoint::open(&dir, weights)?, dir.join(ADAPTER_CONFIG));
        // The adapter has the family's prefix only if its model had a head, whether or not its base had one.
        let in_base = |name: &str| {
            let in_encoder = name.strip_prefix(family.prefix).map(|rest| format!("{prefix}{rest}"));
            in_encoder
                .or(Some(format!("{prefix}{name}"))
                    .filter(|it| base.has(it) || renamed.contains_key(it)))
                .unwrap_or_else(|| name.to_owned())
        };
        let (mut updates, mut saved) = (Vec::new(), Vec::new());
        for key in own.names() {
            let unknown = || Error::Unsupported {
                file: file.clone(),
                what: format!("the adapter's tensor {key}"),
                remedy: MERGE_IT,
            };
            let name = key.strip_prefix(AdapterConfig::PEFT_PREFIX).ok_or_else(unknown)?;
            if let Some(module) = name.strip_suffix(".lora_A.weight") {
                let (kernel, keys) = (
                    in_base(&format!("{module}.weight")),
                    [key, &key.replace(".lora_A.", ".lora_B.")],
                );
                let whole =
                    base.shape(&kernel).ok().map(|shape| (kernel.clone(), 0, shape.to_vec()));
                let place =
                    whole.or(renamed.get(&kernel).filter(|(saved, ..)| base.has(saved)).cloned());
                let (kernel, start, shape) =
                    place.ok_or_else(|| unfit(&dir, format!("the base has no {module}")))?;
                let rank = match (own.shape(keys[0])?, own.shape(keys[1])?) {
                    (&[rank @ (1..), inputs], &[outputs, same])
                        if same == rank && shape == [outputs, inputs] =>
                    {
                        rank
                    }
                    (a, b) => {
                        return Err(unfit(
                            &dir,
                            format!(
                                "{module} has the factors {b:?} and {a:?}, and the shape {shape:?} in the base"
                            ),
                        ));
                    }
                };
                let scale = scale(&settings, module, rank)
                    .map_err(|problem| Error::invalid_checkpoint(&file, problem))?;
                let factors = [own.values(keys[0])?, own.values(keys[1])?];
                updates.push(Update { kernel, start, factors, rank, scale });
            } else if name.ends_with(".lora_B.weight") {
                own.shape(&key.replace(".lora_B.", ".lora_A."))?;
            } else if name.contains(".lora_") {
                return Err(unknown());
            } else if !COPIES.iter().any(|copy| name.contains(copy)) {
                saved.push((key.to_owned(), in_base(&name.replace(".base_layer.", "."))));
            }
        }
        if let Some(expected) = base_digest {
            let matches = |Update { kernel, .. }: &Update| {
                base.values(kernel).is_ok_and(|it| AdapterConfig::digest_of(&it) == expected)
            };
            if !updates.iter().any(matches) {
                return Err(unfit(
                    &dir,
                    "the base has other weights than the model that it was trained on".into(),
                ));
            }
        }
        base.adapt(updates, own, saved);
        Ok(())
    }
}

/// For each weight of transformers' modules, the tensor that a usual checkpoint has it in, where its values start
/// there, and its shape.
fn renamed_kernels(
    encoder: &EncoderConfig,
    prefix: &str,
) -> HashMap<String, (String, usize, Vec<usize>)> {
    let (family, mut schema) = (diptych_families::of(encoder), Schema::default());
    let layers = Network::new(encoder, &mut schema).transformer_layers(&schema);
    let [saved, loaded] =
        [family, &family.as_loaded()].map(|it| it.encoder_weights(encoder, layers, prefix));
    let mut places = HashMap::new();
    for (saved, loaded) in saved.iter().zip(&loaded) {
        let [whole, part] = [saved, loaded].map(|it| it.tensor_shape().iter().product::<usize>());
        for (name, start) in loaded.tensors.iter().zip((0..).step_by(part)) {
            places.insert(
                name.clone(),
                (saved.tensors[start / whole].clone(), start % whole, loaded.tensor_shape()),
            );
        }
    }
    places
}

fn fetch_weights(files: &mut dyn Files) -> Result<Option<WeightFiles>, Error> {
    Ok(match files.fetch("adapter_model.safetensors")? {
        Some(path) => Some(WeightFiles::Safetensors(vec![path])),
        None => files.fetch("adapter_model.bin")?.map(|path| WeightFiles::PyTorch(vec![path])),
    })
}

fn unfit(dir: &Path, problem: String) -> Error {
    Error::UnfitAdapter { adapter: dir.to_owned(), problem }
}

/// What B·A is multiplied by in `module`, where it has this `rank`.
fn scale(settings: &Value, module: &str, rank: usize) -> Result<f64, String> {
    let mut alpha = &settings["lora_alpha"];
    for (pattern, own) in settings["alpha_pattern"].as_object().into_iter().flatten() {
        let ending = regex::Regex::new(&format!(r"^(.*\.)?({pattern})$"))
            .map_err(|cause| format!("alpha_pattern: {cause}"))?;
        if ending.is_match(module) {
            alpha = own;
            break;
        }
    }
    let alpha = alpha
        .as_f64()
        .ok_or_else(|| format!("the lora_alpha of {module} is {alpha}, and should be a number"))?;
    Ok(alpha / if settings["use_rslora"] == true { (rank as f64).sqrt() } else { rank as f64 })
}
