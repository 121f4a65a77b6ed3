"""Chooses the settings that take turns on a workload, and runs them beside Diptych."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

import processor
from findings import Loss
from losses import Scorer
from peers import Batching, Peer, Setting, settings_for, trial_of
from sides import Bench
from workloads import Floats, Work

# A setting takes turns if, in the search, it had this share of the speed of the fastest one that keeps the bound.
CONTENDING_SHARE = 0.75


@dataclass
class Entrants:
    """The peers' settings that take part."""

    batchings: dict[Setting, Batching] = field(default_factory=dict)
    losses: dict[str, Loss] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


@dataclass
class FirstRun:
    """What a side gave before the turns."""

    note: str
    output: Floats
    seconds: float
    peak_megabytes: float


def choose(bench: Bench, work: Work, precisions: list[str], scorer: Scorer | None = None) -> Entrants:
    """Without a scorer, every setting takes part. With one, those that could be the fastest do, and are scored."""
    entrants, trials = Entrants(), {}
    for setting in settings_for(work, precisions):
        if setting.peer in bench.without or (setting.floats == "bf16" and not processor.HAS_BF16):
            continue
        if (trial := trial_of(bench, work, setting)).fallback:
            entrants.remarks.append(f"{setting.name} was not measured, because {trial.fallback}.")
        else:
            trials[setting] = trial

    accurate_rate, too_slow = 0.0, []
    for setting, trial in sorted(trials.items(), key=lambda item: -item[1].rate):
        if trial.rate < CONTENDING_SHARE * accurate_rate:
            too_slow.append(f"{setting.name} {trial.rate / accurate_rate:.2f}")
            continue
        entrants.batchings[setting] = trial.batching
        if scorer:
            loss = entrants.losses[setting.name] = scorer.of_peer(setting, trial.batching)
            accurate_rate = max(accurate_rate, trial.rate if loss.is_small() else 0)
    if too_slow:
        entrants.remarks.append(
            f"In a short trial, some settings had less than {CONTENDING_SHARE} of the speed of one that keeps the bound, "
            f"so they were not scored and took no turns. Their shares were: {'; '.join(too_slow)}."
        )
    return entrants


def run(
    bench: Bench, work: Work, ours: dict[str, str], entrants: Entrants
) -> tuple[dict[str, list[float]], dict[str, FirstRun]]:
    """Starts every side, runs it once, and takes the turns. Gives each turn's seconds, and every first run.

    `ours` has the name and the precision of each of Diptych's sides.
    """
    timers: dict[str, Callable[[], float]] = {}
    first_runs, saved = {}, bench.work / "output"
    with ExitStack() as stack:
        for name, precision in ours.items():
            side = stack.enter_context(bench.diptych(work.model, precision))
            seconds, peak = side.seconds(**work.request, save=saved), side.peak_megabytes()
            first_runs[name] = FirstRun(f"peak {peak:.0f} MB", np.fromfile(saved, np.float32), seconds, peak)
            timers[name] = functools.partial(side.seconds, **work.request)
        for setting, batching in entrants.batchings.items():
            takes_turns = setting.peer not in work.slow_peers
            with ExitStack() as briefly:
                peer = (stack if takes_turns else briefly).enter_context(Peer(bench, work.model, setting, work.rows))
                states, seconds = peer.encode(batching)
                output = work.reduce(states).ravel()
                first_runs[setting.name] = FirstRun(str(batching), output, seconds, peer.peak_megabytes())
            if takes_turns:
                timers[setting.name] = functools.partial(peer.time, batching)
        return bench.take_turns(timers), first_runs
