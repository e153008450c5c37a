"""Chat models behind one shape, and the loop that puts requests to them through the reply store."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

from mixlab.io.errors import InputError, ModelError
from mixlab.io.files import digest, public_url
from mixlab.io.progress import progress
from mixlab.models.loading import best_device, load_pretrained, loading, model_revision, versions
from mixlab.models.store import ReplyStore

# ``messages`` and ``max_tokens``. Any other key only tells requests apart in the store.
Request = Mapping[str, Any]


class Reply(NamedTuple):
    """A model's text, and how it ended: ``complete``, ``cut off``, ``refused`` or ``empty``."""

    text: str
    status: str


@dataclass(frozen=True)
class Chat:
    """A chat model at temperature 0. Nothing is loaded or contacted until a request is not in the store."""

    identity: dict[str, Any]
    complete: Callable[[Sequence[Request]], list[Reply]]
    batch_size: int = 1
    workers: int = 1


def ask_all(chat: Chat, requests: Sequence[Request], store: ReplyStore, label: str = "Asking") -> list[Reply]:
    """Return a reply to each request, asking only what the store lacks and storing each reply as it arrives."""
    new = list({digest(request): request for request in requests if store.get(request) is None}.values())
    batches = [new[start : start + chat.batch_size] for start in range(0, len(new), chat.batch_size)]
    with progress(None, label, total=len(new), unit="request") as bar:

        def ask(batch: list[Request]) -> None:
            for request, reply in zip(batch, chat.complete(batch), strict=True):
                store.add(request, reply._asdict())
            bar.update(len(batch))

        _for_each(ask, batches, chat.workers)
    stored = (store.get(request) for request in requests)
    return [Reply(reply["text"], reply["status"]) for reply in stored]


def _for_each(work: Callable[[Any], None], items: Sequence[Any], workers: int) -> None:
    """After a failure or an interrupt nothing new starts, and what is under way is finished."""
    if workers == 1:
        for item in items:
            work(item)
        return
    with ThreadPoolExecutor(workers) as pool:
        running: set[Future[None]] = set()
        for item in items:
            if len(running) >= workers:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    future.result()
            running.add(pool.submit(work, item))
        for future in running:
            future.result()


def _reply(text: str | None, finish_reason: str | None, refusal: str | None = None) -> Reply:
    if refusal or finish_reason == "content_filter":
        return Reply(refusal or text or "", "refused")
    if finish_reason == "length":
        return Reply(text or "", "cut off")
    return Reply(text or "", "complete" if text and text.strip() else "empty")


def openai_chat(
    model: str,
    *,
    base_url: str | None = None,
    api_key_env: str = "OPENAI_API_KEY",
    workers: int = 8,
    timeout: float = 120.0,
    retries: int = 3,
) -> Chat:
    """Any OpenAI-compatible server, through the official client, which retries and honours Retry-After.

    `api_key_env` names the environment variable that holds the key; `timeout` is in seconds.
    """
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    if not re.fullmatch(r"[A-Za-z_]\w*", api_key_env):
        raise InputError("--api-key-env takes the name of an environment variable, not the key itself")
    base_url = base_url or os.environ.get("OPENAI_BASE_URL")
    if base_url and not base_url.startswith(("http://", "https://")):
        raise InputError("the base URL must begin with http:// or https://")
    server = public_url(base_url or "https://api.openai.com/v1")
    key = os.environ.get(api_key_env, "").strip()
    limit_name = ["max_tokens"]  # older servers know only this name; some newer models refuse it

    @functools.cache
    def client() -> Any:
        import openai

        if not key and not base_url:
            raise ModelError(f"set {api_key_env} to your API key, or name a server with --base-url")
        return openai.OpenAI(api_key=key or "none", base_url=base_url, timeout=timeout, max_retries=retries)

    def without_key(text: str) -> str:
        return text.replace(key, "***") if len(key) >= 8 else text

    def complete_one(request: Request) -> Reply:
        import openai

        name = limit_name[0]
        try:
            response = client().chat.completions.create(
                model=model, messages=request["messages"], temperature=0, **{name: request["max_tokens"]}
            )
            choice = response.choices[0]
            text = choice.message.content and without_key(choice.message.content)
            return _reply(text, choice.finish_reason, getattr(choice.message, "refusal", None))
        except openai.APIStatusError as error:
            if error.status_code == 400 and name == "max_tokens" and "max_completion_tokens" in error.message:
                limit_name[0] = "max_completion_tokens"
                return complete_one(request)
            hints = {401: f" Check the key in {api_key_env}.", 404: " Check the model name and the base URL."}
            cause = f"{without_key(error.message)[:300]}.{hints.get(error.status_code, '')}"
        except openai.APIError as error:
            cause = without_key(error.message)
        except (AttributeError, IndexError, TypeError, ValueError):
            cause = "its answer is not a chat completion. Check the base URL."
        raise ModelError(f"{server} failed for {model!r}: {cause} Replies so far are stored; run again to resume.")

    identity = {"backend": "openai", "model": model, "server": server}
    return Chat(identity, lambda batch: [complete_one(request) for request in batch], workers=workers)


