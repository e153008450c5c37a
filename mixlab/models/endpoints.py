"""Chat completions from one or several OpenAI-compatible servers, and telling a lost request from a lost cause."""

import os
import random
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mixlab.io.errors import InputError, ModelError, warn
from mixlab.io.files import public_url
from mixlab.models.chat import Reply, Request, System, check_workers
from mixlab.models.completions import ServerFaultError, fault_within, read_chunks, read_completion, read_fault
from mixlab.models.dialects import client_arguments, known_dialects, wanted_dialect
from mixlab.models.dropped_audio import AudioWatch
from mixlab.models.families import hearing_by_name
from mixlab.models.media import part_encoder
from mixlab.models.threads import by_deadline, pause

REST_SECONDS = 30.0  # for which a server that failed is passed over, if there is another
MAX_WAIT_SECONDS = 120.0  # between two attempts
_OPENAI = "https://api.openai.com/v1"
_RESUME = "Replies so far are stored; run again to resume."
_WORTH_RETRYING = ("passing", "unreachable", "rate limit")
_LOST_CAUSES = {
    "key": "Check the key in {key_name}.",
    "model": "Check the model name and the base URL.",
    "credit": f"The account has no credit left. {_RESUME}",
    "audio": "Serve a model that takes audio.",
}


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
    """Any OpenAI-compatible server, through the official client.

    Several base URLs share the work; the first stands for them all in the reply store. `api_key_env` names the
    environment variable that holds the key, `timeout` is in seconds, and `extra_body` adds to or overrides the fields
    of each request, where None removes one.
    """
    check_workers(workers)
    endpoints = Endpoints(model, base_url, api_key_env, timeout=timeout, retries=retries, extra_body=extra_body or {})
    identity: dict[str, Any] = {"backend": "openai", "model": model, "server": endpoints.servers[0].name}
    if settings := {name: value for name, value in (extra_body or {}).items() if name != "stream"}:
        identity["extra_body"] = settings
    return System(
        identity, lambda batch: list(map(endpoints.complete, batch)), workers=workers, hearing=hearing_by_name(model)
    )


class _Server:
    """One base URL, and what has been learnt of it."""

    watch: AudioWatch

    def __init__(self, url: str, extra_body: Mapping[str, Any]) -> None:
        if not re.match(r"https?://[^\s/]", url):
            raise InputError("the base URL must begin with http:// or https://")
        try:
            self.url, self.name, self.dialects = url, public_url(url), known_dialects(url, extra_body)
        except ValueError as error:
            raise InputError(f"the base URL is malformed: {error}") from None
        self.client: Any = None
        self.n_busy, self.n_answers, self.last_used, self.rests_until = 0, 0, 0.0, 0.0


