"""Finding and loading transformers models, with one message when that fails."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from mixlab.io.errors import MixlabError, ModelError
from mixlab.io.files import digest, read_text

_REASON_CHARS = 600  # the hub says what to do only after a line of status and one of address


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Turn the many ways in which a download or a load can fail into one `ModelError`."""
    try:
        yield
    except MixlabError:
        raise
    except Exception as error:
        if _is_gated(error):
            raise ModelError(
                f"the model {model!r} is gated: accept its terms at https://huggingface.co/{model}, "
                "then please log in (hf auth login, or set HF_TOKEN)"
            ) from error
        reason = " ".join(str(error).split())[:_REASON_CHARS] or type(error).__name__
        raise ModelError(
            f"cannot load the model {model!r} ({reason}). Give a Hugging Face id or a local folder; "
            "the first use of an id needs the network"
        ) from error


def _is_gated(error: BaseException | None) -> bool:
    """transformers and vLLM wrap the hub's error in their own."""
    from huggingface_hub.errors import GatedRepoError

    return error is not None and (isinstance(error, GatedRepoError) or _is_gated(error.__cause__))


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Let transformers log nothing but errors."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def model_revision(model: str) -> str:
    """Identify a model's weights without importing torch.

    For a hub id this is the commit of the cached copy, if there is one. For a folder it is a fingerprint of
    its files' names, sizes and modification times.
    """
    folder = Path(model)
    if folder.is_dir():
        files = sorted(path for path in folder.iterdir() if path.is_file())
        return "local-" + digest([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])[:12]
    import huggingface_hub

    with loading(model):
        config = huggingface_hub.try_to_load_from_cache(model, "config.json")
        if not isinstance(config, str):
            config = huggingface_hub.hf_hub_download(model, "config.json")
    return Path(config).parent.name


def model_file(model: str, name: str) -> dict[str, Any]:
    """One of a model's JSON files, read without importing torch. Empty if the model has no such file."""
    with loading(model):
        path = Path(model, name) if Path(model).is_dir() else _hub_file(model, name)
        return dict(json.loads(read_text(path))) if path and path.is_file() else {}


def _hub_file(model: str, name: str) -> Path | None:
    import huggingface_hub

    revision = model_revision(model)
    cached = huggingface_hub.try_to_load_from_cache(model, name, revision=revision)
    if cached is not None:  # the cache also remembers that a file does not exist
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(huggingface_hub.hf_hub_download(model, name, revision=revision))
    except huggingface_hub.errors.EntryNotFoundError:
        return None


def load_pretrained(class_name: str, model: str, **options: Any) -> Any:
    """Call ``transformers.<class_name>.from_pretrained`` on the revision that `model_revision` names.

    Code that comes with a model is never run.
    """
    if not Path(model).is_dir():
        options["revision"] = model_revision(model)
    with loading(model):
        import transformers

        transformers.utils.logging.disable_progress_bar()
        return getattr(transformers, class_name).from_pretrained(model, trust_remote_code=False, **options)


def best_device() -> str:
    """``"cuda"`` when there is a GPU, else ``"cpu"``."""
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def versions(*packages: str) -> dict[str, str]:
    """The installed version of each of `packages`, without importing them. Absent ones are left out."""
    found = {}
    for package in packages:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return found
