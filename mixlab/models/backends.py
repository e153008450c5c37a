"""The one table of back ends, which serves systems under test, judges and writers.

A back end is a function from a model's name to a `System`, and a row here. Rows name their function by its place, so
that ``--help`` can list them without loading anything.
"""

import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from mixlab.io.errors import InputError, require_choice

if TYPE_CHECKING:
    from mixlab.models.chat import Request, System


class Backend(NamedTuple):
    """Where a back end's loader is, the settings that it takes, and the packages whose versions a result records."""

    loader: str
    settings: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()


BACKENDS = {
    "openai": Backend(
        "mixlab.models.endpoints:openai_chat",
        ("base_url", "api_key_env", "workers", "timeout", "retries", "extra_body"),
    ),
    "transformers": Backend("mixlab.models.local:local_chat", ("batch_size",), ("torch", "transformers")),
    "vllm": Backend("mixlab.models.vllm_engine:vllm_chat", ("batch_size",), ("vllm",)),
    "python": Backend("mixlab.models.functions:function_chat", ("workers", "revision")),
}

_FUNCTION_PLACE = re.compile(r".+\.py(:[\w.]*)?|[^\W\d][\w.]*:[^\W\d][\w.]*")

Model = str | os.PathLike[str] | Callable[..., Any]


def choose_backend(model: Model, base_url: object = None, default: str = "transformers") -> str:
    """The back end that a user who names none means. A served name may hold a colon, so the URL decides first."""
    if callable(model):
        return "python"
    if base_url:
        return "openai"
    return "python" if _FUNCTION_PLACE.fullmatch(os.fspath(model)) and not os.path.isdir(model) else default


def load_system(
    model: Model,
    backend: str | None = None,
    *,
    backends: Mapping[str, Backend] = BACKENDS,
    transcriber: str | None = None,
    input_rate: int | None = None,
    system_prompt: str | None = None,
    **settings: Any,
) -> "System":
    """Set up a model in any role. `mixlab.load_model` describes the settings; None leaves one at its default."""
    settings = {name: value for name, value in settings.items() if value is not None}
    backend = backend or choose_backend(model, settings.get("base_url"))
    require_choice("the back end", backend, tuple(backends))
    _refuse_unused(backend, backends, settings)
    if callable(model) and backend != "python":
        raise InputError(f"a function needs the python back end, not {backend}")
    if input_rate is not None and (input_rate < 1 or backend not in ("openai", "vllm", "python")):
        raise InputError("--input-rate must be positive, and is for the openai, vllm and python back ends")
    if system_prompt and backend not in BACKENDS:
        raise InputError(f"the {backend} back end reads no prompt, so it takes no --system-prompt")
    row = backends[backend]
    name_or_function = model if callable(model) else os.path.expanduser(model)
    taken = {name: settings[name] for name in row.settings if name in settings}
    system: System = pkgutil.resolve_name(row.loader)(name_or_function, **taken)
    if input_rate:
        system = replace(system, hearing=system.hearing._replace(rate=input_rate))
    if settings.get("revision"):
        system = replace(system, identity=system.identity | {"named_revision": settings["revision"]})
    if transcriber:
        from mixlab.models.cascade import cascade

        system = cascade(os.path.expanduser(transcriber), system)
    return _instructed(system, system_prompt) if system_prompt else system


def _instructed(system: "System", prompt: str) -> "System":
    """`system`, with `prompt` at the head of each request. Many templates allow only one system turn."""
    from mixlab.models.media import text_of

    def with_prompt(request: "Request") -> "Request":
        messages, text = request["messages"], prompt
        if messages[0]["role"] == "system":
            messages, text = messages[1:], f"{prompt}\n\n{text_of(messages[0])}"
        return {**request, "messages": [{"role": "system", "content": text}, *messages]}

    identity = system.identity | {"system_prompt": prompt}
    return replace(system, identity=identity, complete=lambda batch: system.complete(list(map(with_prompt, batch))))


def _refuse_unused(backend: str, backends: Mapping[str, Backend], settings: Mapping[str, Any]) -> None:
    """A setting that would be ignored means that the user expects another system than they would get."""
    for name, value in settings.items():
        takers = [other for other, row in backends.items() if name in row.settings]
        if not takers:
            raise TypeError(f"no back end has the setting {name!r}")
        # The other settings have defaults, which every caller passes on.
        has_no_default = name in ("base_url", "extra_body", "tagger", "speech_model")
        is_chosen = value != 1 if name in ("workers", "batch_size") else value and has_no_default
        if is_chosen and backend not in takers:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} is for the {' or '.join(takers)} back end, not for {backend}")
