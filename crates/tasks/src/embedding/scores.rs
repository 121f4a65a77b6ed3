//! Scores embeddings on a file: by correlation for scored pairs, and otherwise by retrieval.

use diptych_data::{Columns, DataSource, ReadOptions};
use diptych_encoder::Embedder;
use diptych_report::{Mistake, Review};
use diptych_trainer::OnProgress;
use ndarray::{Array2, ArrayView2, Axis, s};
use serde_json::{Map, json};

use super::data::{Collection, Groups, Role, Shape};
use super::retrieval::{self, Ranking, map_cosines, unit_rows};
use crate::error::{Error, Result};
use crate::metrics::{self, Assessment, percent};
use crate::model::CHUNK_RECORDS;

/// Gives the embeddings of a few texts of one role.
pub(super) type Embed<'a> = &'a dyn Fn(&[&str], Role) -> Result<Array2<f32>>;

/// An [`Embed`] with a model's own prompts.
pub(super) fn embedding_with(
    embedder: &Embedder,
) -> Result<impl Fn(&[&str], Role) -> Result<Array2<f32>> + use<>> {
    let [query, document] = [embedder.query_prompt(), embedder.document_prompt()]
        .map(|it| embedder.clone().with_prompt(it));
    let by_role = [query?, document?];
    Ok(move |texts: &[&str], role: Role| Ok(by_role[role as usize].embed_unlogged(texts)?.0))
}

/// The embeddings of each list of texts, which has its role. No list is empty.
pub(super) fn embed_all<const N: usize>(
    lists: [(&[&str], Role); N],
    embed: Embed<'_>,
    on_progress: OnProgress<'_>,
) -> Result<[Array2<f32>; N]> {
    let (total, mut done) = (lists.iter().map(|(texts, _)| texts.len()).sum(), 0);
    let mut all = [(); N].map(|()| Array2::zeros((0, 0)));
    for ((texts, role), all) in lists.into_iter().zip(&mut all) {
        for chunk in texts.chunks(CHUNK_RECORDS) {
            on_progress(done, total);
            let vectors = embed(chunk, role)?;
            if vectors.iter().any(|value| !value.is_finite()) {
                return Err(Error::NonFiniteEmbedding);
            } else if all.is_empty() {
                *all = vectors;
            } else {
                all.append(Axis(0), vectors.view()).expect("embeddings have one width");
            }
            done += chunk.len();
        }
    }
    on_progress(total, total);
    Ok(all)
}

/// The name of the score that stands for a file of this `shape`.
pub(super) fn main_score(shape: Shape) -> &'static str {
    if shape == Shape::ScoredPairs { "spearman" } else { "ndcg@10" }
}

/// Refuses a file that says nothing of which texts are alike.
pub(super) fn check_can_score(groups: &Groups) -> Result<()> {
    let remedy = "give pairs, triplets, scored pairs, or questions with their contexts";
    match groups.shape() {
        Shape::Texts => Err(Error::file(
            &groups.name,
            "it has single texts, on which embeddings cannot be scored",
            remedy,
        )),
        _ => Ok(()),
    }
}

/// Scores `embedder` on a file.
pub(crate) fn assess_embedder(
    embedder: &Embedder,
    (source, reading, columns): (&DataSource, &ReadOptions, &Columns),
    on_progress: OnProgress<'_>,
) -> Result<Assessment> {
    let groups = Groups::open(source, reading, columns)?;
    check_can_score(&groups)?;
    let (preprocessor, prompts) =
        (embedder.preprocessor(), [embedder.query_prompt(), embedder.document_prompt()]);
    super::examples::Prompted::new(preprocessor, prompts, preprocessor.default_seq_length())
        .warn_of(&groups)?;
    embedder.warn_if_untrained();
    assess(&groups, &embedding_with(embedder)?, &[], on_progress)
}

