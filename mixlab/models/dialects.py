"""The ways in which OpenAI-compatible servers want a request worded, and how each one asks for its way."""

import json
import re
import uuid
from collections.abc import Callable, Mapping, Set
from typing import Any
from urllib.parse import urlsplit

from mixlab.io.files import valid_text
from mixlab.models.chat import Request
from mixlab.models.families import plain_name
from mixlab.models.media import Media, text_of

# Each dialect, and the words with which a server refuses a request that lacks it.
DIALECTS = {
    "max_completion_tokens": re.compile(r"max_completion_tokens"),  # older servers know only max_tokens
    "no temperature": re.compile(r"(unsupported|not support).*\btemperature\b|\btemperature\b.*not support", re.I),
    "stream": re.compile(r"stream mode|only supports? stream|stream(ing)? only|not support http call", re.I),
    "data URL": re.compile(r"URL does not appear to be valid|data UR[LI]", re.I),
}
# vLLM's template for Kimi-Audio drops a system turn, and Voxtral's tokenizer refuses one beside audio.
_NO_SYSTEM_TURN = ("kimiaudio", "voxtral")
_CLIP = uuid.uuid4().hex  # stands for a clip's data


def known_dialects(url: str, extra_body: Mapping[str, Any]) -> frozenset[str]:
    """What is known before the first request: the user's wish to stream, and the ways of Alibaba's Model Studio."""
    if (urlsplit(url).hostname or "").endswith(".aliyuncs.com"):
        return frozenset({"stream", "data URL"})
    return frozenset({"stream"} if extra_body.get("stream") else ())


def wanted_dialect(complaint: str, tried: Set[str]) -> str | None:
    """The dialect that a server's complaint asks for, if it has not been tried."""
    return next((name for name, words in DIALECTS.items() if name not in tried and words.search(complaint)), None)


def request_body(
    model: str, request: Request, dialects: Set[str], extra_body: Mapping[str, Any], encode: Callable[[Media], Any]
) -> bytes:
    """The JSON to post. Clips are put in afterwards: escaping their base64 would be most of a request's work."""
    clips = []

    def worded(part: Any) -> Any:
        if not isinstance(part, Media):
            return {**part, "text": valid_text(part["text"])}
        encoded = encode(part)
        if part["type"] != "audio":
            return encoded
        clips.append(encoded["input_audio"]["data"])
        data = f"data:;base64,{_CLIP}" if "data URL" in dialects else _CLIP
        return {**encoded, "input_audio": {**encoded["input_audio"], "data": data}}

    has_no_system_turn = any(name in plain_name(model) for name in _NO_SYSTEM_TURN)
    messages = []
    for message in without_system_turn(request["messages"]) if has_no_system_turn else request["messages"]:
        content = message["content"]
        content = valid_text(content) if isinstance(content, str) else list(map(worded, content))
        messages.append({**message, "content": content})
    limit_name = "max_completion_tokens" if "max_completion_tokens" in dialects else "max_tokens"
    fields = {"model": model, "messages": messages, limit_name: request["max_tokens"]}
    fields["temperature"] = None if "no temperature" in dialects else 0
    if "stream" in dialects:
        fields |= {"stream": True, "stream_options": {"include_usage": True}}
    fields |= {name: value for name, value in extra_body.items() if name != "stream"}
    body = {name: value for name, value in fields.items() if value is not None}
    texts = json.dumps(body, ensure_ascii=False, separators=(",", ":")).split(_CLIP)
    return b"".join(piece.encode(errors="replace") for pair in zip(texts, [*clips, ""], strict=True) for piece in pair)


def without_system_turn(messages: Any) -> Any:
    """The same messages, with the system's words before the user's."""
    if messages[0]["role"] != "system" or len(messages) < 2:
        return messages
    system, user, *later = messages
    media = [] if isinstance(user["content"], str) else [part for part in user["content"] if isinstance(part, Media)]
    text = f"{text_of(system)}\n\n{text_of(user)}"
    return [{**user, "content": [*media, {"type": "text", "text": text}] if media else text}, *later]
