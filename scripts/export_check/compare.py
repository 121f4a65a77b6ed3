"""Holds another program's results to Diptych's."""

import itertools
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cli import Arrays, Model, Workspace
from numpy.typing import ArrayLike, NDArray
from texts import LENGTH, PAIRS

TOLERANCE = 1e-4

# A head's outputs for an encoder's inputs. A masked LM gives `logits` for every token.
Head = Callable[[Arrays], Mapping[str, Any]]

gaps: list[float] = []


def run_checks(*checks: Callable[[Workspace], None]) -> None:
    workspace = Workspace(Path(sys.argv[1]), Path(sys.argv[2]))
    for check in checks:
        start = time.monotonic()
        check(workspace)
        measured = f", largest difference {max(gaps):.1e}" if gaps else ""
        print(
            f"ok: {Path(sys.argv[0]).stem}.{check.__name__} in {time.monotonic() - start:.0f} s{measured}", flush=True
        )
        gaps.clear()


def expect_close(what: str, found: ArrayLike, expected: ArrayLike) -> None:
    np.testing.assert_equal(np.shape(found), np.shape(expected), err_msg=what)
    gaps.append(float(np.abs(np.asarray(found) - np.asarray(expected)).max()))
    assert gaps[-1] <= TOLERANCE, f"{what} differs by {gaps[-1]}"


def expect_rows(what: str, found: Mapping[str, Any], expected: Arrays) -> None:
    assert found.keys() == expected.keys(), what
    for name, rows in expected.items():
        np.testing.assert_array_equal(found[name], rows, err_msg=f"{what}: {name}", strict=True)


def expect_ids(what: str, texts: list[str], found: list[list[int]], expected: list[list[int]]) -> None:
    wrong = [text for text, ids, other in zip(texts, found, expected, strict=True) if ids != other]
    assert not wrong, f"{what}: {len(wrong)} of {len(texts)} texts get other ids, such as {wrong[:20]!a}"


def check_head(model: Model, name: str, head: Head) -> None:
    checks = {"sequence": check_classes, "span": check_spans, "token": check_tags, "masked_lm": check_masks}
    checks[model.heads()[name]](model, name, head)


def check_classes(model: Model, name: str, head: Head) -> None:
    expected = [line["logits"] for line in model.predict(name, PAIRS)]
    expect_close(f"{model}: {name}", head(model.preprocess(PAIRS, LENGTH))["logits"], expected)


def check_spans(model: Model, name: str, head: Head) -> None:
    question, context = "Where is the ferry?", "The ferry is in the old town"
    flags = ["--head", name, "--question", question, "--context", context, "--json"]
    spans = model.workspace.run("answer", "--model", model.dir, *flags)[0]["n_best"]
    offsets = np.array(model.lines("tokenize", [(context,)])[0]["offsets"])
    rows = model.preprocess([(question, context)], LENGTH)
    logits, first = head(rows), rows["input_mask"].sum() - 1 - len(offsets)
    assert len(spans) > 3
    for column, side in enumerate(["start", "end"]):
        # Of tokens that share an offset, the best span has the best one.
        own = np.asarray(logits[f"{side}_logits"])[0, first : first + len(offsets)]
        found = [own[offsets[:, column] == span[side]].max() for span in spans]
        expect_close(f"{model}: {name}", found, [span[f"{side}_logit"] for span in spans])


def check_tags(model: Model, name: str, head: Head) -> None:
    """Every tag starts an entity, so each word has its own probability."""
    text = [("The ferry left at dawn",)]
    tagging, labels = model.predict(name, text)[0], model.manifest(f"heads/{name}")["config"]["labels"]
    _, first_tokens = np.unique(model.lines("tokenize", text)[0]["word_ids"], return_index=True)
    outputs, words, edge = head(model.preprocess(text, LENGTH)), np.arange(len(first_tokens)), len(labels)
    logits = np.asarray(outputs["logits"])[0, 1 + first_tokens]
    transitions = np.asarray(outputs.get("transitions", np.zeros([1, edge + 1, edge + 1])))[0]
    paths = itertools.product(range(len(labels)), repeat=len(words))
    best = max(paths, key=lambda tags: logits[words, tags].sum() + transitions[[edge, *tags], [*tags, edge]].sum())
    assert [labels[tag] for tag in best] == tagging["label"], f"{model}: {name}"
    expected = [entity["probability"] for entity in tagging["entities"]]
    expect_close(f"{model}: {name}", softmax(logits)[words, best], expected)


def check_masks(model: Model, name: str, head: Head) -> None:
    text = "The ferry left at"
    (candidates,) = model.predict(name, [(text + "[MASK]",)])[0]["masks"]
    rows = model.preprocess([(text,)], LENGTH)
    place = rows["input_mask"].sum() - 1
    mask = model.manifest("preprocessor")["config"]["special_ids"]["mask"]
    rows["input_word_ids"][0, place : place + 2] = [mask, rows["input_word_ids"][0, place]]
    rows["input_mask"][0, place + 1] = 1
    found = softmax(np.asarray(head(rows)["logits"])[0, place])[[candidate["id"] for candidate in candidates]]
    expect_close(f"{model}: {name}", np.log(found), np.log([candidate["probability"] for candidate in candidates]))


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True))
    shares: NDArray[Any] = powers / powers.sum(-1, keepdims=True)
    return shares
