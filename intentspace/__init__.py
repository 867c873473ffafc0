"""Find every intent in an utterance, including intents with no training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from intentspace.backends.detector import load
    from intentspace.discovery import discover
    from intentspace.evaluation import evaluate
    from intentspace.training.api import train

__all__ = ["discover", "evaluate", "load", "train"]
_MODULES = {"discover": "discovery", "evaluate": "evaluation", "load": "backends.detector", "train": "training.api"}


def __getattr__(name: str) -> Any:
    """Import torch only on first use."""
    if name not in _MODULES:
        raise AttributeError(f"module 'intentspace' has no attribute {name!r}")
    return getattr(import_module(f"intentspace.{_MODULES[name]}"), name)
