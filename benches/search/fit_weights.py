"""Fits the weights of crates/search/src/scoring.rs by maximum likelihood, on the training sets alone.

python benches/search/fit_weights.py DATA --work WORK

Each stage is a softmax over one question's candidates. It builds on the rounded weights of the stages before it.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from torchmetrics.functional.text import squad

import articles
from articles import Question
from prototype import Array, Models, Passage, bm25, cut

# The constants of scoring.rs.
CANDIDATES, RERANK_DEPTH, PASSAGES = 100, 20, 5
FAIR_MATCH, MATCH_WEIGHT, MAX_MATCH_SHIFT = 0.6, 10.0, 3.0
LEXICAL, FUSED, RERANKED, HIT_WEIGHT = [12.0], [8.0, 2.0], [0.8, 0.25], 1.25

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DISTILBERT, DEFAULT_READER = "distilbert/distilbert-base-cased-distilled-squad", "deepset/roberta-base-squad2"
SEARCHED, READ, READ_ON_HALF = 4000, 900, 800


@dataclass(frozen=True)
class Hit:
    passage: Passage
    match: float
    """BM25 over the sum of the query's idf."""
    score: float


Rankings = list[tuple[Question, list[Hit]]]


def fit(name: str, groups: list[tuple[Array, Array]]) -> None:
    """A group is a question's candidates: their features, as `[candidates, features]`, and which of them are right."""
    usable = [(features, right) for features, right in groups if right.any()]

    def loss(weights: Array) -> float:
        logits = ((features @ weights, right) for features, right in usable)
        return float(np.mean([np.logaddexp.reduce(each) - np.logaddexp.reduce(each[right]) for each, right in logits]))

    weights = minimize(loss, np.ones(usable[0][0].shape[1])).x
    ranks = np.array([right[np.argsort(-features @ weights)].argmax() for features, right in usable])
    first, five = (100 * (ranks < count).sum() / len(groups) for count in (1, 5))
    print(f"{name}: weights {weights.round(2)}; right first {first:.1f}%, among five {five:.1f}%", flush=True)


def rank(name: str | None, found: list[tuple[Question, list[Hit], Array]], weights: list[float]) -> Rankings:
    """Scores and sorts the hits by `weights`. Given a `name`, it first prints the weights that fit best."""
    if name:
        fit(name, [(features, np.array([h.passage.answers(q) for h in hits])) for q, hits, features in found])
    scored = ((q, map(rescored, hits, features @ weights)) for q, hits, features in found)
    return [(question, sorted(hits, key=lambda hit: -hit.score)) for question, hits in scored]


def rescored(hit: Hit, score: float) -> Hit:
    return Hit(hit.passage, hit.match, score)


def search(name: str | None, questions: list[Question], passages: list[Passage], cosines: Array | None) -> Rankings:
    scores, query_idf = bm25(questions, passages)
    found = []
    for index, (question, match) in enumerate(zip(questions, scores / query_idf[:, None], strict=True)):
        chosen = np.argsort(-match)[: min(CANDIDATES, int(np.count_nonzero(match)))]
        features = []
        if cosines is not None:
            chosen = np.union1d(chosen, np.argsort(-cosines[index])[:CANDIDATES])
            near = cosines[index, chosen]
            features.append((near - near.mean()) / near.std())
        features.insert(0, match[chosen] / max(match.max(), FAIR_MATCH))
        found.append((question, [Hit(passages[at], match[at], 0) for at in chosen], np.stack(features, axis=1)))
    return rank(name, found, LEXICAL if cosines is None else FUSED)


def rerank(models: Models, rankings: Rankings) -> Rankings:
    rankings = [(question, hits[:RERANK_DEPTH]) for question, hits in rankings]
    logits = models.rerank(RERANKER, [(q.text, hit.passage.with_heading()) for q, hits in rankings for hit in hits])
    features = (np.array([[logits[q.text, h.passage.with_heading()], h.score] for h in hits]) for q, hits in rankings)
    found = [(q, hits, each) for (q, hits), each in zip(rankings, features, strict=True)]
    return rank("Reranked [logit, score]", found, RERANKED)


