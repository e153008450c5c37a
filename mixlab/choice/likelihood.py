"""Choosing an option by the likelihood of its letter, where a benchmark's official rule reads no reply."""

from collections.abc import Sequence

from mixlab.io.cells import LETTERS
from mixlab.io.errors import InputError
from mixlab.models.chat import Hearing, Reply, Request, System
from mixlab.models.media import media_of, text_of
from mixlab.models.text_probe import TextProbe

_BATCH_SIZE = 16


def choosing_by_likelihood(system: System) -> System:
    """A local text model then gives its likeliest letter. Any other system still writes a reply."""
    is_local_text = system.identity.get("backend") == "transformers" and system.hearing.rate == 0
    if is_local_text and "system_prompt" in system.identity:
        raise InputError("this rule chooses by likelihood, with no chat template, so it takes no --system-prompt")
    return by_likelihood(system.identity["model"]) if is_local_text else system


def by_likelihood(model: str) -> System:
    """A local text model as a system that replies with the letter which it finds likeliest after the prompt.

    No chat template is applied. The completed prompts differ in their last token only, so the likeliest letter is
    also the completion with the lowest perplexity.
    """
    probe = TextProbe(model, batch_size=_BATCH_SIZE)

    def complete(requests: Sequence[Request]) -> list[Reply]:
        if any(media_of(request) or "answer_to" not in request for request in requests):
            raise InputError("a choice by likelihood needs multiple-choice questions in text alone")
        scored = probe([(text_of(request["messages"][-1]), _letters(request)) for request in requests])
        totals = ([sum(tokens) for tokens in letters] for letters in scored)
        return [Reply(LETTERS[values.index(max(values))], "complete") for values in totals]

    return System({**probe.identity, "use": "likeliest letter"}, complete, _BATCH_SIZE, hearing=Hearing(rate=0))


def _letters(request: Request) -> list[str]:
    _, options = request["answer_to"]
    return [f" {letter}" for letter in LETTERS[: len(options)]]
