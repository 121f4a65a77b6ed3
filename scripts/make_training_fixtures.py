"""Records PyTorch's gradients for each family's tiny checkpoint, and its course under each optimizer option.

Usage: python scripts/make_training_fixtures.py fixtures/families fixtures/training
"""

import argparse
import json
import random
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from span_model import Batch, Optimizer, SpanModel, Window, under_diptych_names

# Each layer costs the tests seconds of compiling. These keep both of theirs, which differ or share weights.
TWO_LAYERS = ["bert", "albert", "mpnet", "deberta-v2", "modernbert"]

# Each batch packs into three rows of 24 tokens, with padding and with shared rows.
LENGTHS = [[24, 13, 9, 7, 6, 5], [20, 17, 11, 6, 4], [23, 12, 12, 10, 8]]
# MPNet's batch also has a row this long, which reaches the last bucket of relative positions.
LONG_LENGTH = 136
# Ids below 5 are special: PyTorch gives the padding id's row no gradient. The range is narrow, so ids repeat.
WORD_IDS = range(5, 45)
LEARNING_RATES = [0.0, 2e-3, 4e-3, 4e-3, 3e-3, 2e-3, 2e-3, 1e-3]
# Large enough that its place in the formula shows, and that rounding noise moves no weight.
EPSILON = 1e-5
# Of each variable, every element at a multiple of this is kept.
SAMPLE_STRIDE = 29


@dataclass(frozen=True)
class Options:
    """What differs between the recorded courses."""

    weight_decay: float = 0.0
    max_gradient_norm: float = float("inf")
    centralize: bool = False
    lookahead: tuple[int, float] | None = None
    average_decay: float | None = None
    # The radius, the length of a move, and the number of moves.
    adversarial: tuple[float, float, int] | None = None
    frozen: tuple[str, ...] = ()
    layers: int = 1


COURSES = {
    "plain": Options(),
    "decay_and_clipping": Options(weight_decay=2.0, max_gradient_norm=3.0),
    "centralization": Options(centralize=True, max_gradient_norm=1.0),
    "lookahead": Options(lookahead=(3, 0.4)),
    "average": Options(average_decay=0.4),
    "fgm": Options(adversarial=(1.0, 1.0, 1)),
    # The second move leaves the ball.
    "pgd": Options(adversarial=(0.5, 0.33, 3)),
    "frozen_layer": Options(weight_decay=2.0, frozen=("bert.embeddings.", "bert.encoder.layer.0."), layers=2),
}


def random_windows() -> tuple[list[list[Window]], Window]:
    """The batches, and the long window."""
    generator = random.Random(0)

    def window(length: int) -> Window:
        start, end = sorted(generator.choices(range(length), k=2))
        types = [int(index >= length // 3) for index in range(length)]
        return Window(generator.choices(WORD_IDS, k=length), types, start, end)

    batches = [[window(length) for length in generator.sample(lengths, len(lengths))] for lengths in LENGTHS]
    return batches, window(LONG_LENGTH)


def record_gradients(checkpoint: Path, windows: list[Window], out: Path) -> None:
    """Saves the loss and each gradient, without the zeros at the end of a table."""
    depth = "n_layers" if checkpoint.name == "distilbert" else "num_hidden_layers"
    model = SpanModel(checkpoint, attn_implementation="eager", **{depth: 1 + (checkpoint.name in TWO_LAYERS)}).eval()
    batch = Batch.pad(windows)
    if getattr(model.model.config, "type_vocab_size", 0) == 1:
        batch.type_ids.zero_()
    loss = model(batch)
    loss.backward()
    tensors = {"loss": loss.detach().reshape(1)}
    for name, gradient in model.gradients().items():
        tensors[name] = gradient[: int(gradient.nonzero().max()) + 1].clone() if gradient.any() else gradient
    save_file(tensors, out)


def add_adversarial_gradient(model: SpanModel, batch: Batch, radius: float, move: float, rounds: int) -> None:
    table = model.model.get_input_embeddings().weight
    parameters = dict(model.named_parameters())
    original, direction = table.detach().clone(), table.grad
    for _ in range(rounds):
        offset = table.data - original + move * direction / direction.norm()
        table.data = original + offset * min(1.0, radius / offset.norm())
        gradients = torch.autograd.grad(model(batch), list(parameters.values()))
        direction = next(g for p, g in zip(parameters.values(), gradients, strict=True) if p is table)
    table.data = original
    for parameter, gradient in zip(parameters.values(), gradients, strict=True):
        assert parameter.grad is not None
        parameter.grad += gradient


def record_course(checkpoint: Path, batches: list[list[Window]], options: Options, out: Path) -> None:
    """Saves each update's loss and gradient norm, and a sample of the last weights in order of their names."""
    model = SpanModel(checkpoint, num_hidden_layers=options.layers).eval()
    weights = dict(model.model.named_parameters())
    for name, weight in weights.items():
        weight.requires_grad_(not name.startswith(options.frozen))
    optimizer = Optimizer(model, options.weight_decay, EPSILON, options.max_gradient_norm)
    slow, average = ({name: weight.detach().clone() for name, weight in weights.items()} for _ in range(2))

    losses, norms = [], []
    for update, learning_rate in enumerate(LEARNING_RATES, start=1):
        batch = Batch.pad(batches[(update - 1) % len(batches)])
        loss = model(batch)
        loss.backward()
        if options.adversarial:
            add_adversarial_gradient(model, batch, *options.adversarial)
        losses.append(loss.detach())
        norms.append(optimizer.clip())
        for weight in weights.values():
            if options.centralize and weight.ndim > 1:
                weight.grad -= weight.grad.mean(dim=1, keepdim=True)
        optimizer.apply(learning_rate)
        for name, weight in weights.items():
            if options.lookahead and update % options.lookahead[0] == 0:
                weight.data.copy_(slow[name].lerp_(weight.data, options.lookahead[1]))
            if options.average_decay:
                average[name].lerp_(weight.data, 1 - min(options.average_decay, (1 + update) / (10 + update)))

    final = under_diptych_names((average if options.average_decay else weights).items())
    sample = torch.cat([final[name][::SAMPLE_STRIDE] for name in sorted(final)])
    save_file({"losses": torch.stack(losses), "gradient_norms": torch.stack(norms), "weights": sample}, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", type=Path, help="the folder of tiny checkpoints")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()

    batches, long_window = random_windows()
    for folder in ["gradients", "courses"]:
        (arguments.out / folder).mkdir(parents=True, exist_ok=True)
    inputs = {
        "recorded_with": f"transformers {transformers.__version__}, torch {torch.__version__}",
        "epsilon": EPSILON,
        "sample_stride": SAMPLE_STRIDE,
        "learning_rates": LEARNING_RATES,
        "batches": [[asdict(window) for window in batch] for batch in batches],
        "long_window": asdict(long_window),
    }
    (arguments.out / "inputs.json").write_text(json.dumps(inputs, separators=(",", ":")) + "\n")
    for family in arguments.families.glob("*/"):
        windows = [*batches[0], long_window] if family.name == "mpnet" else batches[0]
        record_gradients(family, windows, arguments.out / f"gradients/{family.name}.safetensors")
    for name, options in COURSES.items():
        record_course(arguments.families / "bert", batches, options, arguments.out / f"courses/{name}.safetensors")


if __name__ == "__main__":
    main()
