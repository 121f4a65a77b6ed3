"""Trains an embedder with sentence-transformers' own trainer, under the flags of `diptych train embed`.

A CSV file holds scored pairs, as STS-B's does, and gets the cosine loss. A SQuAD-style file gets in-batch negatives.
With a dev file of questions, metrics.json has the retrieval scores before and after training.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator
from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss, MultipleNegativesRankingLoss

from jobs import read_questions

TOP_SCORE = 5
RETRIEVAL_SCORES = ["ndcg@10", "mrr@10", "accuracy@1", "recall@10", "map@100"]


def question_pairs(source: Path) -> list[tuple[str, str]]:
    return [(paragraph["qas"][0]["question"], paragraph["context"]) for paragraph in read_questions(source)[1]]


def scored_pairs(source: Path) -> dict[str, list[Any]]:
    with source.open(newline="", encoding="utf-8") as file:
        first, second, scores = zip(*csv.reader(file), strict=True)
    return {"first": list(first), "second": list(second), "score": [float(score) / TOP_SCORE for score in scores]}


def retrieval_scores(model: SentenceTransformer, source: Path) -> dict[str, float]:
    """Each text is its own id, so equal questions are one query."""
    relevant: dict[str, set[str]] = {}
    for question, context in question_pairs(source):
        relevant.setdefault(question, set()).add(context)
    corpus: dict[str, Any] = {context: context for contexts in relevant.values() for context in contexts}
    scores = InformationRetrievalEvaluator({question: question for question in relevant}, corpus, relevant)(model)
    return {name: 100 * float(scores[f"cosine_{name}"]) for name in RETRIEVAL_SCORES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--dev", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=float, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--learning-rate", type=float, required=True)
    arguments = parser.parse_args()

    model = SentenceTransformer(arguments.model, device="cpu")
    is_scored = arguments.train.suffix == ".csv"
    if is_scored:
        columns = scored_pairs(arguments.train)
    else:
        questions, contexts = zip(*question_pairs(arguments.train), strict=True)
        columns = {"anchor": list(questions), "positive": list(contexts)}
    options = SentenceTransformerTrainingArguments(
        output_dir=str(arguments.out),
        num_train_epochs=arguments.epochs,
        per_device_train_batch_size=arguments.batch_size,
        learning_rate=arguments.learning_rate,
        warmup_steps=0.1,
        batch_sampler="batch_sampler" if is_scored else "no_duplicates",
        save_strategy="no",
        report_to="none",
        use_cpu=True,
    )
    loss = CosineSimilarityLoss(model) if is_scored else MultipleNegativesRankingLoss(model)
    before = arguments.dev and retrieval_scores(model, arguments.dev)
    SentenceTransformerTrainer(model, options, train_dataset=Dataset.from_dict(columns), loss=loss).train()
    model.save(str(arguments.out / "model"), create_model_card=False)
    if arguments.dev:
        scores = retrieval_scores(model, arguments.dev) | {"before_training": before}
        (arguments.out / "metrics.json").write_text(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
