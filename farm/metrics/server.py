"""`/metrics` over HTTP."""

import contextlib
import socket
import socketserver
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from farm.errors import FarmError, FleetError
from farm.metrics.families import as_text
from farm.metrics.ledger import current_samples


class MetricsServer(socketserver.ThreadingTCPServer):
    """Not an `HTTPServer`, which looks its own address up in DNS before it listens."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, home: Path, host: str, port: int) -> None:
        self._home = home
        self._one_scrape = threading.Lock()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Scrape)
        except (OSError, TypeError) as error:  # The second is for a host name that cannot be encoded.
            remedy = "Give --listen a free port, and an address of this machine."
            raise FleetError(
                f"cannot listen: {error.args[-1]}", place=f"{host}:{port}", remedy=remedy
            ) from error

    def scrape(self) -> bytes:
        with self._one_scrape:
            return as_text(current_samples(self._home))


class _Scrape(BaseHTTPRequestHandler):
    """This handler answers one HTTP request for the metrics."""

    server: MetricsServer
    timeout = 30

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self._answer(HTTPStatus.NOT_FOUND, b"The metrics are at /metrics.\n")
            return
        try:
            self._answer(HTTPStatus.OK, self.server.scrape())
        except FarmError as error:
            print(f"error: {error}\n  {error.remedy}", file=sys.stderr)
            self._answer(HTTPStatus.INTERNAL_SERVER_ERROR, b"The history cannot be read. See farm's log.\n")

    def log_message(self, format: str, *arguments: object) -> None:
        """A line for each scrape would bury the errors."""

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
