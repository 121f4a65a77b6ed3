"""HTTP/1.1 messages as bytes. A client library would take much of the processor that the server is measured on."""

import json
import re
from dataclasses import dataclass

from servers import LOOPBACK

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
CLOSE = "Connection: close"


def head(method: str, path: str, *headers: str) -> bytes:
    return "\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {LOOPBACK}", *headers, "", ""]).encode()


def post(path: str, body: object, *headers: str) -> bytes:
    """A body of bytes is sent as it is, and any other as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head("POST", path, "Content-Type: application/json", f"Content-Length: {len(data)}", *headers) + data


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes


def whole_reply(data: bytes | bytearray) -> Reply | None:
    """The reply in `data`, once all of it is there. A reply that does not state its length is never whole."""
    end = data.find(b"\r\n\r\n")
    length = CONTENT_LENGTH.search(data, 0, end)
    if length is None or len(data) < end + 4 + int(length[1]):
        return None
    return Reply(int(data[9:12]), bytes(data[end + 4 :]))
