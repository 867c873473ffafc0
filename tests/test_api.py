"""`intentspace.train`, `evaluate` and `load`, as a Python user calls them."""

import datasets
import pandas as pd
import pytest
from conftest import ROWS, write_rows

import intentspace

RECORDS = [{"text": row.text, "intents": list(row.intents)} for row in ROWS]


def test_every_type_of_data_gives_the_same_model_and_metrics(encoder, tmp_path):
    path = write_rows(tmp_path / "rows.jsonl", ROWS)
    outcomes = []
    for data in (RECORDS, datasets.Dataset.from_list(RECORDS), pd.DataFrame(RECORDS), path, str(path)):
        detect = intentspace.train(data, encoder=encoder, max_steps=2, negative_fraction=0)
        outcomes.append((detect("will it rain"), intentspace.evaluate(detect, data).metrics["micro_f1"]))
    assert outcomes == outcomes[:1] * 5


def test_a_trained_detector_saves_and_loads_with_its_labels(encoder, tmp_path):
    labels = {"set_alarm": "wake me", "cancel": {"examples": ["cancel it"]}}
    detect = intentspace.train(RECORDS, labels, RECORDS[::9], encoder=encoder, max_steps=2)
    detect.save_pretrained(tmp_path / "model")
    assert detect.model.config.unseen == ["set_alarm"]
    actual, expected = intentspace.load(str(tmp_path / "model"), exact=True)("cancel it"), detect("cancel it")
    assert actual == expected | {"scores": pytest.approx(expected["scores"], abs=1e-6)}


@pytest.mark.parametrize(
    "settings", [{"max_steps": -1}, {"max_steps": 1.5}, {"learning_rate": "high"}, {"train_batch_size": 0}]
)
def test_an_invalid_setting_is_rejected_by_name(encoder, settings):
    with pytest.raises(ValueError, match=f"`{next(iter(settings))}` must be"):
        intentspace.train(RECORDS, encoder=encoder, **settings)
