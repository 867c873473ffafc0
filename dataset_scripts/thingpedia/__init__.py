"""Thingpedia: crowd workers' paraphrases of commands to web services and devices, many with two intents."""

import re

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import read_table
from ..splitting import hash_to_unit_interval

PLACEHOLDER = re.compile(r"(?:GENERIC_ENTITY_[\w.]+:([a-z_]+)|\b([A-Z][A-Z_]+))_\d\b")
FUNCTION = re.compile(r"@(?:org\.thingpedia\.(?:builtin\.thingengine\.)?|\w+\.)([\w.-]+)(?: \([^()]*\))? \. (\w+) \(")
PLACEHOLDER_VALUES = {
    "CURRENCY": "$5|20 dollars|$140",
    "DATE": "march 3|next friday|june 18",
    "DURATION": "10 minutes|two hours|a week",
    "EMAIL_ADDRESS": "ann@example.org|sales@example.com",
    "HASHTAG": "#travel|#mondays",
    "LOCATION": "lisbon|denver|the main station",
    "NUMBER": "3|12|25|70",
    "PATH_NAME": "notes.txt|photos/2019",
    "PHONE_NUMBER": "555-0142|555-0187",
    "QUOTED_STRING": "good morning|summer plans|urgent|blue whales|project update|almost there",
    "TIME": "7 am|noon|9:30 pm",
    "URL": "www.example.com|example.org/feed",
    "USERNAME": "@ann|@tomlee",
    "category": "astrophysics|economics",
    "country": "kenya|norway",
    "curiosity_rover_camera": "the mast camera",
    "iso_lang_code": "french|korean",
    "meme_id": "grumpy cat",
    "mime_type": "pdf",
    "restaurant_cuisine": "thai|greek|seafood",
    "stock_id": "acme",
}


def fill_placeholders(text: str) -> str:
    def choose_value(match: re.Match[str]) -> str:
        values = PLACEHOLDER_VALUES[match[1] or match[2]].split("|")
        return values[int(hash_to_unit_interval(f"{match[0]}:{text}") * len(values))]

    return re.sub(r" (?=[.,?!](?: |$)|n't\b|'(?:s|m|re|ve|ll|d)\b)", "", PLACEHOLDER.sub(choose_value, text))


def read_splits(files: RawFiles) -> RowsBySplit:
    rows = [
        Row(fill_placeholders(text), [".".join(function) for function in FUNCTION.findall(program)])
        for path in files.values()
        for _, _, text, program, *_ in read_table(path, columns=4)
    ]
    return {"train": rows}


CORPUS = Corpus(
    credit="Thingpedia's paraphrases (Stanford Open Virtual Assistant Lab)",
    terms="BSD-3-Clause",
    configs={"default": CorpusConfig("thingpedia/.*", read_splits, splits=("train",))},
)
