"""The requests of the overload run: those that deserve an answer, and those that must be refused."""

import json
import random
from dataclasses import dataclass
from typing import Any

from messages import CLOSE, head, post
from reading import Question

# How many of every 200 valid requests are of each kind.
MIX = {"embed": 40, "openai": 40, "similarity": 15, "answer": 24, "long document": 1, "rerank": 40, "cohere": 40}
# A passage is costly enough for one program to overload the server. With passages of one length, requests cost about
# the same, so the limit on requests in hand implies a time.
PASSAGE_WORDS, DOCUMENT_WORDS = 100, 800
# The server's default limits.
MAX_BODY_BYTES, MAX_INPUTS = 2_000_000, 2048


@dataclass(frozen=True)
class Request:
    kind: str
    message: bytes


def valid_body(kind: str, question: str, words: list[str]) -> tuple[str, dict[str, Any]]:
    """A route and a body."""
    passage = " ".join(words[: DOCUMENT_WORDS if kind == "long document" else PASSAGE_WORDS])
    halves = [passage[: len(passage) // 2], passage[len(passage) // 2 :]]
    answer = "/models/minilm/qa", {"inputs": {"question": question, "context": passage}}
    bodies: dict[str, tuple[str, dict[str, Any]]] = {
        "embed": ("/embed", {"inputs": passage}),
        "openai": ("/v1/embeddings", {"model": "minilm", "input": halves, "encoding_format": "base64"}),
        "similarity": ("/similarity", {"inputs": {"source_sentence": question, "sentences": halves}}),
        "answer": answer,
        "long document": answer,
        "rerank": ("/models/reranker/rerank", {"query": question, "texts": [passage]}),
        "cohere": ("/v2/rerank", {"model": "reranker", "query": question, "documents": halves}),
    }
    return bodies[kind]


def valid_requests(questions: list[Question]) -> list[Request]:
    """The mix, shuffled. No two requests are alike, so a reply that goes to the wrong client is noticed."""
    kinds = [kind for kind, count in MIX.items() for _ in range(count)]
    random.Random(0).shuffle(kinds)
    requests = []
    for at, kind in enumerate(kinds):
        words = " ".join(each.context for each in questions[at:] + questions[:at]).split()
        requests.append(Request(kind, post(*valid_body(kind, questions[at].question, words), CLOSE)))
    return requests


def chunked(path: str, chunks: bytes) -> bytes:
    return head("POST", path, "Content-Type: application/json", "Transfer-Encoding: chunked", CLOSE) + chunks


def malformed_requests() -> list[Request]:
    bodies: list[tuple[str, object]] = [
        ("/embed", b'{"inputs": "cut off'),
        ("/embed", b'{"inputs": "\xff\xfe"}'),
        ("/embed", b'{"inputs": "\\ud800"}'),
        ("/embed", b'{"inputs": ' + b"[" * 50_000),
        ("/embed", b""),
        ("/embed", {"inputs": []}),
        ("/embed", {"inputs": "Snow fell.", "dimensions": 0}),
        ("/embed", {"inputs": [[2**31 - 1]]}),
        ("/embed", {"inputs": "snow " * 1000, "truncate": False}),
        ("/v1/embeddings", {"model": "minilm", "input": {"text": 1}}),
        ("/v1/embeddings", {"model": "nobody", "input": "Snow fell."}),
        ("/v2/rerank", {"model": "reranker", "query": "Snow?", "documents": ["Snow fell."], "top_n": -1}),
        ("/models/minilm/qa", {"inputs": {"question": "Where is the context?"}}),
        ("/v1/models/minilm:predict", {"instances": [{"input_word_ids": [1, 2], "input_mask": [1]}]}),
        ("/nowhere", {}),
    ]
    messages = [
        *(post(path, body, CLOSE) for path, body in bodies),
        b"\x16\x03\x01 this is not HTTP\r\n\r\n",
        head("POST", "/embed", "Content-Length: many"),
        head("DELETE", "/embed", CLOSE),
        chunked("/embed", b"zz\r\nsnow\r\n0\r\n\r\n"),
    ]
    return [Request("malformed", message) for message in messages]


def oversized_requests() -> list[Request]:
    large = json.dumps({"inputs": "snow " * (MAX_BODY_BYTES // 4)}).encode()
    messages = [
        post("/embed", large, CLOSE),
        chunked("/embed", b"%x\r\n%b\r\n0\r\n\r\n" % (len(large), large)),
        head("POST", "/embed", "Content-Type: application/json", f"Content-Length: {2**40}", CLOSE) + large,
        head("GET", "/info", f"X-Padding: {'x' * MAX_BODY_BYTES}", CLOSE),
        post("/embed", {"inputs": ["snow"] * (MAX_INPUTS + 1)}, CLOSE),
        # More tokens than one request may hold of the queue.
        post("/embed", {"inputs": ["a " * 256] * MAX_INPUTS}, CLOSE),
    ]
    return [Request("oversized", message) for message in messages]


def request_with_large_reply() -> bytes:
    """Its reply of about a megabyte is far more than the kernel holds for a client with small buffers."""
    return post("/embed_all", {"inputs": "snow " * 250}, CLOSE)
