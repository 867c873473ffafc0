"""Runs the application on uvicorn, with connection limits and timeouts."""

import asyncio
import logging
import socket
from collections.abc import Callable
from time import monotonic
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from intentspace.server.app import create_app
from intentspace.server.batching import Detector
from modeling_intent.labels import Label

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 1_000
CLIENT_TIMEOUT = 10  # seconds to send a request or to read a response
OVERLOAD_CLIENT_TIMEOUT = 1  # replaces it while MAX_CONNECTIONS are open
MIN_TRANSFER_RATE = 20_000  # bytes of body that extend either timeout by one second
SHUTDOWN_TIMEOUT = 5  # seconds; `docker stop` sends SIGKILL after 10


def serve(
    load_detector: Callable[[], Detector],
    labels: tuple[Label, ...] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
) -> None:
    """Serve a detector until SIGINT or SIGTERM.

    Args:
        load_detector: Returns the detector. It is called after binding, so that a port in use fails immediately.
        labels: The labels for requests without `candidate_labels`. By default, the model's own.
        host: The IPv4 or IPv6 address to listen on.
        port: The port to listen on; 0 selects a free one.
    """
    if not 0 <= port < 2**16:
        raise ValueError(f"`port` must be between 0 and 65535, got {port}.")
    is_ipv6 = ":" in host
    with socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET) as listener:
        # Nagle's algorithm would delay a response's body by 40 ms after its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = create_server(create_app(load_detector(), labels))
        logger.info("Listening on http://%s:%d", f"[{host}]" if is_ipv6 else host, listener.getsockname()[1])
        server.run([listener])


def create_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=TimeoutProtocol,
        ws="none",
        access_log=False,  # a URL may contain user text
        log_level="warning",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT + 1,  # after `TimeoutProtocol.shutdown` has ended the requests
    )
    return uvicorn.Server(config)


class TimeoutProtocol(HttpToolsProtocol):
    """Closes connections whose client stalls. uvicorn has a timeout only between a response and the next byte."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.waiting_since = monotonic()
        self.timer = self.loop.call_later(1, self._poll_timeout)
        if len(self.connections) >= MAX_CONNECTIONS:
            connections: list[Any] = list(self.connections)
            for connection in connections:
                connection.abort_if_stalled(OVERLOAD_CLIENT_TIMEOUT)

    def connection_lost(self, exc: Exception | None) -> None:
        self.timer.cancel()
        super().connection_lost(exc)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        if not self.cycle.response_complete:  # the remainder of a rejected body earns no extension
            self.waiting_since += len(body) / MIN_TRANSFER_RATE

    def on_response_complete(self) -> None:
        self.waiting_since = monotonic() + self.transport.get_write_buffer_size() / MIN_TRANSFER_RATE
        super().on_response_complete()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(SHUTDOWN_TIMEOUT, self.transport.abort)

    def abort_if_stalled(self, timeout: float) -> None:
        """Abort the connection if it has waited more than `timeout` seconds for the client to write or read."""
        has_request = self.pipeline or (self.cycle and not self.cycle.more_body and not self.cycle.response_complete)
        if (not has_request or self.flow.write_paused) and monotonic() - self.waiting_since > timeout:
            self.connections.discard(self)
            self.transport.abort()  # `close` would wait for the client to read

    def _poll_timeout(self) -> None:
        self.timer = self.loop.call_later(1, self._poll_timeout)
        self.abort_if_stalled(CLIENT_TIMEOUT)
