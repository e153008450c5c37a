"""Noticing a server that takes a request with audio, and answers from the text alone."""

import threading
from collections.abc import Callable

from mixlab.io.errors import warn
from mixlab.io.files import digest
from mixlab.models.chat import Request
from mixlab.models.media import media_of, text_of

# Generous bounds for text alone: the tokens of a chat template, and the bytes in a token.
_TEMPLATE_TOKENS, _BYTES_PER_TOKEN = 100, 2


class AudioWatch:
    """Compares a server's count of prompt tokens for the same words with audio and without.

    The ``no-audio`` control gives such a pair for nothing. Without it, the first count that text alone could explain
    is checked by `count_tokens`, which sends one request and returns 0 if that fails.
    """

    def __init__(self, name: str, count_tokens: Callable[[Request], int]) -> None:
        self._name, self._count_tokens = name, count_tokens
        self._counts: dict[tuple[str, bool], int] = {}  # by the words, and whether audio went with them
        self._has_asked = self._is_settled = False
        self._lock = threading.Lock()

    def see(self, request: Request, n_tokens: int) -> None:
        """Note the prompt tokens of one reply, and warn once if they show that the audio is dropped."""
        if self._is_settled or not n_tokens or media_of(request, "image"):
            return
        messages = [{"role": message["role"], "content": text_of(message)} for message in request["messages"]]
        key, has_audio = digest(messages), bool(media_of(request))
        text = " ".join(message["content"] for message in messages)
        most_tokens = len(text.encode(errors="replace")) / _BYTES_PER_TOKEN + _TEMPLATE_TOKENS
        with self._lock:
            if self._is_settled:
                return
            self._counts[key, has_audio] = n_tokens
            n_other = self._counts.get((key, not has_audio))
            self._is_settled = n_other is not None
            should_ask = has_audio and len(text.split()) <= n_tokens <= most_tokens
            should_ask &= not (self._is_settled or self._has_asked)
            self._has_asked |= should_ask
        if n_other == n_tokens:
            warn(
                f"{self._name} counts {n_tokens:,} prompt tokens both with the audio and without it, so it is "
                "dropping the audio. Check that it serves an audio model"
            )
        if should_ask:
            without_audio = {"messages": messages, "max_tokens": 1}
            self.see(without_audio, self._count_tokens(without_audio))
