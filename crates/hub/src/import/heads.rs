//! The heads of transformers' task models.

use std::collections::BTreeMap;

use diptych_artifact::layout::{MASKED_LM, QA_HEAD, SEQUENCE, SPAN, TOKEN};
use diptych_artifact::{
    MaskedLmConfig, Pooling, PredictionHead, ScoreActivation, SequenceHeadConfig, SequenceInput,
    SequenceOutput, Signature, TensorSpec, TokenHeadConfig, config_value,
};
use diptych_families::{
    Family, Mapping, MaskedLmHead, Network, SequenceHead, heads, torch_modules,
};
use diptych_ops::Schema;
use serde::Serialize;
use serde_json::{Value, json};

use super::checkpoint::Checkpoint;
use super::config_file::ConfigFile;
use super::sentence_transformers::Pipeline;
use super::warnings::warn;
use crate::Error;

/// Where sentence-transformers stored a cross-encoder's activation before its version 4.
const OLDEST_ACTIVATION_KEY: &str = "sbert_ce_default_activation_function";

pub(super) const EVERY_KIND: [&str; 4] = [SPAN, SEQUENCE, TOKEN, MASKED_LM];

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
    pub family: &'a Family,
    pub network: &'a Network,
    /// What goes before the names of the encoder's tensors.
    pub prefix: &'a str,
    /// Where a classifier's rows are cut, if that is short of the encoder's limit.
    pub cut_length: Option<usize>,
    pub file: &'a ConfigFile,
    pub pipeline: &'a Pipeline,
}

