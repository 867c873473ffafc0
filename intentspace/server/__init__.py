"""The HTTP server."""

from intentspace.server.app import create_app
from intentspace.server.transport import serve

__all__ = ["create_app", "serve"]