def f1(question: Question, answer: str) -> float:
    target = {"id": "", "answers": {"text": question.answers}}
    return float(squad({"id": "", "prediction_text": answer}, target)["f1"])


def answer(name: str, models: Models, reader: str, rankings: Rankings, indexed: set[int]) -> None:
    """Fits the answers' weights, and shows what abstaining does if some of the articles are not `indexed`."""
    rankings = [(question, hits[:PASSAGES]) for question, hits in rankings if hits]
    readings = models.read(reader, [(q.text, hit.passage.text) for q, hits in rankings for hit in hits])
    groups, outcomes = [], []
    for question, hits in rankings:
        read = [(hit, *readings[question.text, hit.passage.text]) for hit in hits]
        spans = [(hit, text, score, null) for hit, found, null in read for text, score in found.items()]
        features = np.array([[hit.score, score] for hit, _, score, _ in spans])
        if is_indexed := question.article in indexed:
            groups.append((features, np.array([f1(question, text) == 100 for _, text, _, _ in spans])))
        hit, text, score, null = spans[(features @ [HIT_WEIGHT, 1]).argmax()]
        shift = np.clip(MATCH_WEIGHT * (FAIR_MATCH - hit.match), -MAX_MATCH_SHIFT, MAX_MATCH_SHIFT)
        odds = null - score + HIT_WEIGHT * (hits[0].score - hit.score) + shift
        outcomes.append((is_indexed, f1(question, text), null - score, odds))
    fit(f"{reader}, {name} [hit, span]", groups)
    kept, scores, *both_odds = map(np.array, zip(*outcomes, strict=True))
    print(f"    F1 {scores[kept].mean():.1f}")
    if not kept.all():
        for label, abstains in zip(["the reader's", "the combined"], np.array(both_odds) > 0, strict=True):
            share, lost = 100 * abstains[~kept].mean(), (scores * abstains)[kept].mean()
            print(f"    by {label} null odds, it abstains on {share:.1f}% of those left out, and loses {lost:.1f} F1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help=f"a folder with {articles.SQUAD['train']} and {articles.CMRC['train']}")
    parser.add_argument("--binary", type=Path, default=Path("target/release/diptych"))
    parser.add_argument("--work", type=Path, required=True, help="a folder that keeps the models' outputs")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    models = Models(arguments.binary.resolve(), arguments.work)

    texts, questions = articles.read(arguments.data / articles.CMRC["train"])
    search("Chinese [BM25]", questions[:SEARCHED], cut(texts), None)

    texts, questions = articles.read(arguments.data / articles.SQUAD["train"])
    questions, passages = questions[:SEARCHED], cut(texts)
    vectors = models.embed(EMBEDDER, [q.text for q in questions] + [passage.with_heading() for passage in passages])
    cosines = vectors[: len(questions)] @ vectors[len(questions) :].T
    lexical = search("English [BM25]", questions, passages, None)[:READ]
    fused = search("Fused [BM25, cosine]", questions, passages, cosines)[:READ]
    for name, rankings in {"lexical": lexical, "fused": fused, "reranked": rerank(models, fused)}.items():
        answer(name, models, DISTILBERT, rankings, {article.number for article in texts})

    indexed = {article.number for article in texts[::2]}
    half = [index for index, passage in enumerate(passages) if passage.article in indexed]
    for name, near in {"lexical": None, "fused": cosines[:READ_ON_HALF, half]}.items():
        rankings = search(None, questions[:READ_ON_HALF], [passages[i] for i in half], near)
        answer(f"{name} on half of the articles", models, DEFAULT_READER, rankings, indexed)


if __name__ == "__main__":
    main()
