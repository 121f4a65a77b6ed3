"""Times `diptych serve` on loopback beside `diptych encode`, the library's own call and infinity-emb.

It prints Markdown tables, saves results.json in the work folder, and exits with 1 if a figure misses its target.
Progress goes to standard error. It needs Linux, with `unshare` and `ip`.
"""

import argparse
import base64
import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ["cpu", "training"]]

import closed_loop
import figures
import messages
from closed_loop import Turn
from figures import percentile, table
from infinity import ENGINES, Infinity, Setting
from jobs import verdict
from servers import Server, imported, is_isolated, restart_isolated
from sides import ROOT, SENTENCE_MODEL, Bench, Side
from turns import median_and_range, note, number, take_turns
from workloads import Floats, spread_sentences

ROUTE = "/v1/embeddings"
CLIENTS = 32
OURS, OURS_INT8, PEER = "`diptych serve`", "`diptych serve`, int8", "Infinity"
ENCODE, LIBRARY = "`diptych encode`", "`Embedder::embed`"
# The largest difference from the library's unit vectors in f32, and the least mean cosine in int8.
TOLERANCE, LEAST_COSINE = 1e-5, 0.995
# OpenMP's threads spin for 0.2 s after their work, which the next side must not pay for.
SPIN_SECONDS = 0.25


@dataclass(frozen=True)
class Endpoint:
    """A model in a server, and the form in which it is asked for vectors."""

    server: Server
    model: str
    encoding_format: str

    def body(self, text: str) -> dict[str, str]:
        return {"model": self.model, "input": text, "encoding_format": self.encoding_format}

    def run(self, texts: list[str], clients: int, seconds: float = 0) -> Turn:
        time.sleep(SPIN_SECONDS)
        return closed_loop.run(self.server, [messages.post(ROUTE, self.body(text)) for text in texts], clients, seconds)

    def vectors(self, texts: list[str]) -> Floats:
        found = [json.loads(self.server.fetch(ROUTE, self.body(text)))["data"][0]["embedding"] for text in texts]
        if self.encoding_format == "base64":
            found = [np.frombuffer(base64.b64decode(each), "<f4") for each in found]
        return np.array(found, np.float32)


@dataclass(frozen=True)
class Measured:
    """A side's turns at one number of clients."""

    turns: list[Turn]
    peak_megabytes: float | None

    def rate(self) -> float:
        return statistics.median(turn.rate() for turn in self.turns)

    def rate_of_processor(self) -> float:
        return statistics.median(turn.rate_of_processor() for turn in self.turns)

    def milliseconds(self, percent: float) -> float:
        return 1000 * percentile((latency for turn in self.turns for latency in turn.latencies), percent)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/diptych")
    parser.add_argument("--cpu-side", type=Path, help="the binary that calls the library (default: beside --binary)")
    parser.add_argument("--peer", type=Path, default=ROOT / "target/peers/infinity", help="Infinity's environment")
    parser.add_argument("--work", type=Path, default=ROOT / "target/serving", help="a folder for models and results")
    parser.add_argument("--turns", type=int, default=5, help="how often each side runs")
    parser.add_argument("--seconds", type=float, default=2, help="the least time of a turn")
    parser.add_argument("--sentences", type=int, default=1000, help="one client gets every fifth of them")
    parser.add_argument("--encoding-format", choices=["base64", "float"], default="base64")
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES), help="Infinity's")
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[4, 8, 16, 32], help="Infinity's")
    arguments = parser.parse_args()
    if min(arguments.turns, *arguments.batch_sizes) < 1 or arguments.sentences < 2 * CLIENTS:
        parser.error(f"--turns and --batch-sizes must be at least 1, and --sentences at least {2 * CLIENTS}")
    arguments.cpu_side = arguments.cpu_side or arguments.binary.with_name("cpu-side")
    arguments.work = arguments.work.resolve()
    return arguments


