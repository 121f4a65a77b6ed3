"""Records what scikit-learn, SciPy, seqeval and sentence-transformers give for random predictions.

Usage: python scripts/record_task_metrics.py [TEXTS] > fixtures/tasks/metrics.json

TEXTS is the number of texts in each set of tags, 200 by default.
"""

import json
import random
import sys
import warnings

from numpy import nan_to_num
from scipy import stats
from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator
from seqeval import metrics as entities
from seqeval import scheme as schemes
from sklearn import metrics

Case = tuple[object, object, dict[str, float]]
Tag = tuple[str, str]
# The predicted and the gold texts, as the index of each word's tag.
Texts = tuple[list[list[int]], list[list[int]]]

RANDOM = random.Random(0)
TEXTS = int(sys.argv[1]) if sys.argv[1:] else 200
OUTSIDE = ("O", "")
LABELS = ["PER", "LOC", "creative-work"]
PREFIXES = {"IOB1": "BI", "IOB2": "BI", "IOE1": "IE", "IOE2": "IE", "IOBES": "BIES", "BILOU": "BILU"}
SPELLINGS = [
    "{prefix}-{label}",
    "{label}-{prefix}",
    "{prefix}_{label}",
    "{prefix}{label}",
    "{label}{prefix}",
    "{prefix}",
]
ODD_TAGS = "O O 0 o . X B I E S B- -I B-X I-X E-X S-X M-X U-X O-X b-X X-B X-I X-O B--X I-X- ORG PER"
ODD_NAMES = ODD_TAGS.split()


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


def label_lists(size: int) -> Case:
    """Of six labels, one is never predicted and one is never right."""
    gold = [[RANDOM.random() < share for share in (0.5, 0.3, 0.3, 0.1, 0.2, 0)] for _ in range(size)]
    predicted = [[at != 4 and flag != (RANDOM.random() < 0.2) for at, flag in enumerate(row)] for row in gold]
    scores = {
        "accuracy": metrics.accuracy_score(gold, predicted),
        "hamming_loss": metrics.hamming_loss(gold, predicted),
    }
    for average in ["micro", "macro", "weighted", "samples"]:
        found = metrics.precision_recall_fscore_support(gold, predicted, average=average, zero_division=0)
        named = zip(["precision", "recall", "f1"], found[:3], strict=True)
        scores |= {f"{average}_{name}": score for name, score in named if average != "samples" or name == "f1"}
    own, right = ([[at for at, flag in enumerate(row) if flag] for row in side] for side in (predicted, gold))
    return own, right, in_percent(**scores)


def rankings(documents: int) -> Case:
    """Each query's cosine with each document, and its relevant documents, which tend to score higher."""
    relevant = [RANDOM.sample(range(documents), min(count, documents)) for count in (1, 1, 1, 2, 3, 12)]
    ranked = [sorted(range(documents), key=lambda it: RANDOM.random() ** (0.2 if it in own else 1)) for own in relevant]
    cosines = [[order.index(document) / 1000 for document in range(documents)] for order in ranked]
    judged = {str(query): set(map(str, own)) for query, own in enumerate(relevant)}
    evaluator = InformationRetrievalEvaluator({query: query for query in judged}, {}, judged)
    found = evaluator.compute_metrics(
        [[{"corpus_id": str(at), "score": it} for at, it in enumerate(row)] for row in cosines]
    )
    cutoffs = [("ndcg", 10), ("mrr", 10), ("accuracy", 1), ("recall", 10), ("map", 100)]
    return cosines, relevant, in_percent(**{f"{name}@{k}": found[f"{name}@k"][k] for name, k in cutoffs})


def valid_tags(scheme: str) -> list[Tag]:
    """A text of entities and gaps, in which entities of one type often touch."""
    labels = RANDOM.choices([None, *LABELS], [2, 3, 2, 1], k=RANDOM.randint(1, 5))
    text: list[Tag] = []
    for before, label, after in zip([None, *labels[:-1]], labels, [*labels[1:], None], strict=True):
        if label is None:
            text.append(OUTSIDE)
            continue
        prefixes = ["I"] * RANDOM.choice([1, 1, 2, 3])
        if scheme in ("IOB2", "IOBES", "BILOU") or (scheme == "IOB1" and before == label):
            prefixes[0] = "B"
        if scheme in ("IOE2", "IOBES") or (scheme == "IOE1" and after == label):
            prefixes[-1] = "S" if prefixes == ["B"] else "E"
        if scheme == "BILOU":
            prefixes[-1] = "U" if prefixes == ["B"] else "L"
        text += [(prefix, label) for prefix in prefixes]
    return text


