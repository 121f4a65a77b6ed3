"""Times whole jobs, and their first step, beside another build of Diptych."""

import argparse
import functools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from jobs import Json, Outcome, choose_questions, flags, run
from samples import MAX_TOKENS, TRAIN
from task_scores import SST2, SST2_TRAIN
from turns import Row, take_turns

DIPTYCH, BASELINE = "Diptych", "the baseline"
# The job ends after one step, because a longer one may launch its second step before it logs the first.
ONE_STEP = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "batch_size": 10,
    "max_seq_length": MAX_TOKENS,
    "max_steps": 1,
    "warmup_ratio": 0,
    "log_steps": 1,
}
SHORT_FILE_QUESTIONS = 300


def cold_job(binary: Path, task: str, options: Json, folder: Path) -> Outcome:
    """Runs a job that finds neither tokenized examples nor the results of an earlier job."""
    shutil.rmtree(folder, ignore_errors=True)
    own = {"example_cache": folder / "examples", "save_steps": 0}
    return run([str(binary), "train", task, *flags(options | own)], folder / "job")


def beside_baseline(
    arguments: argparse.Namespace, task: str, options: Json, seconds_of: Callable[[Outcome], float], baseline_turns: int
) -> dict[str, list[float]]:
    """Each build's seconds. The baseline runs on its own default engine."""
    folder = arguments.work / "cold-job"
    builds = {
        DIPTYCH: (arguments.binary, options | {"engine": arguments.engine}, arguments.turns),
        BASELINE: (arguments.baseline, options, baseline_turns),
    }

    def seconds(binary: Path, options: Json) -> float:
        return seconds_of(cold_job(binary, task, options | {"offline": True}, folder))

    sides = {}
    for name, (binary, own, turns) in builds.items():
        # A job of no steps fetches and converts the model, and installs the runtime if the engine needs one.
        cold_job(binary, task, own | {"epochs": None, "max_steps": 0}, folder)
        sides[name] = (turns, functools.partial(seconds, binary, own))
    return take_turns(sides)


def sst2(arguments: argparse.Namespace) -> Iterator[Row]:
    options = SST2 | {"train": arguments.data / SST2_TRAIN}
    turns = beside_baseline(arguments, "classify", options, lambda outcome: outcome.seconds, arguments.slow_turns)
    yield Row("BERT-Tiny on SST-2", "Seconds, whole process", turns[DIPTYCH], BASELINE, turns[BASELINE], at_most=0.25)


def first_step(arguments: argparse.Namespace) -> Iterator[Row]:
    """A job tokenizes its whole file before its first step, so this times a short file and a long one."""

    def seconds_of(outcome: Outcome) -> float:
        (line,) = outcome.log()
        return float(line["time"]) - outcome.started

    whole = arguments.data / TRAIN
    short = choose_questions(whole, SHORT_FILE_QUESTIONS, arguments.work / "first-step.json")
    for work, train, baseline_turns in [
        (f"MiniLM, {SHORT_FILE_QUESTIONS} questions", short, arguments.turns),
        ("MiniLM, the whole file", whole, arguments.slow_turns),
    ]:
        turns = beside_baseline(arguments, "qa", ONE_STEP | {"train": train}, seconds_of, baseline_turns)
        yield Row(work, "Seconds to the first step's end", turns[DIPTYCH], BASELINE, turns[BASELINE], at_most=0.1)
