"""Formatting of metrics and user text, shared by the terminal output, the HTML report and the charts."""

METRIC_NAMES = {
    "exact_match": "Exact match",
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "accuracy": "First-choice accuracy",
    "in_scope_accuracy": "In-scope accuracy",
    "out_of_scope_recall": "Out-of-scope recall",
}


def format_percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def format_interval(interval: tuple[float, float] | None) -> str:
    return f"{100 * interval[0]:.1f}-{interval[1]:.1%}" if interval else ""


def format_change(old: float | None, new: float | None) -> str:
    """Format the difference in percentage points."""
    return "-" if old is None or new is None else f"{100 * (new - old):+z.1f}"


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces: a terminal interprets them and XML forbids them."""
    return "".join(character if character.isprintable() else " " for character in text)
