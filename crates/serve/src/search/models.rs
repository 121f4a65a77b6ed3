//! The models that work for an index, and the rows that each makes of a query and its passages.

use std::sync::Arc;

use diptych_qa::{QuestionAnswerer, Settings};
use diptych_search::{Hit, IndexPrediction, PlannedReading, scoring};

use crate::call::Call;
use crate::catalog::Scope;
use crate::embeddings::Prompted;
use crate::error::Error;
use crate::model::{Head, Model};
use crate::readout::{ReadoutId, Row};
use crate::refusal::{Cause, Refusal, Result};
use crate::routes::inputs::{Packer, Truncation};
use crate::routes::scoring::Scorer;
use crate::work::Work;

pub(super) struct IndexModels {
    pub embedder: Option<Arc<Model>>,
    pub reranker: Option<Reranker>,
    pub reader: Reader,
}

/// The embedder of a `model` that embeds an index's queries, and the readout of its vectors.
pub(super) fn query_embedder(model: &Model) -> Result<(&Prompted, ReadoutId)> {
    let prompted = model.served_encoder()?.embeddings.for_queries.as_ref();
    let found = prompted.and_then(|it| Some((it, it.default_output?)));
    found.ok_or_else(|| Refusal::failed(format_args!("{} gives no embeddings", model.name)))
}

/// The vector of a query.
pub(super) fn embed(
    call: &Call<'_>,
    model: &Arc<Model>,
    (field, query): (&str, &str),
    truncate: Option<bool>,
) -> Result<Work<Vec<f32>>> {
    let (Prompted { embedder, .. }, readout) = query_embedder(model)?;
    let (preprocessor, dimensions) = (embedder.preprocessor(), embedder.dimensions());
    let how = Truncation { truncate, truncation_direction: None };
    let packer = Packer::new(call, preprocessor, preprocessor.default_seq_length(), how);
    let row = Row::new(readout, packer.row(&[query], || field.into())?);
    Ok(Work::new(model, vec![row], move |outputs| Ok(outputs[0][0].values[..dimensions].into())))
}

#[derive(Clone)]
pub(super) struct Reranker {
    pub model: Arc<Model>,
    /// The passages that it scores, unless a request wants more.
    pub depth: usize,
}

impl Reranker {
    pub fn new(model: Arc<Model>, depth: usize) -> Result<Self, Error> {
        if Scorer::for_ranking(Scope::of(&model)).is_err() {
            return Err(Error::setting(
                format!("the reranker {} has no head that ranks, or has several", model.name),
                "give --reranker a cross-encoder, or no handle for the default one",
            ));
        }
        Ok(Self { model, depth })
    }

    /// The best `top_k` of `hits`.
    pub fn rerank(
        &self,
        call: &Call<'_>,
        query: &str,
        hits: Vec<Hit>,
        top_k: usize,
    ) -> Result<Work<Vec<Hit>>> {
        let scorer = Scorer::for_ranking(Scope::of(&self.model))?;
        // A client cannot shorten a passage, so a long pair is never refused.
        let packer = scorer.packer(call, Truncation { truncate: Some(true), ..Default::default() });
        let tokenize = |text: &str| self.model.preprocessor.tokenize(&[text]);
        let query = tokenize(query)?;
        let row = |hit: &Hit| {
            packer.row_of_ids(&[query[0].ids(), tokenize(&hit.model_text())?[0].ids()], String::new)
        };
        let rows = hits.iter().map(row).collect::<Result<_>>()?;
        Ok(scorer.classify(rows).map(move |found| {
            scoring::rerank(hits, &Vec::from_iter(found.iter().map(|it| it.odds())), top_k)
        }))
    }
}

/// Who answers a question that names no model.
pub(super) enum Reader {
    /// The server only searches.
    None,
    /// The first served model that can.
    Served,
    Own(Arc<Model>),
}

impl Reader {
    /// The head that reads for a request whose `model` is `name`.
    pub fn choose(&self, served: Scope<'_>, name: Option<&str>) -> Result<ReadingHead> {
        let scope = match self {
            Self::None => {
                let remedy = "use /search, or start the server without --search-only";
                return Err(Refusal::new(Cause::WrongModel, "this server only searches", remedy));
            }
            Self::Own(own) if name.is_none_or(|name| name.is_empty() || name == own.name) => {
                Scope::of(own)
            }
            _ => served.named(name)?,
        };
        let (model, head) = scope.head_for("answer questions", |head| head.answers().into())?;
        Ok(ReadingHead { model: Arc::clone(model), head: head.clone() })
    }
}

/// A head that answers questions, with its model.
pub(super) struct ReadingHead {
    pub model: Arc<Model>,
    head: Head,
}

impl ReadingHead {
    pub fn answerer(&self) -> &QuestionAnswerer {
        self.head.answerer().expect("only a head that answers is chosen")
    }

    /// The answer to a `question` from all of its `hits`.
    pub fn read(
        &self,
        call: &Call<'_>,
        question: &str,
        hits: Vec<Hit>,
        settings: &Settings,
        truncate: Option<bool>,
    ) -> Result<Work<IndexPrediction>> {
        let planned =
            PlannedReading::new(self.answerer(), question, hits, settings).map_err(in_own_terms)?;
        if let Some(kept) = planned.question_cut_to() {
            let all = self.model.preprocessor.tokenize(&[question])?[0].len();
            call.truncate(truncate, || "question".into(), all, kept)?;
        }
        call.check_tokens(planned.token_count())?;
        let rows = planned.rows()?.into_iter();
        let rows = rows.map(|row| Row::from_ids(self.head.readout, row.word_ids, row.type_ids));
        Ok(Work::new(&self.model, rows.collect(), move |outputs| {
            Ok(planned.decode(outputs.iter().map(|row| &row[0].values[..]))?)
        }))
    }
}

/// The library's remedy names settings that a request does not have.
fn in_own_terms(error: diptych_search::Error) -> Refusal {
    use diptych_qa::Error::{NoRoom, OverlapTooLarge};
    match error {
        diptych_search::Error::Answering(NoRoom { .. } | OverlapTooLarge { .. }) => {
            Refusal::invalid(
                "`question` leaves too little of the reader's window for a passage",
                "shorten it",
            )
        }
        error => error.into(),
    }
}

impl From<diptych_search::Error> for Refusal {
    fn from(error: diptych_search::Error) -> Self {
        Self::of_library(error.kind(), &error)
    }
}
