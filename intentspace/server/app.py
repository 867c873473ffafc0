"""The ASGI application: routes, request limits and error responses."""

import asyncio
import json
import logging
from collections.abc import Callable
from functools import lru_cache
from importlib.metadata import version
from traceback import format_tb
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import make_asgi_app
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from intentspace.server.batching import MAX_QUEUE_LENGTH, Batcher, Job, Result
from intentspace.server.monitoring import ServerMetrics
from intentspace.server.schemas import ErrorResponse, LabelScore, PredictionRequest, PredictionResponse
from intentspace.server.serialization import PredictionRoute, create_json_response
from modeling_intent.labels import Label, parse_labels

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 1_000_000
MAX_TEXTS = 256
MAX_CONTEXT_TURNS = 4_096  # of all texts together
MAX_LABELS = 1_000  # including their examples
MAX_RESPONSE_CHARACTERS = 10_000_000  # of label names, which each text's result repeats
DETECTOR_OPTIONS = ("multi_label", "threshold", "top_k", "return_spans")


def create_app(detect: Any, labels: tuple[Label, ...] | None = None) -> FastAPI:
    """Create the ASGI application for a detector.

    Args:
        detect: A detector, as `intentspace.load` returns it.
        labels: The labels for requests without `candidate_labels`. By default, the model's own.
    """
    if labels or detect.model.config.intents:
        detect("Invalid default labels fail at startup.", labels)
    metrics = ServerMetrics()
    batcher = Batcher(detect, metrics)
    app = FastAPI(
        title="intentspace",
        version=version("intentspace"),
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, ClientDisconnect), _handle_error),
    )
    app.add_middleware(metrics.instrument_app)

    async def predict(body: PredictionRequest, request: Request, format_result: Callable[[Result], Any]) -> Response:
        try:
            results = await _await_unless_disconnected(batcher.submit(_create_job(body, labels)), request)
        except Exception as error:
            return await _handle_error(request, error)
        outputs = [format_result(result) for result in results]
        return create_json_response(outputs[0] if isinstance(body.inputs, str) else outputs)

    async def detect_intents(body: PredictionRequest, request: Request) -> Response:
        """Find every intent in a text, or in each of a list of texts."""
        return await predict(body, request, dict)

    async def classify_zero_shot(body: PredictionRequest, request: Request) -> Response:
        """The same scores in Hugging Face's response format, for `InferenceClient`."""
        return await predict(body, request, _to_label_scores)

    for path, endpoint, schema in (
        ("/", detect_intents, PredictionResponse | list[PredictionResponse]),
        ("/zero-shot-classification", classify_zero_shot, list[LabelScore] | list[list[LabelScore]]),
    ):
        app.router.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            response_model=schema,
            responses={status: {"model": ErrorResponse} for status in (413, 422, 503)},
            route_class_override=PredictionRoute,
        )

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        """Responds once the model is loaded."""
        return {"status": "ok"}

    app.add_route("/metrics", make_asgi_app(metrics.registry), ["GET"])
    return app


def _create_job(body: PredictionRequest, default_labels: tuple[Label, ...] | None) -> Job:
    texts, parameters = [body.inputs] if isinstance(body.inputs, str) else body.inputs, body.parameters
    if len(texts) > MAX_TEXTS:
        raise HTTPException(413, f"`inputs` holds at most {MAX_TEXTS} texts, got {len(texts):,}.")
    labels, label_characters = default_labels, 0
    if parameters.candidate_labels is not None:
        labels, name_characters, label_characters = _parse_candidate_labels(json.dumps(parameters.candidate_labels))
        if len(texts) * name_characters > MAX_RESPONSE_CHARACTERS:
            raise HTTPException(413, "The response would be too large: send fewer `inputs` or shorter label names.")
    options = {name: value for name in DETECTOR_OPTIONS if (value := getattr(parameters, name)) is not None}
    return Job(texts, _parse_contexts(body), options | {"candidate_labels": labels}, label_characters)


@lru_cache(32)
def _parse_candidate_labels(labels_json: str) -> tuple[tuple[Label, ...], int, int]:
    """The labels, the length of their names, and the length of all their text."""
    labels = parse_labels(json.loads(labels_json))
    if (count := sum(1 + len(label.examples) for label in labels)) > MAX_LABELS:
        raise HTTPException(413, f"`candidate_labels` holds at most {MAX_LABELS:,} labels and examples, got {count:,}.")
    texts = (text for label in labels for text in (label.name, label.description, *label.examples))
    return labels, sum(len(label.name) for label in labels), sum(map(len, texts))


def _parse_contexts(body: PredictionRequest) -> list[list[str]]:
    """One list of turns for each text."""
    context, is_single_text = body.parameters.context, isinstance(body.inputs, str)
    text_count = 1 if is_single_text else len(body.inputs)
    if not context:
        return [[]] * text_count
    contexts: list[Any] = [context] if is_single_text else context
    if len(contexts) != text_count or isinstance(context[0], str) != is_single_text:
        expected = "a list of turns" if is_single_text else f"one list of turns for each of the {text_count} `inputs`"
        raise ValueError(f"`context` must be {expected}.")
    if (count := sum(map(len, contexts))) > MAX_CONTEXT_TURNS:
        raise HTTPException(413, f"`context` holds at most {MAX_CONTEXT_TURNS:,} turns, got {count:,}.")
    return contexts


async def _await_unless_disconnected[T](future: asyncio.Future[T], request: Request) -> T:
    """Await `future`, and cancel it if the client disconnects first."""
    disconnect = asyncio.ensure_future(request.receive())  # the only message that can follow the body
    disconnect.add_done_callback(lambda _: future.cancel())
    try:
        return await future
    except asyncio.CancelledError:
        if disconnect.done():
            raise ClientDisconnect from None
        raise
    finally:
        disconnect.cancel()


def _to_label_scores(result: Result) -> list[dict[str, Any]]:
    return [{"label": label, "score": score} for label, score in zip(result["labels"], result["scores"], strict=True)]


async def _handle_error(request: Request, error: Exception) -> Response:
    headers = None
    match error:
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case RequestValidationError():
            messages = (f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()[:3])
            status, message = 422, "; ".join(messages)
        case ValueError():
            status, message = 422, str(error)
        case ClientDisconnect():
            status, message = 499, "The client closed the connection."  # nginx's status; only the metrics see it
        case asyncio.QueueFull():
            status, message, headers = 503, f"The queue is full: {MAX_QUEUE_LENGTH} requests.", {"Retry-After": "1"}
        case _:  # the exception's message is not logged, because it may quote the request
            logger.error("A request failed with %s:\n%s", type(error).__name__, "".join(format_tb(error.__traceback__)))
            status, message = 500, "The model failed on this request."
    return create_json_response({"error": message}, status, headers)