def valid_pair(scheme: str) -> tuple[list[Tag], list[Tag]]:
    """A predicted and a gold text of one length, which are the same half of the time."""
    gold = valid_tags(scheme)
    predicted = gold if RANDOM.random() < 0.5 else []
    while len(predicted) != len(gold):
        predicted = valid_tags(scheme)
    return predicted, gold


def reading(texts: Texts, names: list[str], suffix: bool, strict_scheme: str | None) -> dict[str, object]:
    """What seqeval reports, when the tag of each index has these names."""
    predicted, gold = ([[names[index] for index in text] for text in side] for side in texts)
    mode = {"mode": "strict", "scheme": getattr(schemes, strict_scheme)} if strict_scheme else {}
    report = entities.classification_report(gold, predicted, suffix=suffix, output_dict=True, zero_division=0, **mode)
    # The macro average of no types is NaN, which JSON cannot hold. Diptych gives 0.
    rows = {
        name: [round(100 * nan_to_num(row[score]), 6) for score in ("precision", "recall", "f1-score")]
        + [int(row["support"])]
        for name, row in report.items()
    }
    return {"accuracy": round(100 * entities.accuracy_score(gold, predicted), 6), "rows": rows}


def encoded(texts: Texts) -> list[str]:
    """A letter for each tag, from `a` for the first, and a space between texts."""
    return [" ".join("".join(chr(ord("a") + index) for index in text) for text in side) for side in texts]


def tags(scheme: str, noise: float) -> dict[str, object]:
    """Valid texts, with the share `noise` of their tags drawn at random, in each spelling and both modes."""
    vocabulary = [OUTSIDE, *((prefix, label) for label in LABELS for prefix in PREFIXES[scheme])]

    def noisy(text: list[Tag]) -> list[int]:
        return [vocabulary.index(RANDOM.choice(vocabulary) if RANDOM.random() < noise else tag) for tag in text]

    pairs = [valid_pair(scheme) for _ in range(TEXTS)]
    texts = [noisy(predicted) for predicted, _ in pairs], [noisy(gold) for _, gold in pairs]
    spellings = []
    for spelling in SPELLINGS:
        names = ["O", *(spelling.format(prefix=prefix, label=label) for prefix, label in vocabulary[1:])]
        suffix = spelling.startswith("{label}")
        modes = {"default": reading(texts, names, suffix, None), "strict": reading(texts, names, suffix, scheme)}
        spellings.append({"names": " ".join(names), **modes})
    return {"scheme": scheme.lower(), "is_valid": noise == 0, "texts": encoded(texts), "spellings": spellings}


def odd_tags(suffix: bool) -> dict[str, object]:
    """Tags that the default mode takes with a warning, such as bare labels."""
    gold = [RANDOM.choices(range(len(ODD_NAMES)), k=RANDOM.randint(1, 9)) for _ in range(3 * TEXTS)]
    predicted = [[RANDOM.choice([tag, tag, RANDOM.randrange(len(ODD_NAMES))]) for tag in text] for text in gold]
    scores = reading((predicted, gold), ODD_NAMES, suffix, None)
    return {"names": ODD_TAGS, "suffix": suffix, "texts": encoded((predicted, gold)), "default": scores}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message=".* seems not to be NE tag")
    recorded = {
        "classes": [classes(count, size) for count in (2, 5) for size in (3, 40)],
        "numbers": [numbers(size) for size in (4, 40)],
        "tags": [tags(scheme, noise) for scheme in PREFIXES for noise in (0, 0.4)],
        "odd_tags": [odd_tags(suffix) for suffix in (False, True)],
        "label_lists": [label_lists(size) for size in (3, 40)],
        "rankings": [rankings(documents) for documents in (5, 130)],
    }
    print(json.dumps(recorded, separators=(",", ":")))
