"""Records PyTorch's gradient of a loss with in-batch negatives, which compares all the pairs of a batch.

Usage: python scripts/record_in_batch_loss.py fixtures/families/bert fixtures/training/in-batch.safetensors
"""

import argparse
import random
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel

from make_training_fixtures import SAMPLE_STRIDE, WORD_IDS
from span_model import Batch, Window, under_diptych_names

PAIRS = 140
LENGTHS = range(6, 25)
# The inverse of the softmax's temperature, as in sentence-transformers' MultipleNegativesRankingLoss.
SCALE = 20.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the tiny BERT")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()

    # Each anchor is followed by its positive.
    generator = random.Random(0)
    texts = [generator.choices(WORD_IDS, k=generator.choice(LENGTHS)) for _ in range(2 * PAIRS)]
    batch = Batch.pad([Window(ids, [0] * len(ids), 0, 0) for ids in texts])

    model = AutoModel.from_pretrained(arguments.checkpoint, num_hidden_layers=1).eval()
    tokens = model(input_ids=batch.word_ids, attention_mask=batch.mask).last_hidden_state
    means = (tokens * batch.mask[..., None]).sum(dim=1) / batch.mask.sum(dim=1, keepdim=True)
    embeddings = torch.nn.functional.normalize(means)
    scores = SCALE * embeddings[0::2] @ embeddings[1::2].T
    loss = torch.nn.functional.cross_entropy(scores, torch.arange(PAIRS))
    torch.autograd.backward(loss)

    gradients = under_diptych_names((name, p.grad) for name, p in model.named_parameters() if p.grad is not None)
    tensors = {
        "word_ids": torch.tensor([word for ids in texts for word in ids], dtype=torch.float32),
        "lengths": torch.tensor([len(ids) for ids in texts], dtype=torch.float32),
        "loss": loss.detach().reshape(1),
        "gradient_norm": torch.cat(list(gradients.values())).norm().reshape(1),
        "gradients": torch.cat([gradients[name][::SAMPLE_STRIDE] for name in sorted(gradients)]),
    }
    save_file(tensors, arguments.out)
    print(f"{len(tensors['word_ids'])} tokens, loss {loss:.4f}, gradient norm {tensors['gradient_norm'][0]:.4f}")


if __name__ == "__main__":
    main()
