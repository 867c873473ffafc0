"""MASSIVE: requests to a voice assistant, parallel in 52 locales."""

from functools import partial

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json_lines, open_raw_file

# fmt: off
LOCALES = (
    "en-US", "af-ZA", "am-ET", "ar-SA", "az-AZ", "bn-BD", "ca-ES", "cy-GB", "da-DK", "de-DE", "el-GR", "es-ES", "fa-IR",
    "fi-FI", "fr-FR", "he-IL", "hi-IN", "hu-HU", "hy-AM", "id-ID", "is-IS", "it-IT", "ja-JP", "jv-ID", "ka-GE", "km-KH",
    "kn-IN", "ko-KR", "lv-LV", "ml-IN", "mn-MN", "ms-MY", "my-MM", "nb-NO", "nl-NL", "pl-PL", "pt-PT", "ro-RO", "ru-RU",
    "sl-SL", "sq-AL", "sv-SE", "sw-KE", "ta-IN", "te-IN", "th-TH", "tl-PH", "tr-TR", "ur-PK", "vi-VN", "zh-CN", "zh-TW",
)
# fmt: on


def read_splits(locale: str, files: RawFiles) -> RowsBySplit:
    """Join the locale's texts by id with the English files, which hold the intents and the partition."""
    from python_calamine import CalamineError, load_workbook

    with open_raw_file(path := files[f"massive/en-{locale}.xlsx"], CalamineError):
        sheet = load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
        texts = {row_id: str(text) for row_id, text, *_ in sheet.to_python()}
    splits = {}
    for split, stem in zip(SPLITS, ("train", "dev", "test"), strict=True):
        with open_json_lines(files[f"massive/en-US_{stem}.jsonl"]) as records:
            splits[split] = [Row(texts[record["id"]], [record["intent"]]) for record in records]
    return splits


CORPUS = Corpus(
    credit="MASSIVE (FitzGerald et al., 2022), localized from SLURP (Bastianelli et al., 2020)",
    terms="CC BY 4.0",
    configs={
        locale: CorpusConfig(f"massive/en-({locale}.xlsx|US_.*)", partial(read_splits, locale)) for locale in LOCALES
    },
)
