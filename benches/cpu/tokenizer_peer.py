"""A peer's tokenizer in a process of its own. Usage: tokenizer_peer.py tokenizers|tensorflow-text CHECKPOINT

Each line of standard input is a JSON request: `input` (a JSON list of texts), `repeat`, and perhaps `save` (a file for
the ids). The reply has `seconds`. Only the batched call is timed, and none is asked for offsets.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Peer(NamedTuple):
    prepare: Callable[[list[str]], Any]
    tokenize: Callable[[Any], Any]
    ids: Callable[[Any], list[list[int]]]


def hugging_face(checkpoint: Path) -> Peer:
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    encode = tokenizer.compile().encode_batch if hasattr(tokenizer, "compile") else tokenizer.encode_batch_fast
    return Peer(
        list,
        lambda texts: encode(texts, add_special_tokens=False),
        lambda encodings: [list(map(int, encoding.ids)) for encoding in encodings],
    )


def tensorflow_text(checkpoint: Path) -> Peer:
    import tensorflow
    import tensorflow_text

    vocabulary = (checkpoint / "vocab.txt").read_text().split("\n")[:-1]
    tokenizer = tensorflow_text.FastBertTokenizer(vocabulary, lower_case_nfd_strip_accents=True)
    return Peer(tensorflow.constant, tensorflow.function(tokenizer.tokenize), lambda ragged: ragged.to_list())


def serve(peer: Peer) -> None:
    for request in map(json.loads, sys.stdin):
        texts = peer.prepare(json.loads(Path(request["input"]).read_text()))
        seconds = 0.0
        for _ in range(request["repeat"]):
            tokens = None  # Freeing the last result is not timed.
            start = time.perf_counter()
            tokens = peer.tokenize(texts)
            seconds += time.perf_counter() - start
        if request.get("save"):
            Path(request["save"]).write_text(json.dumps(peer.ids(tokens)))
        print(json.dumps({"seconds": seconds}), flush=True)


if __name__ == "__main__":
    serve({"tokenizers": hugging_face, "tensorflow-text": tensorflow_text}[sys.argv[1]](Path(sys.argv[2])))
