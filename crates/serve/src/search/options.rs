//! An index to serve, and the loading of the models that it needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use diptych_encoder::EncoderOptions;
use diptych_search::scoring::DEFAULT_RERANK_DEPTH;
use diptych_search::{DEFAULT_READER, EmbedderRecord, Index, IndexAnswerer, MAX_TOP_K};

use super::models::{IndexModels, Reader, Reranker};
use super::retriever::Retriever;
use super::routes::{self, AskDefaults};
use super::stages::IndexService;
use crate::error::Error;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::model::{LoadedModel, Model};
use crate::route::Route;
use crate::served_model::ServedModel;

/// An index to search and to answer questions from.
///
/// Its embedder, its reranker and its reader are served models where those fit. Any other is loaded for the index
/// alone, so it never answers another route.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServedIndex {
    dir: PathBuf,
    embedder: Option<PathBuf>,
    lexical_only: bool,
    reranker: Option<PathBuf>,
    rerank_depth: Option<usize>,
    passages: Option<usize>,
    null_score_diff_threshold: Option<f64>,
    search_only: bool,
    encoder: EncoderOptions,
    max_seq_length: Option<usize>,
}

impl ServedIndex {
    /// The index in this folder.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        Self {
            dir: dir.as_ref().into(),
            embedder: None,
            lexical_only: false,
            reranker: None,
            rerank_depth: None,
            passages: None,
            null_score_diff_threshold: None,
            search_only: false,
            encoder: EncoderOptions::new(),
            max_seq_length: None,
        }
    }

    /// Where the index's embedder is now, if it has moved. Another model is refused.
    pub fn embedder(self, handle: impl AsRef<Path>) -> Self {
        Self { embedder: Some(handle.as_ref().into()), ..self }
    }

    /// Whether to search by terms alone, and to load no embedder: false.
    pub fn lexical_only(self, lexical_only: bool) -> Self {
        Self { lexical_only, ..self }
    }

    /// A cross-encoder that orders the best passages again: none.
    pub fn reranker(self, handle: impl AsRef<Path>) -> Self {
        Self { reranker: Some(handle.as_ref().into()), ..self }
    }

    /// How many passages the reranker scores, unless a request asks for more: as many as in the library's search.
    pub fn rerank_depth(self, passages: usize) -> Self {
        Self { rerank_depth: Some(passages), ..self }
    }

    /// How many passages are read for a question whose request does not say: 5.
    pub fn passages(self, count: usize) -> Self {
        Self { passages: Some(count), ..self }
    }

    /// The `null_odds` above which there is no answer, for a request that does not say: the reader's own, or else 0.
    pub fn null_score_diff_threshold(self, threshold: f64) -> Self {
        Self { null_score_diff_threshold: Some(threshold), ..self }
    }

    /// Whether to refuse questions, and so to need no reader: false.
    pub fn search_only(self, search_only: bool) -> Self {
        Self { search_only, ..self }
    }

    /// The engine, device, precision and threads of the models that the index loads, and whether to stay offline.
    pub fn encoder(self, encoder: EncoderOptions) -> Self {
        Self { encoder, ..self }
    }

    /// The most tokens in a row of the models that the index loads: each one's own length.
    pub fn max_seq_length(self, tokens: usize) -> Self {
        Self { max_seq_length: Some(tokens), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        for (name, count) in [("rerank_depth", self.rerank_depth), ("passages", self.passages)] {
            if let Some(count) = count.filter(|count| !(1..=MAX_TOP_K).contains(count)) {
                let problem = format!("{name} is {count}, which is not from 1 to {MAX_TOP_K}");
                return Err(Error::setting(problem, "choose a number in that range"));
            }
        }
        let threshold = self.null_score_diff_threshold;
        let (problem, remedy) = if self.rerank_depth.is_some() && self.reranker.is_none() {
            ("rerank_depth is set, but there is no reranker", "add one, or leave the depth out")
        } else if self.lexical_only && self.embedder.is_some() {
            ("an embedder is named, but lexical_only is set", "leave one of the two out")
        } else if self.search_only && (self.passages.is_some() || threshold.is_some()) {
            ("a setting for questions is given, but search_only is set", "leave one of the two out")
        } else if threshold.is_some_and(|threshold| !threshold.is_finite()) {
            ("null_score_diff_threshold is not finite", "give a number, such as -1.5")
        } else {
            return Ok(());
        };
        Err(Error::setting(problem, remedy))
    }

    /// Opens the index, and starts the `served` models and then those that it still needs. It also gives its routes.
    pub(crate) fn load(
        &self,
        served: &[ServedModel],
        limits: &Limits,
        metrics: &Metrics,
    ) -> Result<(Vec<Arc<Model>>, Vec<Route>), Error> {
        // A missing index is reported before a model is downloaded.
        let index = Index::open(&self.dir)?;
        let snapshot = index.snapshot();
        let record = snapshot.embedder().filter(|_| !self.lexical_only);
        if record.is_none() && self.embedder.is_some() {
            return Err(Error::setting(
                format!(
                    "an embedder is named, but the index {} has no vectors",
                    self.dir.display()
                ),
                "leave the embedder out, or build the index again with it",
            ));
        }

        let loaded = served.iter().map(|model| Ok((model.handle.clone(), model.load()?)));
        let mut loader = Loader { index: self, models: loaded.collect::<Result<_, Error>>()? };
        let needs_reader = !self.search_only && !loader.has_reader();
        let embedder = record.map(|record| loader.embedder(record, index.dir())).transpose()?;
        let reranker = self.reranker.as_ref().map(|it| loader.place_of(it)).transpose()?;
        let reader = needs_reader.then(|| loader.place_of(DEFAULT_READER.as_ref())).transpose()?;

        let start = |(_, model)| Model::start(model, limits, metrics);
        let all: Vec<_> = loader.models.into_iter().map(start).collect::<Result<_, _>>()?;
        let (model, depth) = (|place: usize| Arc::clone(&all[place]), self.rerank_depth);
        let models = IndexModels {
            embedder: embedder.map(model),
            reranker: reranker
                .map(|place| Reranker::new(model(place), depth.unwrap_or(DEFAULT_RERANK_DEPTH)))
                .transpose()?,
            reader: match reader {
                _ if self.search_only => Reader::None,
                Some(place) => Reader::Own(model(place)),
                None => Reader::Served,
            },
        };
        let defaults = AskDefaults {
            passages: self.passages.unwrap_or(IndexAnswerer::DEFAULT_PASSAGES),
            null_score_diff_threshold: self.null_score_diff_threshold,
        };
        let retriever = Retriever::new(index, !self.lexical_only, metrics);
        Ok((all, routes::all(IndexService::new(retriever, models, limits), defaults)))
    }
}

