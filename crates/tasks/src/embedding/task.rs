//! Training an embedder.

use std::path::PathBuf;

use diptych_artifact::{DefaultOutput, EncoderConfig, Pooling};
use diptych_data::DataSource;
use diptych_encoder::{prompt_row_length, skipped_tokens};
use diptych_trainer::{Embedding, Prepared, Task, TaskContext, TaskError, Teacher};
use serde::Serialize;
use serde_json::json;

use super::data::{Groups, Role, Shape, identify};
use super::dev::{Scoring, evaluate_imitation};
use super::examples::Prompted;
use super::head::{EmbeddingHead, EmbeddingSettings, Skipping};
use super::loss::{EmbeddingLoss, LossSettings};
use super::mining::Miner;
use super::recipe::{MOST_NEGATIVES, Recipe};
use super::scores::check_can_score;
use super::teaching::{EmbeddingTeachers, Student};
use crate::error::{Error, Result};
use crate::files::{Files, file_setters};

/// A temperature of 0.05, as in sentence-transformers.
const USUAL_SCALE: f64 = 20.0;
const MOST_SCALE: f64 = 1000.0;

/// Trains the encoder's `default` output to put like texts near each other, by their cosine. No head is saved.
///
/// It learns from pairs, triplets, scored pairs, or questions with their contexts. Its score is Spearman's correlation
/// on scored pairs, and otherwise nDCG@10. The starting model is scored too.
///
/// ```no_run
/// use diptych_tasks::EmbedTask;
/// use diptych_trainer::Job;
///
/// let task = EmbedTask::new("pairs.jsonl").dev_share(0.1);
/// let outcome = Job::new("sentence-transformers/all-MiniLM-L6-v2", "run").task("embed", task).run()?;
/// println!("{:?}, from {:?}", outcome.dev_score("ndcg@10"), outcome.dev_score("before_training/ndcg@10"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EmbedTask {
    files: Files,
    choices: Choices,
    miner: Option<PathBuf>,
    teacher: Option<Teacher>,
}

/// What the user chose, under the names of a job file.
#[derive(Clone, Debug, Default, Serialize)]
struct Choices {
    loss: Option<EmbeddingLoss>,
    scale: Option<f64>,
    matryoshka_dims: Option<Vec<usize>>,
    pooling: Option<Pooling>,
    query_prompt: Option<String>,
    document_prompt: Option<String>,
    mine_negatives: Option<usize>,
}

impl EmbedTask {
    /// Trains on the records in this file, or in memory.
    pub fn new(train: impl Into<DataSource>) -> Self {
        Self {
            files: Files::new(train.into()),
            choices: Choices::default(),
            miner: None,
            teacher: None,
        }
    }

    file_setters!();

    /// The loss: the one that suits the teacher if there is one, or else the cosine loss for scored pairs, and in-batch
    /// negatives for the rest.
    pub fn loss(mut self, loss: EmbeddingLoss) -> Self {
        self.choices.loss = Some(loss);
        self
    }

    /// What cosines are multiplied by in the loss, which is the inverse of a temperature: 20.
    pub fn scale(mut self, scale: f64) -> Self {
        self.choices.scale = Some(scale);
        self
    }

    /// Sums the loss over each embedding's prefixes of these widths, so that a prefix is a good embedding too.
    pub fn matryoshka_dims(mut self, widths: impl IntoIterator<Item = usize>) -> Self {
        self.choices.matryoshka_dims = Some(widths.into_iter().collect());
        self
    }

    /// How tokens become the embedding: as the model does, or by their mean if it is a plain encoder.
    pub fn pooling(mut self, pooling: Pooling) -> Self {
        self.choices.pooling = Some(pooling);
        self
    }

