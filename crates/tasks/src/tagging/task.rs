//! Training a token head.

use diptych_artifact::{CrfConfig, TokenHeadConfig};
use diptych_data::{DataSource, TaggedText, parse_number};
use diptych_preprocessor::{PackedRow, Preprocessor};
use diptych_rows::{
    LabelCounts, Labels, RowBuilder, ZERO, are_alike, required_tags, splits_chinese,
};
use diptych_trainer::step::Example;
use diptych_trainer::{
    Examples, Lesson, Prepared, Task, TaskContext, TaskError, Teacher, Teachers, TrainingOptions,
};
use serde_json::{Value, json};

use super::data::{self, Tagged, identify, tags_of};
use super::entities::{OUTSIDE, TagChoices, TagFormat};
use super::head::TokenHead;
use super::scheme::TagScheme;
use super::spans::tags_for_spans;
use super::tagger::Tagger;
use crate::class_loss::{ClassLoss, ClassWeights, LossChoices};
use crate::error::{Error, Result};
use crate::files::{Dataset, Files, collect_chunks, file_setters, take_chosen};
use crate::labelled::training_data;
use crate::model::{CHUNK_RECORDS, warn};
use crate::teacher_labels;

/// A tag for each word. Its score is the F1 of whole entities.
#[derive(Clone, Debug)]
#[must_use]
pub struct TagTask {
    files: Files,
    labels: Option<Vec<String>>,
    scheme: TagChoices,
    crf: Option<bool>,
    crf_rate_factor: Option<f64>,
    loss: LossChoices,
    teacher: Option<Teacher>,
}

impl TagTask {
    /// Trains on the words and tags in this file, or in memory.
    pub fn new(train: impl Into<DataSource>) -> Self {
        let (files, scheme) = (Files::new(train.into()), TagChoices::default());
        Self {
            files,
            labels: None,
            scheme,
            crf: None,
            crf_rate_factor: None,
            loss: LossChoices::default(),
            teacher: None,
        }
    }

    file_setters!();

