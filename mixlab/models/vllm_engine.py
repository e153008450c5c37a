"""Models that vLLM runs in this process."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from mixlab.io.errors import ModelError
from mixlab.models.chat import Hearing, Reply, Request, System, as_reply, check_batch_size
from mixlab.models.families import FAMILIES, hearing_by_name, takes_audio
from mixlab.models.loading import loading, model_file, model_revision, versions
from mixlab.models.media import Media, encode_part

MAX_TEXT_CONTEXT = 16_384  # tokens, as in the official scorer; a longer context may not fit in the GPU's memory


def vllm_chat(model: str, *, batch_size: int = 256) -> System:
    """A hub id or a folder, decoded greedily. Needs a GPU and the ``vllm`` extra."""
    check_batch_size(batch_size)
    if not versions("vllm"):
        raise ModelError(
            f"running {model!r} with vLLM needs a GPU and the vllm extra (pip install '.[vllm]' in the checkout); "
            "without them choose the transformers or openai back end (--backend, or for a judge --judge-backend)"
        )
    revision, config = model_revision(model), model_file(model, "config.json")
    options: dict[str, Any] = {"model": model, "revision": None if os.path.isdir(model) else revision}
    if takes_audio(config) or hearing_by_name(model).rate:
        family = FAMILIES.get(config.get("model_type", ""))
        hearing = family.hearing if family else hearing_by_name(model)
    else:
        hearing = Hearing(0)
        # vLLM refuses a context longer than the model's own.
        context = (config.get("text_config") or config).get("max_position_embeddings") or 0
        if context > MAX_TEXT_CONTEXT:
            options["max_model_len"] = MAX_TEXT_CONTEXT

    @cache
    def load() -> Any:
        with loading(model):
            import vllm

            return vllm.LLM(**options)

    def complete(batch: Sequence[Request]) -> list[Reply]:
        engine = load()
        import vllm

        conversations = [[_encoded(message) for message in request["messages"]] for request in batch]
        settings = [vllm.SamplingParams(temperature=0, max_tokens=request["max_tokens"]) for request in batch]
        try:
            return [_reply(result) for result in engine.chat(conversations, settings, use_tqdm=False)]
        except ValueError as error:  # one prompt that is too long makes vLLM refuse the whole batch
            if len(batch) == 1:
                return [Reply(f"ValueError: {str(error)[:300]}", "failed")]
        half = len(batch) // 2
        return complete(batch[:half]) + complete(batch[half:])

    identity = {"backend": "vllm", "model": model, "revision": revision}
    return System(identity, complete, batch_size=batch_size, hearing=hearing)


def _encoded(message: Any) -> Any:
    """`LLM.chat` takes the same content parts as vLLM's server."""
    if isinstance(message["content"], str):
        return message
    parts = [encode_part(part) if isinstance(part, Media) else part for part in message["content"]]
    return {**message, "content": parts}


def _reply(result: Any) -> Reply:
    output = result.outputs[0]
    reply = as_reply(output.text, output.finish_reason)
    return reply._replace(input_tokens=len(result.prompt_token_ids or ()), output_tokens=len(output.token_ids))
