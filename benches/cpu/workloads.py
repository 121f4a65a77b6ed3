"""The texts on which encoders are compared, in the form that each side takes."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

from reading import Answer, Question, best_answer, sample_questions, windows
from sides import BASE_MODEL, GRANITE, MODERNBERT, MPNET, QA_MODEL, SENTENCE_MODEL, Bench, checkpoint

Floats = NDArray[np.float32]
Rows = list[list[int]]
SQUAD = "squad/dev-v1.1.json.gz"
QUESTIONS = 50
SENTENCES = 1000
BASE_SIZE_SENTENCES = 200
LONG_ROW = 8192

GENERAL_PEERS = ["ONNX Runtime, optimized", "ONNX Runtime, plain", "OpenVINO", "PyTorch"]
# CTranslate2 converts neither MPNet nor ModernBERT, and our program for candle has only BERT.
BERT_PEERS = [*GENERAL_PEERS, "CTranslate2", "candle"]
MODERNBERT_PEERS = [*GENERAL_PEERS, "OpenVINO, SDPA"]


@dataclass
class Work:
    """The same text for every side."""

    name: str
    model: str
    count: int
    """How many questions, sentences or rows there are."""
    rows: Rows
    """The peers' input."""
    request: dict[str, object]
    """Diptych's."""
    batch_sizes: list[int]
    """Those that peers try. With only one, they are also held to one batch at a time."""
    reduce: Callable[[list[Floats]], Floats]
    """From each row's last layer to what Diptych gives."""
    peers: Sequence[str] = tuple(BERT_PEERS)
    slow_peers: Sequence[str] = ()
    """Those of `peers` that run once, and take no turns."""


def tokenizer_of(model: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(checkpoint(model) / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def span_head() -> tuple[Floats, Floats]:
    with safe_open(checkpoint(QA_MODEL) / "model.safetensors", "np") as file:
        return file.get_tensor("qa_outputs.weight"), file.get_tensor("qa_outputs.bias")


def rows_and_reader(questions: list[Question]) -> tuple[Rows, Callable[[list[Floats]], list[Answer]]]:
    """The peers' input for these questions, and the way from its last layer to the answers."""
    tokenizer, (weight, bias) = tokenizer_of(QA_MODEL), span_head()
    cut = [windows(tokenizer, question) for question in questions]

    def read(states: list[Floats]) -> list[Answer]:
        logits = ((state @ weight.T + bias).T.tolist() for state in states)
        return [best_answer(each, logits) for each in cut]

    return [window.ids for each in cut for window in each], read


def answering(bench: Bench) -> Work:
    questions = sample_questions(bench.data / SQUAD, QUESTIONS)
    rows, read = rows_and_reader(questions)

    def best_spans(states: list[Floats]) -> Floats:
        # A character's difference is then well beyond the tolerance.
        return np.array([[*each.logits, each.start / 100, each.end / 100] for each in read(states)], np.float32)

    request: dict[str, object] = {"work": "answer", "input": bench.save("questions.json", list(map(asdict, questions)))}
    return Work("questions", QA_MODEL, QUESTIONS, rows, request, [1, 2, 4, 8], best_spans)


def sts_sentences(bench: Bench, split: str = "test") -> list[str]:
    with (bench.data / f"stsb/stsb-en-{split}.csv").open(newline="") as file:
        return [sentence for row in csv.reader(file) for sentence in row[:2]]


def spread_sentences(bench: Bench, count: int, split: str = "test") -> list[str]:
    everything = sts_sentences(bench, split)
    return [everything[index * len(everything) // count] for index in range(count)]


def means(states: list[Floats]) -> Floats:
    return np.stack([state.mean(0) for state in states])


def unit_means(states: list[Floats]) -> Floats:
    vectors = means(states)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # type: ignore[no-any-return]


def embedding(bench: Bench, model: str = SENTENCE_MODEL, count: int = SENTENCES, name: str = "sentences") -> Work:
    texts = spread_sentences(bench, count)
    rows = [encoding.ids for encoding in tokenizer_of(model).encode_batch(texts)]
    request: dict[str, object] = {"work": "embed", "input": bench.save(f"{name}.json", texts)}
    return Work(name, model, count, rows, request, [8, 16, 32, 64, 128], unit_means)


def passage_rows(squad: Path, model: str, length: int, count: int) -> Rows:
    text = " ".join(question.context for question in sample_questions(squad, 100))
    ids = tokenizer_of(model).encode(text).ids
    assert len(ids) >= count * length, "the passages are too short"
    return [[ids[0], *ids[1 + row * length :][: length - 2], ids[-1]] for row in range(count)]


def base_rows(bench: Bench, length: int, count: int, batch_size: int, model: str = BASE_MODEL) -> Work:
    rows = passage_rows(bench.data / SQUAD, model, length, count)
    request = {"work": "encode", "input": bench.save(f"rows-{length}.json", rows), "batch_size": batch_size}
    return Work(f"{length} tokens", model, count, rows, request, [batch_size], np.concatenate)


def mpnet_work(bench: Bench) -> Work:
    work = embedding(bench, MPNET, BASE_SIZE_SENTENCES, "MPNet sentences")
    return replace(work, batch_sizes=[4, 8, 16, 32], peers=GENERAL_PEERS)


def modernbert_work(bench: Bench) -> Work:
    work = embedding(bench, MODERNBERT, BASE_SIZE_SENTENCES, "ModernBERT sentences")
    return replace(work, batch_sizes=[4, 8, 16, 32], reduce=means, peers=MODERNBERT_PEERS)


def long_row_work(bench: Bench) -> Work:
    # ONNX Runtime stores all the scores, which takes many gigabytes. Its optimizer does not fuse this attention.
    slow = ["ONNX Runtime, plain"]
    peers = [*slow, "OpenVINO", "OpenVINO, SDPA", "PyTorch"]
    return replace(base_rows(bench, LONG_ROW, 1, 1, GRANITE), peers=peers, slow_peers=slow)
