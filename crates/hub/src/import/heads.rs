//! The heads of transformers' task models.

use std::collections::BTreeMap;
use std::path::Path;

use diptych_artifact::layout::{MASKED_LM, QA_HEAD, SEQUENCE, SPAN, TOKEN};
use diptych_artifact::{
    EncoderConfig, MaskedLmConfig, SequenceHeadConfig, SequenceInput, SequenceOutput, Signature,
    TokenHeadConfig, config_value,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::checkpoint::Checkpoint;
use super::head_names;
use super::weight_names::{Mapping, WORD_TABLE};
use crate::Error;

/// A head that a checkpoint holds.
pub(super) struct ImportedHead {
    pub name: &'static str,
    pub kind: &'static str,
    pub config: Value,
    pub signature: Signature,
    pub weights: Vec<Mapping>,
}

/// A checkpoint whose encoder is known.
pub(super) struct Source<'a> {
    pub checkpoint: &'a Checkpoint,
    pub encoder: &'a EncoderConfig,
    /// What goes before the names of the encoder's tensors.
    pub prefix: &'a str,
    /// Where a classifier's rows are cut, if that is short of the encoder's limit.
    pub cut_length: Option<usize>,
    pub json: &'a Value,
    pub json_file: &'a Path,
}

impl Source<'_> {
    pub fn heads(&self) -> Result<Vec<ImportedHead>, Error> {
        // A classifier's tensors have the same names, and maybe shapes, for tokens and for texts.
        let class = self.json["architectures"][0].as_str().unwrap_or_default();
        let classifier = match class.rsplit_once("For") {
            Some((_, "SequenceClassification")) => self.sequence()?,
            Some((_, "TokenClassification")) => Some(self.token()?),
            _ => None,
        };
        Ok([self.span(), classifier, self.masked_lm()?].into_iter().flatten().collect())
    }

    fn span(&self) -> Option<ImportedHead> {
        let (width, weights) = (self.encoder.hidden_size, head_names::span(self.encoder));
        self.has("qa_outputs.")
            .then(|| head(QA_HEAD, SPAN, &json!({}), Signature::span_head(width), weights))
    }

    fn sequence(&self) -> Result<Option<ImportedHead>, Error> {
        if self.json["problem_type"] == "multi_label_classification" {
            log::warn!(
                "the classifier is left out: it gives several labels at once, which Diptych does not"
            );
            return Ok(None);
        }
        let (transform, classifier) = head_names::sequence_layers(&self.encoder.family);
        let labels = self.labels(classifier)?;
        if labels.len() > 1 && self.json["problem_type"] == "regression" {
            log::warn!(
                "the classifier is left out: it gives several scores at once, which Diptych does not"
            );
            return Ok(None);
        }
        if transform.is_none() {
            self.checkpoint.shape(&format!("{}pooler.dense.weight", self.prefix))?;
        }
        let (width, activation) = (self.encoder.hidden_size, self.encoder.classifier_activation());
        let weights = head_names::classifier(self.encoder, transform, classifier, labels.len());

        let is_cross_encoder = ["sbert_ce_default_activation_function", "sentence_transformers"]
            .iter()
            .any(|key| !self.json[key].is_null());
        let config = SequenceHeadConfig {
            input: transform
                .map_or(SequenceInput::PooledOutput, |_| SequenceInput::FirstToken { activation }),
            output: self.sequence_output(labels),
            pairs: is_cross_encoder.then_some(true),
            max_seq_length: self.cut_length,
        };
        let name = if is_cross_encoder { "match" } else { "classify" };
        Ok(Some(head(name, SEQUENCE, &config, config.signature(width), weights)))
    }

    /// A lone logit is a score, unless it has a name and is put through a sigmoid.
    fn sequence_output(&self, labels: Vec<String>) -> SequenceOutput {
        let activation = self.json["sentence_transformers"]["activation_fn"].as_str();
        match &labels[..] {
            [yes]
                if yes != "LABEL_0"
                    && activation.is_some_and(|name| name.ends_with(".Sigmoid")) =>
            {
                let no = if yes == "1" { "0".to_owned() } else { format!("not_{yes}") };
                SequenceOutput::Relevance { labels: [no, yes.clone()], margin: None }
            }
            [_] => SequenceOutput::Score,
            _ => SequenceOutput::Classes { labels, positive: None },
        }
    }

    fn token(&self) -> Result<ImportedHead, Error> {
        let config = TokenHeadConfig {
            labels: self.labels("classifier")?,
            crf: None,
            splits_chinese: false,
            max_seq_length: None,
        };
        let width = self.encoder.hidden_size;
        let weights = head_names::classifier(self.encoder, None, "classifier", config.labels.len());
        Ok(head("tag", TOKEN, &config, config.signature(width), weights))
    }

    fn masked_lm(&self) -> Result<Option<ImportedHead>, Error> {
        let EncoderConfig { hidden_size, vocab_size, norm_epsilon, .. } = *self.encoder;
        let [transform, norm, decoder, owner] = head_names::masked_lm_layers(&self.encoder.family);
        let Some(bias) =
            [owner, decoder].into_iter().find(|stem| self.has(&format!("{stem}.bias")))
        else {
            return Ok(None);
        };
        if !(self.has(transform) && self.has(norm)) {
            return Ok(None);
        } else if !self.is_word_table(&format!("{decoder}.weight"))? {
            log::warn!("the masked-LM head is left out: its decoder is not the word table");
            return Ok(None);
        }
        let (weights, activation) =
            (head_names::masked_lm(self.encoder, bias), self.encoder.masked_lm_activation());
        let config =
            MaskedLmConfig { activation, norm_epsilon, mask_ratio: None, max_seq_length: None };
        Ok(Some(head(
            "mlm",
            MASKED_LM,
            &config,
            config.signature(hidden_size, vocab_size),
            weights,
        )))
    }

    /// transformers unties a stored decoder that differs from the table, whatever the config says.
    fn is_word_table(&self, decoder: &str) -> Result<bool, Error> {
        if self.has(decoder) {
            return self.checkpoint.are_equal([decoder, &format!("{}{WORD_TABLE}", self.prefix)]);
        }
        Ok(self.json["tie_word_embeddings"] != false)
    }

    /// A name for each output of the dense layer `classifier`.
    fn labels(&self, classifier: &str) -> Result<Vec<String>, Error> {
        let count =
            self.checkpoint.shape(&format!("{classifier}.weight"))?.first().copied().unwrap_or(0);
        let refuse = |problem: String| {
            Error::invalid_checkpoint(self.json_file, format!("id2label: {problem}"))
        };
        let names: Option<BTreeMap<usize, Value>> =
            serde_json::from_value(self.json["id2label"].clone())
                .map_err(|cause| refuse(cause.to_string()))?;
        let Some(names) = names else {
            return Ok((0..count).map(|index| format!("LABEL_{index}")).collect());
        };
        if count == 0 || !names.keys().copied().eq(0..count) {
            return Err(refuse(format!(
                "it should name the ids from 0 of the classifier's {count} outputs"
            )));
        }
        Ok(names
            .values()
            .map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned))
            .collect())
    }

    fn has(&self, stem: &str) -> bool {
        self.checkpoint.names().any(|name| name.starts_with(stem))
    }
}

fn head(
    name: &'static str,
    kind: &'static str,
    config: &impl Serialize,
    signature: Signature,
    weights: Vec<Mapping>,
) -> ImportedHead {
    let config = config_value(config).expect("a config is plain data");
    ImportedHead { name, kind, config, signature, weights }
}
