"""MetaTool's ToolE: model-written requests for one or two of 199 tools."""

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json, read_labeled_csv


def read_splits(files: RawFiles) -> RowsBySplit:
    with open_json(files["metatool/multi_tool_query_golden.json"]) as records:
        multi_tool_rows = [Row(record["query"], record["tool"]) for record in records]
    return {"train": read_labeled_csv(files["metatool/all_clean_data.csv"]) + multi_tool_rows}


def read_descriptions(files: RawFiles) -> dict[str, str]:
    with (
        open_json(files["metatool/plugin_des.json"]) as plugins,
        open_json(files["metatool/big_tool_des.json"]) as tools,
    ):
        return plugins | tools


CORPUS = Corpus(
    credit="MetaTool (Huang et al., 2023)",
    terms="MIT",
    configs={"default": CorpusConfig("metatool/.*", read_splits, read_descriptions, splits=("train",))},
)
