"""Which key goes to which server, and keeping every secret out of files and messages."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mixlab.io.errors import InputError, ModelError
from mixlab.io.files import digest

_OPENAI = re.compile(r"https://([a-z]+\.)?api\.openai\.com(:443)?(/|$)", re.I)  # or one of its regions
_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_PLAINLY_A_NAME = re.compile(r"[A-Z][A-Z0-9_]*(KEY|TOKEN)")  # many keys would pass for a variable's name
_SECRET_FIELD = re.compile(
    r"secret|password|credential|authorization|^(key|token|auth)$|(api|access|auth|hf).?(key|token)$", re.I
)
_SECRET_VALUE = re.compile(r"(sk-|Bearer )\S{8}")


def key_variable(url: str, named: str | None) -> str | None:
    """The variable whose key goes to a server. Unless the user names one, only OpenAI gets a key."""
    return named or ("OPENAI_API_KEY" if _OPENAI.match(url) else None)


def key_headers(url: str, named: str | None) -> dict[str, str]:
    """The headers that tell a server who is asking. Raises if its key is missing or cannot be sent."""
    variable = key_variable(url, named)
    if variable is None:
        return {}
    key = os.environ.get(variable, "").strip()
    if not key and not _PLAINLY_A_NAME.fullmatch(variable):
        raise InputError("--api-key-env takes the name of an environment variable that is set, not the key itself")
    if not key:
        raise ModelError(f"set {variable} to your API key" + ("" if named else ", or name a server with --base-url"))
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has, such as a curly quote or a line break")
    account = {header: os.environ.get(name) for header, name in _OPENAI_ACCOUNT.items() if _OPENAI.match(url)}
    return {header: value for header, value in account.items() if value} | {"Authorization": f"Bearer {key}"}


def secrets_of(url: str, named: str | None) -> list[str]:
    """What a server could echo of its key, and of a login or a query in its URL."""
    parts = urlsplit(url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    login = base64.b64encode(f"{user}:{password}".encode("latin-1", "replace")).decode() if user or password else ""
    values = [value for name, value in parse_qsl(parts.query) if "version" not in name]
    key = os.environ.get(key_variable(url, named) or "", "").strip()
    return [key, password or user, login, parts.query, *values]


def public_fields(value: Any, secrets: list[str], name: str = "") -> Any:
    """A request's fields with a digest for each secret, so that different settings stay apart. Adds to `secrets`."""
    if isinstance(value, Mapping):
        return {field: public_fields(inner, secrets, str(field)) for field, inner in value.items()}
    if isinstance(value, list | tuple):
        return [public_fields(inner, secrets, name) for inner in value]
    if isinstance(value, str) and (
        _SECRET_FIELD.search(name) or _SECRET_VALUE.match(value) or masked(value, secrets) != value
    ):
        secrets.append(value.removeprefix("Bearer "))
        return f"secret {digest(value)[:12]}"
    return value


def masked(text: str, secrets: Iterable[str], shortest: int = 8) -> str:
    """`text` without the secrets. A short one, such as the key ``none``, may be an ordinary word of a reply."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, "***")
    return text
