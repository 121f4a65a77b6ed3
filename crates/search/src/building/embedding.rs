//! Gives passages their vectors, and computes only those that the index and its journal lack.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use diptych_encoder::Embedder;

use super::journal::{Journal, Key};
use super::options::IndexOptions;
use crate::embedder::{EmbedderRecord, embed};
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
    let IndexOptions { encoder, query_prompt, document_prompt, rebuild, .. } = options;
    if let (Some(last), Some(prompt), false) = (last, document_prompt, rebuild)
        && *prompt != last.document_prompt
    {
        return Err(last.differs(format!("its document prompt was {:?}", last.document_prompt)));
    }
    let has_prompt = query_prompt.is_some() || document_prompt.is_some();
    let recorded = last.filter(|_| has_prompt || *rebuild).map(|last| last.handle(dir));
    let Some(handle) = options.embedder.clone().or(recorded) else {
        let remedy = "add --embedder (`embedder` in Rust), or leave the prompt out";
        return match has_prompt {
            true => Err(Error::setting("a prompt is given, and no embedder", remedy)),
            false => Ok((last.cloned(), None)),
        };
    };
    let embedder = encoder.load_embedder(&handle)?;
    let mut record = EmbedderRecord::new(&handle, &embedder, encoder, dir)?;
    match last {
        Some(last) if last.is_same_model(&record) => {
            record.query_prompt.clone_from(&last.query_prompt);
            record.document_prompt.clone_from(&last.document_prompt);
        }
        Some(last) if !rebuild => {
            return Err(last.differs("the one that was loaded is another model"));
        }
        _ => {}
    }
    if let (Some(last), None) = (last, &options.embedder) {
        record.handle.clone_from(&last.handle);
    }
    record.query_prompt = query_prompt.clone().unwrap_or(record.query_prompt);
    record.document_prompt = document_prompt.clone().unwrap_or(record.document_prompt);
    // A prompt that leaves no room for a query is refused now, and not by every search.
    embedder.clone().with_prompt(&record.query_prompt)?;
    Ok((Some(record), Some(embedder)))
}

pub(super) struct Embedding<'a> {
    vectorizer: Vectorizer<'a>,
    /// A hash of the model and the prompt. A run with others finds none of its keys in the journal.
    salt: [u8; blake3::KEY_LEN],
    vector_bytes: usize,
    batch: usize,
    journal: Journal,
    /// The rows of changed and removed files. Most of a changed file's passages come again.
    dead: HashMap<Key, (Arc<Segment>, u32)>,
    /// The texts that wait for a batch, and the rows that wait for them.
    texts: Vec<(Key, String)>,
    rows: Vec<(Key, u32)>,
    /// The keys of the file that is being read.
    of_file: Vec<Key>,
    /// The keys that stay in the journal after the commit.
    set_aside: Vec<Key>,
    pub embedded: usize,
    cut: usize,
}

impl<'a> Embedding<'a> {
    pub fn new(vectorizer: Vectorizer<'a>, record: &EmbedderRecord, dir: &Path) -> Result<Self> {
        let is_on_accelerator =
            matches!(vectorizer, Vectorizer::Model(it) if it.encoder().view().is_on_accelerator());
        let EmbedderRecord { digest, dimensions, document_prompt, .. } = record;
        Ok(Self {
            vectorizer,
            salt: blake3::hash(format!("{digest} {dimensions} {document_prompt}").as_bytes())
                .into(),
            vector_bytes: dimensions * BYTES_FOR_A_VALUE,
            batch: if is_on_accelerator { ACCELERATOR_BATCH } else { BATCH },
            journal: Journal::open(dir)?,
            dead: HashMap::new(),
            texts: Vec::new(),
            rows: Vec::new(),
            of_file: Vec::new(),
            set_aside: Vec::new(),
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

    /// Keeps the vectors of `run` for a later update. Its file is leaving the index, perhaps by mistake.
    pub fn set_aside(&mut self, segment: &Segment, run: Run) -> Result<()> {
        for row in run.rows() {
            let key = self.key(&model_text(&segment.passage(row)?));
            self.journal.append([(key, segment.vector(row).to_vec())])?;
            self.set_aside.push(key);
        }
        Ok(())
    }

    /// Ends a file. If it is left out after all, the vectors of its passages so far are kept for when it is mended.
    pub fn end_file(&mut self, is_left_out: bool) {
        self.set_aside.extend(self.of_file.drain(..).filter(|_| is_left_out));
    }

    /// Adds a row for `text` to `vectors`. It may hold zeros until [`Self::flush`].
    pub fn push(&mut self, text: String, vectors: &mut Vec<u8>) -> Result<()> {
        let (key, start) = (self.key(&text), vectors.len());
        self.of_file.push(key);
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

    /// Clears the journal of the vectors that are now committed, or of no further use. What an earlier run set aside
    /// stays until one embeds or `is_rebuild`, since a broken file is tried again by every run.
    pub fn finish(self, is_rebuild: bool) -> Result<()> {
        self.warn_of_cuts();
        if self.embedded == 0 && !is_rebuild && self.journal.has_unread() {
            return Ok(());
        }
        self.journal.keep_only(&self.set_aside, self.vector_bytes)
    }

    fn warn_of_cuts(&self) {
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
