"""Whisper in front of any system, which then gets a transcript in place of the audio."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mixlab.io.errors import InputError
from mixlab.models.audio_tools import transcriber
from mixlab.models.chat import Hearing, Reply, Request, System
from mixlab.models.families import AUDIO_RATE
from mixlab.models.loading import model_revision
from mixlab.models.media import media_of, text_of

_TRANSCRIPT = 'A speech recogniser heard this in the recording: "{}"\n\n'


def cascade(whisper: str, chat: System) -> System:
    """`chat`, given Whisper's transcript in place of the audio."""
    transcribe, lock = transcriber(whisper), threading.Lock()

    def as_text(request: Request) -> Request:
        if images := media_of(request, "image"):
            raise InputError("this is an image, which a transcriber cannot hear", images[0].name)
        with lock:
            heard = [transcribe(clip.audio(mono=True)).text for clip in media_of(request, "audio")]
        *earlier, last = request["messages"]
        text = "".join(map(_TRANSCRIPT.format, heard)) + text_of(last)
        return {**request, "messages": [*earlier, {"role": last["role"], "content": text}]}

    def complete(batch: Sequence[Request]) -> list[Reply]:
        return chat.complete(list(map(as_text, batch)))

    name = f"{Path(whisper).name} + {Path(chat.identity['model']).name}"
    stages = {"transcriber": [whisper, model_revision(whisper), _TRANSCRIPT], "reader": chat.identity}
    identity = {"backend": "cascade", "model": name, **stages}
    return replace(chat, identity=identity, complete=complete, hearing=Hearing(AUDIO_RATE, True))
