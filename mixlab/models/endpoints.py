"""Chat completions from one or several OpenAI-compatible servers, and telling a lost request from a lost cause."""

import json
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mixlab.io.errors import InputError, ModelError
from mixlab.io.files import public_url
from mixlab.models.chat import Reply, Request, System, as_reply, check_workers
from mixlab.models.families import hearing_by_name
from mixlab.models.media import Media, part_encoder

REST_SECONDS = 30.0  # for which a server that failed is passed over, if there is another
_OPENAI = "https://api.openai.com/v1"
# Some servers report a bad key or model name as 400, and an empty account as 429.
_BAD_KEY = re.compile(r"api[ _]key[ _](is )?(not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _]key", re.I)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|\bmodel\b[^\n]{0,200}(does not exist|not found)", re.I
)


class RequestFailedError(Exception):
    """One request got no answer, after its retries. Others may still get one."""


class Completion(NamedTuple):
    """The parts of a chat completion that mixlab reads. `tokens` counts input and output."""

    text: str
    finish_reason: str | None
    refusal: str
    tokens: tuple[int, int]


class Endpoints:
    """Servers with one model. A request goes to the least busy one, and to the next if that is down or overloaded."""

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
        base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        self._urls = list(dict.fromkeys([base_url] if isinstance(base_url, str) else base_url or [_OPENAI]))
        if not all(re.match(r"https?://[^\s/]", url) for url in self._urls):
            raise InputError("the base URL must begin with http:// or https://")
        if not timeout > 0 or retries < 0:
            raise InputError("the timeout must be positive, and the number of retries 0 or more")
        if taken := {"model", "messages", "stream", "n"} & extra_body.keys():
            raise InputError(f"the extra body cannot set {min(taken)!r}")
        try:
            self.names = [public_url(url) for url in self._urls]
        except ValueError as error:
            raise InputError(f"the base URL is malformed: {error}") from None
        self._model, self._key_name, self._extra_body = model, api_key_env, dict(extra_body)
        self._key, self._needs_key = os.environ.get(api_key_env, "").strip(), not base_url
        self._settings = {"timeout": timeout, "max_retries": retries}
        self._limit_name = "max_tokens"  # older servers know only this name; some newer models refuse it
        self._clients: dict[int, Any] = {}
        self._busy, self._last_used, self._rests_until = ([0.0] * len(self._urls) for _ in range(3))
        self._has_answered = False
        self._lock, self._encode = threading.Lock(), part_encoder()

    def complete(self, messages: Sequence[Mapping[str, Any]], max_tokens: int) -> Completion:
        """Ask once. Raises `RequestFailedError` if this request is lost, and `ModelError` if every one would be."""
        import openai

        untried, is_reachable = list(range(len(self._urls))), False
        while True:
            server, limit_name = self._take(untried), self._limit_name
            try:
                body = self._body(messages, {limit_name: max_tokens})
                return self._read(server, self._client(server).post("/chat/completions", cast_to=bytes, content=body))
            except openai.APIStatusError as error:
                status, is_reachable = error.status_code, True
                if status == 400 and limit_name == "max_tokens" and "max_completion_tokens" in error.message:
                    self._limit_name = "max_completion_tokens"
                    continue
                cause = self._cause(server, error.message)
                if hint := self._fatal_hint(status, error.message):
                    raise ModelError(f"{cause} {hint}") from None
                if status < 500 and status not in (408, 409, 429):
                    raise RequestFailedError(cause) from None
            except openai.APIError as error:
                cause = self._cause(server, error.message)
                is_reachable |= isinstance(error, openai.APITimeoutError)
            finally:
                with self._lock:
                    self._busy[server] -= 1
            self._rests_until[server] = time.monotonic() + REST_SECONDS
            untried.remove(server)
            if not untried and not (is_reachable or self._has_answered):
                raise ModelError(f"{cause} Check the base URL, and that the server is up.")
            if not untried:
                raise RequestFailedError(cause)

    def _take(self, servers: list[int]) -> int:
        with self._lock:
            now = time.monotonic()
            server = min(servers, key=lambda n: (self._rests_until[n] > now, self._busy[n], self._last_used[n]))
            self._busy[server] += 1
            self._last_used[server] = now
            return server

    def _client(self, server: int) -> Any:
        import openai

        if self._needs_key and not self._key:
            raise ModelError(f"set {self._key_name} to your API key, or name a server with --base-url")
        with self._lock:
            if server not in self._clients:
                try:
                    client = openai.OpenAI(api_key=self._key or "none", base_url=self._urls[server], **self._settings)
                except Exception as error:  # the client lets its transport's own errors through
                    raise InputError(f"the base URL is malformed ({type(error).__name__})") from None
                self._clients[server] = client
            return self._clients[server]

    def _body(self, messages: Sequence[Mapping[str, Any]], limit: Mapping[str, int]) -> bytes:
        """Encoded media are spliced in, since escaping a megabyte of base64 anew costs more than sending it."""
        fields = {"model": self._model, "temperature": 0, **limit, **self._extra_body}
        pieces = [json.dumps({name: value for name, value in fields.items() if value is not None}).encode()[:-1]]
        for number, message in enumerate(messages):
            pieces.append(b"," if number else b',"messages":[')
            if isinstance(message["content"], str):
                pieces.append(json.dumps(message).encode())
                continue
            pieces.append(b'{"role":%s,"content":[' % json.dumps(message["role"]).encode())
            for part in message["content"]:
                pieces += [self._encode(part) if isinstance(part, Media) else json.dumps(part).encode(), b","]
            pieces[-1] = b"]}"
        return b"".join([*pieces, b"]}"])

    def _read(self, server: int, body: bytes) -> Completion:
        try:
            response = json.loads(body)
            usage = response.get("usage") or {}
            tokens = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
            # A prompt that a filter blocked can come back with no choice at all.
            choice = response["choices"][0] if response["choices"] != [] else {}
            message = choice.get("message") or {}
            text = message.get("content") or (message.get("audio") or {}).get("transcript")
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            refusal = message.get("refusal")
            if not isinstance(text, str | None) or not isinstance(refusal, str | None):
                raise TypeError
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            cause = self._cause(server, "its answer is not a chat completion")
            if self._has_answered or body.lstrip().startswith(b"{"):
                raise RequestFailedError(cause) from None
            raise ModelError(f"{cause} Check the base URL.") from None
        self._has_answered = True
        if choice.get("finish_reason") in ("error", "abort"):
            raise RequestFailedError(self._cause(server, "it broke off its answer"))
        return Completion(
            self._without_key(text or ""), choice.get("finish_reason"), self._without_key(refusal or ""), tokens
        )

    def _fatal_hint(self, status: int, message: str) -> str | None:
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(message)):
            return f"Check the key in {self._key_name}."
        if status in (404, 405) or (status == 400 and _BAD_MODEL.search(message)):
            return "Check the model name and the base URL."
        if status == 402 or "insufficient_quota" in message:
            return "The account has no credit left. Replies so far are stored; run again to resume."
        return None

    def _cause(self, server: int, message: str) -> str:
        shown = " ".join(self._without_key(message).split())[:300].rstrip(".")
        return f"{self.names[server]} failed for {self._model!r}: {shown}."

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if len(self._key) >= 8 else text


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
    return System(
        identity,
        lambda batch: [complete_one(request) for request in batch],
        workers=workers,
        hearing=hearing_by_name(model),
    )
