//! A loaded tagger.

use std::ops::Range;
use std::path::Path;

use diptych_data::TaggedText;
use diptych_encoder::{HeadedModel, Precision};
use diptych_ops::Matrix;
use diptych_rows::{Labels, RowBuilder, Text, Word};

use crate::error::Result;
use crate::model::{CHUNK_RECORDS, argmax, logits, row_length, softmax, warn};
use crate::options::HeadOptions;
use crate::tagging::crf;
use crate::tagging::entities::{OUTSIDE, TagChoices, TagFormat};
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
        warn(&builder);
        Ok(found)
    }

    /// Tags these words. Ranges are into the words joined by spaces.
    pub fn tag_words(&self, words: &[impl AsRef<str>]) -> Result<Tagging> {
        let record = TaggedText::from_words(words);
        Ok(self.run(&[Text::from(&record)], &mut self.builder(None), self.tag_set())?.remove(0))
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
        let (rows, words) = builder.word_rows(texts, self.model.head().config.splits_chinese)?;
        let logits = logits(&self.model, &rows)?;
        let texts = texts.iter().zip(&words);
        Ok(texts.map(|(text, words)| self.decode(text.text, words, &logits, tag_set)).collect())
    }

    /// Tags each word by the logits of its first token. A word that has no token is outside every entity.
    fn decode(
        &self,
        text: &str,
        words: &[Word],
        Matrix { values, width }: &Matrix,
        (names, format): TagSet<'_>,
    ) -> Tagging {
        let tokens = words.iter().filter_map(|word| word.first_token);
        let emissions = &Vec::from_iter(tokens.map(|token| &values[token * width..][..*width]));
        let path = match &self.transitions {
            Some(transitions) => crf::best_path(emissions, transitions),
            None => emissions.iter().map(|logits| argmax(logits)).collect(),
        };
        let mut found = path
            .into_iter()
            .zip(emissions)
            .map(|(tag, logits)| (names[tag].as_str(), softmax(logits)[tag]));
        let tag_of =
            |word: &Word| word.first_token.and_then(|_| found.next()).unwrap_or((OUTSIDE, 1.0));
        let (tags, probabilities): (Vec<_>, Vec<_>) = words.iter().map(tag_of).unzip();
        let entity = |(label, own): (&str, Range<usize>)| {
            let byte_range = words[own.start].bytes.start..words[own.end - 1].bytes.end;
            let probability = probabilities[own.clone()].iter().sum::<f32>() / own.len() as f32;
            Entity {
                label: label.to_owned(),
                text: text[byte_range.clone()].to_owned(),
                byte_range,
                words: own,
                probability,
            }
        };
        Tagging {
            words: words.iter().map(|word| word.bytes.clone()).collect(),
            entities: format.entities(&tags).into_iter().map(entity).collect(),
            tags: tags.into_iter().map(str::to_owned).collect(),
        }
    }
}
