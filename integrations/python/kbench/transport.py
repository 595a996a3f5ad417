"""One HTTP exchange at a time. It uses no proxy and follows no redirect, so the token goes only where it was meant to."""

from __future__ import annotations

import http.client
import json
import re
import socket
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from .errors import RequestError

HOST = r"([\w.-]+|\[[\da-fA-F:.]+\])"
ADDRESS = re.compile(rf"unix:.+|{HOST}:\d{{1,5}}|https?://{HOST}(:\d{{1,5}})?(/[\w./~-]*)?", re.ASCII)


@dataclass
class Answer:
    status: int
    body: dict[str, Any]  # empty if it was no JSON object
    retry_after: float


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self.socket_path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.socket_path)


class Transport:
    """Makes a connection for each exchange, so that threads and forked processes can share it."""

    def __init__(self, address: str, token: str) -> None:
        if not re.fullmatch(r"[!-~]*", token):
            raise RequestError("the token holds white space or a character that is not ASCII", "give just one token")
        if "@" in address and not address.startswith("unix:"):
            raise RequestError("the server's address holds a login", "pass the token as `token` or in KBENCH_TOKEN")
        if not ADDRESS.fullmatch(address):
            raise RequestError(f"{address!r} is not a server's address", "write unix:PATH, HOST:PORT or a URL")
        self.address = address
        self._headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}

    def _connect(self, timeout: float) -> tuple[http.client.HTTPConnection, str]:
        """Also returns what goes before each path."""
        if self.address.startswith("unix:"):
            return _UnixConnection(self.address.removeprefix("unix:"), timeout), ""
        url = urlsplit(self.address if "://" in self.address else "http://" + self.address)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        return kind(url.netloc, timeout=timeout), url.path.rstrip("/")

    def exchange(self, method: str, path: str, body: bytes | None, timeout: float) -> Answer:
        """Raises OSError if no whole answer comes."""
        connection, prefix = self._connect(timeout)
        try:
            connection.connect()
            try:
                connection.request(method, prefix + path, body, self._headers)
            except (BrokenPipeError, ConnectionResetError):
                pass  # a refusal cuts an upload short, and may still be there to read
            response = connection.getresponse()
            text = response.read()
        except http.client.HTTPException as error:
            raise ConnectionResetError(f"no whole answer came: {error!r}") from error
        finally:
            connection.close()
        try:
            decoded = json.loads(text)
        except ValueError:
            decoded = None
        pause = response.getheader("Retry-After", "")
        retry_after = float(pause) if pause.isdecimal() else 0
        return Answer(response.status, decoded if isinstance(decoded, dict) else {}, retry_after)
