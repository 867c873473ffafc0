"""Loading, saving and pushing a model together with its tokenizer and its card."""

import json
import logging
import math
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError, RevisionNotFoundError
from transformers import AutoTokenizer
from transformers.utils import cached_file

from modeling_intent.migrations import KEY_MAPPING
from modeling_intent.model_card import compute_checksum, is_generated, render_card
from modeling_intent.remote_code import list_code_files
from modeling_intent.validation import check_number

logger = logging.getLogger(__name__)

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class PersistenceMixin:
    """Overrides these three methods of `PreTrainedModel`."""

    config: Any
    tokenizer: Any
    name_or_path: str

    @classmethod
    def from_pretrained(cls, name_or_path: str | Path | None, *args: Any, **kwargs: Any) -> Any:
        """Load a model of any format with its tokenizer. A missing or corrupt part raises an `OSError`."""
        output_loading_info = kwargs.pop("output_loading_info", False)
        model, info = super().from_pretrained(  # type: ignore[misc]
            name_or_path, *args, output_loading_info=True, key_mapping=KEY_MAPPING, **kwargs
        )
        model._weight_conversions = []  # or saving restores the old keys
        if info["missing_keys"]:
            raise OSError(f"{name_or_path}: the model is corrupt: its weights lack {min(info['missing_keys'])}.")
        if invalid := [key for key, x in model.state_dict().items() if not x.is_meta and x.sum().isnan()]:
            raise OSError(f"{name_or_path}: the model is corrupt: {invalid[0]} holds NaN.")
        position_count = getattr(model.config.encoder_config, "max_position_embeddings", math.inf)
        check_number("max_tokens", model.config.max_tokens, 8, position_count)  # a new model's is lowered to fit
        if name_or_path is not None:
            options = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
            model.tokenizer = _load_tokenizer(model, name_or_path, options)
        return (model, info) if output_loading_info else model

    def save_pretrained(self, save_directory: str | Path, *args: Any, **kwargs: Any) -> None:
        """Save the weights, the configuration, the code, the tokenizer and, unless someone edited it, the card."""
        directory = Path(save_directory)
        if self.tokenizer is not None:
            self.config.tokenizer_size = len(self.tokenizer)
            self.tokenizer.save_pretrained(directory)
        super().save_pretrained(directory, *args, **kwargs)  # type: ignore[misc]
        for weights in directory.glob("model*.safetensors"):  # safetensors writes mode 0600, whatever the umask
            shutil.copymode(directory / "config.json", weights)
        if is_generated(read_file(directory, "README.md")):
            (directory / "README.md").write_text(render_card(self.config), encoding="utf-8")

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | bool | None = None,
        revision: str | None = None,
        commit_message: str | None = None,
        commit_description: str | None = None,
        create_pr: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Upload a fresh copy of the model, and delete the code of the one that it replaces.

        A card that was edited on the Hub stays. Otherwise the card is that of the directory that the model was loaded
        from, if someone edited it, or a generated one. The arguments are those of `PreTrainedModel.push_to_hub`.
        """
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if revision and not revision.startswith("refs/pr/"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)

        def read_remote_file(name: str) -> str:
            try:
                return read_file(Path(api.hf_hub_download(repo_id, name, revision=revision)).parent, name)
            except LocalEntryNotFoundError:  # the Hub did not answer, so the file may exist
                raise
            except (EntryNotFoundError, RevisionNotFoundError):
                return ""

        local_card = read_file(Path(self.name_or_path), "README.md") if self.name_or_path else ""
        card = render_card(self.config, repo_id) if is_generated(local_card) else local_card
        remote_card = read_remote_file("README.md")
        pushed_checksum = json.loads(read_remote_file("config.json") or "{}").get("card_checksum")
        keep_remote_card = not is_generated(remote_card) and compute_checksum(remote_card) != pushed_checksum
        if keep_remote_card:
            logger.warning("%s: README.md was edited on the Hub, and is kept.", repo_id)
        self.config.card_checksum = compute_checksum(card)
        with TemporaryDirectory() as directory:
            self.save_pretrained(directory)
            (Path(directory) / "README.md").write_text(card, encoding="utf-8", newline="")
            return api.upload_folder(
                repo_id=repo_id,
                folder_path=directory,
                ignore_patterns=["README.md"] * keep_remote_card,
                delete_patterns=list_code_files(read_remote_file),
                commit_message=commit_message or "Upload an intentspace model",
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )


def read_file(directory: Path, name: str) -> str:
    """The text of a file in `directory`; empty if there is none."""
    path = directory / name
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _load_tokenizer(model: Any, name_or_path: str | Path, options: dict[str, Any]) -> Any:
    # Without its file, some tokenizers are built with no vocabulary instead of failing.
    cached_file(name_or_path, "tokenizer.json", **options)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name_or_path, config=model.config, trust_remote_code=False, **options)
    except Exception as error:  # the tokenizers library raises the base class
        raise OSError(f"{name_or_path}: the model is corrupt: its tokenizer does not load: {error}") from error
    size, table_size = len(tokenizer), model.get_input_embeddings().num_embeddings
    if size > table_size or size not in (table_size, getattr(model.config, "tokenizer_size", size)):
        raise OSError(f"{name_or_path}: the tokenizer is not this model's: it has {size:,} tokens, not {table_size:,}.")
    return tokenizer