class Endpoints:
    """Servers with one model. A request goes to the least busy one, and to the next if that is down or overloaded.

    The retries are ours, since the client's cannot be stopped and give up within a quota's minute.
    """

    def __init__(
        self,
        model: str,
        base_url: str | Sequence[str] | None,
        api_key_env: str,
        *,
        timeout: float,
        retries: int,
        extra_body: Mapping[str, Any],
    ) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", api_key_env):
            raise InputError("--api-key-env takes the name of an environment variable, not the key itself")
        if not timeout > 0 or retries < 0:
            raise InputError("the timeout must be positive, and the number of retries 0 or more")
        if taken := {"model", "messages", "n"} & extra_body.keys():
            raise InputError(f"the extra body cannot set {min(taken)!r}")
        base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        urls = dict.fromkeys([base_url] if isinstance(base_url, str) else base_url or [_OPENAI])
        self.servers = [_Server(url, extra_body) for url in urls]
        for server in self.servers:
            server.watch = AudioWatch(f"{model!r} at {server.name}", partial(self._count_tokens, server))
        self._model, self._key_name, self._extra_body = model, api_key_env, dict(extra_body)
        self._key, self._needs_key = os.environ.get(api_key_env, "").strip(), not base_url
        self._timeout, self._retries = timeout, retries
        self._lock, self._encode = threading.Lock(), part_encoder()
        self._warned: set[str] = set()

    def complete(self, request: Request) -> Reply:
        """Ask once. The reply is ``failed`` if this request is lost. Raises `ModelError` if every one would be."""
        untried, is_reachable = list(self.servers), False
        while True:
            server = self._take(untried)
            try:
                reply = self._with_retries(server, request)
            except ServerFaultError as error:
                fault = error
            else:
                server.watch.see(request, reply.input_tokens)
                return reply._replace(text=self._without_key(reply.text))
            finally:
                with self._lock:
                    server.n_busy -= 1
            is_reachable |= fault.kind != "unreachable"
            untried.remove(server)
            if fault.kind in _WORTH_RETRYING:
                server.rests_until = time.monotonic() + REST_SECONDS
            if fault.kind not in _WORTH_RETRYING or not untried:
                return self._given_up(server, fault, is_reachable=is_reachable)

    def _given_up(self, server: _Server, fault: ServerFaultError, *, is_reachable: bool) -> Reply:
        shown = " ".join(self._without_key(fault.text).split())[:400].rstrip(".")
        cause = f"{server.name} failed for {self._model!r}: {shown}."
        has_answered = any(other.n_answers for other in self.servers)
        if fault.kind in _LOST_CAUSES:
            raise ModelError(f"{cause} {_LOST_CAUSES[fault.kind].format(key_name=self._key_name)}")
        if not has_answered and (fault.kind == "url" or not is_reachable):
            raise ModelError(f"{cause} Check the base URL, and that the server is up.")
        if fault.kind in _WORTH_RETRYING and (fault.delay or 0) > MAX_WAIT_SECONDS:
            raise ModelError(f"{cause} It asks for a wait of {fault.delay:.0f} s. {_RESUME}")
        return Reply(shown, "refused") if fault.kind == "refusal" else Reply(cause, "failed")

    def _take(self, servers: list[_Server]) -> _Server:
        with self._lock:
            now = time.monotonic()
            server = min(servers, key=lambda other: (other.rests_until > now, other.n_busy, other.last_used))
            server.n_busy += 1
            server.last_used = now
            return server

    def _with_retries(self, server: _Server, request: Request) -> Reply:
        n_retries, n_answers = 0, server.n_answers
        while True:
            try:
                return self._in_its_dialect(server, request)
            except ServerFaultError as fault:
                if fault.kind == "rate limit" and server.n_answers > n_answers:
                    n_retries = 0  # the quota is being refilled, and other requests were only quicker
                n_left, n_answers = self._retries - n_retries, server.n_answers
                if fault.kind not in _WORTH_RETRYING or not n_left or (fault.delay or 0) > n_left * MAX_WAIT_SECONDS:
                    raise
                if (fault.delay or 0) > MAX_WAIT_SECONDS:
                    wait = f"asks for a wait of {fault.delay:.0f} s; trying again every {MAX_WAIT_SECONDS:.0f} s"
                    self._warn_once("wait", f"{server.name} {wait}")
                seconds = _wait_seconds(fault, n_retries)
            pause(seconds)
            n_retries += 1

    def _in_its_dialect(self, server: _Server, request: Request) -> Reply:
        """Reword a request for as long as the server says how. A wording is kept only once it has worked."""
        dialects = server.dialects
        while True:
            try:
                reply = self._attempt(server, request, dialects)
                break
            except ServerFaultError as fault:
                wanted = wanted_dialect(fault.text, dialects) if fault.kind == "request" else None
                if wanted is None:
                    raise
                dialects |= {wanted}
        with self._lock:
            server.dialects |= dialects
            server.n_answers += 1
        if "no temperature" in dialects:
            self._warn_once("temperature", f"{self._model!r} refuses temperature 0, so its replies are sampled")
        return reply

    def _attempt(self, server: _Server, request: Request, dialects: frozenset[str]) -> Reply:
        import openai

        client = self._client(server)
        arguments = client_arguments(self._model, request, dialects, self._extra_body, self._encode)
        pause(0)  # an interrupt during the encoding must not be followed by a request
        # The client's own timeout is for one read, so a server that sends spaces would never meet it.
        deadline = time.monotonic() + self._timeout
        try:
            return by_deadline(partial(_exchange, client, arguments, deadline), deadline)
        except openai.APIStatusError as error:
            raise read_fault(error.status_code, error.body, error.response.headers) from None
        except (TimeoutError, openai.APITimeoutError):
            raise ServerFaultError("passing", f"the request timed out after {self._timeout:g} s") from None
        except openai.APIConnectionError as error:
            raise ServerFaultError("unreachable", error.message) from None
        except openai.APIError as error:  # an error event in a stream
            raise fault_within(error.body) from None

    def _count_tokens(self, server: _Server, request: Request) -> int:
        try:
            return self._attempt(server, request, server.dialects).input_tokens
        except ServerFaultError:  # OpenAI's audio models refuse a request without audio
            return 0

    def _client(self, server: _Server) -> Any:
        import openai

        if self._needs_key and not self._key:
            raise ModelError(f"set {self._key_name} to your API key, or name a server with --base-url")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                f"{self._key_name} holds a character that no key has, such as a curly quote or a line break"
            )
        with self._lock:
            if server.client is None:
                settings = {"base_url": server.url, "timeout": self._timeout, "max_retries": 0}
                try:
                    server.client = openai.OpenAI(api_key=self._key or "none", **settings)
                except Exception as error:  # the client lets its transport's own errors through
                    raise InputError(f"the base URL is malformed ({type(error).__name__})") from None
            return server.client

    def _warn_once(self, subject: str, message: str) -> None:
        with self._lock:
            is_new = subject not in self._warned
            self._warned.add(subject)
        if is_new:
            warn(message)

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if len(self._key) >= 8 else text


def _exchange(client: Any, arguments: Mapping[str, Any], deadline: float) -> Reply:
    import openai

    with client.chat.completions.with_streaming_response.create(**arguments) as response:
        is_stream = "stream" in arguments and "json" not in response.headers.get("content-type", "")
        try:
            pieces = list(_until(deadline, response.parse() if is_stream else response.iter_bytes()))
            chunks = [chunk.to_dict(warnings=False) for chunk in pieces] if is_stream else []
        except (openai.APIError, TimeoutError):
            raise
        except Exception as error:  # the transport's own, or a chunk that is no JSON object
            raise ServerFaultError("passing", f"it broke off its answer ({type(error).__name__})") from None
    return read_chunks(chunks) if is_stream else read_completion(b"".join(pieces))


def _until(deadline: float, pieces: Iterable[Any]) -> Iterator[Any]:
    """Hang up on an answer that nobody waits for any more."""
    for piece in pieces:
        if time.monotonic() > deadline:
            raise TimeoutError
        yield piece


def _wait_seconds(fault: ServerFaultError, n_retries: int) -> float:
    """Quotas are counted by the minute, so three waits for one outlast a minute. Jitter keeps workers apart."""
    if fault.delay is not None:
        return min(fault.delay, MAX_WAIT_SECONDS)
    waits = (2.0, 15.0, 60.0) if fault.kind == "rate limit" else (0.4, 0.8, 1.6, 3.2, 6.4)
    return waits[min(n_retries, len(waits) - 1)] * (1 + random.Random().random() / 4)
