"""Copies the modelling code into a saved model, in the flat form that `trust_remote_code` loads."""

import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path


def copy_code(family_package: str, directory: Path) -> None:
    """Write the modules of `modeling_intent` and of `family_package` into `directory`."""
    sources = {
        source.name.removesuffix(".py"): source.read_text(encoding="utf-8")
        for package in ("modeling_intent", family_package)
        for source in files(package).iterdir()
        if source.name.endswith(".py") and source.name != "__init__.py"
    }
    # Not every transformers follows imports of imports, and saving again keeps only what the model's file imports.
    sources[family_package] += "\n\n# The files that travel with this one.\n" + "".join(
        f"from .{module} import __name__ as _\n" for module in sorted(sources) if module != family_package
    )
    for module, code in sources.items():
        flat = re.sub(r"^from modeling_\w+\.", "from .", code, flags=re.MULTILINE)
        (directory / f"{module}.py").write_text(flat, encoding="utf-8")


def list_code_files(read_file: Callable[[str], str]) -> list[str]:
    """The files that `copy_code` wrote for a saved model, given a function from a file's name to its text."""
    family = re.search(r'"AutoModel": "(modeling_\w+)\.', read_file("config.json"))
    if not family:
        return []
    modules = re.findall(r"^from \.(\w+) import __name__ as _$", read_file(f"{family[1]}.py"), re.MULTILINE)
    return [f"{module}.py" for module in [family[1], *modules]]
