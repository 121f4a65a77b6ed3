"""Clients that behave well, and clients that do not. Each makes one connection, and says how its visit ended."""

import asyncio
import json
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from messages import CLOSE, Reply, head, whole_reply
from servers import LOOPBACK

# How long after its time is up a slow client may still be connected.
GRACE_SECONDS = 5
DRIP_SECONDS = 0.5
CLOSED, LEFT = "closed", "left"


@dataclass(frozen=True)
class Ending:
    status: int | str
    """The reply's status, or what happened in its place."""
    fault: str = ""


def refusal(reply: Reply | None, statuses: range | list[int], may_close: bool = False) -> Ending:
    if reply is None:
        return Ending(CLOSED, "" if may_close else "the connection closed without a whole reply")
    return Ending(reply.status, "" if reply.status in statuses else f"status {reply.status}: {reply.body[:200]!r}")


def content(body: bytes) -> object:
    """A reply without the id that Cohere's format gives to each."""
    value = json.loads(body)
    return value | {"id": None} if isinstance(value, dict) else value


async def send(connection: socket.socket, data: bytes) -> None:
    # A server may refuse a request and close before it has read all of it. Its reply can still be read.
    with suppress(ConnectionError):
        await asyncio.get_running_loop().sock_sendall(connection, data)


async def receive(connection: socket.socket, start: bytes = b"") -> Reply | None:
    """None if the server closes the connection first."""
    data = bytearray(start)
    with suppress(ConnectionError):
        while not (reply := whole_reply(data)):
            if not (part := await asyncio.get_running_loop().sock_recv(connection, 65536)):
                break
            data += part
        return reply
    return None


@dataclass
class Clients:
    port: int
    client_timeout: float
    """The time that the server allows a slow client."""
    sent: int = 0
    """How many valid requests have been written whole."""

    @asynccontextmanager
    async def connect(self, has_small_buffers: bool = False) -> AsyncIterator[socket.socket]:
        with socket.socket() as connection:
            connection.setblocking(False)
            if has_small_buffers:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                # The kernel sizes the server's buffer by the segments, which on loopback are otherwise 64 kB.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
            await asyncio.get_running_loop().sock_connect(connection, (LOOPBACK, self.port))
            yield connection

    async def ask(self, message: bytes) -> Reply | None:
        async with self.connect() as connection:
            await send(connection, message)
            return await receive(connection)

    async def valid(self, message: bytes, expected: bytes) -> Ending:
        async with self.connect() as connection:
            await asyncio.get_running_loop().sock_sendall(connection, message)
            self.sent += 1
            reply = await receive(connection)
        if reply is None or reply.status != 200:
            return refusal(reply, [429])
        is_right = reply.body == expected or content(reply.body) == content(expected)
        return Ending(200, "" if is_right else f"a wrong reply: {reply.body[:100]!r}, not {expected[:100]!r}")

    async def invalid(self, message: bytes) -> Ending:
        return refusal(await self.ask(message), range(400, 500))

    async def health(self) -> Ending:
        return refusal(await self.ask(head("GET", "/health", CLOSE)), [200])

    async def vanish(self, message: bytes, seconds: float, resets: bool) -> Ending:
        async with self.connect() as connection:
            await send(connection, message)
            await asyncio.sleep(seconds)
            if resets:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return Ending(LEFT)

    async def drip(self, start: bytes, rest: bytes) -> Ending:
        """Sends `start`, and then `rest` so slowly that it never ends, though the connection is never quiet for long."""
        async with self.connect() as connection:
            await send(connection, start)
            replying = asyncio.ensure_future(receive(connection))
            for at in range(int((self.client_timeout + GRACE_SECONDS) / DRIP_SECONDS)):
                if (await asyncio.wait([replying], timeout=DRIP_SECONDS))[0]:
                    return refusal(replying.result(), [408, 429], may_close=True)
                await send(connection, rest[:-1][at : at + 1])
            replying.cancel()
            await asyncio.wait([replying])
            return Ending(LEFT, "it was never cut off")

    async def stall(self, message: bytes) -> Ending:
        """Stops reading at the start of a large reply. If the rest can be read later, it was not cut off."""
        async with self.connect(has_small_buffers=True) as connection:
            await send(connection, message)
            start = await asyncio.get_running_loop().sock_recv(connection, 100)
            if not start.startswith(b"HTTP/1.1 200"):
                return refusal(await receive(connection, start), [429])
            await asyncio.sleep(self.client_timeout + GRACE_SECONDS)
            return Ending(200, "it was never cut off") if await receive(connection, start) else Ending(CLOSED)
