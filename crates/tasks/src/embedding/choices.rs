//! An embedder's settings, checked against its data and its model.

use diptych_artifact::{DefaultOutput, EncoderConfig, Pooling};
use diptych_trainer::TaskContext;
use serde::Serialize;

use super::data::{Groups, Shape};
use super::loss::EmbeddingLoss;
use super::teaching::EmbeddingTeachers;
use crate::error::{Error, Result};

/// A temperature of 0.05, as in sentence-transformers.
const USUAL_SCALE: f64 = 20.0;
const MOST_SCALE: f64 = 1000.0;

/// What the user chose, under the names of a job file.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Choices {
    pub loss: Option<EmbeddingLoss>,
    pub scale: Option<f64>,
    pub matryoshka_dims: Option<Vec<usize>>,
    pub pooling: Option<Pooling>,
    pub query_prompt: Option<String>,
    pub document_prompt: Option<String>,
    pub mine_negatives: Option<usize>,
}

impl Choices {
    pub fn scale(&self) -> Result<f64> {
        let scale = self.scale.unwrap_or(USUAL_SCALE);
        let allowed = format!("above 0 and at most {MOST_SCALE}");
        Error::unless(scale > 0.0 && scale <= MOST_SCALE, "scale", scale, allowed).map(|()| scale)
    }

    /// The loss for a training file, unless the file has the wrong shape for it.
    pub fn loss_for(
        &self,
        train: &Groups,
        teachers: Option<&EmbeddingTeachers>,
        has_unlabelled: bool,
    ) -> Result<EmbeddingLoss> {
        let shape = match (train.shape(), self.mine_negatives) {
            (Shape::Pairs, Some(_)) => Shape::Triplets,
            (shape, _) => shape,
        };
        let usual = if shape == Shape::ScoredPairs {
            EmbeddingLoss::Cosine
        } else {
            EmbeddingLoss::InBatch
        };
        let loss = teachers.map(|it| it.loss).or(self.loss).unwrap_or(usual);
        let is_taught = matches!(loss, EmbeddingLoss::Mse | EmbeddingLoss::MarginMse);
        Error::unless(
            is_taught == teachers.is_some(),
            "loss",
            format!("{loss}, and there is no teacher"),
            "another, or give a teacher",
        )?;
        if !loss.shapes().contains(&shape) {
            let taken =
                Vec::from_iter(loss.shapes().iter().map(|shape| shape.describe())).join(" or ");
            let remedy = match shape {
                Shape::Texts => {
                    "add a `positive` to each, or choose it with --text-b-column; single texts need a teacher that embeds"
                }
                Shape::ScoredPairs => {
                    "use the cosine or the cosent loss, or keep only the pairs that match and pass over the scores with --no-labels"
                }
                Shape::Pairs if is_taught => {
                    "add a `negative` to each, or mine some with --mine-negatives"
                }
                _ => "use the in-batch loss, or give pairs with a `score`",
            };
            return Err(Error::file(
                &train.name,
                format!("it has {}, and the loss {loss} takes {taken}", shape.describe()),
                remedy,
            ));
        }
        let has_negatives = matches!(loss, EmbeddingLoss::InBatch | EmbeddingLoss::MarginMse);
        let reason = &format!("the loss is {loss}");
        Error::if_set(!has_negatives && self.mine_negatives.is_some(), "mine_negatives", reason)?;
        let is_scaled = has_negatives || loss == EmbeddingLoss::Cosent;
        Error::if_set(!is_scaled && self.scale.is_some(), "scale", reason)?;
        Error::if_set(
            loss == EmbeddingLoss::Mse && self.matryoshka_dims.is_some(),
            "matryoshka_dims",
            reason,
        )?;
        Error::if_set(loss != EmbeddingLoss::Mse && has_unlabelled, "unlabelled", reason)?;
        let is_symmetric = shape == Shape::ScoredPairs && self.document_prompt.is_some();
        Error::if_set(
            is_symmetric,
            "document_prompt",
            "both texts of a scored pair take the query's prompt",
        )?;
        Ok(loss)
    }

    /// The widths at which the loss is taken, widest first, for embeddings of this `width`.
    pub fn widths(&self, width: usize) -> Result<Vec<usize>> {
        let mut widths = self.matryoshka_dims.clone().unwrap_or(vec![width]);
        widths.sort_unstable_by(|a, b| b.cmp(a));
        let are_valid =
            widths.is_sorted_by(|a, b| a > b) && widths.iter().all(|it| (1..=width).contains(it));
        let allowed = format!("different widths from 1 to {width}, that of the embeddings");
        Error::unless(
            are_valid && !widths.is_empty(),
            "matryoshka_dims",
            format!("{widths:?}"),
            allowed,
        )?;
        if widths[0] < width {
            log::warn!(
                "matryoshka_dims leaves out the full width, {width}, so the dimensions after {} are not trained",
                widths[0]
            );
        }
        Ok(widths)
    }

    /// The config of the encoder that is trained, if it is of the BERT family. Texts in a file of this `shape` get
    /// the prompts.
    pub fn encoder(
        &self,
        shape: Shape,
        context: &TaskContext<'_>,
    ) -> Result<Option<EncoderConfig>> {
        let Choices { pooling, query_prompt, document_prompt, .. } = self;
        let Some(mut config) = context.encoder_config().cloned() else {
            let is_set = pooling.is_some() || query_prompt.is_some() || document_prompt.is_some();
            return Error::if_set(
                is_set,
                "pooling or a prompt",
                "this kind of backbone cannot save it",
            )
            .map(|()| None);
        };
        config.default_output = match config.default_output {
            DefaultOutput::SequenceOutput { pooling: own, normalize } => {
                DefaultOutput::SequenceOutput { pooling: pooling.unwrap_or(own), normalize }
            }
            DefaultOutput::PooledOutput => {
                log::info!(
                    "the model is a plain encoder, so its embedding becomes a pooling of its tokens"
                );
                DefaultOutput::SequenceOutput {
                    pooling: pooling.unwrap_or(Pooling::Mean),
                    normalize: false,
                }
            }
        };
        let embedding = &mut config.embedding;
        embedding.similarity_fn_name = None;
        for (names, prompt) in
            [(&["query"][..], query_prompt), (&["document", "passage", "corpus"], document_prompt)]
        {
            let Some(prompt) = prompt else { continue };
            // An empty prompt is passed over for another of these names, or for the default, so those change too.
            embedding
                .prompts
                .iter_mut()
                .filter(|(name, _)| names.contains(&name.as_str()))
                .for_each(|(_, it)| it.clone_from(prompt));
            embedding.prompts.insert(names[0].into(), prompt.clone());
            embedding.default_prompt_name.take_if(|_| prompt.is_empty());
        }
        if shape == Shape::ScoredPairs && query_prompt.is_some() {
            embedding.default_prompt_name = Some("query".into());
        }
        Ok(Some(config))
    }
}