    /// The tags, in order, in place of those in the training file. A file may give their indices.
    pub fn labels(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { labels: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// How the tags spell out entities, which the head remembers: as the model's own head has it, or
    /// else [`TagScheme::Lenient`]. Character spans are turned into tags of this scheme.
    pub fn tag_scheme(mut self, scheme: TagScheme) -> Self {
        self.scheme.scheme = Some(scheme);
        self
    }

    /// Whether tags are spelled as `PER-B`, and not as `B-PER`, where they do not show it.
    pub fn tag_suffix(mut self, suffix: bool) -> Self {
        self.scheme.suffix = Some(suffix);
        self
    }

    /// Whether a CRF scores whole sequences of tags: as the model's own head does, or else no.
    pub fn crf(self, crf: bool) -> Self {
        Self { crf: Some(crf), ..self }
    }

    /// What the learning rate is multiplied by for the CRF's transitions: 1.
    pub fn crf_rate_factor(self, factor: f64) -> Self {
        Self { crf_rate_factor: Some(factor), ..self }
    }

    /// How much the words with each tag count in the loss. A CRF has no such weights.
    pub fn class_weights(mut self, weights: ClassWeights) -> Self {
        self.loss.class_weights = Some(weights);
        self
    }

    /// Label smoothing: the share of each target that is spread evenly over the tags. A CRF has none.
    pub fn label_smoothing(mut self, share: f64) -> Self {
        self.loss.label_smoothing = Some(share);
        self
    }

    /// Also learns from the logits of a teacher with the same tags and tokens. Texts then need no tags. Neither model
    /// may have a CRF.
    pub fn teacher(self, teacher: Teacher) -> Self {
        Self { teacher: Some(teacher), ..self }
    }

    /// The tags for this file, where the teacher's head or the starting model's has the `known` ones.
    fn tags(&self, train: &Dataset<TaggedText>, known: Option<Labels>) -> Result<Labels> {
        if let Some(names) = &self.labels {
            return Ok(Labels::chosen(names)?);
        }
        if let Some(known) = known.as_ref().filter(|_| train.records.is_empty()) {
            return Ok(known.clone());
        }
        let (found, named) =
            (Labels::found(train.records.iter().flat_map(tags_of)), train.own_labels());
        let numbers = found.names.iter().filter(|name| parse_number(name).is_some()).count();
        let has_zero = found.find(ZERO).is_some();
        let is_numbered = numbers == found.names.len()
            || numbers > usize::from(has_zero) && 2 * numbers >= found.names.len();
        let are_spans = train.records.iter().all(|record| record.from_spans);
        let own = match named {
            Some(named) => Some(named),
            None if is_numbered => None,
            None if are_spans => Some(tags_for_spans(&found, self.scheme)),
            None => {
                let tags = || {
                    let tags = train.records.iter().flat_map(|record| record.tags.iter().flatten());
                    tags.map(|(tag, line)| (if tag == ZERO { OUTSIDE } else { tag }, *line))
                };
                let own = Labels::found(tags().map(|(tag, _)| tag));
                let format = TagFormat::new(&own.names, TagScheme::Lenient, self.scheme.suffix)?;
                let doubts = LabelCounts::new(tags())
                    .doubts_of_tags(&train.name, |tag| format.has_prefix(tag));
                doubts.iter().for_each(|doubt| log::warn!("{doubt}"));
                Some(own)
            }
        };
        // Spans are read as IOB2 tags, which a head need not have if they are to be in a strict scheme.
        let is_respelled = are_spans && self.scheme.scheme.and_then(TagScheme::prefixes).is_some();
        let as_read = Some(&found).filter(|_| !is_respelled);
        let suits = |known: &Labels| as_read.into_iter().chain(&own).any(|own| known.covers(own));
        known.filter(suits).or(own).filter(|labels| !labels.names.is_empty()).ok_or_else(|| {
            if let (0, Err(untagged)) = (numbers, required_tags(&train.records[0], &train.name)) {
                return untagged.into();
            }
            let problem = "the tags are numbers, which do not say where an entity begins";
            let remedy = "name them in the order of their numbers, with --labels or --label-map (`labels` in Rust)";
            Error::file(&train.name, problem, remedy)
        })
    }

    /// The head for this file, and whether the one that was `trained` can go on to that.
    fn config(
        &self,
        train: &Dataset<TaggedText>,
        trained: Option<TokenHeadConfig>,
        teacher: Option<&TokenHeadConfig>,
        length: usize,
    ) -> Result<(TokenHeadConfig, bool)> {
        let known = teacher.or(trained.as_ref()).map(|known| Labels::new(known.labels.clone()));
        let labels = self.tags(train, known)?.names;
        let trained = trained.filter(|trained| are_alike(&trained.labels, &labels));
        let mut data = training_data(&train.columns);
        let remembered = trained.as_ref().or(teacher).map(|known| &known.data);
        data.tag_scheme = (self.scheme.scheme.map(|scheme| scheme.name().to_owned()))
            .or_else(|| remembered?.tag_scheme.clone());
        data.tag_suffix = self.scheme.suffix.or_else(|| remembered?.tag_suffix);
        let had_crf = trained.map(|trained| trained.crf.is_some());
        let has_crf = self.crf.or(had_crf).unwrap_or(false);
        if let Some(factor) = self.crf_rate_factor {
            let is_valid = has_crf && factor > 0.0 && factor.is_finite();
            Error::unless(is_valid, "crf_rate_factor", factor, "a number above 0, with crf on")?;
        }
        let config = TokenHeadConfig {
            labels,
            crf: has_crf.then_some(CrfConfig { rate_factor: self.crf_rate_factor.unwrap_or(1.0) }),
            splits_chinese: match teacher.filter(|_| train.records.is_empty()) {
                Some(teacher) => teacher.splits_chinese,
                None => splits_chinese(&train.records),
            },
            max_seq_length: Some(length),
            data,
        };
        Ok((config, had_crf == Some(has_crf)))
    }

    /// The loss for a head of this `config`, on words with these `gold` tags.
    fn class_loss(&self, config: &TokenHeadConfig, gold: &[Vec<usize>]) -> Result<ClassLoss> {
        if config.crf.is_some() {
            self.loss.refuse("a CRF scores whole sequences")?;
            Error::if_set(self.teacher.is_some(), "teacher", "a CRF scores whole sequences")?;
        } else if gold.is_empty() {
            self.loss.refuse("only the teacher tags the texts")?;
        }
        let mut counts = vec![0; config.labels.len()];
        gold.iter().flatten().for_each(|&tag| counts[tag] += 1);
        self.loss.loss_of_classes(&Labels::new(config.labels.clone()), &counts)
    }

    /// For each teacher, its logit for each of the tags of a head of this `config`.
    fn teacher_columns(
        &self,
        teachers: &Teachers<TokenHead>,
        config: &TokenHeadConfig,
    ) -> Result<Vec<Vec<usize>>> {
        let mut columns = Vec::new();
        for (teacher, handle) in teachers.configs.iter().zip(teachers.handles()) {
            if teacher.crf.is_some() {
                let problem = "it has a CRF, so its logits alone do not say which tags it chooses";
                return Err(diptych_trainer::Error::unfit_teacher(
                    handle,
                    problem,
                    "use a teacher without one",
                )
                .into());
            }
            columns.push(teacher_labels::columns(
                &config.labels,
                &teacher.labels,
                self.labels.is_some(),
                handle,
            )?);
        }
        Ok(columns)
    }

    /// The training file's tagged texts and the head that they call for, whether the starting model's head can go on
    /// to that, and the texts that only a `teacher` tags.
    fn read_train(
        &self,
        teacher: Option<&TokenHeadConfig>,
        context: &TaskContext<'_>,
    ) -> Result<(Tagged, TokenHeadConfig, bool, Vec<TaggedText>)> {
        let files = &self.files;
        let mut train = data::read(files.input(&files.train), &files.columns)?;
        let lacks_tags =
            Vec::from_iter(train.records.iter().map(|it| teacher.is_some() && it.tags.is_none()));
        let mut untagged = take_chosen(&mut train.records, &lacks_tags);
        if let Some(file) = self.teacher.as_ref().and_then(Teacher::unlabelled_data) {
            untagged.extend(
                data::read(files.input(file), &files.columns.clone().without_labels())?.records,
            );
        }
        let trained = context.trained_config::<TokenHead>()?;
        let length =
            files.length(trained.as_ref().and_then(|config| config.max_seq_length), context)?;
        let mut trained = trained.filter(|_| !context.wants_new_head());
        if let Some(TokenHeadConfig { labels, data, .. }) = &mut trained
            && Labels::new(labels.clone()).are_numbers()
        {
            // A head whose tags are `LABEL_0` and so on takes the names in the file's metadata.
            *labels = train.labelled(None).lookup(Labels::new(labels.clone()), data)?.meanings();
        }
        let (mut config, keeps) = self.config(&train, trained, teacher, length)?;
        let (format, names) = (TagFormat::of(&config, self.scheme)?, self.labels.as_deref());
        let train = Tagged::read(train, (&config, format), names, true)?;
        config.data.label_names = train.texts.names_of_numbers.clone();
        Ok((train, config, keeps, untagged))
    }

    fn prepared(&self, context: &TaskContext<'_>) -> Result<Prepared<TokenHead>, TaskError> {
        let files = &self.files;
        self.teacher.iter().try_for_each(|teacher| self.loss.check_beside(teacher))?;
        let teachers =
            self.teacher.as_ref().map(|it| Teachers::<TokenHead>::open(it, context)).transpose()?;
        let (mut train, config, keeps, untagged) =
            self.read_train(teachers.as_ref().map(|it| &it.configs[0]), context)?;
        let length = config.max_seq_length.expect("a trained head has its length");
        let (format, names) = (TagFormat::of(&config, self.scheme)?, self.labels.as_deref());
        let tagged = |input, needs_tags| {
            let texts = data::read(input, &files.columns(needs_tags))?;
            Tagged::read(texts, (&config, format), names, needs_tags)
        };
        let dev = match files
            .dev_mask(train.texts.records.iter().map(|it| (identify(it).0, 0)), context)?
        {
            Some(chosen) => Some(train.split_off_dev(&chosen)),
            None => files.open(&files.dev, |input| tagged(input, true))?,
        };
        let test = files.open(&files.test, |input| tagged(input, false))?;

        let (records, gold) = (&train.texts.records, train.gold.as_deref().unwrap_or_default());
        let class_loss =
            self.class_loss(&config, gold)?.taught(teachers.as_ref().map(Teachers::soft_targets));
        let options = context.options();
        let mut builder = RowBuilder::new(context.preprocessor(), length, Some(&train.texts.name));
        let mut examples = windows(&[(records, Some(gold))], &config, &mut builder, options)?;
        warn(&builder.report);

        let digests = (train.content_digest(), dev.as_ref().map(Tagged::content_digest));
        let settings = json!({
            "labels": self.labels,
            "tag_scheme": self.scheme.scheme.map(TagScheme::name),
            "tag_suffix": self.scheme.suffix,
            "crf": config.crf.is_some(),
            "crf_rate_factor": self.crf_rate_factor,
        });
        let mut description = files.describe("tag", digests, length, &settings);
        description.add_settings(&self.loss);
        let mut findings = json!({
            "records": records.len(),
            "words": gold.iter().map(Vec::len).sum::<usize>(),
            "words_without_tokens": builder.words_without_tokens,
            "windows": examples.len(),
            "labels": config.labels,
        });
        if let Some(teachers) = &teachers {
            let retokenized = &|preprocessor: &Preprocessor| {
                let parts = [(&records[..], Some(gold)), (&untagged[..], None)];
                Ok(windows(
                    &parts,
                    &config,
                    &mut RowBuilder::new(preprocessor, length, None),
                    options,
                )?)
            };
            let (columns, labelled) = (self.teacher_columns(teachers, &config)?, examples.len());
            let all = retokenized(context.preprocessor())?;
            let lesson =
                Lesson { examples: all, labelled, retokenized, columns, per_token: [true; 2] };
            examples = teachers.teach(lesson, &mut description, context)?;
            findings["unlabelled_windows"] = (examples.len() - labelled).into();
        }
        let mut dev_examples = None;
        if let Some(dev) = &dev {
            train.texts.note_overlap(&dev.texts, identify, &mut findings);
            let mut builder = RowBuilder::new(context.preprocessor(), length, None);
            dev_examples = Some(windows(
                &[(&dev.texts.records, dev.gold.as_deref())],
                &config,
                &mut builder,
                options,
            )?);
        }
        let mut prepared = Prepared::new(config, examples, length)
            .keep_trained_head(keeps)
            .configured(move |head: &mut TokenHead| head.class_loss = class_loss)
            .dev_examples(dev_examples)
            .described(description, findings);
        if let Some(dev) = dev {
            prepared = prepared.dev(move |model, on_progress| {
                let scores = Tagger::new(model, None)?.predict(&dev, None, on_progress)?;
                Ok(scores.expect("a dev file has tags").evaluation("f1", Value::Null))
            });
        }
        if let Some(test) = test {
            prepared = prepared.test(move |model, dir, on_progress| {
                Ok(Tagger::new(model, None)?.predict(&test, Some(dir), on_progress).map(drop)?)
            });
        }
        Ok(prepared)
    }
}

impl Task for TagTask {
    type Head = TokenHead;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<TokenHead>, TaskError> {
        diptych_trainer::register_error_kind(Error::kind);
        self.prepared(context)
    }

    fn runs_a_model(&self) -> bool {
        self.teacher.is_some()
    }
}

/// Texts, with each word's tag unless only a teacher tags them.
type Part<'a> = (&'a [TaggedText], Option<&'a [Vec<usize>]>);

/// The examples of each of `parts`. A word with no tag gets the first as a placeholder.
fn windows(
    parts: &[Part<'_>],
    config: &TokenHeadConfig,
    builder: &mut RowBuilder<'_>,
    options: &TrainingOptions,
) -> Result<Examples> {
    let example = |(row, tags): (PackedRow, _)| {
        Example::new(row.word_ids, row.type_ids, TokenHead::labels_for(config, tags))
    };
    let chunks = parts.iter().flat_map(|&(records, gold)| {
        let mut gold = gold.map(|gold| gold.chunks(CHUNK_RECORDS));
        records
            .chunks(CHUNK_RECORDS)
            .map(move |records| (records, gold.as_mut().and_then(Iterator::next)))
    });
    let chunks = chunks.map(|(records, gold)| {
        // A text has no more words than bytes.
        let placeholders =
            || Vec::from_iter(records.iter().map(|record| vec![0; record.text.len()]));
        let tags = gold.map_or_else(placeholders, <[_]>::to_vec);
        Ok(builder.tagged_rows(records, &tags)?.into_iter().map(example).collect())
    });
    collect_chunks(chunks, options)
}
