import random
from dataclasses import replace
from itertools import islice

import pytest
import torch

from intentspace.data.synthetic import load_synthetic_datasets, read_intent_sets
from intentspace.general import pretraining, vocabulary
from intentspace.general.composition import Composer
from intentspace.general.episodes import EpisodeSampler
from intentspace.general.sources import DIRECTORY, Sources, read_phrases
from intentspace.pretrained.registry import ShippedModel
from intentspace.pretrained.weights import apply_difference, compress_difference


@pytest.fixture(scope="module")
def sources():
    phrases = read_phrases() | {"off_topic": ["why is the sky blue"], "corpus": ["it rained"], "foreign": ["es regnet"]}
    sources = Sources(phrases=phrases)
    sources.add_datasets(load_synthetic_datasets()[::40], 1, set())
    sources.add_datasets(read_intent_sets(DIRECTORY.glob("*-01.txt"))[:8], 1, set())
    sources.translations = [(f"intent_{i % 9}", [f"play song {i}", f"zqx vvk {i}"]) for i in range(200)]
    return sources


def test_every_row_of_our_data_has_labels_that_its_set_defines():
    datasets = load_synthetic_datasets() + read_intent_sets(DIRECTORY.glob("*-[0-9]*.txt"))
    assert len(datasets) > 700
    assert all(set(row.intents) <= set(dataset.names) and row.text for dataset in datasets for row in dataset.rows)


def test_an_excluded_text_is_no_training_row():
    sources, datasets = Sources(), load_synthetic_datasets()[:1]
    text = datasets[0].rows[0].text
    sources.add_datasets(datasets, 1, {"".join(filter(str.isalnum, text.lower()))})
    assert [row.text for row in datasets[0].rows if row not in sources.datasets[0].rows] == [text]


@pytest.mark.parametrize("seed", range(3))
def test_an_episodes_rows_name_only_its_labels(sources, seed):
    sampler = EpisodeSampler(sources, 8, random.Random(seed), multilingual_fraction=0.2)
    for examples, labels in islice(sampler.generate_batches(), 64):
        assert {intent for row in examples for intent in row.intents} <= {label.name for label in labels}


def test_a_reply_has_the_offered_intent_only_if_it_accepts(sources):
    phrases = sources.phrases | {"accept": ["ACCEPT"], "refuse": ["REFUSE"]}
    rows = [row._replace(intents=()) for row in sources.datasets[0].rows]
    composer = Composer(random.Random(0), phrases, rows, {"cancel": {"v": ["cancel my order"]}}, (), False)
    replies = [row for _ in range(500) if (row := composer.compose_row(1, [1])).context]
    answers = {(row.text, row.intents) for row in replies if "cancel your order" in row.context[-1]}
    assert {answer for answer in answers if answer[0].isupper()} == {("ACCEPT", ("cancel",)), ("REFUSE", ())}


def test_pretraining_adds_emoji_changes_no_other_embedding_and_fits_the_language_test(encoder, sources):
    arguments = replace(pretraining.ARGUMENTS, encoder=str(encoder), max_steps=2, train_batch_size=4)
    shipped = ShippedModel("tiny", str(encoder), None)
    model = pretraining.pretrain_model(shipped, pretraining.Recipe(2, 0.5), sources, arguments)
    base = pretraining.initialize_model(arguments, pretraining.Splits([]), {}).state_dict()
    name = "encoder.embeddings.word_embeddings.weight"
    difference = compress_difference(model.state_dict(), base)
    assert difference[f"{name}:rows"].min() == len(base[name])
    torch.testing.assert_close(apply_difference(base, difference)[name], model.state_dict()[name], atol=1e-3, rtol=0)
    vocabulary.fit_language_test(model, sources)
    chunks = model.chunker.split_texts(["zqx vvk 7", "play some jazz 👍"])
    assert model.detect_foreign_text(*model.pad_chunks(chunks)).tolist() == [True, False]