def try_settings(arguments: argparse.Namespace, peer: Infinity, texts: list[str]) -> dict[int, dict[Setting, float]]:
    """Infinity's requests a second with each setting, for each number of clients: the better of two short turns."""
    everything = [Setting(engine, size) for engine in arguments.engines for size in arguments.batch_sizes]
    with ExitStack() as stack:
        endpoints: dict[Setting, Endpoint] = {}
        for variable in dict.fromkeys(map(peer.variable, everything)):
            settings = [each for each in everything if peer.variable(each) == variable]
            server = stack.enter_context(peer.start(settings))
            endpoints |= {each: Endpoint(server, str(each), arguments.encoding_format) for each in settings}
        # The batch size means nothing to one client.
        alone = [each for each in endpoints if each.batch_size == arguments.batch_sizes[0]]
        rates: dict[int, dict[Setting, float]] = {1: dict.fromkeys(alone, 0.0), CLIENTS: dict.fromkeys(endpoints, 0.0)}
        for clients, sample in [(CLIENTS, texts[::3]), (1, texts[::25])] * 2:
            for setting, best in rates[clients].items():
                rates[clients][setting] = max(best, endpoints[setting].run(sample, clients).rate())
            note(f"Infinity at {clients}: " + "; ".join(f"{each} {rate:.0f}" for each, rate in rates[clients].items()))
        return rates


def check_vectors(name: str, endpoint: Endpoint, texts: list[str], expected: Floats) -> str:
    found = endpoint.vectors(texts)
    if name == OURS_INT8:
        cosine = float((found * expected).sum(1).mean())
        is_close, agreement = cosine >= LEAST_COSINE, f"a mean cosine of {cosine:.4f}"
    else:
        gap = float(np.abs(found - expected).max())
        is_close, agreement = gap <= TOLERANCE, f"a largest difference of {gap:.1g}"
    if not is_close:
        sys.exit(f"{name} does not give the library's vectors: they have {agreement}")
    return agreement


def run_encode(arguments: argparse.Namespace, model: Path, texts: list[str]) -> Turn:
    """`diptych encode` on the texts, less a run on only the first, which takes the start-up away."""

    def seconds_for(texts: list[str]) -> tuple[float, float]:
        file, out = arguments.work / "texts.jsonl", arguments.work / "embeddings.npy"
        file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        out.unlink(missing_ok=True)
        command = [arguments.binary, "--quiet", "encode", "--model", model, "--input", file, "--out", out]
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        seconds = time.perf_counter() - start
        if status or len(np.load(out)) != len(texts):
            sys.exit(f"{command} failed")
        return seconds, usage.ru_utime + usage.ru_stime

    time.sleep(SPIN_SECONDS)
    start_up, whole = seconds_for(texts[:1]), seconds_for(texts[:1] + texts)
    return Turn(len(texts), whole[0] - start_up[0], whole[1] - start_up[1])


def run_library(library: Side, file: Path, seconds: float) -> Turn:
    time.sleep(SPIN_SECONDS)
    latencies: list[float] = []
    while not latencies or sum(latencies) < seconds:
        latencies += library.run(work="embed_each", input=file)["seconds"]
    return Turn(len(latencies), sum(latencies), latencies=latencies)


def measure(
    arguments: argparse.Namespace,
    endpoints: dict[str, Endpoint],
    texts: list[str],
    clients: int,
    others: dict[str, Callable[[], Turn]],
) -> dict[str, Measured]:
    """The servers take turns with the `others`. A server's peak memory is that of its turns, without its loading."""
    for endpoint in endpoints.values():
        endpoint.run(texts, clients)
        endpoint.server.forget_peak()
    sides = others | {name: partial(each.run, texts, clients, arguments.seconds) for name, each in endpoints.items()}
    turns = take_turns({name: (arguments.turns, side) for name, side in sides.items()})
    peaks = {name: endpoint.server.peak_megabytes() for name, endpoint in endpoints.items()}
    return {name: Measured(turns[name], peaks.get(name)) for name in sides}


def print_tables(results: dict[int, dict[str, Measured]], tried: dict[int, dict[Setting, float]]) -> None:
    def cell(value: float | None) -> str:
        return "" if value is None or np.isnan(value) else number(value)

    header = ["Side", "Sentences a second", "For each processor second", "p50, ms", "p99, ms", "Peak memory, MB"]
    for clients, sides in results.items():
        rows = [
            [
                f"{name} ({best_of(tried[clients])})" if name == PEER else name,
                median_and_range([turn.rate() for turn in side.turns]),
                *map(cell, [side.rate_of_processor(), *map(side.milliseconds, [50, 99]), side.peak_megabytes]),
            ]
            for name, side in sides.items()
        ]
        print(f"Clients: {clients}\n\n{table(header, rows)}")
    rows = [[str(each), number(rate), cell(tried[1].get(each))] for each, rate in tried[CLIENTS].items()]
    print(table(["Infinity's setting", f"Requests a second, {CLIENTS} clients", "One client"], rows))
    turns = results[CLIENTS][OURS].turns
    share = sum(turn.client_processor_seconds for turn in turns) / sum(turn.seconds for turn in turns)
    print(f"Beside {OURS}, the {CLIENTS} clients took {share:.0%} of one core.\n")


