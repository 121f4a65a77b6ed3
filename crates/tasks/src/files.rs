//! A task's data files, and their records.

use diptych_data::{
    Columns, DataSource, Input, LabelledRecords, LabelledText, ReadOptions, Skipped, TaggedRecords,
    TaggedText, TextGroup, TextGroups,
};
use diptych_rows::Labels;
use diptych_trainer::step::Example;
use diptych_trainer::{
    ContentDigest, Description, Examples, TaskContext, TrainingOptions, dev_data,
};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::labelled::LabelledFile;
use crate::model::row_length;

/// The row length for training, unless the model was trained at another length or takes less.
const TRAINING_LENGTH: usize = 128;
/// The remedy for a file that has nothing to use.
pub(crate) const WRONG_FILE: &str = "check that this is the file that you meant";

/// The files of a task, and how to read them into rows.
#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub train: DataSource,
    pub dev: Option<DataSource>,
    pub dev_share: Option<f64>,
    pub test: Option<DataSource>,
    pub columns: Columns,
    pub reading: ReadOptions,
    pub max_seq_length: Option<usize>,
}

impl Files {
    pub fn new(train: DataSource) -> Self {
        Self {
            train,
            dev: None,
            dev_share: None,
            test: None,
            columns: Columns::new(),
            reading: ReadOptions::new(),
            max_seq_length: None,
        }
    }

    pub fn input(&self, file: &DataSource) -> Input {
        file.input().options(&self.reading).unhurried()
    }

    /// Whether each training record goes to the dev data, if a share of them does. Each has a key and a stratum.
    pub fn dev_mask(
        &self,
        records: impl Iterator<Item = (u64, usize)>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Vec<bool>>> {
        dev_data::check_share(self.dev_share, self.dev.is_some())?;
        let split = |share| dev_data::split(&Vec::from_iter(records), share, context.seed());
        Ok(self.dev_share.map(split).transpose()?)
    }

    /// The columns of a file that `needs_labels`, or else of one that is only predicted.
    pub fn columns(&self, needs_labels: bool) -> Columns {
        if needs_labels { self.columns.clone() } else { self.columns.clone().for_predicting() }
    }

    /// The length of a training row, where the starting model's head may have a `remembered` one.
    pub fn length(&self, remembered: Option<usize>, context: &TaskContext<'_>) -> Result<usize> {
        let usual = remembered.or(Some(TRAINING_LENGTH));
        row_length(self.max_seq_length, usual, context.preprocessor(), context.backbone())
    }

    /// Calls `open` on a `file` that the task may not have.
    pub fn open<T>(
        &self,
        file: &Option<DataSource>,
        open: impl FnOnce(Input) -> Result<T>,
    ) -> Result<Option<T>> {
        file.as_ref().map(|file| open(self.input(file))).transpose()
    }

    /// Describes a task, given the digests of its train and dev data and its own `settings`.
    pub fn describe(
        &self,
        task: &str,
        (train, dev): (String, Option<String>),
        length: usize,
        settings: &Value,
    ) -> Description {
        let mut description = Description::of_task(task);
        description.add_data("train", Some(&self.train), Some(train));
        description.add_data("dev", self.dev.as_ref(), dev);
        description.add_data("test", self.test.as_ref(), None);
        description.add_settings(&json!({"dev_share": self.dev_share}));
        description.add_settings(&self.columns);
        description.add_settings(&self.reading);
        description.add_settings(&json!({"max_seq_length": length}));
        description.add_settings(settings);
        description
    }
}

/// The setters of a task with the field `files`.
macro_rules! file_setters {
    () => {
        /// Evaluates on this file, or on records in memory.
        pub fn dev(mut self, file: impl Into<diptych_data::DataSource>) -> Self {
            self.files.dev = Some(file.into());
            self
        }

        /// Evaluates on this share of the training records, which are then not trained on. The job's seed draws them,
        /// from each class in proportion, and records with the same text stay together.
        pub fn dev_share(mut self, share: f64) -> Self {
            self.files.dev_share = Some(share);
            self
        }

        /// Has the saved model predict this file.
        pub fn test(mut self, file: impl Into<diptych_data::DataSource>) -> Self {
            self.files.test = Some(file.into());
            self
        }

        /// How the files are laid out, where they do not show it.
        pub fn columns(mut self, columns: diptych_data::Columns) -> Self {
            self.files.columns = columns;
            self
        }

        /// The files' encoding, and whether their bad records are skipped.
        pub fn reading(mut self, reading: diptych_data::ReadOptions) -> Self {
            self.files.reading = reading;
            self
        }

        /// The tokens in a row: as the model was last trained, or else 128. An embedder keeps its own length.
        pub fn max_seq_length(mut self, tokens: usize) -> Self {
            self.files.max_seq_length = Some(tokens);
            self
        }
    };
}
pub(crate) use file_setters;

/// A stream of records that knows how its file is laid out.
pub(crate) trait Records<T>: Iterator<Item = Result<T, diptych_data::Error>> {
    /// The columns that were chosen, and the names that the file gives to its numbered labels.
    fn layout(&self) -> (Columns, Option<&[String]>);
}

impl Records<LabelledText> for LabelledRecords {
    fn layout(&self) -> (Columns, Option<&[String]>) {
        (self.chosen_columns(), self.label_names())
    }
}

impl Records<TaggedText> for TaggedRecords {
    fn layout(&self) -> (Columns, Option<&[String]>) {
        (self.chosen_columns(), self.label_names())
    }
}

impl Records<TextGroup> for TextGroups {
    fn layout(&self) -> (Columns, Option<&[String]>) {
        (Columns::new(), None)
    }
}

/// All the records of a file, which had at least one when it was read.
pub(crate) struct Dataset<T> {
    pub name: String,
    pub records: Vec<T>,
    /// The columns that the user chose, by the header's names for them.
    pub columns: Columns,
    /// The names that the file's metadata gives to its numbered labels.
    pub own_names: Option<Vec<String>>,
    /// The names that its numbered labels stood for, once they have been looked up.
    pub names_of_numbers: Vec<String>,
    skipped: Skipped,
}

impl<T> Dataset<T> {
    pub fn read<R: Records<T>>(
        input: Input,
        open: impl FnOnce(Input) -> Result<R, diptych_data::Error>,
    ) -> Result<Self> {
        let (name, skipped) = (input.name().to_owned(), input.skipped());
        let mut stream = open(input)?;
        let records = stream.by_ref().collect::<Result<Vec<_>, _>>()?;
        if records.is_empty() {
            return Err(Error::file(&name, "it holds no records", WRONG_FILE));
        }
        let (columns, own_names) = stream.layout();
        let (own_names, names_of_numbers) = (own_names.map(<[_]>::to_vec), Vec::new());
        Ok(Self { name, records, columns, own_names, names_of_numbers, skipped })
    }

