"""From SQuAD questions to rows of token ids, and from their logits to answers, with Diptych's default settings."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

MAX_SEQ_LENGTH = 384
DOC_STRIDE = 128
MAX_QUERY_LENGTH = 64
MAX_ANSWER_LENGTH = 30


@dataclass
class Question:
    id: str
    question: str
    context: str
    answers: list[dict[str, object]]


@dataclass
class Window:
    ids: list[int]
    passage_start: int
    """Where the passage starts in `ids`."""
    offsets: list[tuple[int, int]]
    """The characters of each of the passage's tokens in this window."""
    owned: list[int]
    """The indices into `offsets` at which this window may start an answer."""


@dataclass
class Answer:
    start: int
    end: int
    logits: list[float]


def sample_questions(squad: Path, count: int) -> list[Question]:
    """Questions at even intervals through the file, so that their lengths are typical of it."""
    data = squad.read_bytes()
    articles = json.loads(gzip.decompress(data) if squad.suffix == ".gz" else data)["data"]
    questions = [
        Question(qa["id"], qa["question"], paragraph["context"], qa["answers"])
        for article in articles
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    count = min(count, len(questions))
    return [questions[index * len(questions) // count] for index in range(count)]


def windows(tokenizer: Tokenizer, question: Question) -> list[Window]:
    first, separator = tokenizer.encode("").ids
    query = tokenizer.encode(question.question, add_special_tokens=False).ids[:MAX_QUERY_LENGTH]
    passage = tokenizer.encode(question.context, add_special_tokens=False)
    head = [first, *query, separator]
    room = MAX_SEQ_LENGTH - len(head) - 1
    starts = range(0, max(len(passage) - room, 0) + DOC_STRIDE, DOC_STRIDE)
    spans = [range(start, min(start + room, len(passage))) for start in starts]

    def owner(token: int) -> range:
        """The window that gives the token the most context on both sides."""
        holding = (span for span in spans if token in span)
        return max(holding, key=lambda span: min(token - span.start, span.stop - 1 - token) + 0.01 * len(span))

    return [
        Window(
            ids=[*head, *passage.ids[span.start : span.stop], separator],
            passage_start=len(head),
            offsets=passage.offsets[span.start : span.stop],
            owned=[token - span.start for token in span if owner(token) == span],
        )
        for span in spans
    ]


def best_answer(windows: list[Window], logits: Iterator[list[list[float]]]) -> Answer:
    """Takes a row's start and end logits from `logits` for each window."""
    answers = []
    for window in windows:
        starts, ends = (row[window.passage_start :] for row in next(logits))
        answers += [
            Answer(window.offsets[first][0], window.offsets[last][1], [starts[first], ends[last]])
            for first in window.owned
            for last in range(first, min(first + MAX_ANSWER_LENGTH, len(window.offsets)))
        ]
    return max(answers, key=lambda answer: sum(answer.logits))
