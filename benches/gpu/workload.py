"""A random BERT, and batches with SQuAD's lengths, for both sides of the accelerator check."""

import json
import math
import random
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from transformers import BertConfig, BertForQuestionAnswering

from span_model import Window

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[START]", "[END]"]
CLS, SEP, START, END = 2, 3, 5, 6
QUESTION_TOKENS = 12

# A log-normal fit to the windows of SQuAD 1.1 train under bert-base-uncased, at 384 tokens.
MEDIAN_LENGTH = 150
LOG_LENGTH_DEVIATION = 0.44


@dataclass(frozen=True)
class Size:
    """The shape of a model, and a learning rate at which it learns from a random start."""

    layers: int
    width: int
    heads: int
    vocabulary: int
    learning_rate: float


SIZES = {
    "tiny": Size(layers=2, width=32, heads=2, vocabulary=200, learning_rate=5e-3),
    "base": Size(layers=12, width=768, heads=12, vocabulary=30522, learning_rate=3e-5),
}


@dataclass(frozen=True)
class Workload:
    """What both sides train on, and how."""

    batches: list[list[Window]]
    learning_rate: float
    weight_decay: float = 0.01
    max_seq_length: int = 384
    repeated_steps: int = 5


def random_window(generator: random.Random, vocabulary: int) -> Window:
    """Random words, with the answer's ends marked by two reserved ones, so that there is something to learn."""
    length = round(generator.lognormvariate(math.log(MEDIAN_LENGTH), LOG_LENGTH_DEVIATION))
    length = min(max(length, 40), Workload.max_seq_length)
    word_ids = [generator.randrange(len(SPECIAL_TOKENS), vocabulary) for _ in range(length)]
    passage = QUESTION_TOKENS + 2
    start, end = sorted(generator.sample(range(passage, length - 1), 2))
    for position, word in [(0, CLS), (passage - 1, SEP), (length - 1, SEP), (start, START), (end, END)]:
        word_ids[position] = word
    return Window(word_ids, [0] * passage + [1] * (length - passage), start, end)


def prepare(folder: Path, size: Size, batch_size: int, steps: int) -> Workload:
    """Saves `model/` and `workload.json` in the folder."""
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=size.vocabulary,
        hidden_size=size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
        intermediate_size=4 * size.width,
    )
    model = BertForQuestionAnswering(config)
    with torch.no_grad():
        # Biases of 0 and scales of 1 would hide a fault in either.
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.add_(0.02 * torch.randn_like(parameter))
    model.save_pretrained(folder / "model")
    words = [f"w{index}" for index in range(len(SPECIAL_TOKENS), size.vocabulary)]
    (folder / "model" / "vocab.txt").write_text("\n".join(SPECIAL_TOKENS + words) + "\n")

    generator = random.Random(0)
    batches = [[random_window(generator, size.vocabulary) for _ in range(batch_size)] for _ in range(steps)]
    workload = Workload(batches, size.learning_rate)
    (folder / "workload.json").write_text(json.dumps(asdict(workload)))
    return workload
