"""Choosing the model under test."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mixlab.io.errors import InputError, require_choice
from mixlab.io.files import PathLike
from mixlab.models.chat import Hearing, System, openai_chat
from mixlab.models.functions import function_chat, import_function

BACKENDS = ("openai", "transformers", "python", "listener")

# A server does not say what its model hears, so these are known by name. All take 16 kHz mono.
_KNOWN_MODELS = {"qwen2audio": 30.0, "flamingo3": 600.0, "musicflamingo": 1200.0}
_KNOWN_MODELS |= dict.fromkeys(("qwen25omni", "qwen3omni", "flamingonext", "kimiaudio", "gemini"), 0.0)


def load_model(
    model: PathLike | Callable[..., str | None],
    backend: str | None = None,
    *,
    base_url: str | Sequence[str] | None = None,
    api_key_env: str = "OPENAI_API_KEY",
    workers: int | None = None,
    timeout: float = 120.0,
    retries: int = 3,
    extra_body: Mapping[str, Any] | None = None,
    transcriber: str | None = None,
    input_rate: int | None = None,
    revision: str | None = None,
    seed: int = 0,
) -> System:
    """Set up a model for `run`. No weights are loaded and no server is contacted until a reply is needed.

    Parameters
    ----------
    model : str, path-like or callable
        A served name for ``openai``; a hub id or folder for ``transformers``; for ``python`` a function
        ``f(prompt, samples, rate)`` or its place, ``module:name`` or ``file.py:name``; for ``listener`` the
        scenes of a built benchmark to train on.
    backend : {"openai", "transformers", "python", "listener"}, optional
        Left out, it is ``python`` for a function, ``openai`` with `base_url`, and otherwise ``transformers``.
    base_url : str or sequence of str, optional
        One server, or several with the same model. By default OpenAI's own.
    api_key_env : str
        The environment variable that holds the key.
    workers : int, optional
        Requests in flight, over all servers: by default 8 for ``openai`` and 1 for ``python``.
    timeout, retries
        Seconds for one attempt, and further attempts on each server.
    extra_body : mapping, optional
        Further fields of each request, such as ``{"reasoning_effort": "low"}``. None removes a field.
    transcriber : str, optional
        A Whisper model. The model then gets its transcript in place of the audio.
    input_rate : int, optional
        The rate in Hz at which a served model or a function hears, for warnings.
    revision : str, optional
        Your name for this version of the model. Replies are reused only under the same one. Give it when a served
        name gets other weights, or for a function whose state mixlab cannot see.
    seed : int
        Of the listener's training.
    """
    backend = backend or ("python" if callable(model) else "openai" if base_url else "transformers")
    require_choice("the back end", backend, BACKENDS)
    if backend != "openai" and (base_url or extra_body):
        raise InputError(f"--base-url and --extra-body are for the openai back end, not for {backend}")
    if backend in ("transformers", "listener") and (input_rate is not None or workers not in (None, 1)):
        raise InputError(f"--workers and --input-rate are for the openai and python back ends, not for {backend}")
    if (callable(model) and backend != "python") or (input_rate is not None and input_rate < 1):
        raise InputError("a function needs the python back end, and an input rate must be positive")
    if backend == "python":
        function = model if callable(model) else import_function(str(model))
        chat = function_chat(function, workers=1 if workers is None else workers, revision=revision)
    elif backend == "openai":
        options: dict[str, Any] = {"timeout": timeout, "retries": retries, "extra_body": extra_body}
        workers = 8 if workers is None else workers
        chat = openai_chat(str(model), base_url=base_url, api_key_env=api_key_env, workers=workers, **options)
        chat = replace(chat, hearing=_known_hearing(str(model)))
    elif backend == "transformers":
        from mixlab.models.local import local_chat

        chat = local_chat(str(model))
    else:
        from mixlab.scenes.listener.answers import listener_chat

        chat = listener_chat(str(model), seed=seed)
    if input_rate:
        chat = replace(chat, hearing=chat.hearing._replace(rate=input_rate))
    if revision:
        chat = replace(chat, identity=chat.identity | {"named_revision": revision})
    if transcriber:
        from mixlab.models.local import cascade

        chat = cascade(transcriber, chat)
    return chat


def _known_hearing(model: str) -> Hearing:
    name = re.sub(r"[\W_]", "", model.lower())
    found = (Hearing(16_000, True, seconds or None) for known, seconds in _KNOWN_MODELS.items() if known in name)
    return next(found, Hearing())
