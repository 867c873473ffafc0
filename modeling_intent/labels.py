"""Intent labels: the forms that `candidate_labels` takes, and the words that an encoder reads for a name.

Needs no third-party library.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

MAX_LABELS = 100_000
NAME, DESCRIPTION, EXAMPLE = range(3)  # the roles of a label's texts
TOOL_KEYS = {"description", "parameters", "input_schema", "inputSchema", "type"}

CandidateLabels = str | Iterable[Any] | Mapping[str, Any]


class Label(NamedTuple):
    """An intent, with its description and examples."""

    name: str
    description: str = ""
    examples: tuple[str, ...] = ()
    text: str = ""  # the name as the encoder reads it
    own_id: int = -1  # its index among the model's own labels, if it is one of them


class LabelEncoding(NamedTuple):
    """A label set, encoded by a model. Names that read the same share a column of the logits."""

    names: list[str]
    columns: list[int]  # one for each name
    labels: list[Label]  # one for each column
    tensors: dict[str, Any]  # the result of the head's `encode_labels`


def parse_labels(candidates: CandidateLabels) -> tuple[Label, ...]:
    """Check names, tool definitions, or a mapping of name to description or to description and examples."""
    if isinstance(candidates, str):  # as in the zero-shot pipeline
        candidates = [name.strip() for name in candidates.split(",") if name.strip()]
    entries = list(candidates.items() if isinstance(candidates, Mapping) else map(_parse_entry, candidates))
    if not 0 < len(entries) <= MAX_LABELS:
        raise ValueError(f"Expected 1 to {MAX_LABELS:,} candidate labels, got {len(entries):,}.")
    return tuple(dict.fromkeys(_parse_label(name, details) for name, details in entries))


def is_tool_definition(value: Any) -> bool:
    """Whether `value` is a tool as OpenAI, Anthropic or MCP define one, and not a mapping of labels."""
    tool = value.get("function", value) if isinstance(value, Mapping) else None
    has_name = isinstance(tool, Mapping) and isinstance(tool.get("name"), str)
    return has_name and (len(tool) == 1 or not TOOL_KEYS.isdisjoint(tool))  # type: ignore[arg-type]


def _parse_entry(entry: Any) -> tuple[Any, Any]:
    """The name and the description of an item in a list of labels."""
    if not is_tool_definition(entry):
        return entry, None
    tool = entry.get("function", entry)
    return tool["name"], tool.get("description") or tool.get("title")


def _parse_label(name: Any, details: Any) -> Label:
    if isinstance(name, Label):
        return name
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"A label's name must be a text that is not blank, got {name!r}.")
    if details is None or isinstance(details, str):
        return Label(name, details or "")
    if not isinstance(details, Mapping) or not set(details) <= {"description", "examples"}:
        raise ValueError(f'Label {name!r}: expected a description, or a mapping with "description" and "examples".')
    description, examples = details.get("description") or "", details.get("examples") or ()
    if not isinstance(description, str):
        raise ValueError(f"Label {name!r}: the description must be a text, got {description!r}.")
    if not isinstance(examples, list | tuple) or not all(isinstance(example, str) for example in examples):
        raise ValueError(f"Label {name!r}: the examples must be a list of texts.")
    return Label(name, description, tuple(example for example in examples if example.strip()))


@lru_cache(maxsize=4096)
def split_name(name: str, keep_punctuation: bool = False) -> str:
    """Turn `PlayMusic`, `play_music` and `PLAY MUSIC` alike into `play music`, and `C++` into `c ++`.

    Args:
        name: A label's name.
        keep_punctuation: Also keep marks such as `?` and brackets. Separators always go, and symbols always stay.
    """
    name = unicodedata.normalize("NFKC", name)
    classes = "".join(_classify_character(character) for character in name)
    pattern = r"A+(?!a)|A?a+|(?:(?<![Aa0])-)?0+|\$+" + r"|\?+" * keep_punctuation
    words = [name[slice(*word.span())] for word in re.finditer(pattern, classes)]
    return re.sub(r" ?['’] ?", "'", " ".join(words)).lower() or name.strip()


def _classify_character(character: str) -> str:
    """One ASCII character for each class of character, so that one pattern splits names in any script."""
    category = unicodedata.category(character)[0]
    if character.isupper() or character.isdigit():
        return "A" if character.isupper() else "0"
    if category in "LM" or character in "'’":
        return "a"
    if category == "S" or character in "#%&@*":
        return "$"
    return "-" if character == "-" else "?" if category == "P" and character not in "_./:," else " "


def get_name_key(name: str) -> str:
    """The identity of a name: equal for names that differ only in letter case and separators."""
    return re.sub(r"(?<!\d) | (?!\d)", "", split_name(name, keep_punctuation=True).casefold())


def get_label_texts(names: Sequence[str], is_word: Callable[[str], bool]) -> list[str]:
    """Split each name into words, without the namespace (`atis_`) that the set shares.

    A first word that most names share may also be their meaning (`cancel_order`, `cancel_plan`), so it is removed only
    if two of three conditions hold: every name has it, five names have it, `is_word` is false for it.
    """
    key_counts = Counter(text for text, _ in {(split_name(name), get_name_key(name)) for name in names})
    texts = [split_name(name, keep_punctuation=key_counts[split_name(name)] > 1) for name in names]
    while True:
        distinct = set(texts)
        prefixes = Counter(text.partition(" ")[0] for text in distinct if " " in text)
        prefix, count = prefixes.most_common(1)[0] if prefixes else ("", 0)
        is_common = count >= 2 and 2 * count > len(distinct)
        if not is_common or (count == len(distinct)) + (count >= 5) + (not is_word(prefix)) < 2:
            return texts
        texts = [text.removeprefix(prefix + " ") for text in texts]


def resolve_labels(
    candidates: CandidateLabels | None, own_labels: Sequence[Label], is_word: Callable[[str], bool], allow_new: bool
) -> LabelEncoding:
    """Give each label its text and its column, and recognise `own_labels` in any spelling. Leaves `tensors` empty.

    Args:
        candidates: Any form that `parse_labels` takes; None for `own_labels`.
        own_labels: The model's own labels.
        is_word: Whether the tokenizer knows a word.
        allow_new: Whether the model can score a label that is not its own.
    """
    if candidates is None and not own_labels:
        raise ValueError("This model has no labels of its own: give it candidate labels.")
    labels = own_labels if candidates is None else _match_own_labels(parse_labels(candidates), own_labels, is_word)
    if not allow_new and (new_names := [label.name for label in labels if label.own_id < 0]):
        raise ValueError(
            f"This model cannot score {new_names[0]!r}: it scores only the labels that it was trained with. "
            "Train it again with that label, or use a model that reads labels, such as the default."
        )
    # Sorted by what the model reads, so that neither order nor spelling can change a score.
    keys = [label._replace(name="") for label in labels]
    by_key = dict(sorted(zip(keys, labels, strict=True)))
    columns = {key: column for column, key in enumerate(by_key)}
    return LabelEncoding([label.name for label in labels], [columns[key] for key in keys], list(by_key.values()), {})


def _match_own_labels(labels: Sequence[Label], own: Sequence[Label], is_word: Callable[[str], bool]) -> list[Label]:
    by_name = {label.name: label for label in own}
    by_key = {get_name_key(label.text): label for label in own} | {get_name_key(label.name): label for label in own}
    matched = []
    for label, text in zip(labels, get_label_texts([label.name for label in labels], is_word), strict=True):
        if known := by_name.get(label.name) or (own and by_key.get(get_name_key(label.name))):
            description = label.description or known.description
            matched.append(known._replace(name=label.name, description=description, examples=label.examples))
        else:
            matched.append(label._replace(text=text))
    return matched


def list_label_texts(labels: Sequence[Label]) -> tuple[list[str], list[int], list[int]]:
    """All names, then all descriptions, then all examples: the texts, each one's label index, and each one's role."""
    entries = [(label.text, index, NAME) for index, label in enumerate(labels)]
    entries += [(label.description, index, DESCRIPTION) for index, label in enumerate(labels) if label.description]
    entries += [(text, index, EXAMPLE) for index, label in enumerate(labels) for text in label.examples]
    texts, label_index, roles = zip(*entries, strict=True)
    return list(texts), list(label_index), list(roles)
