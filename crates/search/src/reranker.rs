//! A cross-encoder that orders hits again.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use diptych_encoder::EncoderOptions;
use diptych_rows::{Fault, Report};
use diptych_tasks::{Classifier, HeadOptions};

use crate::error::{Error, Result};
use crate::hit::Hit;
use crate::scoring::rerank;

pub(crate) struct Reranker {
    pub classifier: Classifier,
    /// The faults that have been warned of. The same passages come back for query after query.
    reported: Mutex<BTreeSet<Fault>>,
}

impl Reranker {
    pub fn load(handle: &Path, encoder: &EncoderOptions) -> Result<Self> {
        let classifier = HeadOptions::new().encoder(encoder.clone()).load_classifier(handle)?;
        classifier.check_can_rank()?;
        classifier.check_pairs(true)?;
        Ok(Self { classifier, reported: Mutex::default() })
    }

    /// The best `top_k` of the hits that were `found` for each query.
    pub fn rerank(
        &self,
        queries: &[&str],
        found: Vec<Vec<Hit>>,
        top_k: usize,
    ) -> Result<Vec<Vec<Hit>>> {
        let pairs = queries.iter().zip(&found);
        let pairs =
            pairs.flat_map(|(query, hits)| hits.iter().map(move |hit| (query, hit.model_text())));
        let (classified, report) =
            self.classifier.classify_pairs_unlogged(&Vec::from_iter(pairs))?;
        self.warn_of_new_faults(&report);
        let mut odds = classified.iter().map(|classification| classification.odds());
        if !odds.clone().all(f64::is_finite) {
            return Err(Error::NotFinite { model: "reranker" });
        }
        let rerank = |hits: Vec<Hit>| {
            let odds = Vec::from_iter(odds.by_ref().take(hits.len()));
            rerank(hits, &odds, top_k)
        };
        Ok(found.into_iter().map(rerank).collect())
    }

    fn warn_of_new_faults(&self, report: &Report) {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        for (fault, ..) in report.faults().filter(|&(fault, ..)| reported.insert(fault)) {
            match fault {
                Fault::Cut { length, .. } => log::warn!(
                    "the reranker reads {length} tokens of a query and a passage, and some are longer; \
                     indexing with --passage-words (`passage_words` in Rust) makes passages shorter"
                ),
                // No other fault applies to a pair.
                _ => log::warn!(
                    "the reranker finds many unknown tokens in some queries or passages, \
                     so it may not know their language"
                ),
            }
        }
    }
}