def transformers_chat(model: str) -> Chat:
    """A local chat model, decoding greedily: in float32 on a CPU, in its own precision on a GPU."""
    device = best_device()
    dtype = "float32" if device == "cpu" else "auto"

    @functools.cache
    def load() -> tuple[Any, Any]:
        tokenizer = load_pretrained("AutoTokenizer", model, padding_side="left")
        if not tokenizer.chat_template:
            raise ModelError(f"{model!r} has no chat template; choose an instruction-tuned model")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer, load_pretrained("AutoModelForCausalLM", model, dtype=dtype).to(device).eval()

    def complete(batch: Sequence[Request]) -> list[Reply]:
        tokenizer, network = load()
        inputs = tokenizer.apply_chat_template(
            [request["messages"] for request in batch],
            add_generation_prompt=True,
            padding=True,
            return_dict=True,
            return_tensors="pt",
        ).to(device)
        limit = max(request["max_tokens"] for request in batch)
        output = network.generate(**inputs, max_new_tokens=limit, do_sample=False, pad_token_id=tokenizer.pad_token_id)
        ends = network.generation_config.eos_token_id
        stops = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        replies = []
        for request, row in zip(batch, output[:, inputs["input_ids"].shape[1] :].tolist(), strict=True):
            tokens = row[: request["max_tokens"]]
            text = tokenizer.decode(tokens, skip_special_tokens=True)
            replies.append(_reply(text, "stop" if stops.intersection(tokens) else "length"))
        return replies

    identity = {"backend": "transformers", "model": model, "revision": model_revision(model), "dtype": dtype}
    return Chat(identity, complete, batch_size=4 if device == "cpu" else 16)


def vllm_chat(model: str) -> Chat:
    """A model served by vLLM inside this process. Needs a GPU and the ``vllm`` extra."""
    if not versions("vllm"):
        raise ModelError(
            f"running {model!r} with vLLM needs a GPU and the vllm extra (pip install '.[vllm]' in the checkout); "
            "without them choose --judge-backend transformers, openai or embedding"
        )
    revision = model_revision(model)

    @functools.cache
    def load() -> Any:
        with loading(model):
            import vllm

            return vllm.LLM(model=model, revision=None if os.path.isdir(model) else revision)

    def complete(batch: Sequence[Request]) -> list[Reply]:
        import vllm

        settings = [vllm.SamplingParams(temperature=0, max_tokens=request["max_tokens"]) for request in batch]
        results = load().chat([request["messages"] for request in batch], settings, use_tqdm=False)
        return [_reply(result.outputs[0].text, result.outputs[0].finish_reason) for result in results]

    return Chat({"backend": "vllm", "model": model, "revision": revision}, complete, batch_size=256)
