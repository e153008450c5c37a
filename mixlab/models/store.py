"""The reply store: one append-only file that is cache, resume point and audit trail."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mixlab.io.errors import InputError, warn
from mixlab.io.files import PathLike, cache_folder, digest
from mixlab.io.home import expand_home

FORMAT_VERSION = 1
_LINE_START = b'{"mixlab_store": '


class ReplyStore:
    """What one model said, keyed by the model's identity and the whole request.

    Threads and processes may share a file, and so may models: each sees only its own lines.

    Parameters
    ----------
    identity : mapping
        Everything about the model that can change a reply: ``model``, revision, server, precision. No secrets.
    path : path-like, optional
        A JSON Lines file. By default one for this identity, in the cache folder.
    """

    def __init__(self, identity: Mapping[str, Any], path: PathLike | None = None) -> None:
        self.identity = dict(identity)
        self._identity_key = digest(self.identity)
        name = re.sub(r"[^\w.-]+", "_", str(self.identity["model"]))[-60:]
        default = cache_folder() / "replies" / f"{name}-{self._identity_key[:12]}.jsonl"
        self.path = default if path is None else Path(expand_home(path))
        self._replies: dict[str, Any] = {}
        self._line_is_open = False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()  # an unwritable store should fail before anything is paid for
            self._load()
        except OSError as error:
            raise InputError(f"cannot be used as a reply store: {error.strerror}", self.path) from None

    def get(self, request: Mapping[str, Any]) -> Any:
        """The stored reply to `request`, or None."""
        return self._replies.get(self._key(request))

    def add(self, request: Mapping[str, Any], reply: Any) -> None:
        """Append a reply, which must be JSON-like and not None. It outlives a kill once this returns."""
        key = self._key(request)
        row = {"mixlab_store": FORMAT_VERSION, "key": key, "model": self.identity, "request": request}
        line = json.dumps({**row, "reply": reply}).encode() + b"\n"
        if self._line_is_open:
            line = b"\n" + line
        try:
            # One unbuffered write to a file opened for appending: lines do not mix, and no thread waits for a lock.
            with open(self.path, "ab", buffering=0) as file:
                is_whole = file.write(line) == len(line)
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", self.path) from None
        self._line_is_open = not is_whole
        if not is_whole:
            raise InputError("cannot be written: the disk is full", self.path)
        self._replies[key] = reply

    def _key(self, request: Mapping[str, Any]) -> str:
        return digest([self._identity_key, request])

    def _load(self) -> None:
        damaged = []
        with open(self.path, "rb") as file:
            for number, line in enumerate(file, 1):
                self._line_is_open = not line.endswith(b"\n")
                start = line.strip()[: len(_LINE_START)]
                is_ours = _LINE_START.startswith(start)
                if number == 1 and not is_ours:
                    raise InputError("not a mixlab reply store; name a new file or an earlier store", self.path, 1)
                try:
                    row = json.loads(line)
                    version, key, reply = row["mixlab_store"], row["key"], row["reply"]
                except (ValueError, KeyError, TypeError):
                    # A line of ours that stops short was cut by a kill, and is simply asked again.
                    if not is_ours:
                        damaged.append(number)
                    continue
                if version != FORMAT_VERSION:
                    raise InputError(f"store format {version} needs a newer mixlab", self.path, number)
                if row.get("model") == self.identity:
                    self._replies.setdefault(key, reply)
        if damaged:
            warn(f"{self.path}: skipped {len(damaged)} damaged line(s), the first at line {damaged[0]}")
