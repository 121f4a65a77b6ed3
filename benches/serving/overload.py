"""Offers `diptych serve` four times its capacity, with slow, vanishing, malformed and oversized requests besides.

It prints Markdown tables, saves overload.json in the work folder, and exits with 1 if a check fails.
Progress goes to standard error. It needs Linux, with `unshare` and `ip`.
"""

import argparse
import asyncio
import gc
import json
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ["cpu", "training"]]

import figures
import open_loop
import traffic
from clients import CLOSED, GRACE_SECONDS, Clients
from figures import percentile, table
from jobs import choose_questions, verdict
from open_loop import HEALTH, Client, Visit
from reading import sample_questions
from servers import Server, imported, is_isolated, restart_isolated
from sides import ROOT, SENTENCE_MODEL
from traffic import MIX, Request
from turns import note, number
from workloads import SQUAD

MODELS = {"minilm": SENTENCE_MODEL, "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"}
OVERLOAD = 4
# The schedule has this much more, so that the rate that is truly sent is no less.
MARGIN = 1.02
PERIODS = 5
CAPACITY_CLIENTS = 32
# Refusing takes processor time and so does this program, but the server must keep this share of its capacity.
LEAST_ACCEPTED = 0.7
# If it answers more than this share, the capacity was measured too low, and the overload was less than it seems.
MOST_ACCEPTED = 1.15
# A third of the tokens may overtake, so a request waits 1.5 times as long as a full queue takes. The rest is margin.
FULL_QUEUES = 2
MOST_MEMORY_GROWTH = 1.05
# Seconds for a 429 or a health check: at p99, and always.
QUICK, SLOWEST = 0.25, 1.0

Check = tuple[bool, str]