    /// The `records` of a file that is not read as they are, which `input` opened.
    pub fn of(records: Vec<T>, input: &Input) -> Self {
        let (columns, own_names, names_of_numbers) = Default::default();
        Self {
            name: input.name().to_owned(),
            records,
            columns,
            own_names,
            names_of_numbers,
            skipped: input.skipped(),
        }
    }

    /// Takes out the records that are `chosen`, as a file called `name`.
    pub fn split_off(&mut self, name: String, chosen: &[bool]) -> Self {
        let Self { columns, own_names, names_of_numbers, skipped, .. } = self;
        let (columns, own_names, names_of_numbers) =
            (columns.clone(), own_names.clone(), names_of_numbers.clone());
        Self {
            name,
            records: take_chosen(&mut self.records, chosen),
            columns,
            own_names,
            names_of_numbers,
            skipped: skipped.clone(),
        }
    }

    /// Takes out the records that are `chosen`, as the file's dev share.
    pub fn split_off_dev(&mut self, chosen: &[bool]) -> Self {
        self.split_off(dev_data::name_of_share(&self.name), chosen)
    }

    /// Warns of the `dev` records that are also among these, and counts them in `findings`. `identify` gives a record's
    /// key and its line.
    pub fn note_overlap(
        &self,
        dev: &Self,
        identify: impl Fn(&T) -> (u64, usize),
        findings: &mut Value,
    ) {
        let own = self.records.iter().map(|record| identify(record).0);
        let named =
            dev.records.iter().map(&identify).map(|(key, line)| (key, format!("line {line}")));
        if let count @ 1.. = dev_data::count_overlap(own, named, [&self.name, &dev.name]) {
            findings["also_in_dev"] = count.into();
        }
    }

    /// The labels that the file's metadata names, if a head can have them.
    pub fn own_labels(&self) -> Option<Labels> {
        Labels::chosen(self.own_names.as_ref()?).ok()
    }

    /// The file, for a reader of its labels. The user may have given `names` for its numbers.
    pub fn labelled(&self, names: Option<&[String]>) -> LabelledFile {
        LabelledFile {
            name: self.name.clone(),
            skipped: self.skipped.clone(),
            chosen_names: names.map(<[_]>::to_vec),
            own_names: self.own_names.clone(),
        }
    }

    /// What `read` makes of each record. One of which it makes nothing is left out.
    pub fn keep<U>(&mut self, mut read: impl FnMut(&T) -> Result<Option<U>>) -> Result<Vec<U>> {
        let mut values = Vec::with_capacity(self.records.len());
        for record in std::mem::take(&mut self.records) {
            if let Some(value) = read(&record)? {
                values.push(value);
                self.records.push(record);
            }
        }
        Ok(values)
    }

    /// What `read` makes of each record, given the file's name. A record that it refuses is an error,
    /// or is left out if the user asked for that.
    pub fn sift<U>(&mut self, read: impl Fn(&str, &T) -> Result<U>) -> Result<Vec<U>> {
        let file = self.labelled(None);
        let values = self.keep(|record| file.unless_skipped(read(&file.name, record)))?;
        self.skipped.conclude(values.len())?;
        Ok(values)
    }

    /// Stands for each record's `content`, however the file is laid out or encoded.
    pub fn digest(&self, content: impl Fn(&T) -> Value) -> String {
        let mut digest = ContentDigest::default();
        self.records.iter().for_each(|record| digest.add(content(record).to_string()));
        digest.finish()
    }
}

/// Takes the `items` that are `chosen` out of their list.
pub(crate) fn take_chosen<T>(items: &mut Vec<T>, chosen: &[bool]) -> Vec<T> {
    let mut chosen = chosen.iter();
    items.extract_if(.., |_| chosen.next() == Some(&true)).collect()
}

/// Writes examples to disk, a chunk at a time.
pub(crate) fn collect_chunks(
    chunks: impl Iterator<Item = Result<Vec<Example>>>,
    options: &TrainingOptions,
) -> Result<Examples> {
    let examples = chunks.flat_map(|chunk| match chunk {
        Ok(examples) => examples.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    Examples::collect(examples, options)
}
