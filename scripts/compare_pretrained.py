"""Compares published encoders with transformers and sentence-transformers, on one row of their full length.

With --stsb, it also compares each embedder's Spearman correlation on that file of the STS Benchmark.

Usage: python scripts/compare_pretrained.py --binary target/release/diptych --stsb DATA/stsb/stsb-en-test.csv
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer

from make_family_fixtures import CORPUS

Arrays = dict[str, NDArray[Any]]

EMBEDDERS = ["sentence-transformers/all-mpnet-base-v2", "ibm-granite/granite-embedding-small-english-r2"]
ENCODERS = ["answerdotai/ModernBERT-base", "albert/albert-base-v2"]
# Relative to the reference's largest value.
TOLERANCE = 1e-4
# In points, of which a perfect correlation has 100.
SPEARMAN_TOLERANCE = 0.1


@dataclass(frozen=True)
class Diptych:
    binary: Path
    model: str
    engine: str

    def encode(self, texts: list[str], outputs: list[str], *flags: str) -> Arrays:
        with tempfile.TemporaryDirectory() as scratch:
            file, out = Path(scratch, "texts.jsonl"), Path(scratch, "outputs.npz")
            file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
            command = [f"{self.binary}", "encode", f"--model={self.model}", f"--engine={self.engine}"]
            command += [f"--input={file}", f"--out={out}", *(f"--output={name}" for name in outputs), *flags]
            subprocess.run(command, check=True)
            with np.load(out) as arrays:
                return {name: arrays[name] for name in outputs}


def long_text(words: int) -> str:
    """Sentences in a random order, so that no two windows are alike."""
    sentences = [sentence.strip() + "." for sentence in CORPUS.split(".") if sentence.isascii()]
    generator, text = random.Random(0), list[str]()
    while len(text) < words:
        text += generator.choice(sentences).split()
    return " ".join(text)


def load_embedder(model: str, dtype: torch.dtype = torch.float32) -> SentenceTransformer:
    embedder: SentenceTransformer = SentenceTransformer(model, device="cpu", model_kwargs={"dtype": dtype})
    return embedder


@torch.no_grad()
def full_row(model: str, is_embedder: bool, options: argparse.Namespace, dtype: torch.dtype) -> tuple[str, int, Arrays]:
    """A text that fills the model's positions, the length to cut it to, and the reference's outputs."""
    network, loading = transformers.AutoModel.from_pretrained(model, dtype=dtype, output_loading_info=True)
    positions = network.config.max_position_embeddings - getattr(network.embeddings, "padding_idx", -1) - 1
    length = min(positions, options.max_length or positions)
    text = options.text.read_text(encoding="utf-8") if options.text else long_text(length)
    row = transformers.AutoTokenizer.from_pretrained(model)(text, truncation=True, max_length=length)
    assert len(row["input_ids"]) == length, f"the text has fewer than {length} tokens"
    features = network(input_ids=torch.tensor([row["input_ids"]]))
    outputs = {"sequence_output": features.last_hidden_state.numpy()}
    if "pooler_output" in features and not any("pooler" in key for key in loading["missing_keys"]):
        outputs["pooled_output"] = features.pooler_output.numpy()
    if is_embedder:
        embedder = load_embedder(model, dtype)
        embedder.max_seq_length = length
        outputs["default"] = np.asarray(embedder.encode([text]))
    return text, length, outputs


def errors(found: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """The largest difference in each vector, relative to the largest expected value of all."""
    assert found.shape == expected.shape, (found.shape, expected.shape)
    relative: NDArray[Any] = np.abs(found - expected).max(axis=-1) / np.abs(expected).max()
    return relative


def compare_full_row(model: str, is_embedder: bool, options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    reference = cache(partial(full_row, model, is_embedder, options))
    text, length, expected = reference(torch.float32)
    for engine in options.engines:
        found = Diptych(options.binary, model, engine).encode([text], list(expected), f"--seq-length={length}")
        for name, values in expected.items():
            gaps = errors(found[name], values)
            report = f"{model} on {engine}, {length} tokens: {name} differs by {gaps.max():.1e}"
            is_close = gaps.max() <= TOLERANCE
            if not is_close:
                # A network can amplify rounding, so this shows how much of the difference is the reference's own.
                exact = reference(torch.float64)[2][name]
                report += (
                    f", and by more than {TOLERANCE:.0e} in {(gaps > TOLERANCE).sum()} of {gaps.size} vectors;"
                    f" from the reference in f64, Diptych differs by {errors(found[name], exact).max():.1e}"
                    f" and the reference in f32 by {errors(values, exact).max():.1e}"
                )
            yield report, is_close


def compare_spearman(model: str, options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    with options.stsb.open(newline="", encoding="utf-8") as file:
        first, second, scores = zip(*csv.reader(file), strict=True)

    def correlation(embeddings: NDArray[Any]) -> float:
        a, b = np.split(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), 2)
        return 100 * float(spearmanr((a * b).sum(axis=1), np.array(scores, float)).statistic)

    texts = [*first, *second]
    theirs = correlation(np.asarray(load_embedder(model).encode(texts)))
    ours = correlation(Diptych(options.binary, model, "native").encode(texts, ["default"])["default"])
    report = f"{model}, {len(scores)} pairs: Spearman {ours:.3f}, and {theirs:.3f} with sentence-transformers"
    yield report, abs(ours - theirs) <= SPEARMAN_TOLERANCE


def compare(options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    """Each result, and whether it is within its tolerance."""
    for model in [*options.embedders, *options.encoders]:
        yield from compare_full_row(model, model in options.embedders, options)
    for model in options.embedders if options.stsb else []:
        yield from compare_spearman(model, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    parser.add_argument("--embedders", nargs="*", default=EMBEDDERS, help="models of sentence-transformers")
    parser.add_argument("--encoders", nargs="*", default=ENCODERS, help="models of transformers")
    parser.add_argument("--engines", nargs="+", default=["native"], help="the engines that run the long row")
    parser.add_argument("--max-length", type=int, help="a limit on that row's tokens, for a quicker run")
    parser.add_argument("--text", type=Path, help="a file with that row's text, in place of shuffled sentences")
    parser.add_argument("--stsb", type=Path, help="a CSV file of two sentences and their score, with no header")
    has_failed = False
    for report, is_close in compare(parser.parse_args()):
        print("ok:" if is_close else "FAILED:", report, flush=True)
        has_failed |= not is_close
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
