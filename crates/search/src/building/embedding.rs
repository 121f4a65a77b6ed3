//! Gives passages their vectors, and computes only those that the index and its journal lack.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use diptych_encoder::Embedder;

use super::journal::{Journal, Key};
use super::options::IndexOptions;
use crate::embedder::{EmbedderRecord, embed, settings};
use crate::error::{Error, Result};
use crate::hit::model_text;
use crate::store::catalog::Run;
use crate::store::segment::Segment;
use crate::store::vectors::{BYTES_FOR_A_VALUE, to_bytes};

/// The passages that are embedded at once. A kill loses no more than these.
const BATCH: usize = 64;
/// An accelerator needs more to keep it busy.
const ACCELERATOR_BATCH: usize = 1024;

/// What turns a passage's text into a vector.
#[derive(Clone, Copy)]
pub(super) enum Vectorizer<'a> {
    Model(&'a Embedder),
    MadeUp(&'a dyn Fn(&str) -> Vec<f32>),
}

/// The index's embedder after this run, and the model if `options` made it necessary to load it.
pub(super) fn settle_embedder(
    options: &IndexOptions,
    last: Option<&EmbedderRecord>,
    dir: &Path,
) -> Result<(Option<EmbedderRecord>, Option<Embedder>)> {
    let IndexOptions { query_prompt, document_prompt, .. } = options;
    if let (Some(last), Some(prompt)) = (last, document_prompt)
        && *prompt != last.document_prompt
    {
        return Err(last.differs(format!("its document prompt was {:?}", last.document_prompt)));
    }
    let has_prompt = query_prompt.is_some() || document_prompt.is_some();
    let recorded = last.filter(|_| has_prompt).map(|last| last.handle(dir));
    let Some(handle) = options.embedder.clone().or(recorded) else {
        let remedy = "add --embedder (`embedder` in Rust), or leave the prompt out";
        return match has_prompt {
            true => Err(Error::setting("a prompt is given, and no embedder", remedy)),
            false => Ok((last.cloned(), None)),
        };
    };
    let embedder = options.encoder.load_embedder(&handle)?;
    last.map_or(Ok(()), |last| last.check(&embedder))?;
    let mut record = match (last, &options.embedder) {
        (Some(last), None) => last.clone(),
        (Some(last), Some(_)) => {
            let EmbedderRecord { handle, place, .. } =
                EmbedderRecord::new(&handle, &embedder, dir)?;
            EmbedderRecord { handle, place, ..last.clone() }
        }
        (None, _) => EmbedderRecord::new(&handle, &embedder, dir)?,
    };
    record.query_prompt = query_prompt.clone().unwrap_or(record.query_prompt);
    record.document_prompt = document_prompt.clone().unwrap_or(record.document_prompt);
    // A prompt that leaves no room for a query is refused now, and not by every search.
    embedder.clone().with_prompt(&record.query_prompt)?;
    Ok((Some(record), Some(embedder)))
}

pub(super) struct Embedding<'a> {
    vectorizer: Vectorizer<'a>,
    /// A hash of the settings. A run with others finds none of its keys in the journal.
    salt: [u8; blake3::KEY_LEN],
    vector_bytes: usize,
    batch: usize,
    journal: Journal,
    /// The rows of changed and removed files. Most of a changed file's passages come again.
    dead: HashMap<Key, (Arc<Segment>, u32)>,
    /// The texts that wait for a batch, and the rows that wait for them.
    texts: Vec<(Key, String)>,
    rows: Vec<(Key, u32)>,
    pub embedded: usize,
    cut: usize,
}

impl<'a> Embedding<'a> {
    pub fn new(vectorizer: Vectorizer<'a>, dimensions: usize, dir: &Path) -> Result<Self> {
        let (settings, is_on_accelerator) = match vectorizer {
            Vectorizer::Model(it) => (settings(it), it.encoder().view().is_on_accelerator()),
            Vectorizer::MadeUp(_) => (dimensions.into(), false),
        };
        Ok(Self {
            vectorizer,
            salt: blake3::hash(settings.to_string().as_bytes()).into(),
            vector_bytes: dimensions * BYTES_FOR_A_VALUE,
            batch: if is_on_accelerator { ACCELERATOR_BATCH } else { BATCH },
            journal: Journal::open(dir)?,
            dead: HashMap::new(),
            texts: Vec::new(),
            rows: Vec::new(),
            embedded: 0,
            cut: 0,
        })
    }

    /// Lets a passage that has the text of one in `run` take its vector.
    pub fn reuse(&mut self, segment: &Arc<Segment>, run: Run) -> Result<()> {
        for row in run.rows() {
            let key = self.key(&model_text(&segment.passage(row)?));
            self.dead.insert(key, (Arc::clone(segment), row));
        }
        Ok(())
    }

    /// Adds a row for `text` to `vectors`. It may hold zeros until [`Self::flush`].
    pub fn push(&mut self, text: String, vectors: &mut Vec<u8>) -> Result<()> {
        let (key, start) = (self.key(&text), vectors.len());
        vectors.resize(start + self.vector_bytes, 0);
        if let Some((segment, row)) = self.dead.get(&key) {
            vectors[start..].copy_from_slice(segment.vector(*row));
        } else if !self.journal.read(&key, &mut vectors[start..])? {
            self.rows.push((key, (start / self.vector_bytes) as u32));
            if self.texts.iter().all(|(waiting, _)| *waiting != key) {
                self.texts.push((key, text));
            }
        }
        if self.texts.len() >= self.batch { self.flush(vectors) } else { Ok(()) }
    }

    /// Embeds the texts that wait, and fills their rows of `vectors`.
    pub fn flush(&mut self, vectors: &mut [u8]) -> Result<()> {
        if self.texts.is_empty() {
            return Ok(());
        }
        let (keys, texts): (Vec<_>, Vec<_>) = self.texts.drain(..).unzip();
        let (embeddings, cut) = match self.vectorizer {
            Vectorizer::Model(embedder) => embed(embedder, &texts)?,
            Vectorizer::MadeUp(make) => (texts.iter().map(|text| make(text)).collect(), 0),
        };
        let embeddings = embeddings.iter().map(|it| to_bytes(it)).collect::<Result<Vec<_>>>()?;
        self.journal.append(keys.into_iter().zip(embeddings))?;
        (self.embedded, self.cut) = (self.embedded + texts.len(), self.cut + cut);
        for (key, row) in self.rows.drain(..) {
            let vector = &mut vectors[row as usize * self.vector_bytes..][..self.vector_bytes];
            self.journal.read(&key, vector)?;
        }
        Ok(())
    }

    pub fn warn_of_cuts(&self) {
        if let (Vectorizer::Model(embedder), 1..) = (self.vectorizer, self.cut) {
            log::warn!(
                "{} of {} passages are longer than the embedder's {} tokens, so only lexical search sees their ends; \
                 --passage-words (`passage_words` in Rust) makes passages shorter",
                self.cut,
                self.embedded,
                embedder.preprocessor().default_seq_length()
            );
        }
    }

    fn key(&self, text: &str) -> Key {
        let hash = blake3::keyed_hash(&self.salt, text.as_bytes());
        *hash.as_bytes().first_chunk().expect("a hash is longer than a key")
    }
}
