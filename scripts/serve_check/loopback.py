"""Keeps the clients from reaching anything but the server."""

import os
import sys
from typing import Any

SETTINGS = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Offline, the client would refuse the loopback interface too.
    "HF_HUB_OFFLINE": "0",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


def confine() -> None:
    """Call it before the clients are imported, because they read their settings then."""
    os.environ.update(SETTINGS)
    sys.addaudithook(refuse_other_hosts)


def refuse_other_hosts(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise RuntimeError(f"a client tried to reach {host!r}")
