"""Noticing a server that takes a request with audio, and answers from the text alone."""

import threading
from collections.abc import Callable

from mixlab.io.errors import ModelError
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
        self._counts: dict[tuple[tuple[str, ...], bool], int] = {}  # by the words, and whether audio went with them
        self._has_asked = self._hears = False
        self._n_when_dropped = 0
        self._lock = threading.Lock()

    def see(self, request: Request, n_tokens: int) -> None:
        """Note the prompt tokens of one reply. Raises `ModelError` once they have shown that the audio is dropped."""
        if self._hears or media_of(request, "image"):
            return
        with self._lock:  # other replies wait for the check, so that none from a deaf server is stored
            if n_tokens and not (self._hears or self._n_when_dropped):
                self._compare(request, n_tokens)
        if self._n_when_dropped:
            raise ModelError(
                f"{self._name} counts {self._n_when_dropped:,} prompt tokens both with the audio and without it, so it "
                "is dropping the audio. Serve a model that takes audio, and name it with a new --revision so that no "
                "earlier reply is reused"
            )

    def _compare(self, request: Request, n_tokens: int) -> None:
        texts, has_audio = tuple(map(text_of, request["messages"])), bool(media_of(request))
        self._counts[texts, has_audio] = n_tokens
        n_other = self._counts.get((texts, not has_audio))
        text = " ".join(texts)
        most_tokens = len(text.encode(errors="replace")) / _BYTES_PER_TOKEN + _TEMPLATE_TOKENS
        if has_audio and not (n_other or self._has_asked) and len(text.split()) <= n_tokens <= most_tokens:
            self._has_asked = True
            messages = [{"role": message["role"], "content": text_of(message)} for message in request["messages"]]
            n_other = self._count_tokens({"messages": messages, "max_tokens": 1})
        if n_other == n_tokens:
            self._n_when_dropped = n_tokens
        elif n_other:
            self._hears = True