    /// What goes before each anchor, and before both texts of a scored pair, in place of the model's own prompt. The
    /// trained model saves it as `query`.
    pub fn query_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.choices.query_prompt = Some(prompt.into());
        self
    }

    /// What goes before each positive and negative, in place of the model's own prompt. The trained model saves it as
    /// `document`.
    pub fn document_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.choices.document_prompt = Some(prompt.into());
        self
    }

    /// Adds this many hard negatives to each record: the file's documents that are most like its anchor, but clearly
    /// less so than its positive.
    pub fn mine_negatives(mut self, count: usize) -> Self {
        self.choices.mine_negatives = Some(count);
        self
    }

    /// The embedder that mines the negatives, in place of the starting model.
    pub fn miner(self, handle: impl Into<PathBuf>) -> Self {
        Self { miner: Some(handle.into()), ..self }
    }

    /// Learns from a teacher alone: an embedder's vectors for any texts, or a reranker's margins for triplets.
    pub fn teacher(self, teacher: Teacher) -> Self {
        Self { teacher: Some(teacher), ..self }
    }

    /// The loss for a training file, unless the file has the wrong shape for it.
    fn loss_for(
        &self,
        train: &Groups,
        teachers: Option<&EmbeddingTeachers>,
    ) -> Result<EmbeddingLoss> {
        let shape = match (train.shape(), self.choices.mine_negatives) {
            (Shape::Pairs, Some(_)) => Shape::Triplets,
            (shape, _) => shape,
        };
        let usual = if shape == Shape::ScoredPairs {
            EmbeddingLoss::Cosine
        } else {
            EmbeddingLoss::InBatch
        };
        let loss = teachers.map(|it| it.loss).or(self.choices.loss).unwrap_or(usual);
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
                    "use the cosine or the cosent loss, or keep only the pairs that match and leave out the scores"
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
        Error::if_set(
            !has_negatives && self.choices.mine_negatives.is_some(),
            "mine_negatives",
            reason,
        )?;
        let is_scaled = has_negatives || loss == EmbeddingLoss::Cosent;
        Error::if_set(!is_scaled && self.choices.scale.is_some(), "scale", reason)?;
        Error::if_set(
            loss == EmbeddingLoss::Mse && self.choices.matryoshka_dims.is_some(),
            "matryoshka_dims",
            reason,
        )?;
        let has_unlabelled = self.teacher.as_ref().is_some_and(|it| it.unlabelled_data().is_some());
        Error::if_set(loss != EmbeddingLoss::Mse && has_unlabelled, "unlabelled", reason)?;
        let is_symmetric = shape == Shape::ScoredPairs && self.choices.document_prompt.is_some();
        Error::if_set(
            is_symmetric,
            "document_prompt",
            "both texts of a scored pair take the query's prompt",
        )?;
        Ok(loss)
    }

    /// The widths at which the loss is taken, widest first, for embeddings of this `width`.
    fn widths(&self, width: usize) -> Result<Vec<usize>> {
        let mut widths = self.choices.matryoshka_dims.clone().unwrap_or(vec![width]);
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

    /// The miner, if negatives are to be mined.
    fn open_miner(&self, context: &TaskContext<'_>) -> Result<Option<Miner>> {
        let Some(count) = self.choices.mine_negatives else {
            return Error::if_set(self.miner.is_some(), "miner", "mine_negatives is not set")
                .map(|()| None);
        };
        Error::unless(
            (1..=MOST_NEGATIVES).contains(&count),
            "mine_negatives",
            count,
            format!("1 to {MOST_NEGATIVES}"),
        )?;
        let is_plain = context
            .encoder_config()
            .is_some_and(|it| it.default_output == DefaultOutput::PooledOutput);
        if is_plain && self.miner.is_none() {
            log::warn!(
                "the starting model is no embedder yet, so it mines poor negatives; name one with --miner"
            );
        }
        Miner::open(self.miner.as_deref().unwrap_or(context.handle()), count, context).map(Some)
    }

    /// The config of the encoder that is trained, if it is of the BERT family. Texts in a file of this `shape` get
    /// the prompts.
    fn encoder(&self, shape: Shape, context: &TaskContext<'_>) -> Result<Option<EncoderConfig>> {
        let Choices { pooling, query_prompt, document_prompt, .. } = &self.choices;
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

    fn prepared(&self, context: &TaskContext<'_>) -> Result<Prepared<EmbeddingHead>> {
        let Self { files, choices, teacher, .. } = self;
        let scale = choices.scale.unwrap_or(USUAL_SCALE);
        Error::unless(
            scale > 0.0 && scale <= MOST_SCALE,
            "scale",
            scale,
            format!("above 0 and at most {MOST_SCALE}"),
        )?;
        let (preprocessor, width) = (context.preprocessor(), context.backbone().embedding_width());
        let (length, widths) =
            (files.length(Some(preprocessor.default_seq_length()), context)?, self.widths(width)?);
        let read = |file: Option<&DataSource>| {
            file.map(|it| Groups::open(it, &files.reading, &files.columns)).transpose()
        };
        let mut train = Groups::open(&files.train, &files.reading, &files.columns)?;
        let mut dev = match files
            .dev_mask(train.records.iter().map(|it| (Groups::group_key(it), 0)), context)?
        {
            Some(chosen) => Some(train.split_off_dev(&chosen)),
            None => read(files.dev.as_ref())?,
        };
        let (test, unlabelled) = (
            read(files.test.as_ref())?,
            read(teacher.as_ref().and_then(Teacher::unlabelled_data))?,
        );
        let teachers = teacher
            .as_ref()
            .map(|it| EmbeddingTeachers::open(it, choices.loss, context))
            .transpose()?;
        let loss = self.loss_for(&train, teachers.as_ref())?;
        test.iter()
            .chain(dev.iter().filter(|_| loss != EmbeddingLoss::Mse))
            .try_for_each(check_can_score)?;

        let encoder = self.encoder(train.shape(), context)?;
        let embedding = encoder.as_ref().map(|config| config.embedding.clone()).unwrap_or_default();
        let prompts = [embedding.query_prompt(), embedding.document_prompt()]
            .map(|it| it.unwrap_or(embedding.default_prompt()));
        let mut skipped = [0; 2];
        for (prompt, skipped) in prompts.into_iter().zip(&mut skipped) {
            if !prompt.is_empty() && prompt_row_length(preprocessor, prompt)? >= length {
                return Err(diptych_encoder::Error::prompt_too_long(length).into());
            }
            *skipped = skipped_tokens(&embedding, preprocessor, prompt)?;
        }
        let roles = train.roles();
        let has_one_role =
            roles[0] == roles[1] && unlabelled.iter().chain(&dev).all(|it| it.roles() == roles);
        let is_poolable = loss != EmbeddingLoss::Mse || skipped[0] == skipped[1] || has_one_role;
        Error::unless(
            is_poolable,
            "loss",
            "mse, and pooling skips prompts of two lengths",
            "another, or give single texts",
        )?;
        let prompted = Prompted::new(preprocessor, prompts, length);
        [&train]
            .into_iter()
            .chain(&unlabelled)
            .chain(&dev)
            .chain(&test)
            .try_for_each(|it| prompted.warn_of(it))?;

        let digests = (train.content_digest(), dev.as_ref().map(Groups::content_digest));
        let mut description = files.describe(
            "embed",
            digests,
            length,
            &json!(Choices { loss: Some(loss), ..choices.clone() }),
        );
        let mut findings =
            json!({"records": train.records.len(), "shape": train.shape().describe()});
        dev.iter().for_each(|dev| train.note_overlap(dev, identify, &mut findings));
        let miner = self.open_miner(context)?;
        if let Some(miner) = &miner {
            self.miner.iter().for_each(|handle| {
                description.add_input("miner", handle, Some(miner.digest.clone()))
            });
            miner.add_negatives(&mut train, context)?;
        }
        let normalizes = encoder.as_ref().is_some_and(|it| {
            matches!(it.default_output, DefaultOutput::SequenceOutput { normalize: true, .. })
        });
        let recipe = Recipe::new(
            loss,
            &train,
            &prompted,
            teachers.as_ref().zip(Some(Student { width, normalizes })),
        )?;
        let (examples, digest) =
            recipe.examples(&Vec::from_iter([&train].into_iter().chain(&unlabelled)), context)?;
        if let Some((teacher, teachers)) = teacher.as_ref().zip(teachers.as_ref()) {
            // Mined negatives depend on rounding, and must not keep a job from resuming on another device.
            description.add_teacher(
                teacher,
                &teachers.digest,
                if miner.is_some() { "mined" } else { &digest },
            );
        }
        (findings["examples"], findings["texts_in_an_example"]) =
            (examples.len().into(), recipe.sequences().into());
        let dev_examples = dev
            .as_ref()
            .filter(|dev| recipe.takes(dev))
            .map(|dev| recipe.examples(&[dev], context));
        let dev_examples = dev_examples.transpose()?.map(|(examples, _)| examples);

        let tokens =
            [Role::Query, Role::Document, roles[0], roles[1]].map(|role| skipped[role as usize]);
        let skipping = encoder
            .clone()
            .filter(|_| skipped != [0; 2])
            .map(|encoder| Skipping { encoder, tokens });
        let loss =
            LossSettings { loss, scale, widths: widths.clone(), sequences: recipe.sequences() };
        let scoring = Scoring {
            prompted: prompted.clone(),
            dimensions: embedding.truncate_dim.unwrap_or(width),
            widths,
        };
        let edit_encoder = Box::new(move |config: &mut EncoderConfig| {
            if let Some(EncoderConfig { default_output, embedding, .. }) = encoder.clone() {
                (config.default_output, config.embedding) = (default_output, embedding);
            }
        });
        let mut prepared =
            Prepared::new(EmbeddingSettings { loss, width, skipping }, examples, length)
                .for_embedding(Embedding { edit_encoder, seq_length: Some(length) })
                .dev_examples(dev_examples.clone())
                .described(description, findings);
        if let Some(dev) = dev.take() {
            let (scoring, imitated) =
                (scoring.clone(), dev_examples.filter(|_| dev.shape() == Shape::Texts));
            prepared = prepared.dev(move |model, on_progress| {
                Ok(match &imitated {
                    Some(examples) => evaluate_imitation(&model, examples, on_progress),
                    None => scoring.evaluate(&model, &dev, on_progress),
                }?)
            });
        }
        if let Some(test) = test {
            prepared = prepared.test(move |model, dir, on_progress| {
                Ok(scoring.test(&model, &test, dir, on_progress)?)
            });
        }
        Ok(prepared)
    }
}

impl Task for EmbedTask {
    type Head = EmbeddingHead;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<EmbeddingHead>, TaskError> {
        diptych_trainer::register_error_kind(Error::kind);
        Ok(self.prepared(context)?)
    }

    fn runs_a_model(&self) -> bool {
        self.teacher.is_some() || self.choices.mine_negatives.is_some()
    }
}
