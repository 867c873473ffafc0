"""Checks on input texts and numbers. Needs no third-party library."""

import math
from numbers import Integral, Real
from typing import Any

MAX_CHARACTERS = 1_000_000


def check_text(text: object, location: str) -> None:
    """Raise a `ValueError` that names `location` unless `text` is a string within the length limit."""
    if not isinstance(text, str):
        raise ValueError(f"{location}: expected a string, got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{location}: has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")


def replace_lone_surrogates(text: str) -> str:
    """Replace each unpaired surrogate by `?`. JSON can hold half of an emoji, which tokenizers reject."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def check_number(name: str, value: Any, minimum: float = 0, maximum: float = math.inf) -> None:
    """Raise a `ValueError` that names the parameter unless `value` is a finite number within the bounds."""
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (minimum <= number <= maximum and math.isfinite(number)):
        bounds = f"of at least {minimum}" if maximum == math.inf else f"between {minimum} and {maximum}"
        raise ValueError(f"`{name}` must be a number {bounds}, got {value!r}.")


def check_integer(name: str, value: Any, minimum: int = 0, maximum: float = math.inf) -> None:
    """`check_number` for a count."""
    check_number(name, value, minimum, maximum)
    if not isinstance(value, Integral):
        raise ValueError(f"`{name}` must be an integer, got {value!r}.")