/// Scores the embeddings of `groups`, and also gives the main score of each of their prefixes of these `widths`.
pub(super) fn assess(
    groups: &Groups,
    embed: Embed<'_>,
    widths: &[usize],
    on_progress: OnProgress<'_>,
) -> Result<Assessment> {
    let (records, [first_role, second_role]) = (&groups.records, groups.roles());
    let collection = (groups.shape() != Shape::ScoredPairs).then(|| Collection::of(groups));
    let (first, second) = match &collection {
        Some(it) => (it.queries.texts.clone(), it.corpus.texts.clone()),
        None => records.iter().map(|record| (&*record.anchor, &*record.positives[0])).unzip(),
    };
    let vectors = embed_all([(&first, first_role), (&second, second_role)], embed, on_progress)?;
    let at_width = |width: usize| {
        let vectors = vectors.each_ref().map(|all| all.slice(s![.., ..width.min(all.ncols())]));
        collection
            .as_ref()
            .map_or_else(|| of_scored_pairs(groups, vectors), |it| of_retrieval(it, vectors))
    };
    let (name, Assessment { mut scores, review }) =
        (main_score(groups.shape()), at_width(usize::MAX));
    if widths.iter().any(|&width| width < vectors[0].ncols()) {
        let of_width =
            |&width: &usize| (width.to_string(), json!({name: at_width(width).scores.get(name)}));
        scores = scores.with("dimensions", Map::from_iter(widths.iter().map(of_width)));
    }
    Ok(Assessment { scores, review })
}

/// A pair is the worse, the further its rank by cosine is from its rank by score.
fn of_scored_pairs(groups: &Groups, vectors: [ArrayView2<'_, f32>; 2]) -> Assessment {
    let [first, second] = vectors.map(unit_rows);
    let cosines = Vec::from_iter((first * second).sum_axis(Axis(1)).into_iter().map(f64::from));
    let gold = Vec::from_iter(groups.records.iter().filter_map(|record| record.score));
    let (mut review, [own_ranks, gold_ranks]) =
        (Review::default(), [&cosines, &gold].map(|it| metrics::ranks(it)));
    for (index, record) in
        groups.records.iter().enumerate().filter(|&(at, _)| own_ranks[at] != gold_ranks[at])
    {
        let (name, texts) = (
            Mistake::name(record.id.as_deref(), record.line),
            [&*record.anchor, &record.positives[0]],
        );
        let sides = [gold[index].to_string(), format!("cosine {:.3}", cosines[index])];
        let distance = (own_ranks[index] - gold_ranks[index]).abs();
        review.mistakes.extend([Mistake::new(&name, texts, [&sides[0], &sides[1]], distance)]);
    }
    // Scores need not be on the scale of cosines, so their squared error says nothing.
    Assessment { scores: metrics::of_numbers(&cosines, &gold).without("mse"), review }
}

/// A query is the worse, the lower its first relevant document ranks.
fn of_retrieval(collection: &Collection<'_>, vectors: [ArrayView2<'_, f32>; 2]) -> Assessment {
    let Collection { corpus, relevant, .. } = collection;
    let (rankings, are_nearer): (Vec<_>, Vec<_>) = map_cosines(vectors, |query, cosines| {
        let (record, own) = &relevant[query];
        let is_nearer =
            record.negatives.iter().all(|text| cosines[own[0]] > cosines[corpus.find(text)]);
        (Ranking::new(cosines, own), is_nearer)
    })
    .into_iter()
    .unzip();
    let mut review = Review::default();
    for ((record, _), Ranking { top, ranks }) in relevant.iter().zip(&rankings) {
        if let (rank @ 2.., document) = ranks[0] {
            let (name, gold) = (
                Mistake::name(record.id.as_deref(), record.line),
                format!("(rank {rank}) {}", corpus.texts[document]),
            );
            review.mistakes.extend([Mistake::new(
                &name,
                [&*record.anchor],
                [&gold, corpus.texts[*top]],
                rank as f64,
            )]);
        }
    }
    let mut scores = retrieval::scores(&rankings);
    if !relevant[0].0.negatives.is_empty() {
        scores = scores.with(
            "triplet_accuracy",
            percent(are_nearer.iter().filter(|&&it| it).count(), relevant.len()),
        );
    }
    Assessment {
        scores: scores.with("total", relevant.len()).with("documents", corpus.texts.len()),
        review,
    }
}
