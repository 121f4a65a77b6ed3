"""Times training steps beside PyTorch's and beside the processor's FMA peak."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from jobs import Experiment, Json, flags
from samples import MAX_TOKENS, TRAIN, groupable_sample, random_sample
from turns import Row, note, take_turns

sys.path.append(str(Path(__file__).parents[2]))

from benches.cpu.sides import BASE_MODEL, ISOLATED, SENTENCE_MODEL, Side, checkpoint

OPTIONS = {"max_seq_length": MAX_TOKENS, "weight_decay": 0.01, "shuffle": "false", "log_steps": 1, "save_steps": 0}
# Like tcmalloc, glibc then keeps freed memory, so a step takes no page faults. It also asks for huge pages.
KEEP_MEMORY = f"GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}:glibc.malloc.hugetlb=1"
DIPTYCH, PEAK, PYTORCH, BEST_CASE = "Diptych", "the f32 FMA peak", "PyTorch", "PyTorch's best case"


@dataclass(frozen=True)
class Turn:
    """What one side did in one turn."""

    gflops: float
    examples_per_second: float = 0
    peak_megabytes: float = 0


class Steps:
    """One epoch of batches, which every side repeats in each turn."""

    def __init__(self, experiment: Experiment, count: int) -> None:
        self.experiment, self.count = experiment, count
        self.model = checkpoint(experiment.options["model"])
        # The batches do not depend on the layers, so a cheap job can write them.
        experiment.diptych("batches", max_steps=count, num_layers=1, freeze_encoder=True)
        self.file = experiment.folder / "batches.jsonl"
        rows = [json.loads(line)["input_word_ids"] for line in self.file.read_text().splitlines()]
        self.lengths = [len(row) for batch in rows for row in batch]
        self.operations = operations(json.loads((self.model / "config.json").read_text()), self.lengths)
        # A compiled engine must have met every shape before it is timed.
        self.warm_up = 1 if experiment.arguments.engine == "native" else count
        note(f"{len(self.lengths)} windows, {sum(self.lengths)} tokens, the longest has {max(self.lengths)}")

    def turn(self, seconds: float, peak_megabytes: float) -> Turn:
        return Turn(self.operations / seconds / 1e9, len(self.lengths) / seconds, peak_megabytes)

    def diptych(self) -> Turn:
        """Without shuffling, the steps after the warm-up take each batch of the epoch once."""
        outcome = self.experiment.diptych(max_steps=self.warm_up + self.count)
        batches = map(json.loads, (self.experiment.folder / "diptych.jsonl").read_text().splitlines())
        timed = list(zip(batches, outcome.log(), strict=True))[self.warm_up :]
        if sorted(len(row) for batch, _ in timed for row in batch["input_word_ids"]) != sorted(self.lengths):
            raise SystemExit("Diptych's timed steps did not take the same examples as PyTorch's")
        seconds = sum(len(batch["input_word_ids"]) / line["examples_per_second"] for batch, line in timed)
        return self.turn(seconds, outcome.peak_megabytes)


class PyTorch:
    """A process that stays alive, and idle, between its turns."""

    def __init__(self, stack: ExitStack, steps: Steps, best_case: bool = False) -> None:
        options = {name: steps.experiment.options[name] for name in ["precision", "weight_decay"]}
        options |= {"model": steps.model, "batches": steps.file, "best_case": best_case or None}
        script = [sys.executable, Path(__file__).with_name("pytorch_steps.py"), *flags(options)]
        # With one compiling thread, no pool of workers lingers while another side is timed.
        settings = ["env", KEEP_MEMORY, "TORCHINDUCTOR_COMPILE_THREADS=1"] if best_case else []
        self.side = stack.enter_context(Side([*ISOLATED, *settings, *script], len(os.sched_getaffinity(0))))
        self.steps = steps
        self.setting: Json = {"attention": "sdpa", "compiled": False}
        if best_case:
            self.choose_fastest_setting()
        # A compiled model may compile again for a new length, so it meets them all.
        self.seconds(self.setting, range(steps.count if self.setting["compiled"] else steps.warm_up))

    def seconds(self, setting: Json, steps: Sequence[int]) -> float:
        return self.side.seconds(**setting, steps=list(steps))

    def choose_fastest_setting(self) -> None:
        """Tries each setting on a short batch and a long one, and counts the faster of two passes after a warm-up."""
        trial = sorted({self.steps.count // 4, 3 * self.steps.count // 4})
        timed = []
        for compiled in [False, True] if self.steps.experiment.arguments.compile else [False]:
            for attention in ["sdpa", "eager"]:
                setting = {"attention": attention, "compiled": compiled}
                warm_up = self.seconds(setting, trial[-1:])
                seconds = min(self.seconds(setting, trial) for _ in range(2))
                note(f"PyTorch with {describe(setting)}: {seconds:.2f} s, after a warm-up of {warm_up:.0f} s")
                timed.append((seconds, setting))
        _, self.setting = min(timed, key=lambda pair: pair[0])

    def turn(self) -> Turn:
        return self.steps.turn(**self.side.run(**self.setting, steps=list(range(self.steps.count))))


def describe(setting: Json) -> str:
    return f"{setting['attention']} attention, {'compiled' if setting['compiled'] else 'not compiled'}"


def operations(config: Json, lengths: list[int]) -> int:
    """The floating-point operations of the encoder's products, forward and backward, on real tokens alone."""
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    dense_weights = layers * (4 * width**2 + 2 * width * config["intermediate_size"])
    return int(6 * dense_weights * sum(lengths) + 12 * layers * width * sum(length**2 for length in lengths))


