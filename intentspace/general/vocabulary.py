"""What the English model's vocabulary needs: emoji, and a test for other languages."""

import random
import unicodedata

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from intentspace.data import Example
from intentspace.general.episodes import inject_typos
from intentspace.general.sources import Sources
from modeling_intent.modeling_intent import IntentModel

EMOJI_RANGES = (range(0x231A, 0x2400), range(0x2600, 0x27C0), range(0x2B05, 0x2B56), range(0x1F300, 0x1FAFF))
MIN_FOREIGN_LOG_ODDS = 2.5  # to reject English costs more than to read a little of another language


def add_emoji(model: IntentModel) -> list[str]:
    """Give each unknown emoji a token, which starts from the words of its Unicode name. Returns these tokens."""
    if emoji := [token.content for token in model.tokenizer.added_tokens_decoder.values() if not token.special]:
        return emoji
    vocabulary = model.tokenizer.get_vocab()
    symbols = [chr(code) for codes in EMOJI_RANGES for code in codes if chr(code) not in vocabulary]
    emoji = [x for x in symbols if unicodedata.category(x) in ("So", "Sk") and unicodedata.east_asian_width(x) == "W"]
    emoji += [x for x in "❤✔✖☺☹✈☎✉⚠☀❄✌🌡🗑🛠🗓" if x not in vocabulary and x not in emoji]  # narrow without a selector
    name_ids = model.tokenizer([unicodedata.name(x).removesuffix(" SIGN") for x in emoji], add_special_tokens=False)
    model.tokenizer.add_tokens(emoji)
    table = model.resize_token_embeddings(len(model.tokenizer), mean_resizing=False).weight.data
    directions = F.normalize(torch.stack([table[ids].mean(0) for ids in name_ids["input_ids"]]), dim=-1)
    table[-len(emoji) :] = directions * table[: len(vocabulary)].norm(dim=-1).median()
    return emoji


def fit_language_test(model: IntentModel, sources: Sources) -> None:
    """Fit `model.foreign_log_odds`, on whole texts and on their first words."""
    rng = random.Random(0)
    english = [row.text for dataset in sources.datasets for row in dataset.rows[:4_000]]
    english += [name for dataset in sources.datasets for names in dataset.names.values() for name in names]
    english += [text for bank, texts in sources.phrases.items() if bank != "foreign" for text in texts]
    english += list(model.tokenizer.get_added_vocab())
    english += [inject_typos(Example(text, ()), rng, 1).text for text in english]
    foreign = [text for _, texts in sources.translations for text in texts[1:] if text != texts[0]]
    foreign = rng.sample(foreign, min(len(foreign), len(english) // 2)) + sources.phrases["foreign"]
    texts, targets = english + foreign, [False] * len(english) + [True] * len(foreign)
    texts += [" ".join(text.split()[: rng.randint(1, 3)]) for text in texts]
    chunks = model.chunker.split_texts(texts)
    rows, columns = zip(*((row, token) for row, chunk in enumerate(chunks) for token in chunk.ids), strict=True)
    counts = csr_array(([1.0] * len(rows), (rows, columns)), shape=(len(chunks), len(model.foreign_log_odds)))
    regression = LogisticRegression(fit_intercept=False, max_iter=300)
    regression.fit(counts, [targets[chunk.text_index % len(targets)] for chunk in chunks])
    model.foreign_log_odds.copy_(torch.from_numpy(regression.coef_[0]))
    model.foreign_log_odds[model.config.separator_id] -= MIN_FOREIGN_LOG_ODDS