/// Finds each model of an index among those that are loaded, and loads it if it is not there.
struct Loader<'a> {
    index: &'a ServedIndex,
    /// Each with its handle.
    models: Vec<(PathBuf, LoadedModel)>,
}

impl Loader<'_> {
    fn has_reader(&self) -> bool {
        let mut heads = self.models.iter().flat_map(|(_, model)| &model.whole.heads);
        heads.any(|(_, head)| matches!(head, diptych_tasks::Predictor::Answerer(_)))
    }

    /// The place of the model that made the index's vectors, which now has the query prompt too.
    fn embedder(&mut self, record: &EmbedderRecord, dir: &Path) -> Result<usize, Error> {
        let encoder = &self.index.encoder;
        let for_queries = |(handle, model): &(PathBuf, LoadedModel)| {
            let embedder = model.whole.embedder.clone().ok_or_else(|| {
                let problem = format!("{} is a preprocessor alone, and cannot embed", model.name);
                Error::setting(problem, "name the whole model that the index was built with")
            })?;
            Ok::<_, Error>(record.query_embedder(embedder, handle, encoder)?)
        };
        let place = match &self.index.embedder {
            Some(moved) => self.place_of(moved)?,
            None => match self.models.iter().position(|model| for_queries(model).is_ok()) {
                Some(served) => served,
                None => self.place_of(&record.handle(dir))?,
            },
        };
        self.models[place].1.query_embedder = Some(for_queries(&self.models[place])?);
        Ok(place)
    }

    fn place_of(&mut self, handle: &Path) -> Result<usize, Error> {
        let is_same = |known: &Path| {
            known == handle
                || matches!((known.canonicalize(), handle.canonicalize()), (Ok(a), Ok(b)) if a == b)
        };
        if let Some(place) = self.models.iter().position(|(known, _)| is_same(known)) {
            return Ok(place);
        }
        let mut model = ServedModel::new(handle).encoder(self.index.encoder.clone());
        if let Some(tokens) = self.index.max_seq_length {
            model = model.max_seq_length(tokens);
        }
        model.check()?;
        // No served model has a slash in its name. Two of the index's may both be called `model`.
        let mut name = format!("index/{}", model.served_name());
        if self.models.iter().any(|(_, model)| model.name == name) {
            name += &format!("-{}", self.models.len());
        }
        self.models.push((handle.into(), LoadedModel { name, alias: None, ..model.load()? }));
        Ok(self.models.len() - 1)
    }
}
