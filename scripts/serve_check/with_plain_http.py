"""The checks of requests that are unusual but honest, as other languages' HTTP libraries and people's data make them."""

import gzip
import http.client
import json
import socket
from collections.abc import Iterable
from contextlib import closing
from urllib.parse import urlsplit

from expect import equal, same_bits
from product import Workspace, embeddings
from server import SECONDS_TO_REPLY, Server
from texts import QUERY, TEXTS

REQUEST = {"inputs": TEXTS, "normalize": False}
BODY = json.dumps(REQUEST, ensure_ascii=False).encode()


def framing(server: Server, workspace: Workspace) -> None:
    expected = embeddings(workspace.model("embedder"), TEXTS)
    key = {"Authorization": f"Bearer {server.key}"}
    cases: list[tuple[str, bytes | Iterable[bytes], dict[str, str]]] = [
        ("/embed", BODY, {}),
        ("/embed/", BODY, {"Content-Type": "Application/JSON; charset=UTF-8"}),
        ("/embed?api-version=1", BODY, {"Content-Type": "application/x-www-form-urlencoded"}),
        ("/embed", "\N{BYTE ORDER MARK}".encode() + BODY + b"\r\n", {}),
        # Chunks of one byte end inside characters.
        ("/embed", (bytes([byte]) for byte in BODY), {}),
    ]
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=SECONDS_TO_REPLY)) as connection:
        for path, body, headers in cases:
            connection.request("POST", path, body, key | headers)
            same_bits(json.load(connection.getresponse()), expected)
            # A body after this reply would spoil the next one on the connection.
            connection.request("HEAD", "/info", headers=key)
            with connection.getresponse() as reply:
                equal((reply.status, reply.read(), reply.will_close), (200, b"", False))


def expect_continue(server: Server, _workspace: Workspace) -> None:
    """curl and .NET wait for the server's word before they send a large body."""
    address = urlsplit(server.url)
    for length, status in [(len(BODY), b"100"), (10**9, b"413")]:
        head = ["POST /embed HTTP/1.1", f"Host: {address.netloc}", f"Authorization: Bearer {server.key}"]
        head += ["Expect: 100-continue", f"Content-Length: {length}", "", ""]
        with socket.create_connection((address.hostname, address.port or 0), SECONDS_TO_REPLY) as connection:
            connection.sendall("\r\n".join(head).encode())
            with connection.makefile("rb") as replies:
                equal(replies.readline().split()[1], status)
                if status == b"100":
                    connection.sendall(BODY)
                    equal([replies.readline(), replies.readline()], [b"\r\n", b"HTTP/1.1 200 OK\r\n"])


def values(server: Server, workspace: Workspace) -> None:
    nulls = dict.fromkeys(["normalize", "truncate", "truncation_direction", "dimensions", "prompt_name", "parameters"])
    equal(server.json("/embed", {"inputs": TEXTS} | nulls), server.json("/embed", {"inputs": TEXTS}))
    texts = ["the\0 ferry", "\N{ZERO WIDTH SPACE}", "\U0010ffff"]
    same_bits(server.json("/embed", REQUEST | {"inputs": texts}), embeddings(workspace.model("embedder"), texts))


def refusals(server: Server, _workspace: Workspace) -> None:
    """Each message must have the phrase that tells its reader what to change."""
    cases: list[tuple[object, dict[str, str], int, str]] = [
        (BODY.decode().encode("utf-16"), {}, 400, "UTF-8"),
        ('{"inputs": "Café"}'.encode("latin-1"), {"Content-Type": "application/json; charset=latin1"}, 400, "UTF-8"),
        (gzip.compress(BODY), {"Content-Encoding": "gzip"}, 415, "Content-Encoding"),
        (BODY[:-1], {}, 400, "JSON"),
        ({"inputs": QUERY + "\ud83d"}, {}, 400, "surrogate"),
        ({"input": QUERY}, {}, 422, "`inputs`"),
        ({"inputs": [QUERY, ""]}, {}, 400, "inputs[1]"),
        ({"inputs": [QUERY, None]}, {}, 422, "inputs[1]"),
        ({"inputs": QUERY, "dimensions": 10**30}, {}, 422, "`dimensions`"),
        ({"inputs": QUERY, "truncate": "true"}, {}, 422, "`truncate`"),
    ]
    wrong = []
    for body, headers, status, phrase in cases:
        reply = server.request("/embed", body, headers)
        if reply.status != status or phrase not in reply.json()["error"]:
            wrong.append((status, phrase, reply.status, reply.body))
    equal(wrong, [])


CHECKS = [framing, expect_continue, values, refusals]