def measure(steps: Steps, pytorch_turns: int, with_best_case: bool) -> dict[str, list[Turn]]:
    """Each side's turns. PyTorch's best case is named with the setting that won."""
    arguments, threads = steps.experiment.arguments, len(os.sched_getaffinity(0))
    with ExitStack() as stack:
        peak = stack.enter_context(Side([arguments.cpu_side, steps.model, "f32", threads], threads))
        sides = {
            PEAK: (arguments.turns, lambda: Turn(peak.run(work="peak")["gflops"])),
            DIPTYCH: (arguments.turns, steps.diptych),
            PYTORCH: (pytorch_turns, PyTorch(stack, steps).turn),
        }
        if with_best_case:
            best = PyTorch(stack, steps, best_case=True)
            sides[f"{BEST_CASE} ({describe(best.setting)})"] = (pytorch_turns, best.turn)
        return take_turns(sides)


def compare(work: str, turns: dict[str, list[Turn]], field: str, peer: str, **target: float | None) -> Row:
    measures = {"gflops": "GFLOP/s", "examples_per_second": "Examples/s", "peak_megabytes": "Peak memory, MiB"}
    ours, theirs = ([getattr(turn, field) for turn in turns[side]] for side in [DIPTYCH, peer])
    if field == "peak_megabytes":
        ours, theirs = [max(ours)], [max(theirs)]
    return Row(work, measures[field], ours, peer, theirs, **target)


def minilm(arguments: argparse.Namespace, precision: str) -> Iterator[Row]:
    folder, count = arguments.work / f"minilm-{precision}", arguments.steps
    train = groupable_sample(arguments.data / TRAIN, SENTENCE_MODEL, count, 10, folder / "train.json")
    options = OPTIONS | {"model": SENTENCE_MODEL, "train": train, "batch_size": 10, "precision": precision}
    turns = measure(Steps(Experiment(arguments, folder, options), count), arguments.turns, with_best_case=True)
    work, best_case = f"MiniLM, {precision}", next(side for side in turns if side.startswith(BEST_CASE))
    yield compare(work, turns, "examples_per_second", PYTORCH, at_least=5)
    yield compare(work, turns, "examples_per_second", best_case, at_least=2.5)
    yield compare(work, turns, "gflops", PEAK, at_least=0.6 if precision == "f32" else None)
    yield compare(work, turns, "peak_megabytes", PYTORCH)


def bert_base(arguments: argparse.Namespace) -> Iterator[Row]:
    folder, count = arguments.work / "bert-base", arguments.base_steps
    train = random_sample(arguments.data / TRAIN, BASE_MODEL, count * 12, folder / "train.json")
    options = OPTIONS | {"model": BASE_MODEL, "train": train, "batch_size": 12, "precision": "f32"}
    turns = measure(Steps(Experiment(arguments, folder, options), count), arguments.slow_turns, with_best_case=False)
    work = "BERT-base, f32"
    yield compare(work, turns, "examples_per_second", PYTORCH)
    yield compare(work, turns, "gflops", PEAK, at_least=0.65)
    yield compare(work, turns, "peak_megabytes", PYTORCH, at_most=0.5)
