"""What OpenAI-compatible servers answer: a completion, whole or in chunks, or a fault of some kind.

The shapes are those of OpenAI, Gemini, Alibaba's Model Studio, OpenRouter, vLLM and llama.cpp.
"""

import json
import re
import time
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

from mixlab.models.chat import NO_TEXT, Reply, as_reply

Kind = Literal["passing", "unreachable", "rate limit", "refusal", "request", "key", "model", "credit", "audio", "url"]

_MAX_ERROR_CHARS = 4_000
_MAX_TOKENS = 10**9
_EVENT, _NO_DATA = re.compile(rb"\s*data:"), (b"", b"[DONE]")
# Gemini reports a bad key as 400. A 403 is about the key only if it says so: OpenRouter's can be about one input.
_BAD_KEY = re.compile(r"api[ _]key[ _](is )?(not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _]key", re.I)
_NO_ACCESS = re.compile(r"key|auth|permission|access|forbidden|region", re.I)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model|\bmodel\b.{0,200}(does not exist|not found)",
    re.I,
)
_MODERATED = re.compile(
    r"was flagged|requires moderation|content[ _](blocked|filter|policy)|data_?inspection_?failed", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota|arrearage", re.I)
_TOKENS_A_MINUTE = re.compile(r"#token-limit|allocated quota exceeded", re.I)  # Alibaba's insufficient_quota
_NO_AUDIO = re.compile(r"audio input is not supported", re.I)  # llama.cpp without a projector, as a 500


class ServerFaultError(Exception):
    """Why one attempt got no completion. `delay` is the wait in seconds that the server asks for."""

    def __init__(self, kind: Kind, text: str, delay: float | None = None) -> None:
        super().__init__(text)
        self.kind, self.text, self.delay = kind, text, delay


def read_fault(status: int, body: Any, headers: Mapping[str, str]) -> ServerFaultError:
    """The fault in an error's body, which is JSON already parsed, or else text."""
    error = _error_in(body)
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    labels = dict.fromkeys(error[name] for name in ("code", "type", "status") if isinstance(error.get(name), str))
    message = error.get("message") or error.get("detail") or error or "no reason given"
    text = f"{' '.join([str(status), *labels])}: {message}"
    if "raw" in metadata:  # OpenRouter keeps the provider's own words here
        text += f" ({metadata['raw']})"
    text, delay = text[:_MAX_ERROR_CHARS], _delay(headers, error)
    return ServerFaultError(_kind(status, text, delay, is_flagged="flagged_input" in metadata), text, delay)


def fault_within(body: Any) -> ServerFaultError:
    """The fault in an answer that began with status 200. OpenRouter and vLLM give the real status as its code."""
    code = _error_in(body).get("code")
    return read_fault(code if isinstance(code, int) and 400 <= code < 600 else 500, body, {})


def _error_in(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": body} if body else {}


def _kind(status: int, text: str, delay: float | None, *, is_flagged: bool) -> Kind:
    if is_flagged or (status not in (401, 429) and _MODERATED.search(text)):
        return "refusal"
    if status == 401 or (status == 400 and _BAD_KEY.search(text)) or (status == 403 and _NO_ACCESS.search(text)):
        return "key"
    if status in (404, 405) or (status == 400 and _BAD_MODEL.search(text)):
        return "model"
    # OpenRouter's 402 with a delay is a cap on what is in flight.
    if (status == 402 and delay is None) or (_NO_CREDIT.search(text) and not _TOKENS_A_MINUTE.search(text)):
        return "credit"
    if _NO_AUDIO.search(text):
        return "audio"
    if status in (402, 429):
        return "rate limit"
    return "passing" if status >= 500 or status in (408, 409) else "request"


def _delay(headers: Mapping[str, str], error: Mapping[str, Any]) -> float | None:
    retry_after = headers.get("retry-after", "")
    details = error["details"] if isinstance(error.get("details"), list) else []
    hints = [(headers.get("retry-after-ms", ""), 0.001), (retry_after, 1.0)]
    hints += [(str(detail.get("retryDelay")), 1.0) for detail in details if isinstance(detail, dict)]  # Gemini: "34s"
    for hint, unit in hints:
        if re.fullmatch(r"\d+(\.\d+)?s?", hint.strip()):
            return float(hint.strip().rstrip("s")) * unit
    try:
        date = parsedate_tz(retry_after)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def read_answer(status: int, body: bytes, headers: Mapping[str, str]) -> Reply:
    """The reply in an answer, whole or streamed. Raises `ServerFaultError` if it holds none, or stops short."""
    is_stream = status < 300 and (_EVENT.match(body) or "event-stream" in headers.get("content-type", ""))
    events = (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:"))
    try:
        parsed = [json.loads(event) for event in events if event not in _NO_DATA] if is_stream else json.loads(body)
    except (ValueError, RecursionError):
        if status >= 300:
            raise read_fault(status, body.decode(errors="replace").strip(), headers) from None
        # Spaces keep a connection alive while the model works, so they alone mean that it was dropped.
        kind: Kind = "passing" if is_stream or body.lstrip()[:1] in (b"", b"{") else "url"
        raise ServerFaultError(kind, "its answer is not a chat completion") from None
    if status >= 300:
        raise read_fault(status, parsed, headers)
    return _reply(parsed, "delta") if is_stream else _reply([parsed], "message")


def _reply(bodies: Sequence[Any], message_key: str) -> Reply:
    texts, refusal, finish_reason = [], "", None
    usage: Mapping[str, Any] = {}
    try:
        for body in bodies:
            if "choices" not in body or body.get("error"):
                raise fault_within(body)
            usage = body.get("usage") or usage
            for choice in (body["choices"] or [])[:1]:  # a stream's last chunk has only the usage
                if choice.get("error"):
                    raise fault_within(choice)
                message = choice.get(message_key) or {}
                texts.append(_text(message))
                refusal += message.get("refusal") or ""
                finish_reason = choice.get("finish_reason") or finish_reason
        pieces = [text for text in texts if text is not None]
        reply = as_reply("".join(pieces), finish_reason, refusal)
        n_input, n_output = _tokens(usage)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ServerFaultError("request", "its answer is not a chat completion") from None
    if finish_reason in ("error", "abort") or (message_key == "delta" and not (finish_reason or usage)):
        raise ServerFaultError("passing", "it broke off its answer")
    if reply.status == "empty" and not pieces:
        reply = Reply(NO_TEXT, "failed")
    return reply._replace(input_tokens=n_input, output_tokens=n_output)


def _tokens(usage: Mapping[str, Any]) -> tuple[int, int]:
    """The tokens that are billed as input and as output. A count that cannot be true is taken as not given."""
    counts = (usage.get(f"{name}_tokens") for name in ("prompt", "completion", "total"))
    n_input, n_output, n_total = (int(n) if isinstance(n, int | float) and 0 < n < _MAX_TOKENS else 0 for n in counts)
    # Only the total holds Mistral's audio, and Gemini's thinking.
    if usage.get("prompt_audio_seconds") is not None or not n_input:
        return max(n_input, n_total - n_output), n_output
    return n_input, max(n_output, n_total - n_input)


def _text(message: Mapping[str, Any]) -> Any:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or (message.get("audio") or {}).get("transcript") or content
