"""The tiny models that are served, and the command line's own results for them."""

import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

sys.path.append(str(Path(__file__).resolve().parents[1]))
from export_check.cli import INPUTS, Model, Record, Workspace

__all__ = ["INPUTS", "Model", "Record", "Workspace"]

REPOSITORY = Path(__file__).resolve().parents[2]
ALL_HEADS = REPOSITORY / "artifacts/heads-v1"
# The models that have just one of its heads.
SINGLE_HEADS = {"classifier": "labels", "reranker": "ranking", "tagger": "tags", "filler": "words"}
PROMPTS = {"query": "questions: "}
ENTAILMENTS = """text_a\ttext_b\tlabel
the ferry left\tit left\tentailment
the ferry left\tsnow fell\tneutral
the ferry left\tit is still in the harbour\tcontradiction
"""


def make_models(workspace: Workspace) -> list[str]:
    """Returns their names. The first embeds, and has no head."""
    make_embedder(workspace)
    shutil.copytree(ALL_HEADS, workspace.dir / "heads")
    for name, head in SINGLE_HEADS.items():
        for part in ["preprocessor", "encoder", f"heads/{head}"]:
            shutil.copytree(ALL_HEADS / part, workspace.dir / name / part)
    # Its tokenizer works on bytes.
    workspace.imported(REPOSITORY / "fixtures/families/roberta", name="reader")

    job = workspace.scratch()
    (job / "train.tsv").write_text(ENTAILMENTS)
    files = ["--train", job / "train.tsv", "--out", job / "run"]
    workspace.run("train", "classify", "--model", workspace.dir / "embedder", *files, "--learning-rate", 0.01)
    shutil.copytree(job / "run/model", workspace.dir / "nli")
    return ["embedder", "heads", *SINGLE_HEADS, "reader", "nli"]


def make_embedder(workspace: Workspace) -> None:
    """A sentence-transformers model with a prompt, which does not normalize."""
    folder = Model(workspace, ALL_HEADS).export("hf", "--no-head")
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    files = {
        "modules.json": [{"path": path, "type": f"sentence_transformers.{name}"} for name, path in paths.items()],
        "1_Pooling/config.json": {},
        "config_sentence_transformers.json": {"prompts": PROMPTS},
        "sentence_bert_config.json": {"max_seq_length": 64},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    workspace.imported(folder, name="embedder")


def singles(texts: Sequence[str]) -> list[Record]:
    return [(text,) for text in texts]


def embeddings(model: Model, texts: Sequence[str], *flags: object) -> NDArray[np.float32]:
    return np.array([line["default"] for line in model.lines("encode", singles(texts), *flags)], np.float32)


def predictions(model: Model, records: Sequence[Record], head: str | None = None, *flags: object) -> list[Any]:
    return model.lines("predict", records, *(["--head", head] if head else []), *flags)


def ranking(model: Model, query: str, texts: Sequence[str], head: str | None = None) -> list[tuple[int, float]]:
    lines = model.lines("rank", singles(texts), "--query", query, *(["--head", head] if head else []))
    return [(line["index"], line["score"]) for line in lines]


def unit(vectors: ArrayLike) -> NDArray[np.float64]:
    wide = np.asarray(vectors, np.float64)
    scaled: NDArray[np.float64] = wide / np.linalg.norm(wide, axis=-1, keepdims=True)
    return scaled
