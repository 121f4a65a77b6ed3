"""Checks the `diptych` binary on an accelerator against PyTorch, then times the two. It needs no network."""

import argparse
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
import transformers

sys.path.append(str(Path(__file__).parents[2] / "scripts"))

import answering_speed
import gradients
import jobs
import predictions
import serving
import training_speed
from host import Check, Host
from report import Failure, Report

# The checks that run side by side may take this share of the time, so that one that hangs leaves time for the rest.
SIDE_BY_SIDE_SHARE = 0.7
TIMED_CHECK_SECONDS = 120


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych program")
    parser.add_argument("--commit", default="unknown", help="the commit that it was built from, for the report")
    parser.add_argument("--out", type=Path, help="a folder for results.json and logs.txt")
    parser.add_argument("--only", nargs="+", metavar="PART", help="parts of names, such as speed, cudnn or train/bert")
    parser.add_argument("--skip", nargs="+", metavar="PART", default=[], help="parts to leave out")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu", help="a CPU gets tiny models")
    parser.add_argument("--engine", choices=["pjrt", "tensorflow"], default="pjrt")
    parser.add_argument("--plugin", type=Path, help="a PJRT plugin, in place of the one that Diptych finds")
    parser.add_argument("--attention", choices=["auto", "flash"], default="auto", help="flash stands in for auto")
    parser.add_argument("--replicas", type=int, default=1, help="devices for the checks named recompute")
    parser.add_argument("--turns", type=int, default=3, help="timed turns for each side")
    parser.add_argument("--minutes", type=float, default=8, help="what has not ended by then fails")
    return parser.parse_args()


def chosen_checks(host: Host, arguments: argparse.Namespace) -> list[Check]:
    """Those that take longest come first."""
    checks = [
        *training_speed.checks(host, arguments.turns),
        *answering_speed.checks(host, min(arguments.turns, 2)),
        *gradients.checks(host, arguments.replicas),
        *jobs.checks(host),
        *serving.checks(host),
        *predictions.checks(host),
    ]

    def named(parts: list[str]) -> list[Check]:
        return [check for check in checks if any(f"/{part}/" in f"/{check.name}/" for part in parts)]

    if unknown := [part for part in (arguments.only or []) + arguments.skip if not named([part])]:
        raise SystemExit(f"no check is named {unknown}; there are: {' '.join(check.name for check in checks)}")
    skipped = named(arguments.skip)
    return [check for check in (named(arguments.only) if arguments.only else checks) if check not in skipped]


def run(host: Host, check: Check, may_repeat: bool = False) -> bool:
    """Gives True if the check is to be repeated, because those beside it may have filled the card."""
    try:
        if time.monotonic() > host.deadline:
            raise Failure("no time was left to start it")
        if findings := check.run():
            host.report.judge(check.name, findings)
    except Exception as error:  # noqa: BLE001
        if may_repeat and any(sign in str(error).lower() for sign in ["out of memory", "resource_exhausted"]):
            host.report.show(f"{check.name} ran out of memory beside other checks, and will run again")
            return True
        host.report.fail(check.name, error)
    return False


def run_all(host: Host, checks: list[Check], seconds: float) -> None:
    start, untimed = time.monotonic(), [check for check in checks if not check.timed]
    host.deadline = start + seconds * (SIDE_BY_SIDE_SHARE if len(untimed) < len(checks) else 1)
    with ThreadPoolExecutor(min(host.cores, 16)) as pool:
        try:
            repeats = list(pool.map(partial(run, host, may_repeat=True), untimed))
        except BaseException:
            # The pool waits for its threads, and they for their processes.
            host.close()
            raise
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(partial(run, host), [check for check, again in zip(untimed, repeats, strict=True) if again]))
    torch.cuda.empty_cache()
    for check in checks:
        if check.timed:
            host.deadline = min(start + seconds, time.monotonic() + TIMED_CHECK_SECONDS)
            run(host, check)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    # The cores are for the processes under test.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="host-check-") as folder:
        report = Report(arguments.out or Path(folder))
        engine = {"engine": arguments.engine, "device": arguments.device, "plugin": arguments.plugin}
        host = Host(arguments.binary.resolve(), engine, Path(folder), report)
        host.default_attention = arguments.attention
        checks = chosen_checks(host, arguments)
        setup = {"card": host.card, "driver": host.driver(), "cores": host.cores, "commit": arguments.commit}
        setup |= {"engine": arguments.engine, "torch": torch.__version__, "transformers": transformers.__version__}
        described = ", ".join(f"{name} {value}" for name, value in setup.items())
        report.show(described, setup=setup)
        try:
            run_all(host, checks, 60 * arguments.minutes)
        finally:
            host.close()
        report.show(described)
        return int(not report.conclude())


if __name__ == "__main__":
    sys.exit(main())
