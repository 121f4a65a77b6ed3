"""Clients that each keep a connection, and send their next request as soon as the last is answered."""

import math
import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from messages import whole_reply
from servers import LOOPBACK, Server

REPLY_SECONDS = 60


@dataclass(frozen=True)
class Turn:
    """One side's work in one turn."""

    count: int
    seconds: float
    processor_seconds: float = math.nan
    client_processor_seconds: float = math.nan
    latencies: list[float] = field(default_factory=list, repr=False)

    def rate(self) -> float:
        return self.count / self.seconds

    def rate_of_processor(self) -> float:
        return self.count / self.processor_seconds


def whole_passes(requests: list[bytes], seconds: float) -> Iterator[bytes]:
    """All the requests, again and again until the time is up. Each side therefore gets the same mix of lengths."""
    end = time.perf_counter() + seconds
    yield from requests
    while time.perf_counter() < end:
        yield from requests


def run(server: Server, requests: list[bytes], clients: int, seconds: float = 0) -> Turn:
    """Every request is timed, however slow it is. A reply with any status but 200 ends the program."""
    with ExitStack() as stack:
        poller, address = stack.enter_context(select.epoll()), (LOOPBACK, server.port)
        connections = {}
        for _ in range(clients):
            connection = stack.enter_context(socket.create_connection(address))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poller.register(connection, select.EPOLLIN)
            connections[connection.fileno()] = connection
        waiting: dict[int, tuple[float, bytearray]] = {}
        unsent, latencies = whole_passes(requests, seconds), []

        def send_next(client: int) -> None:
            if request := next(unsent, None):
                waiting[client] = time.perf_counter(), bytearray()
                connections[client].sendall(request)
            else:
                waiting.pop(client, None)
                poller.unregister(client)

        server_before, own_before, start = server.processor_seconds(), time.process_time(), time.perf_counter()
        for client in connections:
            send_next(client)
        while waiting:
            if not (events := poller.poll(REPLY_SECONDS)):
                raise server.failure(f"gave no reply in {REPLY_SECONDS} seconds")
            for client, _ in events:
                sent, data = waiting[client]
                if not (part := connections[client].recv(65536)):
                    raise server.failure("closed a connection")
                data += part
                if reply := whole_reply(data):
                    latencies.append(time.perf_counter() - sent)
                    if reply.status != 200:
                        raise server.failure(f"replied {reply.status} {reply.body[:300]!r}")
                    send_next(client)
        elapsed, own = time.perf_counter() - start, time.process_time() - own_before
        return Turn(len(latencies), elapsed, server.processor_seconds() - server_before, own, latencies)
