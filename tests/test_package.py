import ast
import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import resolve_name
from pathlib import Path

import pytest
from conftest import ROWS, write_rows

from intentspace.pretrained.loading import load_model
from modeling_intent.pipeline_intent import IntentPipeline

ROOT = Path(__file__).parents[1]
REMOTE_CODE_IMPORTS = {"torch", "transformers", "tokenizers", "numpy", "huggingface_hub", "modeling_intent"}
LAYERS = [
    "cli",
    "server",
    "discovery",
    "evaluation",
    "general",
    "training",
    "backends",
    "pretrained",
    "metrics",
    "data",
]
ALLOWED_IMPORTS = {
    "modeling_intent": REMOTE_CODE_IMPORTS,
    "modeling_laban": REMOTE_CODE_IMPORTS | {"modeling_laban"},
    "modeling_dir": REMOTE_CODE_IMPORTS | {"modeling_dir"},
    "dataset_scripts": {"datasets", "fsspec", "filelock", "huggingface_hub", "pyarrow", "requests", "tqdm"}
    | {"python_calamine", "yaml"},
}


def list_imports(package):
    """The absolute dotted name of everything that the package's files import."""
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                parent = ".".join(path.parent.relative_to(ROOT).parts)
                module = resolve_name("." * node.level + (node.module or ""), parent)
                yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_imports_run_one_way(package):
    imported = {name.partition(".")[0] for name in list_imports(package)} - sys.stdlib_module_names
    assert imported <= ALLOWED_IMPORTS[package] | {package}


@pytest.mark.parametrize("subpackage", [path.parent.name for path in ROOT.glob("intentspace/*/__init__.py")])
def test_a_subpackage_imports_only_lower_layers_and_never_general(subpackage):
    names = [name.split(".") for name in list_imports(f"intentspace/{subpackage}")]
    imported = {".".join(parts[1:2]) for parts in names if parts[0] == "intentspace"} - {subpackage}
    assert imported <= set(LAYERS[LAYERS.index(subpackage) :]) - {"general"}


def test_the_modeling_code_parses_as_python_3_11():
    paths = list(ROOT.glob("modeling_*/*.py"))
    assert all(ast.parse(path.read_text(), path, feature_version=(3, 11)) for path in paths)
    # Unlike `ast`, ruff also finds newer f-strings, and annotations that 3.11 evaluates before their names exist.
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--target-version=py311"]
    subprocess.run([*command, "--select=F821", *paths], check=True)


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "tests" / "saved").iterdir()))
def test_models_saved_by_a_release_still_give_their_scores(name):
    directory = ROOT / "tests" / "saved" / name
    expected = json.loads((directory / "expected.json").read_text())
    result = IntentPipeline(load_model(directory))(expected["sequence"], expected["labels"])
    assert (result["labels"], result["intents"]) == (expected["labels"], expected["intents"])
    assert result["scores"] == pytest.approx(expected["scores"], abs=1e-4)


def test_the_wheel_trains_and_predicts_outside_the_checkout(encoder, tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        wheel.extractall(tmp_path / "site")
    data = [path for package in ("intentspace", "dataset_scripts") for path in (ROOT / package).rglob("*.*")]
    expected = [path.relative_to(ROOT) for path in data if path.suffix != ".pyc"]
    assert [path for path in expected if not (tmp_path / "site" / path).exists()] == []

    code = f"""
from intentspace import cli
assert "site" in cli.__file__
cli.main("train --train-file rows.jsonl --encoder {encoder} --steps 2 --output-dir model".split())
cli.main("predict --exact --model model hello".split())
"""
    write_rows(tmp_path / "rows.jsonl", ROWS)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert len(json.loads(output)["labels"]) == 3
