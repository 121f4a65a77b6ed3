//! Ordering candidates by the similarity of their embeddings to a query's.

use diptych_data::TextRecords;
use diptych_encoder::{Embedder, Output};
use diptych_rows::{RowBuilder, Text};
use diptych_stream::{BatchLimits, TextItem};

use crate::error::{Error, Result};
use crate::model::warn;
use crate::ranking::{Ranked, RankedRecord, rank_stream};

/// Ranks texts by the similarity of their embeddings to a query's.
///
/// The query and the texts each get the model's prompt for them. The similarity is the cosine, unless the model's
/// `similarity_fn_name` asks for the dot product, or for the Euclidean or the Manhattan distance, which is negated.
#[derive(Clone, Debug)]
pub struct EmbeddingRanker {
    queries: Embedder,
    documents: Embedder,
    similarity: Similarity,
}

#[derive(Clone, Copy, Debug)]
enum Similarity {
    Cosine,
    Dot,
    Euclidean,
    Manhattan,
}

impl EmbeddingRanker {
    /// Ranks with `embedder`, and with its [query](Embedder::query_prompt) and
    /// [document](Embedder::document_prompt) prompts.
    pub fn new(embedder: Embedder) -> Result<Self> {
        Ok(Self {
            similarity: Similarity::named(embedder.similarity_name())?,
            queries: embedder.clone().with_prompt(embedder.query_prompt())?,
            documents: embedder.clone().with_prompt(embedder.document_prompt())?,
        })
    }

    /// Puts `prompt` before the query, in place of the model's own. An empty one turns that off.
    pub fn with_query_prompt(self, prompt: &str) -> Result<Self> {
        Ok(Self { queries: self.queries.with_prompt(prompt)?, ..self })
    }

    /// Puts `prompt` before each candidate, in place of the model's own. An empty one turns that off.
    pub fn with_document_prompt(self, prompt: &str) -> Result<Self> {
        Ok(Self { documents: self.documents.with_prompt(prompt)?, ..self })
    }

    /// Orders `candidates` by their similarity to `query`, the best first.
    pub fn rank(&self, query: &str, candidates: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        let texts = candidates.iter().map(|text| (text.as_ref().to_owned(), None));
        let ranking = match candidates {
            [] => Vec::new(),
            _ => self.rank_records(query, TextRecords::from_texts(texts), None, |_| {})?,
        };
        Ok(ranking
            .iter()
            .map(|&RankedRecord { index, score, .. }| Ranked { index, score })
            .collect())
    }

    /// [`rank`](Self::rank) for a stream of single texts. With a `top_k`, only that many are listed, and memory does not
    /// grow with the input. `on_progress` takes the number of records that are scored.
    /// A pair among the records is an [`Error::InvalidRecord`].
    pub fn rank_records(
        &self,
        query: &str,
        records: TextRecords,
        top_k: Option<usize>,
        on_progress: impl FnMut(usize),
    ) -> Result<Vec<RankedRecord>> {
        let query = self.queries.embed(&[query])?.row(0).to_vec();
        let (preprocessor, file) =
            (self.documents.preprocessor(), records.file().map(str::to_owned));
        let length = preprocessor.default_seq_length();
        let mut builder = RowBuilder::new(preprocessor, length, file.as_deref());
        let usual = BatchLimits::for_model(self.documents.encoder().view());
        let limits = BatchLimits { record_tokens: length, ..usual };
        let score = |batch: &[TextItem]| self.score(&query, batch, &mut builder);
        let ranking = rank_stream(records, limits, top_k, on_progress, score)?;
        warn(&builder.report);
        Ok(ranking)
    }

    fn score(
        &self,
        query: &[f32],
        batch: &[TextItem],
        builder: &mut RowBuilder<'_>,
    ) -> Result<Vec<(f64, f32)>> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let texts: Vec<Text<'_>> = batch.iter().map(TextItem::texts).collect();
        let rows = builder.truncated_rows(&texts)?;
        let ids = Vec::from_iter(rows.iter().map(|row| (&row.word_ids, &row.type_ids)));
        let embeddings = self.documents.run_rows(&ids, &[Output::Default])?.remove(0);
        let score = |embedding: &[f32]| match self.similarity.of(query, &embedding[..query.len()]) {
            score if score.is_finite() => Ok((score, score as f32)),
            _ => Err(Error::NonFiniteEmbedding),
        };
        embeddings.values.chunks(embeddings.width).map(score).collect()
    }
}

impl Similarity {
    fn named(name: &str) -> Result<Self> {
        match name {
            "cosine" => Ok(Self::Cosine),
            "dot" | "dot_product" => Ok(Self::Dot),
            "euclidean" => Ok(Self::Euclidean),
            "manhattan" => Ok(Self::Manhattan),
            _ => Err(Error::Unsupported {
                request: "rank",
                reason: format!("its similarity_fn_name is {name:?}"),
                remedy: "use a model that compares by cosine, dot, euclidean or manhattan",
            }),
        }
    }

    fn of(self, a: &[f32], b: &[f32]) -> f64 {
        let sum = |term: fn(f64, f64) -> f64| -> f64 {
            a.iter().zip(b).map(|(&a, &b)| term(a.into(), b.into())).sum()
        };
        match self {
            Self::Cosine => {
                let norms = (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt();
                sum(|a, b| a * b) / norms.max(f64::MIN_POSITIVE)
            }
            Self::Dot => sum(|a, b| a * b),
            Self::Euclidean => -sum(|a, b| (a - b).powi(2)).sqrt(),
            Self::Manhattan => -sum(|a, b| (a - b).abs()),
        }
    }
}
