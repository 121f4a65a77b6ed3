"""Hooks for schemathesis. No schema says which models are served, so its own requests would nearly all get 404.

Most requests are therefore pointed at a model that can do their job, and many of those are also repaired, so that they
pass the rules that a schema does not state. A value of the wrong type stays wrong.
"""

import copy
import json
import random
from typing import Any

import schemathesis
from loopback import confine
from schemathesis import Case, HookContext, Response

SHARE_POINTED = 0.9
SHARE_REPAIRED = 0.7

# The models and heads of product.py, by the last part of the routes that they suit. All of them can embed.
EMBEDDERS = ["embedder", "heads/words", "reader/qa"]
TARGETS = {
    "rerank": ["reranker", "heads/ranking", "heads/scores"],
    "predict": ["classifier", "nli/classify", "heads/labels", "heads/scores"],
    "ask": ["reader", "heads/reading"],
    "{model}:predict": ["heads"],
    "{version}:predict": ["heads"],
}
# A head's URL for each of Hugging Face's tasks, and a schema that only that task's body refers to.
TASKS = {
    "/models/reader/qa": "QuestionParameters",
    "/models/heads/labels": "ClassifyParameters",
    "/models/nli/classify": "ClassifyParameters",
    "/models/heads/tags": "TagParameters",
    "/models/heads/crf": "TagParameters",
    "/models/heads/words": "FillParameters",
}
NAMES: dict[str, list[str | None]] = {
    "prompt_name": ["query", None, None, None],
    "signature_name": ["serving_default", "preprocess", "labels", "reading", "crf", "words"],
    "hypothesis_template": ["{}", "It is {}."],
    "targets": ["ferry", "snow"],
    "ignore_labels": ["O", "PLACE"],
    "rank_fields": ["text"],
}
TEXT_LISTS = ["inputs", "input", "texts", "documents", "sentences", "sentences_b", "instances", "candidate_labels"]

confine()


@schemathesis.hook
def before_load_schema(_context: HookContext, document: dict[str, Any]) -> None:
    """One route takes every task's body, so few of its requests would suit their head. Each task gets its own."""
    for path, schema in TASKS.items():
        operation = copy.deepcopy(document["paths"]["/models/{model}/{head}"]["post"])
        content = operation["requestBody"]["content"]["application/json"]
        (content["schema"],) = [body for body in content["schema"]["anyOf"] if schema in json.dumps(body)]
        document["paths"][path] = {"post": operation | {"operationId": path, "parameters": []}}


@schemathesis.hook
def before_call(_context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    body = case.body if isinstance(case.body, dict) else None
    # Hypothesis repeats a failing case, and must then see the same request.
    chance = random.Random(ascii((case.path, case.path_parameters, body)))
    if chance.random() > SHARE_POINTED:
        return
    targets = TARGETS.get(case.path.rsplit("/", 1)[1], EMBEDDERS)
    target = chance.choice([target for target in targets if "/" in target or "{head}" not in case.path])
    model, _, head = target.partition("/")
    names = {"model": model, "head": head, "version": "1"}
    case.path_parameters = {name: names[name] for name in case.path_parameters or {}}
    if body is None:
        return
    if chance.random() < SHARE_REPAIRED:
        body = completed(repaired(body, "", case.path, chance), case.path)
    case.body = body | ({"model": target} if isinstance(body.get("model"), str) else {})


@schemathesis.hook
def after_call(_context: HookContext, case: Case[Any], response: Response) -> None:
    with open("replies.jsonl", "a") as replies:
        print(json.dumps([case.operation.label, response.status_code]), file=replies)


def repaired(value: Any, field: str, path: str, chance: random.Random) -> Any:  # noqa: ANN401
    match value:
        case {"input_word_ids": list(ids)}:
            ids = repaired(ids, "input_word_ids", path, chance)
            return {"input_word_ids": ids, "input_mask": filled(ids, 1), "input_type_ids": filled(ids, 0)}
        case dict():
            return {name: repaired(item, name, path, chance) for name, item in value.items()}
        case [] if field in ("ids", "input_word_ids"):
            return [2, 57, 3]
        case [] if path == "/models/reader/qa":
            return [{"question": "Who left?", "context": "The ferry left at dawn."}]
        case [] if field in TEXT_LISTS:
            return repaired(["ferry", "snow fell"], field, path, chance)
        case list():
            return [repaired(item, field, path, chance) for item in value]
        case str() if field in NAMES:
            return chance.choice(NAMES[field])
        case str() if field == "inputs" and path == "/models/heads/words":
            return f"{value} [MASK]"
        case "":
            return "ferry"
        case int() if not isinstance(value, bool):
            return (value - 1) % 16 + 1 + (48 if field == "max_seq_len" else 0)
    return value


def filled(tensor: object, number: int) -> object:
    return [filled(item, number) for item in tensor] if isinstance(tensor, list) else number


def completed(body: dict[str, Any], path: str) -> dict[str, Any]:
    """Meets the rules that tie one field to another."""
    if path.endswith(":predict"):
        if body.get("instances") is not None:
            return body | {"inputs": None}
        return body if body.get("inputs") is not None else body | {"inputs": ["ferry", "snow fell"]}
    if path == "/models/nli/classify" and isinstance(parameters := body.get("parameters", {}), dict):
        return body | {"parameters": {"candidate_labels": ["ferry", "snow"]} | parameters}
    return body
