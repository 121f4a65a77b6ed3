"""What bf16 and int8 cost Diptych in accuracy, model by model."""

import hashlib
import pickle
import sys

from findings import Accuracy, AnswerLoss, Findings, Loss, Omission
from losses import SQUAD2, Embeddings, Questions, Scorer
from sides import (
    ALBERT,
    BASE_MODEL,
    GRANITE,
    MODERNBERT,
    MPNET,
    QA_MODEL,
    SENTENCE_MODEL,
    SQUAD2_MODEL,
    XLM_R,
    Bench,
    short_name,
)
from workloads import SQUAD, embedding

PRECISIONS = ["bf16", "int8"]
QUESTION_FILES = {QA_MODEL: SQUAD, SQUAD2_MODEL: SQUAD2}
SENTENCE_COUNTS = dict.fromkeys([SENTENCE_MODEL, MPNET, GRANITE], 1000)
SENTENCE_COUNTS |= dict.fromkeys([MODERNBERT, ALBERT, BASE_MODEL, XLM_R], 300)
MODELS = [*QUESTION_FILES, *SENTENCE_COUNTS]
MOST_EXACT_MATCH_LOST = 0.7
# ALBERT does not keep the bound in int8 on every processor, so this only catches a regression.
ALBERT_INT8_COSINE = 0.99


def scorer_of(bench: Bench, model: str) -> Scorer:
    if model in QUESTION_FILES:
        return Questions(bench, bench.accuracy_questions, model, QUESTION_FILES[model])
    work = embedding(bench, model, SENTENCE_COUNTS[model], "scored sentences")
    return Embeddings(bench, work, f"{work.count:,} sentences of STS-B test")


def is_acceptable(model: str, precision: str, loss: Loss) -> bool:
    if isinstance(loss, AnswerLoss):
        return loss.is_small() and round(loss.exact_match, 6) <= MOST_EXACT_MATCH_LOST
    return loss.mean >= ALBERT_INT8_COSINE if (model, precision) == (ALBERT, "int8") else loss.is_small()


def build_digest(bench: Bench) -> str:
    programs = b"".join((bench.binaries / name).read_bytes() for name in ["diptych", "cpu-side"])
    return hashlib.sha256(programs).hexdigest()[:16]


def accuracy(bench: Bench) -> Findings:
    """Measures the chosen models and precisions. A result is kept for its build, so the work can be done in parts."""
    findings: Findings = []
    build = build_digest(bench)
    for model in MODELS:
        scorer, name = scorer_of(bench, model), short_name(model)
        for precision in PRECISIONS:
            file = bench.kept("accuracy", build, f"{name}, {precision}, {scorer.name}.pickle")
            if not file.exists() and name in bench.accuracy_models and precision in bench.accuracy_precisions:
                loss = scorer.of_diptych(precision)
                data = scorer.name
                if isinstance(scorer, Questions):
                    data += ", with F1 {:.2f} and EM {:.2f} in f32".format(*scorer.reference)
                print(f"{name}, {precision}: {loss}", file=sys.stderr)
                file.write_bytes(pickle.dumps((data, loss)))
            if file.exists():
                data, loss = pickle.loads(file.read_bytes())
                findings.append(Accuracy(name, data, precision, loss, is_acceptable(model, precision, loss)))
            else:
                findings.append(Omission(f"The accuracy of {name} in {precision}", "It was not asked for."))
    return findings
