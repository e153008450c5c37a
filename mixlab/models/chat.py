"""Chat models behind one shape, and the loop that puts requests to them through the reply store."""

import functools
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

from mixlab.io.errors import InputError, ModelError
from mixlab.io.files import digest
from mixlab.io.json_objects import PastLimitError, read_object
from mixlab.io.progress import progress
from mixlab.io.thinking import without_thinking
from mixlab.models.endpoints import Endpoints, RequestFailedError
from mixlab.models.loading import best_device, load_pretrained, loading, model_revision, versions
from mixlab.models.store import ReplyStore

MAX_WORKERS = 1_000

# ``messages`` and ``max_tokens``. Any other key only tells requests apart in the store.
Request = Mapping[str, Any]


class Reply(NamedTuple):
    """A model's text, and how it ended: ``complete``, ``cut off``, ``refused``, ``empty`` or ``failed``.

    The text of a failed reply is the cause. Token counts are 0 where the back end gives none.
    """

    text: str
    status: str
    input_tokens: int = 0
    output_tokens: int = 0


class Hearing(NamedTuple):
    """What reaches a model, as far as is known: its rate in Hz (0 if it takes text only) and its longest clip."""

    rate: int | None = None
    mono: bool = False
    max_seconds: float | None = None


@dataclass(frozen=True)
class System:
    """What answers requests, at temperature 0. Nothing is loaded or contacted until a request is not in the store."""

    identity: dict[str, Any]
    complete: Callable[[Sequence[Request]], list[Reply]]
    batch_size: int = 1
    workers: int = 1
    hearing: Hearing = Hearing()  # noqa: RUF009 - a tuple, so sharing it is safe


class Job(NamedTuple):
    """A request, and what to do with its reply. That may return further jobs."""

    request: Request
    then: Callable[[Reply], Iterable["Job"] | None]


def stored_reply(store: ReplyStore, request: Request) -> Reply | None:
    """The reply that an earlier run got. A failure does not count, so it is tried again."""
    found = store.get(request)
    return None if found is None else Reply(**{name: found[name] for name in Reply._fields if name in found})


def converse(chat: System, jobs: Iterable[Job], store: ReplyStore, arrived: Callable[[Request, Reply], None]) -> None:
    """Do jobs and those that follow from them, asking only what the store lacks, and each distinct request once.

    A reply is stored as it arrives, and then shown to `arrived`. Follow-ups go first, so that the requests about one
    clip stay together, but for a reserve that keeps every worker busy to the end. After an error or an interrupt
    nothing new starts, and what is under way is finished.
    """
    queue = deque(jobs)
    follow_ups: deque[Job] = deque()
    waiting: dict[str, list[Job]] = {}
    failures: dict[str, Reply] = {}
    slots, stop = threading.Semaphore(chat.workers), threading.Event()

    def next_batch() -> dict[str, Request]:
        batch: dict[str, Request] = {}
        while (queue or follow_ups) and len(batch) < chat.batch_size:
            job = (queue if queue and len(follow_ups) <= 2 * (chat.workers - 1) else follow_ups).popleft()
            key = digest(job.request)
            if key in waiting:
                waiting[key].append(job)
            elif reply := failures.get(key) or stored_reply(store, job.request):
                follow_ups.extend(job.then(reply) or ())
            else:
                waiting[key], batch[key] = [job], job.request
        return batch

    def ask(batch: dict[str, Request]) -> dict[str, Reply]:
        with slots:
            try:
                replies = {} if stop.is_set() else dict(zip(batch, chat.complete(list(batch.values())), strict=True))
                for key, reply in replies.items():  # within the slot, so that a kill loses at most one batch a worker
                    request = failure_of(batch[key], store) if reply.status == "failed" else batch[key]
                    store.add(request, reply._asdict())
            except BaseException:
                stop.set()
                raise
        return replies

    def settle(replies: dict[str, Reply]) -> None:
        for key, reply in replies.items():
            if reply.status == "failed":
                failures[key] = reply
            arrived(waiting[key][0].request, reply)
            for job in waiting.pop(key):
                follow_ups.extend(job.then(reply) or ())

    if chat.workers > 1:
        # With more threads than slots, a free slot is taken again without waiting for this thread.
        _in_threads(next_batch, ask, settle, 2 * chat.workers, stop)
    while batch := next_batch():
        settle(ask(batch))


