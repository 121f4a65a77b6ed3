"""Hooks for schemathesis. No schema says which models are served, so its own requests would nearly all get 404.

Most requests are therefore pointed at a model that can do their job, and many of those also get values that such a
model takes. Types and shapes stay as schemathesis made them, right or wrong.
"""

import json
import random
from typing import Any

import schemathesis
from loopback import confine
from schemathesis import Case, HookContext, Response

SHARE_POINTED = 0.9
SHARE_REPAIRED = 0.7

# Models and heads of product.py, by the job that they can do.
TARGETS = {
    "embed": ["embedder", "heads/words", "reader/qa"],
    "rerank": ["reranker", "heads/ranking"],
    "predict": ["classifier", "nli/classify", "heads/labels", "heads/scores"],
    "answer": ["reader", "heads/reading"],
    "zero-shot": ["nli", "nli/classify"],
    "tag": ["tagger", "heads/tags", "heads/crf"],
    "fill": ["filler", "heads/words"],
}
# The fields that tell a Hugging Face task's body, or TEI's at the root, from the others.
MARKS = {
    "question": "answer",
    "candidate_labels": "zero-shot",
    "aggregation_strategy": "tag",
    "targets": "fill",
    "function_to_apply": "predict",
    "texts": "rerank",
    "source_sentence": "embed",
    "normalize": "embed",
}
NAMES = {
    "prompt_name": ["query", "document"],
    "signature_name": ["serving_default", "preprocess", "labels", "tags"],
    "hypothesis_template": ["{}", "It is {}."],
    "targets": ["ferry", "snow"],
    "rank_fields": ["text"],
}
TEXT_LISTS = ["inputs", "input", "texts", "documents", "sentences", "sentences_b", "instances", "candidate_labels"]

confine()


@schemathesis.hook
def before_call(_context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    # Hypothesis repeats a failing case, and must then see the same request.
    chance = random.Random(ascii((case.path, case.path_parameters, case.body if is_json(case.body) else None)))
    if chance.random() > SHARE_POINTED:
        return
    job = job_of(case, chance)
    has_head = "{head}" in case.path
    targets = [target for target in TARGETS[job] if "/" in target or not has_head]
    target = chance.choice(targets)
    if case.path.endswith(":predict"):
        target = "heads"
    model, _, head = target.partition("/")
    names = {"model": model, "head": head, "version": "1"}
    case.path_parameters = {name: names.get(name, value) for name, value in (case.path_parameters or {}).items()}
    if isinstance(case.body, dict):
        body = repaired(case.body, "", job, chance) if chance.random() < SHARE_REPAIRED else case.body
        case.body = body | ({"model": target} if isinstance(body.get("model"), str) and not names_model(case) else {})


@schemathesis.hook
def after_call(_context: HookContext, case: Case[Any], response: Response) -> None:
    names = [*response.headers.get("x-model", []), (case.path_parameters or {}).get("head")]
    target = "/".join(str(name) for name in names if name)
    with open("replies.jsonl", "a") as replies:
        print(json.dumps([case.operation.label, target, response.status_code]), file=replies)


def is_json(body: object) -> bool:
    return isinstance(body, dict | list | str | int | float)


def names_model(case: Case[Any]) -> bool:
    return "{model}" in case.path


def job_of(case: Case[Any], chance: random.Random) -> str:
    last = case.path.rsplit("/", 1)[1]
    if last in ("rerank", "predict"):
        return last
    if last in ("{model}", "{head}"):
        return next((job for mark, job in MARKS.items() if f"'{mark}':" in repr(case.body)), chance.choice([*TARGETS]))
    return "embed"


def repaired(value: Any, field: str, job: str, chance: random.Random) -> Any:  # noqa: ANN401
    match value:
        case dict():
            return {name: repaired(item, name, job, chance) for name, item in value.items()}
        case [] if field in TEXT_LISTS:
            return ["ferry", "snow fell"]
        case list():
            return [repaired(item, field, job, chance) for item in value]
        case str() if field in NAMES:
            return chance.choice(NAMES[field])
        case str() if field == "inputs" and job == "fill":
            return f"{value} [MASK]"
        case "":
            return "ferry"
        case int() if not isinstance(value, bool):
            return (value - 1) % 32 + 1 + (64 if field == "max_seq_len" else 0)
    return value
