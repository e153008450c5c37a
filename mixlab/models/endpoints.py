"""Chat completions from one or several OpenAI-compatible servers, and telling a lost request from a lost cause."""

import os
import random
import re
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from mixlab.io.errors import InputError, ModelError, warn
from mixlab.io.files import public_url
from mixlab.models.chat import Reply, Request, System, check_workers
from mixlab.models.completions import ServerFaultError, read_answer
from mixlab.models.dialects import known_dialects, request_body, wanted_dialect
from mixlab.models.dropped_audio import AudioWatch
from mixlab.models.families import hearing_by_name, with_one_clip
from mixlab.models.keys import key_headers, key_variable, masked, public_fields, secrets_of
from mixlab.models.media import part_encoder
from mixlab.models.threads import pause

REST_SECONDS = 30.0  # for which a server that failed is passed over, if there is another
MAX_WAIT_SECONDS = 120.0  # between two attempts
_OPENAI = "https://api.openai.com/v1"
_CHECK_SECONDS = 5.0
_NO_KEY = "No key was sent: name its variable with --api-key-env (for the judge of evaluate, --judge-api-key-env)."
_RESUME = "Replies so far are stored; run again to resume."
_WORTH_RETRYING = ("passing", "unreachable", "rate limit")
_LOST_CAUSES = {
    "key": "Check the key in {}.",
    "model": "Check the model name and the base URL.",
    "credit": f"The account has no credit left. {_RESUME}",
    "audio": "Serve a model that takes audio.",
}


def openai_chat(
    model: str,
    *,
    base_url: str | Sequence[str] | None = None,
    api_key_env: str | None = None,
    workers: int = 8,
    timeout: float = 120.0,
    retries: int = 3,
    extra_body: Mapping[str, Any] | None = None,
) -> System:
    """Any OpenAI-compatible server. `mixlab.load_model` describes the settings.

    Several base URLs share the work; the first stands for them all in the reply store.
    """
    check_workers(workers)
    extra_body = dict(extra_body or {})
    if api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", api_key_env):
        raise InputError("--api-key-env takes the name of an environment variable, not the key itself")
    if not timeout > 0 or retries < 0:
        raise InputError("the timeout must be positive, and the number of retries 0 or more")
    if taken := {"model", "messages", "n"} & extra_body.keys():
        raise InputError(f"the extra body cannot set {min(taken)!r}")
    base_url = base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI
    urls = dict.fromkeys([base_url] if isinstance(base_url, str) else base_url)
    servers = [_Server(url, api_key_env, workers, extra_body) for url in urls]
    secrets = [secret for url in urls for secret in secrets_of(url, api_key_env)]
    identity: dict[str, Any] = {"backend": "openai", "model": model, "server": servers[0].name}
    if settings := {name: value for name, value in extra_body.items() if name != "stream"}:
        identity["extra_body"] = public_fields(settings, secrets)
    endpoints = Endpoints(model, servers, timeout=timeout, retries=retries, extra_body=extra_body, secrets=secrets)
    hearing = hearing_by_name(model)

    def complete(batch: Sequence[Request]) -> list[Reply]:
        return list(map(endpoints.complete, map(with_one_clip, batch) if hearing.joins_clips else batch))

    return System(identity, complete, workers=workers, hearing=hearing, check=endpoints.check)


class _Server:
    """One base URL, and what has been learnt of it."""

    watch: AudioWatch

    def __init__(self, url: str, api_key_env: str | None, workers: int, extra_body: Mapping[str, Any]) -> None:
        if not re.match(r"https?://[^\s/]", url):
            raise InputError("the base URL must begin with http:// or https://")
        try:
            self._parts = urlsplit(url)
            requests.Request("GET", url).prepare()
            if url.count("@") != self._parts.netloc.count("@"):  # the rest of a password would pass for the path
                raise ValueError
        except ValueError:  # its words would quote the URL
            raise InputError("the base URL is malformed; in a password, write / ? # as %2F %3F %23") from None
        self.url, self.name, self.dialects = url, public_url(url), known_dialects(url, extra_body)
        self.api_key_env = api_key_env
        self.n_busy, self.n_answers, self.last_used, self.rests_until = 0, 0, 0.0, 0.0
        self._session = requests.Session()
        self._session.mount(f"{self._parts.scheme}://", requests.adapters.HTTPAdapter(pool_maxsize=workers))
        # Proxies and certificates are looked up once: that takes as long as the rest of a request.
        self._settings = self._session.merge_environment_settings(url, {}, True, os.environ.get("SSL_CERT_FILE"), None)

    def exchange(self, path: str, body: bytes | None, timeout: float) -> Reply:
        """Send a body, or get a page. Raises `ServerFaultError` unless the answer holds a reply."""
        url = self._parts._replace(path=f"{self._parts.path.rstrip('/')}/{path}").geturl()
        headers = {"Content-Type": "application/json", "User-Agent": "mixlab"} | key_headers(self.url, self.api_key_env)
        request = requests.Request("POST" if body else "GET", url, headers, data=body).prepare()
        # The timeout of requests is for one read, so a server that sends spaces would never meet it.
        deadline, pieces = time.monotonic() + timeout, []
        try:
            with self._session.send(request, timeout=timeout, **self._settings) as response:
                while piece := response.raw.read1(decode_content=True):
                    pieces.append(piece)
                    if time.monotonic() > deadline:
                        raise TimeoutError
        except (TimeoutError, requests.ReadTimeout, urllib3.exceptions.TimeoutError):
            raise ServerFaultError("passing", f"the request timed out after {timeout:g} s") from None
        except requests.RequestException as error:  # its words would quote the URL
            raise ServerFaultError("unreachable", f"no connection ({type(error).__name__})") from None
        except urllib3.exceptions.HTTPError as error:
            raise ServerFaultError("passing", f"it broke off its answer ({type(error).__name__})") from None
        return read_answer(response.status_code, b"".join(pieces), response.headers)