def _in_threads(
    take: Callable[[], Any], work: Callable[[Any], Any], settle: Callable[[Any], None], size: int, stop: threading.Event
) -> None:
    """Work on what `take` gives until it has nothing and nothing is running. An error or an interrupt sets `stop`."""
    with ThreadPoolExecutor(size) as pool:
        running: set[Future[Any]] = set()
        try:
            while True:
                while len(running) < size and not stop.is_set() and (item := take()):
                    running.add(pool.submit(work, item))
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    settle(future.result())
        except BaseException:
            stop.set()
            raise


def failure_of(request: Request, store: ReplyStore) -> Request:
    """The key for a request's next failure, which numbers it from 1."""
    number = 1
    while store.get({**request, "failure": number}) is not None:
        number += 1
    return {**request, "failure": number}


def ask_all(chat: System, requests: Sequence[Request], store: ReplyStore, label: str = "Asking") -> list[Reply]:
    """Return a reply to each request, through the store. A request that fails raises `ModelError`."""
    replies: dict[int, Reply] = {}
    n_new = len({digest(request) for request in requests if store.get(request) is None})
    with progress(None, label, total=n_new, unit="request") as bar:

        def arrived(_request: Request, reply: Reply) -> None:
            if reply.status == "failed":
                raise ModelError(f"{reply.text} Replies so far are stored; run again to resume.")
            bar.update()

        jobs = (Job(request, functools.partial(replies.__setitem__, n)) for n, request in enumerate(requests))
        converse(chat, jobs, store, arrived)
    return [replies[number] for number in range(len(requests))]


def as_reply(text: str | None, finish_reason: str | None, refusal: str | None = None) -> Reply:
    """A reply with the status that a chat completion's fields imply."""
    if refusal or finish_reason == "content_filter":
        return Reply(refusal or text or "", "refused")
    if finish_reason == "length":
        return Reply(text or "", "cut off")
    return Reply(text or "", "complete" if text and text.strip() else "empty")


def object_in(reply: Reply) -> dict[str, Any] | None:
    """The JSON object in a reply. One that was cut off is not repaired: "0.75" cut to "0" would pass for a mark."""
    text = without_thinking(reply.text)
    if reply.status != "complete" or "}" not in text:
        return None
    try:
        return read_object(text)
    except PastLimitError:
        return None


def check_workers(workers: int) -> None:
    """Refuse a number of requests in flight that is out of range."""
    if not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be at least 1 and at most {MAX_WORKERS:,}, not {workers}")


def openai_chat(
    model: str,
    *,
    base_url: str | Sequence[str] | None = None,
    api_key_env: str = "OPENAI_API_KEY",
    workers: int = 8,
    timeout: float = 120.0,
    retries: int = 3,
    extra_body: Mapping[str, Any] | None = None,
) -> System:
    """Any OpenAI-compatible server, through the official client, which retries and honours Retry-After.

    Several base URLs share the work; the first stands for them all in the reply store. `api_key_env` names the
    environment variable that holds the key, `timeout` is in seconds, and `extra_body` adds to or overrides the fields
    of each request, where None removes one.
    """
    check_workers(workers)
    if not re.fullmatch(r"[A-Za-z_]\w*", api_key_env):
        raise InputError("--api-key-env takes the name of an environment variable, not the key itself")
    endpoints = Endpoints(model, base_url, api_key_env, timeout=timeout, retries=retries, extra_body=extra_body or {})

    def complete_one(request: Request) -> Reply:
        try:
            found = endpoints.complete(request["messages"], request["max_tokens"])
        except RequestFailedError as error:
            return Reply(str(error), "failed")
        return Reply(*as_reply(found.text, found.finish_reason, found.refusal)[:2], *found.tokens)

    identity: dict[str, Any] = {"backend": "openai", "model": model, "server": endpoints.names[0]}
    identity |= {"extra_body": dict(extra_body)} if extra_body else {}
    return System(identity, lambda batch: [complete_one(request) for request in batch], workers=workers)


def transformers_chat(model: str) -> System:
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
            replies.append(as_reply(text, "stop" if stops.intersection(tokens) else "length"))
        return replies

    identity = {"backend": "transformers", "model": model, "revision": model_revision(model), "dtype": dtype}
    return System(identity, complete, batch_size=4 if device == "cpu" else 16)


def vllm_chat(model: str) -> System:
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
        return [as_reply(result.outputs[0].text, result.outputs[0].finish_reason) for result in results]

    return System({"backend": "vllm", "model": model, "revision": revision}, complete, batch_size=256)
