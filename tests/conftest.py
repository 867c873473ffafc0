"""Tiny models made on the spot, and a small task that they can learn in a second."""

import itertools
import json
import re
import string
from dataclasses import replace

import pytest
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from intentspace.cli import main
from intentspace.data import Example, Splits
from intentspace.training.initialization import initialize_model
from intentspace.training.presets import get_preset
from intentspace.training.trainer import train_model

PHRASES = {
    "play_music": ["play some jazz", "put on a song", "play my music", "start the album", "i want rock music"],
    "get_weather": ["will it rain", "get the weather", "is it sunny", "how cold is it", "show the forecast"],
    "book_table": ["book a table", "reserve dinner for two", "get us a table", "book lunch", "reserve a seat"],
}
ENDINGS = ["", " now", " please", " today", " tonight", " for me"]
ROWS = [Example(text + end, (name,)) for name in PHRASES for text, end in itertools.product(PHRASES[name], ENDINGS)]
SPLITS = Splits([*PHRASES, "set_alarm"], [row for i, row in enumerate(ROWS) if i % 7], ROWS[::7])
WORDS = sorted(
    {*re.findall(r"\w+", " ".join(row.text for row in ROWS)), "set", "alarm", "and", "then", "also", "cancel"}
)

torch.set_num_threads(1)  # the models are too small to share


def save_tiny_encoder(directory, model_type="bert"):
    """Save a random two-layer encoder whose tokenizer knows the task's words and spells the rest."""
    letters = string.ascii_lowercase + string.digits
    vocabulary = dict.fromkeys(["[CLS]", "[PAD]", "[SEP]", "[UNK]", *WORDS, *letters, *(f"##{c}" for c in letters)])
    backend = Tokenizer(models.WordPiece({token: index for index, token in enumerate(vocabulary)}, unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 0), ("[SEP]", 2)]
    )
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "pad", "sep", "unk")}
    PreTrainedTokenizerFast(tokenizer_object=backend, **special).save_pretrained(directory)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model(model_type, vocab_size=len(vocabulary), pad_token_id=1, **sizes)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(directory)
    return directory


def build_tiny_arguments(encoder, family=None, preset=None, variants=(), **changes):
    settings = {"encoder": str(encoder), "max_steps": 60, "train_batch_size": 16, "learning_rate": 3e-3} | changes
    return replace(get_preset(family, preset, variants), **settings)


def build_untrained_model(encoder, family=None, preset=None, **config):
    arguments = build_tiny_arguments(encoder, family, preset)
    torch.manual_seed(0)
    return initialize_model(replace(arguments, model_config=arguments.model_config | config), SPLITS, {})


def run_cli(*arguments):
    main([str(argument) for argument in arguments])


def get_error_message(*arguments):
    with pytest.raises(SystemExit) as raised:
        run_cli(*arguments)
    assert "\n" not in raised.value.code
    assert not re.search(r"`\w+`", raised.value.code), "the message names a parameter, not a flag"
    return raised.value.code


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row._asdict()) + "\n" for row in rows), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def trained(encoder, tmp_path_factory):
    """The directory of a LABAN that has learned the task."""
    directory = tmp_path_factory.mktemp("trained")
    model = train_model(SPLITS, build_tiny_arguments(encoder, max_steps=200))
    model.save_pretrained(directory)
    return directory
