"""Small samples of SQuAD for timing steps. Each question fits in one window, so that every batch is full."""

import random
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from jobs import Json, read_questions, write_questions

TRAIN = "squad/train-v1.1-part.json.gz"
MAX_TOKENS = 384
# transformers' `group_by_length` sorts the examples of this many batches at a time.
BATCHES_SORTED_TOGETHER = 50


def draw(source: Path, model: str, count: int) -> tuple[Json, list[Json]]:
    """The file's document, and a seeded sample of its questions, from the fewest tokens to the most."""
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    document, singles = read_questions(source)
    random.Random(0).shuffle(singles)
    drawn = []
    for single in singles:
        if (length := len(tokenizer.encode(single["qas"][0]["question"], single["context"]))) <= MAX_TOKENS:
            drawn.append((length, single))
        if len(drawn) == count:
            return document, [single for _, single in sorted(drawn, key=lambda pair: pair[0])]
    raise SystemExit(f"{source} has only {len(drawn)} questions that fit in {MAX_TOKENS} tokens")


def write_shuffled(document: Json, singles: list[Json], out: Path) -> Path:
    return write_questions(document, random.Random(0).sample(singles, len(singles)), out)


def random_sample(source: Path, model: str, count: int, out: Path) -> Path:
    return write_shuffled(*draw(source, model, count), out)


def groupable_sample(source: Path, model: str, batches: int, batch_size: int, out: Path) -> Path:
    """Saves a sample that, grouped by length, has as little padding as a long job's grouped batches have.

    A small random sample would have much more. So this groups a large one, and keeps evenly spaced batches of it.
    """
    groups = max(batches, BATCHES_SORTED_TOGETHER)
    document, pool = draw(source, model, groups * batch_size)
    starts = (int((index + 0.5) * groups / batches) * batch_size for index in range(batches))
    return write_shuffled(document, [single for start in starts for single in pool[start : start + batch_size]], out)
