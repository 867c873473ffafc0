"""JSON requests and responses through pydantic's parser and serializer, which are faster than FastAPI's defaults."""

import json
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from intentspace.server.schemas import PredictionRequest


class PredictionRoute(APIRoute):
    """Calls `endpoint(body, request)` without dependency resolution. FastAPI's handler takes the remaining cases."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        default_handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            if request.headers.get("content-type") != "application/json":
                return await default_handler(request)
            try:
                body = PredictionRequest.model_validate_json(await request.body())
            except ValidationError:  # also for a lone surrogate, which the default handler accepts
                return await default_handler(request)
            return await self.endpoint(body, request)

        return handle_request


def create_json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    try:
        body = to_json(content)
    except PydanticSerializationError:  # UTF-8 cannot encode a lone surrogate, but a JSON escape can
        body = json.dumps(content).encode()
    return Response(body, status, headers, "application/json")
