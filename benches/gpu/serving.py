"""Compares `diptych serve` on a compiled engine with the same server on `native`."""

import json
import re
import signal
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from checkpoints import Model, imported, shallow_models
from host import Check, Host
from language import MAX_LENGTH, Language, Record
from measures import output_error
from processes import Process, read_records
from report import Failure, Finding

ROUTES = ["predict", "embed", "embed_all"]
CLIENTS = 16
# A proxy in the environment must not get the requests.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Request = tuple[str, Record]


def limits(host: Host) -> dict[str, int]:
    """Small limits leave a CPU few shapes to compile. A GPU has the default size of a pass."""
    return {"max_seq_length": MAX_LENGTH} if host.on_gpu else {"max_seq_length": 64, "max_batch_tokens": 256}


def make_requests(host: Host, model: Model) -> list[Request]:
    """Each route gets rows from the shortest to the longest, alone and in requests that need several passes."""
    language, longest = Language(model.vocabulary), limits(host)["max_seq_length"]
    lengths = [3, 9, longest // 3, longest // 2 + 1, longest]
    requests: list[Request] = []
    for route in ROUTES:
        many = 2 if route == "embed_all" or not host.on_gpu else 24
        for batch in [*([length] for length in lengths), lengths, lengths * many]:
            texts = [language.text(length - 2) for length in batch]
            inputs = [[text] for text in texts] if route == "predict" else texts
            requests.append((route, {"inputs": inputs, "raw_scores": True, "truncate": False}))
    return requests


def numbers(reply: object) -> Iterator[float]:
    """The numbers of nested lists. Labels are put in the order of their names, since near ties may come in any."""
    if isinstance(reply, int | float):
        yield reply
    elif isinstance(reply, list) and isinstance(reply[0], dict):
        yield from (each["score"] for each in sorted(reply, key=lambda each: each["label"]))
    elif isinstance(reply, list):
        yield from (number for each in reply for number in numbers(each))
    else:
        raise Failure(f"a reply has {reply!r} in place of a number")


def ask(host: Host, server: Process, request: Request) -> torch.Tensor:
    url = f"{read_records(server.output)[0]['url']}/models/checked/{request[0]}"
    message = urllib.request.Request(url, json.dumps(request[1]).encode(), {"Content-Type": "application/json"})
    try:
        with DIRECT.open(message, timeout=max(host.deadline - time.monotonic(), 0.001)) as reply:
            return torch.tensor(list(numbers(json.load(reply))))
    except urllib.error.HTTPError as error:
        raise Failure(f"/{request[0]} gave {error.code}: {error.read().decode()}") from None


def programs_prepared(server: Process) -> int:
    return len(re.findall("compiled a program|loaded a program from the cache", server.log()))


def serve(host: Host, model: Model, **options: object) -> tuple[dict[str, torch.Tensor], int, int]:
    """Each route's results, and how many programs were prepared before the server was ready, and after."""
    requests, named = make_requests(host, model), f"checked={imported(host, model, 'classify')}"
    server = host.diptych("serve", cache=None, model=named, port=0, **limits(host) | options)
    try:
        server.wait_until(lambda: read_records(server.output))
        before = programs_prepared(server)
        # Alone, requests make the smallest passes, and together the largest.
        replies = [ask(host, server, request) for request in requests]
        with ThreadPoolExecutor(CLIENTS) as pool:
            replies += pool.map(partial(ask, host, server), requests * 2)
        server.child.send_signal(signal.SIGTERM)
        server.finish()
    finally:
        server.close()
    asked = list(zip(requests * 3, replies, strict=True))
    results = {route: torch.cat([reply for (name, _), reply in asked if name == route]) for route in ROUTES}
    return results, before, programs_prepared(server) - before


def check(host: Host, model: Model, precision: str) -> list[Finding]:
    on_native = partial(serve, host, model, engine="native", device="cpu", plugin=None)
    expected, _, _ = host.once((model, "served"), on_native)
    results, before, after = serve(host, model, precision=precision)
    findings = [output_error(route, precision, results[route], expected[route]) for route in ROUTES]
    # Only this engine says when it compiles.
    if host.engine["engine"] != "pjrt":
        return findings
    if not before:
        raise Failure("the server did not say that it compiled a program before it was ready")
    return [*findings, Finding("compiled when ready", after, 0)]


def checks(host: Host) -> Iterator[Check]:
    bert, modernbert = shallow_models(host)
    for model, precision in [(bert, "f32"), *([(bert, "bf16"), (modernbert, "bf16")] if host.on_gpu else [])]:
        yield Check(f"serve/{model.name}/{precision}", partial(check, host, model, precision))
