"""The ways in which OpenAI-compatible servers want a request worded, and how each one asks for its way."""

import re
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


def known_dialects(url: str, extra_body: Mapping[str, Any]) -> frozenset[str]:
    """What is known before the first request: the user's wish to stream, and the ways of Alibaba's Model Studio."""
    if (urlsplit(url).hostname or "").endswith(".aliyuncs.com"):
        return frozenset({"stream", "data URL"})
    return frozenset({"stream"} if extra_body.get("stream") else ())


def wanted_dialect(complaint: str, tried: Set[str]) -> str | None:
    """The dialect that a server's complaint asks for, if it has not been tried."""
    return next((name for name, words in DIALECTS.items() if name not in tried and words.search(complaint)), None)


def client_arguments(
    model: str, request: Request, dialects: Set[str], extra_body: Mapping[str, Any], encode: Callable[[Media], Any]
) -> dict[str, Any]:
    """The arguments of the client's ``chat.completions.create``."""

    def worded(part: Any) -> Any:
        if not isinstance(part, Media):
            return {**part, "text": valid_text(part["text"])}
        encoded = encode(part)
        if part["type"] == "audio" and "data URL" in dialects:
            audio = encoded["input_audio"]
            return {**encoded, "input_audio": {**audio, "data": f"data:;base64,{audio['data']}"}}
        return encoded

    turns = _without_system_turn(request["messages"]) if "kimiaudio" in plain_name(model) else request["messages"]
    messages = []
    for message in turns:
        content = message["content"]
        content = valid_text(content) if isinstance(content, str) else list(map(worded, content))
        messages.append({**message, "content": content})
    limit_name = "max_completion_tokens" if "max_completion_tokens" in dialects else "max_tokens"
    fields = {limit_name: request["max_tokens"], "temperature": None if "no temperature" in dialects else 0}
    arguments: dict[str, Any] = {"model": model, "messages": messages}
    if "stream" in dialects:
        arguments["stream"] = True
        fields["stream_options"] = {"include_usage": True}
    fields |= {name: value for name, value in extra_body.items() if name != "stream"}
    return arguments | {"extra_body": {name: value for name, value in fields.items() if value is not None}}


def _without_system_turn(messages: Any) -> Any:
    """vLLM's template for Kimi-Audio drops a system turn, so its words go before the user's."""
    if messages[0]["role"] != "system" or len(messages) < 2:
        return messages
    system, user, *later = messages
    media = [] if isinstance(user["content"], str) else [part for part in user["content"] if isinstance(part, Media)]
    text = f"{text_of(system)}\n\n{text_of(user)}"
    return [{**user, "content": [*media, {"type": "text", "text": text}] if media else text}, *later]
