"""Read other vendors' JSON exports, which are recognized by their structure."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from modeling_intent.labels import split_name

from .intents import split_names
from .rows import ReaderOptions, Record, UnlabeledColumns, format_cell, quote_names
from .text import read_json


def _join_parts(phrase: Any) -> str:
    """Dialogflow splits a phrase at its entities. A template phrase has `@type:alias` in place of a value."""
    text = "".join(map(format_cell, _select_values(phrase, "data.*.text|parts.*.text")))
    return re.sub(r"@[\w.-]+:([\w-]+)", r"\1", text) if any(_select_values(phrase, "isTemplate")) else text


def _replace_slots(utterance: Any) -> str:
    """Lex has `{SlotName}` in place of a value. V2 wraps each utterance in an object."""
    text = format_cell(next(_select_values(utterance, "utterance"), utterance))
    return re.sub(r"\{([^{}]+)\}", lambda slot: split_name(slot[1]), text)


class ExportFormat(NamedTuple):
    """Where an export keeps its examples. A query is dot-separated keys, `*` for each list item, `|` for a union."""

    signature: str  # matches only in this format
    groups: str  # the objects that name an intent, or that are out of scope
    name: str  # within a group
    texts: str  # within a group
    get_text: Callable[[Any], str] = format_cell
    fallback_name: str | None = None  # the vendor's name for out of scope
    separator: str = "none"


FORMATS = {
    "Rasa": ExportFormat("rasa_nlu_data", "rasa_nlu_data.common_examples.*", "intent", "text", separator="+"),
    "Dialogflow": ExportFormat(
        "userSays|trainingPhrases", "", "displayName|name", "userSays.*|trainingPhrases.*", _join_parts
    ),
    "Lex": ExportFormat(
        "sampleUtterances|resource.sampleUtterances|resource.intents",
        "|resource|resource.intents.*",
        "intentName|name",
        "sampleUtterances.*",
        _replace_slots,
    ),
    "LUIS": ExportFormat("luis_schema_version", "utterances.*", "intent", "text", fallback_name="None"),
    "CLU": ExportFormat("assets.utterances", "assets.utterances.*", "intent", "text", fallback_name="None"),
    "Watson Assistant": ExportFormat(
        "intents.*.examples.*.text|counterexamples", "intents.*|counterexamples.*", "intent", "examples.*.text|text"
    ),
    "intents.json": ExportFormat("intents.*.patterns", "intents.*", "tag", "patterns.*"),
}
VENDORS = ", ".join([*FORMATS, "Label Studio"])


def import_records(document: Any, path: Path, options: ReaderOptions) -> Iterator[Record] | None:
    """Return the records of the JSON `document` that was read from `path`, or None if it is not an export."""
    document = _attach_dialogflow_intent(document, path, options.encoding)
    if _has_match(document, "*.annotations.*.result|annotations.*.result") and _has_match(document, "*.data|data"):
        return _import_tasks(document if isinstance(document, list) else [document], path, options)
    for export_format in FORMATS.values():
        if _has_match(document, export_format.signature):
            return _import_groups(document, path, export_format)
    return None


def _select_values(value: Any, query: str) -> Iterator[Any]:
    """Yield the non-null values that `query` matches in `value`."""
    for alternative in query.split("|"):
        matches = [value]
        for key in filter(None, alternative.split(".")):
            if key == "*":
                matches = [item for match in matches if isinstance(match, list) for item in match]
            else:
                matches = [match.get(key) for match in matches if isinstance(match, dict)]
        yield from (match for match in matches if match is not None)


def _has_match(value: Any, query: str) -> bool:
    return next(_select_values(value, query), None) is not None


def _import_groups(document: Any, path: Path, export_format: ExportFormat) -> Iterator[Record]:
    number = 0
    for group in _select_values(document, export_format.groups):
        name = format_cell(next(_select_values(group, export_format.name), None))
        is_fallback = name == export_format.fallback_name or any(_select_values(group, "fallbackIntent|isFallback"))
        columns = {"intents": [] if is_fallback else split_names(name, export_format.separator)}
        # Only Watson's counterexamples are out of scope without a name. Rasa has unnamed examples for entities.
        columns_type = dict if name.strip() or is_fallback or "counterexamples" in document else UnlabeledColumns
        for text in _select_values(group, export_format.texts):
            number += 1
            yield f"{path}, example {number}", columns_type({"text": export_format.get_text(text)} | columns)


def _attach_dialogflow_intent(document: Any, path: Path, encoding: str) -> Any:
    """Dialogflow stores an intent and its phrases in separate files. Merge the intent's into the phrases'."""
    if isinstance(document, list) and (match := re.fullmatch(r"(.+)_usersays_[\w-]+\.json", path.name, re.IGNORECASE)):
        intent_path, document = path.parent / f"{match[1]}.json", {"userSays": document}
    elif _has_match(document, "trainingPhrases") and not _has_match(document, "displayName"):
        directory = (path.absolute() if isinstance(path, Path) else path).parent.parent
        intent_path = directory / f"{directory.name}.json"
    else:
        return document
    if not intent_path.is_file() or not isinstance(intent := read_json(intent_path, encoding), dict):
        raise ValueError(f"{path}: its intent is not in {intent_path}; give the whole Dialogflow export")
    return intent | document


def _import_tasks(tasks: list[Any], path: Path, options: ReaderOptions) -> Iterator[Record]:
    """Read Label Studio's tasks: the columns of `data`, and one column for each `Choices` or `Taxonomy` control."""
    results = _select_values(tasks, "*.annotations.*.result.*")
    controls = {
        str(result.get("from_name")) for result in results if _has_match(result, "value.choices|value.taxonomy")
    }
    if len(controls) > 1 and not options.label_column:
        names = quote_names(sorted(controls))
        raise ValueError(f"{path}: each of the controls {names} could hold the intents; choose with `label_column`")
    for number, task in enumerate(tasks, 1):
        data: Any = next(_select_values(task, "data"), {})
        data = data if isinstance(data, dict) else {"text": data}
        if len(data) == 1 and not options.find_text_columns(data):
            data = dict(zip(["text"], data.values(), strict=True))
        annotations = [
            item for item in _select_values(task, "annotations.*") if not any(_select_values(item, "was_cancelled"))
        ]
        annotations.sort(key=lambda item: any(_select_values(item, "ground_truth")))  # the last one is read
        choices: dict[str, list[str]] = {control: [] for control in sorted(controls)}
        for result in _select_values(annotations[-1:], "*.result.*"):
            for choice in _select_values(result, "value.choices.*|value.taxonomy.*"):
                choices[str(result.get("from_name"))].append(
                    "/".join(map(format_cell, choice)) if isinstance(choice, list) else choice
                )
        if len(controls) == 1 and not options.label_column:
            choices = dict(zip(["intents"], choices.values(), strict=True))
        # An imported column such as `label` holds the labels from before annotation.
        stale = options.find_label_columns(data)
        columns = {f"data.{key}" if key in stale else key: value for key, value in data.items()} | choices
        yield f"{path}, task {number}", columns if annotations else UnlabeledColumns(columns)
