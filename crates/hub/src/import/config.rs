//! A Hugging Face `config.json` as an [`EncoderConfig`].

use std::path::Path;

use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, Pooling};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

/// Each family's `model_type`, and how the names of its classes begin.
pub const FAMILIES: [(&str, &str); 6] = [
    ("bert", "Bert"),
    ("distilbert", "DistilBert"),
    ("roberta", "Roberta"),
    ("xlm-roberta", "XLMRoberta"),
    ("electra", "Electra"),
    ("ernie", "Ernie"),
];

const USE_AN_ENCODER: &str =
    "use a BERT, DistilBERT, RoBERTa, XLM-R, ELECTRA or ERNIE encoder with absolute positions";

/// The encoder that `json` describes, taken to have no pooler: only the weights can say otherwise.
pub(super) fn translate(json: &Value, file: &Path) -> Result<EncoderConfig, Error> {
    let settings = Settings { json, file };
    let family = settings.family()?;
    settings.refuse_other_networks()?;

    let is_distilled = family == "distilbert";
    let key = |bert, distilbert| if is_distilled { distilbert } else { bert };
    let hidden_size = settings.required(key("hidden_size", "dim"))?;
    let config = EncoderConfig {
        family: family.to_owned(),
        vocab_size: settings.required("vocab_size")?,
        embedding_size: match family {
            "electra" => settings.required("embedding_size")?,
            _ => hidden_size,
        },
        hidden_size,
        intermediate_size: settings.required(key("intermediate_size", "hidden_dim"))?,
        num_layers: settings.required(key("num_hidden_layers", "n_layers"))?,
        num_heads: settings.required(key("num_attention_heads", "n_heads"))?,
        position_table_size: settings.or("max_position_embeddings", 512)?,
        first_position: match family {
            // Fairseq numbers positions from just after the padding id.
            "roberta" | "xlm-roberta" => settings.or("pad_token_id", 1_usize)?.saturating_add(1),
            _ => 0,
        },
        type_vocab_size: if is_distilled { 0 } else { settings.or("type_vocab_size", 2)? },
        task_vocab_size: match family {
            "ernie" if settings.or("use_task_id", false)? => {
                settings.or("task_type_vocab_size", 3)?
            }
            _ => 0,
        },
        activation: settings.activation(key("hidden_act", "activation"))?,
        norm_epsilon: if is_distilled { 1e-12 } else { settings.or("layer_norm_eps", 1e-12)? },
        hidden_dropout: settings.or(key("hidden_dropout_prob", "dropout"), 0.1)?,
        attention_dropout: settings
            .or(key("attention_probs_dropout_prob", "attention_dropout"), 0.1)?,
        has_pooler: false,
        // What sentence-transformers does with a plain checkpoint.
        default_output: DefaultOutput::SequenceOutput { pooling: Pooling::Mean, normalize: false },
    };
    config.validate().map_err(|problem| Error::invalid_checkpoint(file, problem))?;
    Ok(config)
}

struct Settings<'a> {
    json: &'a Value,
    file: &'a Path,
}

impl Settings<'_> {
    fn family(&self) -> Result<&'static str, Error> {
        if let Some(model_type) = self.optional::<String>("model_type")? {
            let family = FAMILIES.iter().find(|(family, _)| *family == model_type);
            return family.map(|(family, _)| *family).ok_or_else(|| self.unsupported("model_type"));
        }
        // Early checkpoints name only their class.
        let class = self.json["architectures"][0].as_str().unwrap_or_default();
        let stem = class.split("For").next().unwrap_or(class).trim_end_matches("Model");
        let family = FAMILIES.iter().find(|(_, family_stem)| *family_stem == stem);
        family.map(|(family, _)| *family).ok_or_else(|| {
            let problem = r#"it has no "model_type", such as "bert", to say what the model is"#;
            Error::invalid_checkpoint(self.file, problem)
        })
    }

    /// These settings change the computation, mostly without changing any shape.
    fn refuse_other_networks(&self) -> Result<(), Error> {
        if self.or("position_embedding_type", "absolute".to_owned())? != "absolute" {
            return Err(self.unsupported("position_embedding_type"));
        }
        for key in ["is_decoder", "add_cross_attention", "is_encoder_decoder"] {
            if self.or(key, false)? {
                return Err(self.unsupported(key));
            }
        }
        for key in ["pruned_heads", "quantization_config"] {
            if self.json[key].as_object().is_some_and(|members| !members.is_empty()) {
                return Err(self.unsupported(key));
            }
        }
        Ok(())
    }

    /// `gelu` is the erf form here, although in TensorFlow's configs it is the tanh form.
    fn activation(&self, key: &str) -> Result<Activation, Error> {
        match self.or(key, "gelu".to_owned())?.as_str() {
            "gelu" | "gelu_python" => Ok(Activation::GeluErf),
            "gelu_new" | "gelu_fast" | "gelu_accurate" | "gelu_pytorch_tanh"
            | "gelu_python_tanh" => Ok(Activation::GeluTanh),
            "relu" => Ok(Activation::Relu),
            "tanh" => Ok(Activation::Tanh),
            "linear" => Ok(Activation::Identity),
            name => Err(Error::Unsupported {
                file: self.file.to_owned(),
                what: format!("{key} = {name:?}"),
                remedy: "use a model whose activation is a GELU, ReLU or tanh",
            }),
        }
    }

    fn unsupported(&self, key: &str) -> Error {
        let what = format!("{key} = {}", self.json[key]);
        Error::Unsupported { file: self.file.to_owned(), what, remedy: USE_AN_ENCODER }
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T, Error> {
        let missing = || Error::invalid_checkpoint(self.file, format!("it has no {key:?}"));
        self.optional(key)?.ok_or_else(missing)
    }

    /// The defaults that callers give are those of transformers.
    fn or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T, Error> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        serde_json::from_value(self.json[key].clone())
            .map_err(|cause| Error::invalid_checkpoint(self.file, format!("{key}: {cause}")))
    }
}