class Endpoints:
    """Servers with one model. A request goes to the least busy one, and to the next if that is down or overloaded."""

    def __init__(
        self,
        model: str,
        servers: list[_Server],
        *,
        timeout: float,
        retries: int,
        extra_body: Mapping[str, Any],
        secrets: list[str],
    ) -> None:
        self._model, self.servers, self._extra_body, self._secrets = model, servers, extra_body, secrets
        self._timeout, self._retries = timeout, retries
        for server in servers:
            server.watch = AudioWatch(f"{model!r} at {server.name}", partial(self._count_tokens, server))
        self._lock, self._encode = threading.Lock(), part_encoder()
        self._warned: set[str] = set()

    def check(self, may_contact: bool) -> None:
        """Raise if a key is missing. Asking for the list of models is free, and shows a wrong key or URL too."""
        for server in self.servers:
            key_headers(server.url, server.api_key_env)
        for server in self.servers if may_contact else ():
            try:
                server.exchange("models", None, min(self._timeout, _CHECK_SECONDS))
            except ServerFaultError as fault:
                # A key can be good for completions and have no right to the list, or be one of a request's fields.
                is_in_body = self._extra_body and not server.api_key_env and server.url != _OPENAI
                is_refused = fault.kind == "key" and not (is_in_body or re.search(r"^403|scope", fault.text))
                if is_refused or (fault.kind == "unreachable" and len(self.servers) == 1):
                    self._given_up(server, fault, is_reachable=is_refused)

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
                return reply._replace(text=self._masked(server, reply.text))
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
        shown = " ".join(self._masked(server, fault.text, shortest=4).split())[:400].rstrip(".")
        cause = f"{server.name} failed for {self._model!r}: {shown}."
        has_answered = any(other.n_answers for other in self.servers)
        variable = key_variable(server.url, server.api_key_env)
        if fault.kind == "key" and not variable:
            raise ModelError(f"{cause} {_NO_KEY}")
        if fault.kind in _LOST_CAUSES:
            raise ModelError(f"{cause} {_LOST_CAUSES[fault.kind].format(variable)}")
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
        body = request_body(self._model, request, dialects, self._extra_body, self._encode)
        pause(0)  # an interrupt during the encoding must not be followed by a request
        return server.exchange("chat/completions", body, self._timeout)

    def _count_tokens(self, server: _Server, request: Request) -> int:
        try:
            return self._attempt(server, request, server.dialects).input_tokens
        except ServerFaultError:  # OpenAI's audio models refuse a request without audio
            return 0

    def _warn_once(self, subject: str, message: str) -> None:
        with self._lock:
            is_new = subject not in self._warned
            self._warned.add(subject)
        if is_new:
            warn(message)

    def _masked(self, server: _Server, text: str, shortest: int = 8) -> str:
        """The key is looked up again, since a notebook may set it after the model."""
        return masked(text, [*self._secrets, *secrets_of(server.url, server.api_key_env)], shortest)


def _wait_seconds(fault: ServerFaultError, n_retries: int) -> float:
    """Quotas are counted by the minute, so three waits for one outlast a minute. Jitter keeps workers apart."""
    if fault.delay is not None:
        return min(fault.delay, MAX_WAIT_SECONDS)
    waits = (2.0, 15.0, 60.0) if fault.kind == "rate limit" else (0.4, 0.8, 1.6, 3.2, 6.4)
    return waits[min(n_retries, len(waits) - 1)] * (1 + random.Random().random() / 4)
