"""Exports a model's preprocessor, and checks that TensorFlow gives Diptych's ids to each text of a file.

Usage, in TensorFlow's environment: python scripts/export_check/same_ids.py BINARY MODEL FILE

FILE is a SQuAD file that may be gzipped, whose questions and contexts are the texts, or a text file with one on each line.
"""

import gzip
import importlib
import json
import sys
import tempfile
from pathlib import Path

import tensorflow as tf
from cli import Model, Workspace

from compare import expect_ids


def read_texts(file: Path) -> list[str]:
    content = (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()).decode()
    if ".json" not in file.suffixes:
        return [line for line in content.split("\n") if line]
    paragraphs = [paragraph for article in json.loads(content)["data"] for paragraph in article["paragraphs"]]
    return [text for each in paragraphs for text in [each["context"], *(qa["question"] for qa in each["qas"])]]


def main(binary: str, handle: str, file: str) -> None:
    importlib.import_module("tensorflow_text")
    texts = read_texts(Path(file))
    with tempfile.TemporaryDirectory() as scratch:
        model = Model(Workspace(Path(binary).resolve(), Path(scratch)), Path(handle))
        found = tf.saved_model.load(str(model.export("saved-model", "--no-head") / "preprocessor")).tokenize(texts)
        expected = [line["ids"] for line in model.lines("tokenize", [(text,) for text in texts])]
    expect_ids(handle, texts, found.merge_dims(1, -1).to_list(), expected)
    print(f"ok: {len(texts):,} texts have the same {sum(map(len, expected)):,} ids")


if __name__ == "__main__":
    main(*sys.argv[1:])
