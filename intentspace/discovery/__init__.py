"""Find the intents in raw messages, and choose the rows that a person should label or check."""

from .api import Cluster, Discovery, discover
from .selection import Suggestion, suggest_corrections, suggest_labels

__all__ = ["Cluster", "Discovery", "Suggestion", "discover", "suggest_corrections", "suggest_labels"]
