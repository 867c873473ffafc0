"""Prometheus metrics. Label values come from fixed sets, so that no part of a request is exposed."""

from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DURATION_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class ServerMetrics:
    """The metrics of one application, in their own registry."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_duration = Histogram(
            "intentspace_request_duration_seconds",
            "Time from a request's headers to its response.",
            ["route", "status"],
            registry=registry,
            buckets=DURATION_BUCKETS,
        )
        self.batch_size = Histogram(
            "intentspace_batch_size", "Texts in a batch.", registry=registry, buckets=[2**n for n in range(11)]
        )
        self.queued_requests = Gauge("intentspace_queued_requests", "Requests queued or running.", registry=registry)
        self.texts = Counter("intentspace_texts", "Texts scored.", ["outcome"], registry=registry)

    def record_batch(self, results: list[dict]) -> None:
        self.batch_size.observe(len(results))
        outcomes = [
            "needs_review" if result.get("needs_review") else "in_scope" if result["intents"] else "out_of_scope"
            for result in results
        ]
        for outcome in ("in_scope", "out_of_scope", "needs_review"):
            self.texts.labels(outcome).inc(outcomes.count(outcome))

    def instrument_app(self, app: ASGIApp) -> ASGIApp:
        """ASGI middleware that records each response's route, status and duration."""

        async def call_app(scope: Scope, receive: Receive, send: Send) -> None:
            start = perf_counter()

            async def send_and_record(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = scope["route"].path if "route" in scope else "unmatched"
                    self.request_duration.labels(route, message["status"]).observe(perf_counter() - start)
                await send(message)

            await app(scope, receive, send_and_record)

        return call_app