def meets_targets(results: dict[int, dict[str, Measured]]) -> bool:
    many, one = results[CLIENTS], results[1]
    share = many[OURS].rate_of_processor() / many[ENCODE].rate_of_processor()
    median, tail = (one[OURS].milliseconds(percent) - one[LIBRARY].milliseconds(percent) for percent in [50, 99])
    verdicts = [
        verdict(share >= 0.85, f"{CLIENTS} clients: {share:.1%} of the rate of {ENCODE} for a processor second (85%)"),
        verdict(median <= 1, f"1 client: {median:.2f} ms over {LIBRARY} at p50 (at most 1), and {tail:.2f} at p99"),
    ]
    for clients, sides in results.items():
        ours, theirs = sides[OURS], sides[PEER]
        assert ours.peak_megabytes and theirs.peak_megabytes
        rate, tail = ours.rate() / theirs.rate(), ours.milliseconds(99) / theirs.milliseconds(99)
        memory = ours.peak_megabytes / theirs.peak_megabytes
        verdicts += [
            verdict(rate >= 2, f"{clients} at once: {rate:.2f} times Infinity's requests a second (at least 2)"),
            verdict(tail <= 0.5, f"{clients} at once: {tail:.2f} times Infinity's p99 (at most 0.5)"),
            verdict(memory <= 0.25, f"{clients} at once: {memory:.2f} times Infinity's memory (at most 0.25)"),
        ]
    return all(verdicts)


def best_of(rates: dict[Setting, float]) -> Setting:
    return max(rates, key=rates.__getitem__)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    work, peer = arguments.work, Infinity(arguments.peer.resolve(), arguments.work)
    work.mkdir(parents=True, exist_ok=True)
    model = imported(arguments.binary, SENTENCE_MODEL, work)
    if not is_isolated():
        peer.prepare()
        restart_isolated()
    bench = Bench(arguments.data, work, arguments.cpu_side.parent, figures.CORES, arguments.turns)
    texts = spread_sentences(bench, arguments.sentences)
    few = texts[::5]
    setup = figures.setup(arguments.binary) | peer.versions() | {"encoding_format": arguments.encoding_format}
    tried = try_settings(arguments, peer, texts)

    with ExitStack() as stack:
        library = stack.enter_context(Side([arguments.cpu_side, model, "f32", bench.threads], bench.threads))
        file = bench.save("sentences.json", few)
        library.run(work="embed_each", input=file, save=work / "expected.f32")
        expected = np.fromfile(work / "expected.f32", np.float32).reshape(len(few), -1)
        endpoints = {}
        for name, precision in [(OURS, "f32"), (OURS_INT8, "int8")]:
            command = [arguments.binary, "--quiet", "serve", f"--model={model}", "--port=0", f"--precision={precision}"]
            server = stack.enter_context(Server(command, work / f"diptych-{precision}.log"))
            endpoints[name] = Endpoint(server, model.name, arguments.encoding_format)
        # `encode` gets about as many sentences in a turn as the server does.
        passes = endpoints[OURS].run(texts, CLIENTS, arguments.seconds).count // len(texts)
        phases: list[tuple[int, list[str], dict[str, Callable[[], Turn]]]] = [
            (CLIENTS, texts, {ENCODE: partial(run_encode, arguments, model, texts * passes)}),
            (1, few, {LIBRARY: partial(run_library, library, file, arguments.seconds)}),
        ]
        results, agreement = {}, {}
        for clients, sample, others in phases:
            setting = best_of(tried[clients])
            with peer.start([setting]) as server:
                endpoints[PEER] = Endpoint(server, str(setting), arguments.encoding_format)
                for name, endpoint in endpoints.items():
                    label = f"{name} ({setting})" if name == PEER else name
                    agreement[label] = check_vectors(name, endpoint, few, expected)
                results[clients] = measure(arguments, endpoints, sample, clients, others)

    saved = {
        "setup": setup,
        "agreement": agreement,
        "infinity": {clients: {str(each): rate for each, rate in rates.items()} for clients, rates in tried.items()},
        "clients": {clients: {name: asdict(side) for name, side in each.items()} for clients, each in results.items()},
    }
    (work / "results.json").write_text(json.dumps(saved))
    print(f"{figures.described(setup)}\n")
    print(table(["Side", "Its vectors and the library's have"], agreement.items()))
    print_tables(results, tried)
    return int(not meets_targets(results))


if __name__ == "__main__":
    sys.exit(main())
