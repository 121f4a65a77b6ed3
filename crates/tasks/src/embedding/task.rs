//! Training an embedder.

use std::path::PathBuf;

use diptych_artifact::{DefaultOutput, EncoderConfig, Pooling};
use diptych_data::DataSource;
use diptych_encoder::{prompt_row_length, skipped_tokens};
use diptych_trainer::{Embedding, Prepared, Task, TaskContext, TaskError, Teacher};
use serde_json::json;

use super::choices::Choices;
use super::data::{Groups, Role, identify};
use super::dev::Scoring;
use super::examples::Prompted;
use super::head::{EmbeddingHead, EmbeddingSettings, Skipping};
use super::loss::{EmbeddingLoss, LossSettings};
use super::mining::Miner;
use super::recipe::{MOST_NEGATIVES, Recipe};
use super::scores::check_can_score;
use super::teaching::{EmbeddingTeachers, Student};
use crate::error::{Error, Result};
use crate::files::{Files, file_setters};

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

    fn read(&self, context: &TaskContext<'_>) -> Result<Data> {
        let files = &self.files;
        let open = |file: &DataSource| Groups::open(file, &files.reading, &files.columns);
        let mut train = open(&files.train)?;
        let dev =
            match files.dev_mask(train.group_keys().into_iter().map(|key| (key, 0)), context)? {
                Some(chosen) => Some(train.split_off_dev(&chosen)),
                None => files.dev.as_ref().map(open).transpose()?,
            };
        let unlabelled =
            self.teacher.as_ref().and_then(Teacher::unlabelled_data).map(open).transpose()?;
        Ok(Data { train, unlabelled, dev, test: files.test.as_ref().map(open).transpose()? })
    }

    fn prepared(&self, context: &TaskContext<'_>) -> Result<Prepared<EmbeddingHead>> {
        let Self { files, choices, teacher, .. } = self;
        let (scale, width) = (choices.scale()?, context.backbone().embedding_width());
        let length = files.length(Some(context.preprocessor().default_seq_length()), context)?;
        let (widths, data) = (choices.widths(width)?, self.read(context)?);
        let teachers = teacher
            .as_ref()
            .map(|it| EmbeddingTeachers::open(it, choices.loss, context))
            .transpose()?;
        let loss = choices.loss_for(&data.train, teachers.as_ref(), data.unlabelled.is_some())?;
        let mut scored =
            data.test.iter().chain(data.dev.iter().filter(|_| loss != EmbeddingLoss::Mse));
        scored.try_for_each(check_can_score)?;
        let encoder = choices.encoder(data.train.shape(), context)?;
        let (prompted, skipping) = data.prompted(encoder.as_ref(), loss, length, context)?;
        let Data { mut train, unlabelled, dev, test } = data;

        let digests = (train.content_digest(), dev.as_ref().map(Groups::content_digest));
        let mut description = files.describe(
            "embed",
            digests,
            length,
            &json!(Choices { loss: Some(loss), ..choices.clone() }),
        );
        description
            .add_settings(&json!({"no_labels": files.columns.ignores_labels().then_some(true)}));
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

        let output = encoder.as_ref().map(|config| config.default_output);
        let normalizes =
            matches!(output, Some(DefaultOutput::SequenceOutput { normalize: true, .. }));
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
        findings["examples"] = examples.len().into();
        findings["texts_in_an_example"] = recipe.sequences().into();
        let dev_examples = dev
            .as_ref()
            .filter(|dev| recipe.takes(dev))
            .map(|dev| recipe.examples(&[dev], context));
        let dev_examples = dev_examples.transpose()?.map(|(examples, _)| examples);
        if let (Some(dev), None) = (&dev, &dev_examples) {
            log::info!(
                "there will be no dev loss, since {} lacks the scores or the negatives that {loss} is taken on",
                dev.name
            );
        }

        let loss =
            LossSettings { loss, scale, widths: widths.clone(), sequences: recipe.sequences() };
        let dimensions = encoder.as_ref().and_then(|it| it.embedding.truncate_dim).unwrap_or(width);
        let edit_encoder = Box::new(move |config: &mut EncoderConfig| {
            if let Some(EncoderConfig { default_output, embedding, .. }) = encoder.clone() {
                (config.default_output, config.embedding) = (default_output, embedding);
            }
        });
        let prepared = Prepared::new(EmbeddingSettings { loss, width, skipping }, examples, length)
            .for_embedding(Embedding { edit_encoder, seq_length: Some(length) })
            .dev_examples(dev_examples.clone())
            .described(description, findings);
        Ok(Scoring { prompted, dimensions, widths }.attach(prepared, dev, dev_examples, test))
    }
}

/// A task's files.
struct Data {
    train: Groups,
    unlabelled: Option<Groups>,
    dev: Option<Groups>,
    test: Option<Groups>,
}

impl Data {
    /// How its texts become rows of up to `length` tokens, with the prompts of the `encoder`, and what pooling then
    /// leaves out. Texts that are cut draw their warning now.
    fn prompted(
        &self,
        encoder: Option<&EncoderConfig>,
        loss: EmbeddingLoss,
        length: usize,
        context: &TaskContext<'_>,
    ) -> Result<(Prompted, Option<Skipping>)> {
        let (Self { train, unlabelled, dev, test }, preprocessor) = (self, context.preprocessor());
        let embedding = encoder.map(|config| config.embedding.clone()).unwrap_or_default();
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
            roles[0] == roles[1] && unlabelled.iter().chain(dev).all(|it| it.roles() == roles);
        let is_poolable = loss != EmbeddingLoss::Mse || skipped[0] == skipped[1] || has_one_role;
        let problem = "mse, and pooling skips prompts of two lengths";
        Error::unless(is_poolable, "loss", problem, "another, or give single texts")?;

        let prompted = Prompted::new(preprocessor, prompts, length);
        [train]
            .into_iter()
            .chain(unlabelled)
            .chain(dev)
            .chain(test)
            .try_for_each(|it| prompted.warn_of(it))?;
        let tokens =
            [Role::Query, Role::Document, roles[0], roles[1]].map(|role| skipped[role as usize]);
        let skipping = encoder
            .filter(|_| skipped != [0; 2])
            .map(|it| Skipping { encoder: it.clone(), tokens });
        Ok((prompted, skipping))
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
