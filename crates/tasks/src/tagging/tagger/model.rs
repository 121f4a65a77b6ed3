//! A loaded tagger.

use std::ops::Range;
use std::path::Path;

use diptych_data::TaggedText;
use diptych_encoder::{HeadedModel, Precision};
use diptych_ops::Matrix;
use diptych_rows::{Labels, RowBuilder, Text, WordWindows};

use crate::error::Result;
use crate::model::{CHUNK_RECORDS, logits, row_length, warn};
use crate::options::HeadOptions;
use crate::tagging::entities::{TagChoices, TagFormat};
use crate::tagging::head::TokenHead;

impl HeadOptions {
    /// Loads a model that tags words, from any handle.
    pub fn load_tagger(&self, handle: impl AsRef<Path>) -> Result<Tagger> {
        Tagger::new(self.load(handle.as_ref())?, self.max_seq_length)?.reading(self.tags)
    }
}

/// A model that tags words, in texts of any length.
#[derive(Debug)]
pub struct Tagger {
    pub(super) model: HeadedModel<TokenHead>,
    labels: Labels,
    transitions: Option<Vec<f32>>,
    pub(super) length: usize,
    pub(super) format: TagFormat,
}

/// The name of each of a head's tags, and how to read them.
pub(super) type TagSet<'a> = (&'a [String], TagFormat);

/// The tags of one text, and the entities that they spell out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tagging {
    /// Each word's bytes in the text.
    pub words: Vec<Range<usize>>,
    /// Each word's tag.
    pub tags: Vec<String>,
    /// The entities, in the order of the text.
    pub entities: Vec<Entity>,
}

/// A run of words with one label.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// Its tags' name, without `B-` or `I-`.
    pub label: String,
    /// Its slice of the text.
    pub text: String,
    /// Its bytes in the text.
    pub byte_range: Range<usize>,
    /// The indices of its words.
    pub words: Range<usize>,
    /// The mean of its tags' probabilities, each taken by itself.
    pub probability: f32,
}

impl Tagger {
    /// Loads a model from any handle. [`HeadOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().load_tagger(handle)
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        self.model.precision()
    }

    /// The network and its preprocessor.
    #[doc(hidden)]
    pub fn model(&self) -> &HeadedModel<TokenHead> {
        &self.model
    }

    /// The most tokens in a row.
    #[doc(hidden)]
    pub fn row_length(&self) -> usize {
        self.length
    }

    /// A CRF's scores from each of C tags and the boundary to each: `[C + 1, C + 1]`.
    #[doc(hidden)]
    pub fn transitions(&self) -> Option<&[f32]> {
        self.transitions.as_deref()
    }

    pub(crate) fn new(model: HeadedModel<TokenHead>, length: Option<usize>) -> Result<Self> {
        let head = model.head();
        let length =
            row_length(length, head.config.max_seq_length, model.preprocessor(), model.backbone())?;
        let transitions =
            head.transitions.as_ref().map(|table| model.read_table(table)).transpose()?;
        let format = TagFormat::of(&head.config, TagChoices::default())?;
        Ok(Self {
            labels: Labels::new(head.config.labels.clone()),
            transitions,
            length,
            format,
            model,
        })
    }

    /// Reads the tags as the user chose.
    pub(crate) fn reading(self, choices: TagChoices) -> Result<Self> {
        Ok(Self { format: TagFormat::of(&self.model.head().config, choices)?, ..self })
    }

    /// The names of the tags.
    pub fn labels(&self) -> &[String] {
        &self.labels.names
    }

    /// Cuts each text into words, and tags them.
    pub fn tag(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Tagging>> {
        let (mut builder, mut found) = (self.builder(None), Vec::with_capacity(texts.len()));
        for chunk in Text::list(texts).chunks(CHUNK_RECORDS) {
            found.extend(self.run(chunk, &mut builder, self.tag_set())?);
        }
        warn(&builder.report);
        Ok(found)
    }

    /// Tags these words. Ranges are into the words joined by spaces.
    pub fn tag_words(&self, words: &[impl AsRef<str>]) -> Result<Tagging> {
        let record = TaggedText::from_words(words);
        Ok(self.run(&[Text::from(&record)], &mut self.builder(None), self.tag_set())?.remove(0))
    }

    /// The windows that [`tag`](Self::tag) reads `text` in.
    #[doc(hidden)]
    pub fn windows(&self, text: &str) -> Result<WordWindows> {
        let splits_chinese = self.model.head().config.splits_chinese;
        Ok(self.builder(None).word_windows(&Text::list(&[text]), splits_chinese)?.remove(0))
    }

    pub(super) fn tag_set(&self) -> TagSet<'_> {
        (self.labels(), self.format)
    }

    pub(super) fn builder<'a>(&'a self, file: Option<&'a str>) -> RowBuilder<'a> {
        RowBuilder::new(self.model.preprocessor(), self.length, file)
    }

    pub(super) fn run(
        &self,
        texts: &[Text<'_>],
        builder: &mut RowBuilder<'_>,
        tag_set: TagSet<'_>,
    ) -> Result<Vec<Tagging>> {
        let windows = builder.word_windows(texts, self.model.head().config.splits_chinese)?;
        let rows = Vec::from_iter(windows.iter().flat_map(WordWindows::rows));
        let Matrix { values, width } = logits(&self.model, rows.iter().map(|(row, _)| row))?;
        let (mut positions, mut tokens) = (values.chunks(width), Vec::new());
        for (row, tagged) in &rows {
            let own = Vec::from_iter(positions.by_ref().take(row.word_ids.len()));
            tokens.extend_from_slice(&own[tagged.clone()]);
        }
        let mut tokens = tokens.into_iter();
        let taggings = texts.iter().zip(&windows).map(|(text, windows)| {
            let logits = Vec::from_iter(tokens.by_ref().take(windows.ids.len()));
            self.decode(text.text, windows, &logits, tag_set)
        });
        Ok(taggings.collect())
    }
}
