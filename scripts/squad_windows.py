"""Questions of a SQuAD-style file as labelled windows, made by the tokenizers of transformers."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase

from span_model import Window


@dataclass(frozen=True)
class Question:
    """A question, its passage, and its answers as the file has them."""

    id: str
    question: str
    context: str
    answers: list[dict[str, Any]]


def read_questions(path: Path) -> list[Question]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        articles = json.load(file)["data"]
    paragraphs = (paragraph for article in articles for paragraph in article["paragraphs"])
    return [Question(qa["id"], qa["question"], p["context"], qa["answers"]) for p in paragraphs for qa in p["qas"]]


def labelled_windows(
    tokenizer: PreTrainedTokenizerBase, question: Question, length: int, overlap: int
) -> Iterator[Window]:
    """A window that does not hold the whole of the first answer is labelled with its first token."""
    rows = tokenizer(
        question.question,
        question.context,
        truncation="only_second",
        max_length=length,
        stride=overlap,
        return_overflowing_tokens=True,
    )
    start = question.answers[0]["answer_start"]
    ends = [start, start + len(question.answers[0]["text"]) - 1]
    for row in rows.encodings:
        first, last = (row.char_to_token(character, 1) for character in ends)
        yield Window(row.ids, row.type_ids, *((0, 0) if first is None or last is None else (first, last)))
