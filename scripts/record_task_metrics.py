"""Records what scikit-learn, SciPy and seqeval give for random predictions.

Usage: python scripts/record_task_metrics.py > fixtures/tasks/metrics.json
"""

import json
import random

from scipy import stats
from seqeval import metrics as entities
from sklearn import metrics

Case = tuple[object, object, dict[str, float]]
RANDOM = random.Random(0)


def in_percent(**scores: float) -> dict[str, float]:
    return {name: 100 * float(score) for name, score in scores.items()}


def classes(count: int, size: int) -> Case:
    gold = [RANDOM.randrange(count) for _ in range(size)]
    predicted = [RANDOM.choice([label, RANDOM.randrange(count)]) for label in gold]
    scores = in_percent(
        accuracy=metrics.accuracy_score(gold, predicted),
        macro_f1=metrics.f1_score(gold, predicted, average="macro"),
        f1=metrics.f1_score(gold, predicted, labels=[1], average="micro", zero_division=0),
    )
    return predicted, gold, scores


def numbers(size: int) -> Case:
    gold = [0.0, 5.0, *(RANDOM.randrange(11) / 2 for _ in range(size))]
    predicted = [round(score + RANDOM.gauss(0, 2)) / 3 for score in gold]
    scores = in_percent(
        pearson=stats.pearsonr(predicted, gold)[0],
        spearman=stats.spearmanr(predicted, gold)[0],
        auc=metrics.roc_auc_score([score > 2 for score in gold], predicted),
    )
    return predicted, gold, scores | {"mse": float(metrics.mean_squared_error(gold, predicted))}


def tags(prefixes: str) -> Case:
    """Random tags break every rule of their scheme."""
    names = ["O", "O", *(f"{prefix}-{label}" for prefix in prefixes for label in ["PER", "creative-work"])]
    gold = [RANDOM.choices(names, k=RANDOM.randint(1, 9)) for _ in range(12)]
    predicted = [[RANDOM.choice([tag, tag, RANDOM.choice(names)]) for tag in text] for text in gold]
    scores = in_percent(
        precision=entities.precision_score(gold, predicted),
        recall=entities.recall_score(gold, predicted),
        f1=entities.f1_score(gold, predicted),
        accuracy=entities.accuracy_score(gold, predicted),
    )
    return list(map(" ".join, predicted)), list(map(" ".join, gold)), scores


if __name__ == "__main__":
    recorded = {
        "classes": [classes(count, size) for count in (2, 5) for size in (3, 40)],
        "numbers": [numbers(size) for size in (4, 40)],
        "tags": [tags(prefixes) for prefixes in ("I", "BI", "BI", "BIES", "BIES")],
    }
    print(json.dumps(recorded))