impl Source<'_> {
    pub fn heads(&self) -> Result<Vec<ImportedHead>, Error> {
        // A classifier's tensors have the same names, and maybe shapes, for tokens and for texts.
        let classifier = match self.task() {
            Some("SequenceClassification") => self.sequence()?,
            Some("TokenClassification") => Some(self.token()?),
            _ => None,
        };
        Ok([self.span(), classifier, self.masked_lm()?].into_iter().flatten().collect())
    }

    /// What follows `For` in the name of the class that saved the checkpoint.
    fn task(&self) -> Option<&str> {
        Some(self.file.json["architectures"][0].as_str()?.rsplit_once("For")?.1)
    }

    fn span(&self) -> Option<ImportedHead> {
        let (width, mut schema) = (self.width(), Schema::default());
        heads::span(self.prediction_head(), width, &mut schema);
        let is_present = match self.family.span_head {
            name if name == self.family.token_head => self.task() == Some("QuestionAnswering"),
            name => self.checkpoint.has(&format!("{name}.")),
        };
        is_present
            .then(|| self.head(QA_HEAD, SPAN, &json!({}), Signature::span_head(width), &schema))
    }

    fn sequence(&self) -> Result<Option<ImportedHead>, Error> {
        let SequenceHead { transform, classifier, .. } = self.family.sequence_head;
        let (labels, problem_type) = (self.labels(classifier)?, &self.file.json["problem_type"]);
        if problem_type == "regression" && labels.len() > 1 {
            warn(format!(
                "the classifier is left out: with problem_type = {problem_type} it gives several scores at once, \
                 which Diptych does not"
            ));
            return Ok(None);
        }
        if transform.is_none() {
            self.checkpoint.shape(&format!("{}.weight", self.family.pooler(self.prefix)))?;
        }
        let is_cross_encoder = self.pipeline.is_cross_encoder
            || [OLDEST_ACTIVATION_KEY, "sentence_transformers"]
                .iter()
                .any(|key| !self.file.json[key].is_null());
        let input = self.family.sequence_input(self.network.config());
        let activation = if is_cross_encoder { self.score_activation(labels.len()) } else { None };
        let (output, activation) = match problem_type == "multi_label_classification" {
            true => (
                SequenceOutput::MultiLabel { thresholds: self.thresholds(labels.len())?, labels },
                None,
            ),

            false => sequence_output(labels, activation),
        };
        let config = SequenceHeadConfig {
            activation,
            pairs: is_cross_encoder.then_some(true),
            max_seq_length: self.cut_length,
            ..SequenceHeadConfig::new(input, output)
        };
        let name = if is_cross_encoder { "match" } else { "classify" };
        let (width, mut schema) = (self.width(), Schema::default());
        heads::sequence(&config, self.prediction_head(), width, &mut schema);
        let input = match input {
            SequenceInput::PooledOutput => TensorSpec::features("pooled_output", false, width),
            SequenceInput::PredictionHead { pooling } if pooling != Pooling::First => {
                TensorSpec::features("sequence_output", true, width)
            }
            _ => TensorSpec::features("first_token", false, width),
        };
        let logits = TensorSpec::features("logits", false, config.logit_count());
        let signature = Signature { inputs: vec![input], outputs: vec![logits] };
        Ok(Some(self.head(name, SEQUENCE, &config, signature, &schema)))
    }

    /// The thresholds of a multi-label classifier with this `count` of labels, which Diptych's exports have.
    fn thresholds(&self, count: usize) -> Result<Vec<f32>, Error> {
        let Some(given) = self.file.json.get("thresholds").filter(|given| !given.is_null()) else {
            return Ok(Vec::new());
        };
        let are_valid =
            |all: &Vec<f32>| all.len() == count && all.iter().all(|it| (0.0..=1.0).contains(it));
        serde_json::from_value(given.clone()).ok().filter(are_valid).ok_or_else(|| {
            Error::invalid_checkpoint(
                &self.file.path,
                format!("thresholds should be a list of {count} numbers from 0 to 1"),
            )
        })
    }

    /// What a cross-encoder with this `count` of logits does to them. Of the three places where sentence-transformers
    /// has stored that, the newest wins.
    fn score_activation(&self, count: usize) -> Option<ScoreActivation> {
        let places = [
            ("activation_fn", self.pipeline.activation_fn.as_deref()),
            ("activation_fn", self.file.json["sentence_transformers"]["activation_fn"].as_str()),
            (OLDEST_ACTIVATION_KEY, self.file.json[OLDEST_ACTIVATION_KEY].as_str()),
        ];
        let Some((key, path)) = places.into_iter().find_map(|(key, path)| Some((key, path?)))
        else {
            return (count == 1).then_some(ScoreActivation::Sigmoid);
        };
        match torch_modules::score_activation(path) {
            Some(activation) if activation.is_none() || count == 1 => activation,
            _ => {
                let instead = if count == 1 {
                    "the logit as the score"
                } else {
                    "the logits and their softmax"
                };
                warn(format!("{key} = {path:?} is not applied: Diptych gives {instead}"));
                None
            }
        }
    }

    fn token(&self) -> Result<ImportedHead, Error> {
        let config = TokenHeadConfig {
            labels: self.labels(self.family.token_head)?,
            crf: None,
            splits_chinese: false,
            max_seq_length: None,
            data: Default::default(),
        };
        let (width, mut schema) = (self.width(), Schema::default());
        heads::token(&config, self.prediction_head(), width, &mut schema);
        let signature = Signature::logits_head("sequence_output", true, width, config.labels.len());
        Ok(self.head("tag", TOKEN, &config, signature, &schema))
    }

    fn masked_lm(&self) -> Result<Option<ImportedHead>, Error> {
        let (checkpoint, encoder) = (self.checkpoint, self.network.config());
        let MaskedLmHead { transform, norm, decoder, bias_owner, .. } = self.family.masked_lm_head;
        let biases = [bias_owner, decoder].map(|layer| format!("{layer}.bias"));
        let bias = biases.iter().find(|bias| checkpoint.has(bias));
        // A tied decoder with no bias has no tensor of its own.
        let has_decoder = match self.prediction_head() {
            Some(head) if !head.decoder_bias => self.task() == Some("MaskedLM"),
            _ => bias.is_some(),
        };
        if !(has_decoder && checkpoint.has(transform) && checkpoint.has(norm)) {
            return Ok(None);
        }
        if !self.is_word_table(&format!("{decoder}.weight"))? {
            warn(
                "the masked-LM head is left out: its decoder is not the word table, as with tie_word_embeddings = false",
            );
            return Ok(None);
        }
        let (activation, norm_epsilon) =
            (self.family.masked_lm_activation(encoder), encoder.norm_epsilon);
        let config = MaskedLmConfig {
            activation,
            norm_epsilon,
            mask_ratio: None,
            max_seq_length: None,
            data: Default::default(),
        };
        let (width, mut schema) = (self.width(), Schema::default());
        heads::masked_lm(
            &config,
            self.prediction_head(),
            width,
            self.network.word_table(),
            &mut schema,
        );
        let signature = Signature::logits_head("sequence_output", true, width, encoder.vocab_size);
        let mut head = self.head("mlm", MASKED_LM, &config, signature, &schema);
        // Some checkpoints keep the bias only in the decoder.
        let tensors = head.weights.iter_mut().flat_map(|mapping| &mut mapping.tensors);
        let bias = bias.unwrap_or(&biases[0]);
        tensors.filter(|tensor| **tensor == biases[0]).for_each(|tensor| tensor.clone_from(bias));
        Ok(Some(head))
    }

    /// transformers unties a stored decoder that differs from the table, whatever the config says.
    fn is_word_table(&self, decoder: &str) -> Result<bool, Error> {
        if self.checkpoint.has(decoder) {
            let table = self.prefix.to_owned() + &self.family.word_table();
            return Ok(self.checkpoint.values(decoder)? == self.checkpoint.values(&table)?);
        }
        Ok(self.file.json["tie_word_embeddings"] != false)
    }

    /// A name for each output of the dense layer `classifier`.
    fn labels(&self, classifier: &str) -> Result<Vec<String>, Error> {
        let count =
            self.checkpoint.shape(&format!("{classifier}.weight"))?.first().copied().unwrap_or(0);
        let refuse = |problem: String| {
            Error::invalid_checkpoint(&self.file.path, format!("id2label: {problem}"))
        };
        let names: Option<BTreeMap<usize, Value>> =
            serde_json::from_value(self.file.json["id2label"].clone())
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

    fn prediction_head(&self) -> Option<PredictionHead> {
        self.network.config().architecture.prediction_head
    }

    fn width(&self) -> usize {
        self.network.config().hidden_size
    }

    /// The head whose own layers are those of `schema`.
    fn head(
        &self,
        name: &'static str,
        kind: &'static str,
        config: &impl Serialize,
        signature: Signature,
        schema: &Schema,
    ) -> ImportedHead {
        let config = config_value(config).expect("a config is plain data");
        let weights = self.family.head_weights(kind, schema.layers());
        ImportedHead { name, kind, config, signature, weights }
    }
}

/// What logits with these `labels` mean, and the `activation` that is left to apply. A lone logit is a score, unless
/// it has a name and is put through a sigmoid.
fn sequence_output(
    labels: Vec<String>,
    activation: Option<ScoreActivation>,
) -> (SequenceOutput, Option<ScoreActivation>) {
    match &labels[..] {
        [yes] if yes != "LABEL_0" && activation == Some(ScoreActivation::Sigmoid) => {
            let no = if yes == "1" { "0".to_owned() } else { format!("not_{yes}") };
            (SequenceOutput::Relevance { labels: [no, yes.clone()], margin: None }, None)
        }
        [_] => (SequenceOutput::Score, activation),
        _ => (SequenceOutput::Classes { labels, positive: None }, None),
    }
}
