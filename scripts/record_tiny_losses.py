"""Records PyTorch's new head for BERT-Tiny, and its loss over 50 steps of SQuAD with dropout off.

Usage: python scripts/record_tiny_losses.py DATA/squad/train-v1.1-part.json.gz fixtures/training/bert-tiny.safetensors
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer

from span_model import Batch, Optimizer, SpanModel, under_diptych_names
from squad_windows import labelled_windows, read_questions

MODEL = "google/bert_uncased_L-2_H-128_A-2"
WINDOW_LENGTH = 256
BATCH_SIZE = 8
QUESTION_STRIDE = 12
LEARNING_RATE = 3e-4
STEPS = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    questions = read_questions(arguments.train)[::QUESTION_STRIDE]
    by_question = (list(labelled_windows(tokenizer, question, WINDOW_LENGTH, 0)) for question in questions)
    windows = [own[0] for own in by_question if len(own) == 1]

    torch.manual_seed(0)
    model = SpanModel(MODEL).eval()
    head = under_diptych_names(model.model.qa_outputs.named_parameters("qa_outputs"))
    optimizer = Optimizer(model, weight_decay=0.01)
    losses = []
    for step in range(STEPS):
        loss = model(Batch.pad(windows[step * BATCH_SIZE :][:BATCH_SIZE]))
        losses.append(loss.detach())
        optimizer.minimize(loss, LEARNING_RATE)
    save_file(head | {"losses": torch.stack(losses)}, arguments.out)


if __name__ == "__main__":
    main()
