"""Records what transformers' pipelines reply with the tiny task heads, for the tests of the server's task routes.

Usage: python scripts/record_task_pipelines.py > fixtures/tasks/pipelines.jsonl
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from safetensors.torch import load_file

from record_task_heads import CLASSES

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
LABELS = {
    "classify": ["contradiction", "neutral", "entailment"],
    "tag": ["O", "B-LOC", "I-LOC"],
    "mlm": ["a", "b"],
}
PIPELINES = {"classify": "text-classification", "tag": "token-classification", "mlm": "fill-mask"}
TEXT = "The 猫 ferries to Bergen were leaving the old harbour early"

Json = dict[str, Any]


def bodies(family: str, task: str, mask: str) -> Iterator[tuple[Any, Json]]:
    """The inputs and the parameters of each request."""
    if task == "classify":
        yield [TEXT, "It was early."], {"top_k": 3}
        yield [{"text": TEXT, "text_pair": "It was early."}], {"top_k": 2, "function_to_apply": "sigmoid"}
        yield [TEXT], {"top_k": 3, "function_to_apply": "none"}
        labels = {"candidate_labels": ["travel", "soup", "a fox"]}
        yield TEXT, labels
        yield TEXT, labels | {"multi_label": True, "hypothesis_template": "It is about {}!"}
        yield TEXT, {"candidate_labels": "travel"}
    elif task == "tag":
        # The pipeline only guesses at a byte-level tokenizer's words, and takes a lone space for one.
        of_words = ["first", "average", "max"] if family == "bert" else []
        for strategy in ["none", "simple", *of_words]:
            yield TEXT, {"aggregation_strategy": strategy, "ignore_labels": []}
        yield [TEXT, "It was early"], {"aggregation_strategy": "simple"}
    else:
        yield f"The ferry left at {mask}.", {"top_k": 3}
        yield [f"The {mask} left at {mask}.", f"{mask} fox"], {"top_k": 2}
        yield f"The ferry left at {mask}.", {"targets": ["a", " the", "s"]}


def record(family: str, task: str) -> Json:
    folder = FIXTURES / "families" / family
    model = CLASSES[task].from_pretrained(folder, id2label=dict(enumerate(LABELS[task])))
    model.config.label2id = {label: index for index, label in enumerate(LABELS[task])}
    model.load_state_dict(load_file(FIXTURES / f"tasks/heads/{family}-{task}.safetensors"), strict=False)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    cases = []
    for inputs, parameters in bodies(family, task, tokenizer.mask_token):
        is_zero_shot = "candidate_labels" in parameters
        name: Any = "zero-shot-classification" if is_zero_shot else PIPELINES[task]
        reply = transformers.pipeline(name, model, tokenizer=tokenizer, device="cpu")(inputs, **parameters)
        if is_zero_shot:
            reply = [{"label": a, "score": b} for a, b in zip(reply["labels"], reply["scores"], strict=True)]
        cases.append({"body": {"inputs": inputs, "parameters": parameters}, "reply": reply})
    return {
        "family": family,
        "task": task,
        "architecture": type(model).__name__,
        "labels": LABELS[task],
        "cases": cases,
    }


def main() -> None:
    for family in ["bert", "roberta"]:
        for task in PIPELINES:
            # The pipelines give NumPy's floats, and more digits than a comparison needs.
            line = json.dumps(record(family, task), default=float)
            rounded = json.loads(line, parse_float=lambda digits: float(f"{float(digits):.6g}"))
            print(json.dumps(rounded, separators=(",", ":"), ensure_ascii=False))


if __name__ == "__main__":
    main()
