"""Loading the base models."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from emplan_ros.core.errors import InputError

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def load(kind: Any, name: str, **options: Any) -> Any:
    """`name` is a folder or a name on Hugging Face, which `@REVISION` pins."""
    logging: Any = transformers.logging
    logging.set_verbosity_error()  # or it lists each weight of the layers that are left out
    logging.disable_progress_bar()
    source, revision = name.rsplit("@", 1) if _is_pinned(name) else (name, None)
    if not _folder(source) and (cached := _cached(source, revision)):
        # By its folder: even with `local_files_only`, files are asked for, and without a network for minutes.
        with suppress(OSError):
            return kind.from_pretrained(cached, **options)
    try:
        return kind.from_pretrained(_folder(source) or source, revision=revision, **options)
    except (OSError, ValueError) as error:
        raise _unloadable(source, error) from error


def load_json(name: str, file: str) -> Any:
    """One of the files of a base model that `load` has found."""
    source, revision = name.rsplit("@", 1) if _is_pinned(name) else (name, None)
    folder = _folder(source)
    path = Path(folder, file) if folder else try_to_load_from_cache(source, file, revision=revision)
    try:
        path = path if isinstance(path, str | Path) else hf_hub_download(source, file, revision=revision)
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise _unloadable(source, error) from error


def _unloadable(source: str, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:200]
    return InputError(
        f"The base model {source} cannot be loaded ({cause}).\n"
        "It is downloaded once. Without a network, copy ~/.cache/huggingface from a machine that has it."
    )


def first_layers(sizes: Any, count: int | None) -> Any:
    """A model's configuration, cut short."""
    sizes.num_hidden_layers = min(count or sizes.num_hidden_layers, sizes.num_hidden_layers)
    return sizes


def pinned(name: str) -> str:
    """With today's revision: trained parts fit no other."""
    if _is_pinned(name) or _folder(name):
        return name
    load(transformers.AutoConfig, name)
    return f"{name}@{Path(str(try_to_load_from_cache(name, 'config.json'))).parent.name}"


def _cached(name: str, revision: str | None) -> str | None:
    """The folder of its weights, which come after its vocabulary. A missing vocabulary would load as an empty one."""
    with suppress(ValueError):  # not a valid name
        for file in _WEIGHTS:
            if isinstance(path := try_to_load_from_cache(name, file, revision=revision), str):
                return str(Path(path).parent)
    return None


def _is_pinned(name: str) -> bool:
    return "@" in name and not _folder(name)


def _folder(name: str) -> str | None:
    path = Path(name).expanduser()
    return str(path) if path.is_dir() else None
