//! Mining hard negatives: the documents that an embedder finds most like a query, without being its positives.

use std::path::{Path, PathBuf};

use diptych_trainer::step::Example;
use diptych_trainer::{ContentDigest, Examples, Reader, TaskContext, Ticker};

use super::data::{Collection, Groups, Role};
use super::retrieval::{best_of, map_cosines};
use super::scores::{embed_all, embedding_with};
use crate::error::{Error, Result};

/// Changes whenever the same inputs would give other negatives.
const VERSION: &str = "mined negatives 1";
/// A document whose cosine is within this share of the positive's may well be a positive too (Moreira et al. 2024).
const MARGIN: f32 = 0.05;

/// An embedder that has been found, and not yet loaded.
pub(super) struct Miner {
    dir: PathBuf,
    pub digest: String,
    /// The negatives to find for each record.
    pub count: usize,
}

impl Miner {
    pub fn open(handle: &Path, count: usize, context: &TaskContext<'_>) -> Result<Self> {
        let folder = context.open_helper(handle)?;
        Ok(Self { dir: folder.dir().to_owned(), digest: TaskContext::digest_of(&folder)?, count })
    }

    /// Adds negatives to each record, from the file's own documents. They are cached.
    pub fn add_negatives(&self, groups: &mut Groups, context: &TaskContext<'_>) -> Result<()> {
        let collection = Collection::of(groups);
        let (_, found) = Examples::cached(
            &Mining { miner: self, groups, collection: &collection, context },
            context.options(),
        )?;
        let texts = |record: &diptych_data::TextGroup| {
            let own = found[collection.queries.find(&record.anchor)].iter();
            Vec::from_iter(own.map(|&document| collection.corpus.texts[document].to_owned()))
        };
        let negatives = Vec::from_iter(groups.records.iter().map(texts));
        groups
            .records
            .iter_mut()
            .zip(negatives)
            .for_each(|(record, more)| record.negatives.extend(more));
        Ok(())
    }
}

/// Gives no examples. Its findings are each query's negatives.
struct Mining<'a> {
    miner: &'a Miner,
    groups: &'a Groups,
    collection: &'a Collection<'a>,
    context: &'a TaskContext<'a>,
}

impl Reader for Mining<'_> {
    type Error = Error;
    type Findings = Vec<Vec<usize>>;

    fn identify(&self, digest: &mut ContentDigest) {
        let settings = format!("{} {}", self.miner.count, self.context.is_dry_run());
        [VERSION, &self.miner.digest, &settings, &self.groups.content_digest()]
            .iter()
            .for_each(|it| digest.add(it));
    }

    fn read(
        &self,
        _: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
    ) -> Result<Self::Findings> {
        let (Collection { queries, corpus, relevant }, count) = (self.collection, self.miner.count);
        let others = |query: usize| {
            let (record, positives) = &relevant[query];
            let given = Vec::from_iter(record.negatives.iter().map(|text| corpus.find(text)));
            let is_new = move |it: &usize| {
                !positives.contains(it) && !given.contains(it) && corpus.texts[*it] != record.anchor
            };
            (0..corpus.texts.len()).filter(is_new)
        };
        if (0..relevant.len()).any(|query| others(query).nth(count - 1).is_none()) {
            let problem = format!(
                "it has only {} different documents, too few to mine {count} negatives from",
                corpus.texts.len()
            );
            return Err(Error::file(
                &self.groups.name,
                problem,
                "mine fewer, or give more records",
            ));
        } else if self.context.is_dry_run() {
            return Ok((0..relevant.len())
                .map(|query| others(query).take(count).collect())
                .collect());
        }
        let embedder = self.context.helper_engine()?.load_embedder(&self.miner.dir)?;
        let mut ticker = Ticker::new(
            "embedding the texts to mine negatives",
            queries.texts.len() + corpus.texts.len(),
        );
        let lists = [(&queries.texts[..], Role::Query), (&corpus.texts[..], Role::Document)];
        let vectors =
            embed_all(lists, &embedding_with(&embedder)?, &mut |done, _| ticker.tick(done))?;
        Ok(map_cosines(vectors.each_ref().map(|all| all.view()), |query, cosines| {
            let positive = relevant[query]
                .1
                .iter()
                .map(|&document| cosines[document])
                .fold(f32::INFINITY, f32::min);
            choose(others(query), cosines, positive - MARGIN * positive.abs(), count)
        }))
    }
}

/// The `count` best of the `documents` below `limit`. If those are too few, the least similar of the others follow.
fn choose(
    documents: impl Iterator<Item = usize>,
    cosines: &[f32],
    limit: f32,
    count: usize,
) -> Vec<usize> {
    let (safe, doubtful): (Vec<_>, Vec<_>) =
        documents.partition(|&document| cosines[document] < limit);
    let mut chosen = best_of(safe, cosines, count);
    if chosen.len() < count {
        chosen.extend(
            best_of(doubtful, cosines, usize::MAX).into_iter().rev().take(count - chosen.len()),
        );
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_that_rivals_the_positive_is_the_last_resort() {
        let cosines = [0.1, 0.95, 0.6, 0.79, 0.5];
        assert_eq!(choose(0..5, &cosines, 0.76, 2), [2, 4]);
        assert_eq!(choose(0..5, &cosines, 0.76, 4), [2, 4, 0, 3]);
    }
}