@dataclass(frozen=True)
class Run:
    """What happened under overload."""

    seconds: float
    capacity: float
    offered: float
    bound: float
    """The seconds that the limits allow an accepted request."""
    visits: list[Visit]
    memory: list[tuple[float, float]]
    """Samples of the time and the resident megabytes."""

    def periods(self) -> list[dict[str, float]]:
        """A request's time counts in the period when it arrived, and the rate in the period when it was answered."""
        length = self.seconds / PERIODS

        def figures_of(period: int) -> dict[str, float]:
            arrived = [visit for visit in self.visits if visit.due // length == period]
            answered = [visit for visit in valid(self.visits, 200) if (visit.due + visit.seconds) // length == period]
            memory = [megabytes for at, megabytes in self.memory if at // length == period]
            return {
                "Offered a second": sum(visit.kind in MIX for visit in arrived) / length,
                "Answered a second": len(answered) / length,
                "Accepted: p50, s": seconds_at(valid(arrived, 200), 50),
                "Accepted: p99, s": seconds_at(valid(arrived, 200), 99),
                "429: p99, ms": 1000 * seconds_at(valid(arrived, 429), 99),
                "Health: p99, ms": 1000 * seconds_at([visit for visit in arrived if visit.kind == HEALTH], 99),
                "Memory: median, MB": statistics.median(memory),
                "Memory: most, MB": max(memory),
            }

        return list(map(figures_of, range(PERIODS)))

    def statuses(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = {kind: Counter() for kind in MIX}
        for visit in self.visits:
            counts.setdefault(visit.kind, Counter())[str(visit.ending.status)] += 1
        return counts

    def checks(self) -> Iterator[Check]:
        yield (
            self.offered >= OVERLOAD * self.capacity,
            (
                f"{self.offered:.1f} valid requests a second were sent, "
                f"{self.offered / self.capacity:.2f} times the capacity of {self.capacity:.1f}"
            ),
        )
        errors = sum(str(visit.ending.status).startswith("5") for visit in self.visits)
        yield errors == 0, f"{errors} of {len(self.visits):,} clients got a 5xx"
        faults = Counter(f"{visit.kind}: {visit.ending.fault}" for visit in self.visits if visit.ending.fault)
        commonest = "".join(f"\n      {count} × {fault}" for fault, count in faults.most_common(10))
        yield not faults, f"{faults.total()} got a wrong reply or none, or were never cut off{commonest}"
        # A slow reader that is refused shows nothing of what happens to one that is not.
        stalled = self.statuses().get("slow reader", Counter())[CLOSED]
        yield stalled > 0, f"{stalled} slow readers were cut off in the middle of a reply"

        # The queue fills in the first period.
        periods = self.periods()
        share = min(period["Answered a second"] for period in periods[1:]) / self.capacity
        yield share >= LEAST_ACCEPTED, f"it answered {share:.0%} of its capacity or more (least {LEAST_ACCEPTED:.0%})"
        share = statistics.mean(period["Answered a second"] for period in periods[1:]) / self.capacity
        yield share <= MOST_ACCEPTED, f"on average it answered {share:.0%} of its capacity (most {MOST_ACCEPTED:.0%})"
        early, *later = (period["Memory: median, MB"] for period in periods[1:])
        growth = max(later) / early
        yield (
            growth <= MOST_MEMORY_GROWTH,
            f"later memory is up to {growth:.3f} times the second period's {early:.0f} MB",
        )
        tails = [period["Accepted: p99, s"] for period in periods]
        yield (
            all(tail <= self.bound for tail in tails),
            (f"the p99 of accepted requests is at most {max(tails):.1f} s, and the limits imply {self.bound:.1f} s"),
        )
        for name, visits in [("429", valid(self.visits, 429)), (HEALTH, [v for v in self.visits if v.kind == HEALTH])]:
            tail, worst = seconds_at(visits, 99), seconds_at(visits, 100)
            yield tail <= QUICK and worst <= SLOWEST, f"{name} took {tail:.3f} s at p99, and {worst:.3f} s at most"


def valid(visits: list[Visit], status: int) -> list[Visit]:
    return [visit for visit in visits if visit.kind in MIX and visit.ending.status == status]


def seconds_at(visits: list[Visit], percent: float) -> float:
    return percentile((visit.seconds for visit in visits), percent)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/diptych")
    parser.add_argument("--work", type=Path, default=ROOT / "target/serving", help="a folder for models and results")
    parser.add_argument("--seconds", type=float, default=300, help="the length of the overload")
    parser.add_argument("--capacity-passes", type=int, default=8, help="passes over the requests that measure capacity")
    parser.add_argument("--client-timeout", type=int, default=30, help="the server's; lower it for a short run")
    parser.add_argument("--max-concurrent-requests", type=int, default=512, help="the server's; likewise")
    arguments = parser.parse_args()
    if arguments.seconds < 10 or arguments.capacity_passes < 1 or arguments.max_concurrent_requests < 64:
        parser.error("the least values are --seconds 10, --capacity-passes 1 and --max-concurrent-requests 64")
    return arguments


def with_answering_head(arguments: argparse.Namespace, model: Path) -> Path:
    """The model with an untrained head, so that long documents wait in the same queue as its other requests."""
    questions, out = (
        choose_questions(arguments.data / SQUAD, 1, arguments.work / "question.json"),
        arguments.work / "qa",
    )
    command = [arguments.binary, "--quiet", "train", "qa", "--model", model, "--train", questions, "--max-steps=0"]
    subprocess.run([*command, "--out", out, "--overwrite"], check=True, stdout=sys.stderr)
    return Path(out, "model")


async def idle_replies(clients: Clients, requests: list[Request]) -> dict[Request, bytes]:
    """What each request gets when it is alone. On `native` it must get the same under any load."""
    replies = {}
    for request in requests:
        reply = await asyncio.wait_for(clients.ask(request.message), 60)
        if reply is None or reply.status != 200:
            sys.exit(f"the idle server did not answer a request of the kind {request.kind}: {reply}")
        replies[request] = reply.body
    return replies


async def measure_capacity(mix: list[Client], passes: int) -> float:
    """Valid requests a second, from clients that each wait for their reply and so are never refused."""
    remaining, start = islice(cycle(mix), passes * len(mix)), time.monotonic()

    async def keep_asking() -> None:
        for client in remaining:
            if (ending := (await open_loop.visit(client, 0, start, 120)).ending).fault or ending.status != 200:
                raise RuntimeError(f"a request of the kind {client[0]} failed below capacity: {ending}")

    await asyncio.gather(*(keep_asking() for _ in range(CAPACITY_CLIENTS)))
    return passes * len(mix) / (time.monotonic() - start)


async def sample_memory(server: Server, samples: list[tuple[float, float]]) -> None:
    start = time.monotonic()
    while server.process.poll() is None:
        samples.append((time.monotonic() - start, server.resident_megabytes()))
        await asyncio.sleep(0.5)


async def soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + GRACE_SECONDS
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return condition()


async def check_recovery(server: Server, client: Client, idle_files: int) -> list[Check]:
    def queued() -> list[float]:
        return list(map(float, re.findall(rb"^te_queue_size\S* (\S+)$", server.fetch("/metrics"), re.MULTILINE)))

    is_drained = await soon(lambda: set(queued()) == {0})
    has_closed = await soon(lambda: server.open_files() <= idle_files)
    files, visit = server.open_files(), await open_loop.visit(client, 0, time.monotonic(), 60)
    is_quick = visit.ending.status == 200 and not visit.ending.fault and visit.seconds <= SLOWEST
    return [
        (is_drained, f"afterwards the queues hold {queued()}"),
        (has_closed, f"afterwards {files} files are open, and before there were {idle_files}"),
        (is_quick, f"afterwards a request gets {visit.ending.status} in {visit.seconds:.3f} s {visit.ending.fault}"),
    ]


async def check_stopping(server: Server, mix: list[Client]) -> Check:
    """SIGTERM comes at the first reply to a burst of requests, when the server has the others in hand."""
    visits = await open_loop.offer([(0, client) for client in mix[:CAPACITY_CLIENTS]], 60)
    _, in_hand = await asyncio.wait(visits, return_when=asyncio.FIRST_COMPLETED)
    server.process.send_signal(signal.SIGTERM)
    endings = [visit.ending for visit in await asyncio.gather(*in_hand)]
    answered = sum(ending.status == 200 and not ending.fault for ending in endings)
    try:
        status: int | None = server.process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        status = None
    finding = f"on SIGTERM it answered {answered} of {len(in_hand)} requests in hand, and its exit status was {status}"
    return status == 0 and 0 < answered == len(in_hand), finding


async def overload(arguments: argparse.Namespace, server: Server) -> tuple[Run, list[Check]]:
    clients = Clients(server.port, arguments.client_timeout)
    requests = traffic.valid_requests(sample_questions(arguments.data / SQUAD, sum(MIX.values())))
    mix = open_loop.valid_clients(clients, await idle_replies(clients, requests))
    capacity = await measure_capacity(mix, arguments.capacity_passes)
    await asyncio.sleep(0.5)  # The server closes the last connections.
    idle_files = server.open_files()
    bound = FULL_QUEUES * len(MODELS) * arguments.max_concurrent_requests / capacity
    note(f"the capacity is {capacity:.1f} requests a second; overloading for {arguments.seconds:.0f} s")

    streams = [(MARGIN * OVERLOAD * capacity, mix), *open_loop.other_clients(clients, requests)]
    arrivals = open_loop.schedule(streams, arguments.seconds)
    memory: list[tuple[float, float]] = []
    sampling = asyncio.create_task(sample_memory(server, memory))
    clients.sent, start = 0, time.monotonic()
    # A collection over all the visits so far would stop every client for long enough to show in their times.
    gc.disable()
    visits = await open_loop.offer(arrivals, patience=arguments.seconds + 2 * bound + arguments.client_timeout)
    offered = clients.sent / (time.monotonic() - start)
    run = Run(arguments.seconds, capacity, offered, bound, await asyncio.gather(*visits), memory)
    sampling.cancel()
    if server.process.poll() is not None:
        raise server.failure(f"ended with status {server.process.returncode}")

    checks = [*run.checks(), *await check_recovery(server, mix[0], idle_files), await check_stopping(server, mix)]
    panics = server.log.read_text(errors="replace").count("panicked")
    return run, [*checks, (panics == 0, f"its log has {panics} panics")]


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments.work.mkdir(parents=True, exist_ok=True)
    models = {name: imported(arguments.binary, model, arguments.work) for name, model in MODELS.items()}
    if not is_isolated():
        restart_isolated()
    models["minilm"] = with_answering_head(arguments, models["minilm"])
    # Both sides hold more connections than the usual limit of 1,024 allows.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    command = [arguments.binary, "serve", "--port=0", *(f"--model={name}={path}" for name, path in models.items())]
    command += [f"--client-timeout={arguments.client_timeout}"]
    command += [f"--max-concurrent-requests={arguments.max_concurrent_requests}"]
    with Server(command, arguments.work / "overload.log") as server:
        run, checks = asyncio.run(overload(arguments, server))

    setup, periods, statuses = figures.setup(arguments.binary), run.periods(), run.statuses()
    saved = {"setup": setup, "capacity": run.capacity, "offered": run.offered, "bound": run.bound}
    saved |= {"periods": periods, "statuses": statuses, "checks": checks}
    (arguments.work / "overload.json").write_text(json.dumps(saved, indent=1))
    print(f"{figures.described(setup)}\n")
    rows = [[f"{(at + 1) * run.seconds / PERIODS:g}", *map(number, each.values())] for at, each in enumerate(periods)]
    print(table(["Up to second", *periods[0]], rows))
    columns = sorted({status for counts in statuses.values() for status in counts})
    rows = [
        [kind, *(f"{counts[each]:,}" if counts[each] else "" for each in columns)] for kind, counts in statuses.items()
    ]
    print(table(["Client", *columns], rows))
    documents = [visit for visit in valid(run.visits, 200) if visit.kind == "long document"]
    print(
        f"A long document took {seconds_at(documents, 50):.1f} s at p50, and {seconds_at(documents, 100):.1f} s at most.\n"
    )
    passed = [verdict(*check) for check in checks]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
