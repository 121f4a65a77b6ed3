"""Clients that arrive on a schedule, whether or not the earlier ones have been answered."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import traffic
from clients import Clients, Ending
from messages import head, post
from traffic import Request

HEALTH = "health"
SLOW_KINDS = ["silent", "slow head", "slow body", "slow reader"]

Client = tuple[str, Callable[[], Awaitable[Ending]]]
"""A kind of client, and its visit."""


@dataclass(frozen=True)
class Visit:
    kind: str
    due: float
    """When it was to start, in seconds from the start of the run."""
    seconds: float
    """From when it was due, so that a generator that falls behind hides no delay."""
    ending: Ending


def valid_clients(clients: Clients, expected: dict[Request, bytes]) -> list[Client]:
    return [(request.kind, partial(clients.valid, request.message, reply)) for request, reply in expected.items()]


def other_clients(clients: Clients, valid: list[Request]) -> Iterator[tuple[float, list[Client]]]:
    """Each kind of client that gets no answer, and the health check, with how many arrive in a second."""
    yield 4, [(HEALTH, clients.health)]
    for rate, requests in [(10, traffic.malformed_requests()), (0.5, traffic.oversized_requests())]:
        yield rate, [(request.kind, partial(clients.invalid, request.message)) for request in requests]
    vanishing: list[Client] = []
    for at, request in enumerate(valid):
        # A third leave in the middle of the body, and the others while their request waits or runs.
        message = request.message[: -10 if at % 3 == 0 else None]
        vanishing.append(("vanishing", partial(clients.vanish, message, seconds=at % 5 / 4, resets=at % 2 == 0)))
    yield 10, vanishing
    long_head, long_body = head("GET", "/info", f"X-Padding: {'x' * 10_000}"), post("/embed", {"inputs": "x" * 10_000})
    slow = [
        partial(clients.drip, b"", b""),
        partial(clients.drip, long_head[:20], long_head[20:]),
        partial(clients.drip, long_body[:200], long_body[200:]),
        partial(clients.stall, traffic.request_with_large_reply()),
    ]
    yield 4, list(zip(SLOW_KINDS, slow, strict=True))


def schedule(streams: list[tuple[float, list[Client]]], seconds: float) -> list[tuple[float, Client]]:
    """Each stream's clients in rotation, at random times."""
    generator = random.Random(0)
    arrivals: list[tuple[float, Client]] = []
    for rate, clients in streams:
        times = sorted(generator.uniform(0, seconds) for _ in range(round(rate * seconds)))
        arrivals += zip(times, cycle(clients))
    return sorted(arrivals, key=lambda arrival: arrival[0])


async def visit(client: Client, due: float, start: float, patience: float) -> Visit:
    kind, run = client
    try:
        ending = await asyncio.wait_for(run(), patience)
    except TimeoutError:
        ending = Ending("no reply", f"no reply in {patience:.0f} s")
    except OSError as error:
        ending = Ending("error", str(error))
    return Visit(kind, due, time.monotonic() - start - due, ending)


async def offer(arrivals: list[tuple[float, Client]], patience: float) -> list[asyncio.Task[Visit]]:
    """Returns when the last client has started."""
    start, visits = time.monotonic(), []
    for due, client in arrivals:
        await asyncio.sleep(start + due - time.monotonic())
        visits.append(asyncio.create_task(visit(client, due, start, patience)))
    return visits
