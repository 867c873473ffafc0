"""MDC: the dialogue acts of each turn in movie, restaurant and taxi bookings."""

import re

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import read_table
from ..splitting import hash_to_unit_interval


def read_splits(files: RawFiles) -> RowsBySplit:
    splits: RowsBySplit = {split: [] for split in SPLITS}
    for name, path in files.items():
        turns = read_table(path, columns=5, quoted=name == "mdc/taxi_all.tsv")[1:]
        for dialogue, _, _, _, text, *cells in turns:
            acts = [act[0] for cell in cells if (act := re.search(r"\w+", cell))]  # a cell is act(slots)
            # Hashing the dialogue id puts all of its turns in one split, whichever other files are present.
            value = hash_to_unit_interval(f"{name}:{dialogue}")
            splits["train" if value < 0.6 else "validation" if value < 0.8 else "test"].append(Row(text, acts))
    return splits


CORPUS = Corpus(
    credit="Microsoft Dialogue Challenge (Li et al., 2018)",
    terms="Non-commercial research only, no redistribution (licence: github.com/xiul-msr/e2e_dialog_challenge)",
    configs={"default": CorpusConfig("mdc/.*", read_splits, sharded=True)},
    restricted=True,
)
