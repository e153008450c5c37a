"""Clips and images as parts of a chat message, and notation, which goes into the message's text.

As JSON, a part is only what identifies its content. That is what the reply store sees, so a changed file never gets
an old reply and the store holds no audio.
"""

import base64
import hashlib
import io
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from cachetools import LRUCache, cached
from PIL import Image

from mixlab.io.audio import Audio, AudioInfo, audio_info, load_audio, plain_format, require_limits
from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, digest, file_digest, read_text

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
NOTATION_SUFFIXES = (".abc", ".krn", ".musicxml", ".xml", ".mei", ".ly")
MAX_IMAGE_BYTES = 64 * 1024**2
GAP_SECONDS = 1.0  # between clips that are joined for a model that takes only one
_SENT_AS_IS: dict[object, str] = {("WAV", "PCM_16"): "wav", ("MP3", "MPEG_LAYER_III"): "mp3"}
_KEPT_BYTES = 512 * 1024**2  # of encoded parts


class Media(dict[str, Any]):
    """One clip or image. `content` gives the bytes of a whole file; `info` is None for an image."""

    def __init__(self, identity: Mapping[str, Any], content: Callable[[], bytes], info: AudioInfo | None, name: str):
        super().__init__(type="audio" if info else "image", **identity)
        self.content, self.info, self.name, self.key = content, info, name, digest(identity)

    @property
    def seconds(self) -> float:
        """A clip's length; 0 for an image."""
        return self.info.frames / self.info.rate if self.info else 0.0

    def audio(self, *, rate: int | None = None, mono: bool = False) -> Audio:
        """The clip's samples, as from `load_audio`."""
        return load_audio(self.content(), rate=rate, mono=mono, name=self.name)


def notation_of(text: str) -> Media:
    """Music as text. Conditions treat it like a clip, and the runner then moves it into the prompt."""
    part = Media({"notation": digest(text)}, text.encode, None, "notation")
    part["type"] = "notation"
    return part


def open_media(path: PathLike) -> Media:
    """Check and fingerprint a file, without keeping a clip or an image in memory."""
    if Path(path).suffix.lower() in NOTATION_SUFFIXES:
        return notation_of(read_text(path).strip())
    is_image = Path(path).suffix.lower() in IMAGE_SUFFIXES
    info = None if is_image else audio_info(path)
    try:
        if is_image and os.stat(path).st_size > MAX_IMAGE_BYTES:
            raise InputError(f"larger than the limit of {MAX_IMAGE_BYTES:,} bytes for an image", path)
        sha256 = file_digest(path)
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower(), path) from None

    def content() -> bytes:
        data = Path(path).read_bytes() if Path(path).is_file() else b""
        if hashlib.sha256(data).hexdigest() != sha256:
            raise InputError("changed during the run; the same command takes it up as it is now", path)
        return data

    if is_image:
        _image_type(content(), path)
    elif info:
        require_limits(info, path)
    return Media({"sha256": sha256}, content, info, os.fspath(path))


def silence_like(clip: Media) -> Media:
    """Zeros with the clip's length, rate and channels."""
    frames, rate, channels = clip.info or (0, 0, 0)
    identity = {"silence": [frames, rate, channels]}
    return Media(identity, lambda: as_wav(np.zeros((frames, channels)), rate), clip.info, "silence")


def noise_like(clip: Media, seed: int) -> Media:
    """White Gaussian noise with the clip's length, rate, channels and RMS level, lowered only if it would clip."""

    def content() -> bytes:
        samples, rate = clip.audio()
        noise = np.random.default_rng([seed, int(clip.key[:15], 16)]).standard_normal(samples.shape, np.float32)
        return as_wav(noise * np.sqrt(np.mean(np.square(samples, dtype=float))), rate)

    return Media({"noise_like": clip.key, "seed": seed}, content, clip.info, f"noise like {clip.name}")


def excerpt_of(clip: Media, start: float, end: float) -> Media:
    """The part of a clip between two times in seconds; the clip itself if that is all of it."""
    frames, rate, channels = clip.info or (0, 1, 0)
    first, last = round(start * rate), min(round(end * rate), frames)
    if first <= 0 and last == frames:
        return clip
    if not 0 <= first < last:
        raise InputError(f"lasts {clip.seconds:g} s, so it has nothing from {start:g} to {end:g} s", clip.name)
    identity, info = {"excerpt_of": clip.key, "frames": [first, last]}, AudioInfo(last - first, rate, channels)
    return Media(identity, lambda: as_wav(clip.audio().samples[first:last], rate), info, f"part of {clip.name}")


def in_format_of(clip: Media, other: Media) -> Media:
    """A clip with the sample rate and the channels of another; the clip itself if it has them."""
    if not clip.info or not other.info or clip.info[1:] == other.info[1:]:
        return clip
    (_, rate, channels), is_mixed = other.info, clip.info.channels != other.info.channels
    info = AudioInfo(max(round(clip.seconds * rate), 1), rate, channels)

    def content() -> bytes:
        samples = clip.audio(rate=rate, mono=is_mixed).samples
        return as_wav(np.broadcast_to(samples.reshape(len(samples), -1), (len(samples), channels)), rate)

    return Media({"converted": clip.key, "format": [rate, channels]}, content, info, clip.name)


def as_wav(samples: np.ndarray, rate: int) -> bytes:
    """A 16-bit WAV file. Samples past full scale are brought down together, not clipped."""
    file = io.BytesIO()
    soundfile.write(file, samples / max(1.0, float(np.abs(samples).max())), rate, "PCM_16", format="WAV")
    return file.getvalue()


def joined(clips: Sequence[Media], *, rate: int | None = None, mono: bool = False) -> Audio:
    """Clips as one, with a pause between them, at `rate` or else the highest of theirs."""
    infos = [clip.info for clip in clips if clip.info]
    rate = rate or max(info.rate for info in infos)
    channels = {info.channels for info in infos}
    parts = [clip.audio(rate=rate, mono=mono or channels == {1} or len(channels) > 1).samples for clip in clips]
    gap = np.zeros((round(GAP_SECONDS * rate), *parts[0].shape[1:]), np.float32)
    return Audio(np.concatenate([piece for part in parts for piece in (gap, part)][1:]), rate)


def media_of(request: Mapping[str, Any], kind: str | None = None) -> list[Media]:
    """A request's clips and images in order, or only those of type ``audio`` or ``image``."""
    contents = (message["content"] for message in request["messages"] if not isinstance(message["content"], str))
    return [part for parts in contents for part in parts if isinstance(part, Media) and kind in (None, part["type"])]


def text_of(message: Mapping[str, Any]) -> str:
    """A message without its media."""
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def _image_type(data: bytes, name: object) -> str:
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            return "jpeg" if image.format == "MPO" else str(image.format).lower()  # MPO is a camera's JPEG
    except (OSError, Image.DecompressionBombError):
        raise InputError("not a PNG, JPEG, GIF or WebP image of ordinary size", name) from None


def encode_part(media: Media) -> dict[str, Any]:
    """A chat-completions content part. 16-bit WAV and MP3 files go as they are, the rest as 16-bit WAV."""
    data = media.content()
    if media.info is None:
        url = f"data:image/{_image_type(data, media.name)};base64,{base64.b64encode(data).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}
    form = _SENT_AS_IS.get(plain_format(data, media.name))
    if form is None:
        data, form = as_wav(*load_audio(data, name=media.name)), "wav"
    return {"type": "input_audio", "input_audio": {"data": base64.b64encode(data).decode(), "format": form}}


def part_encoder() -> Callable[[Media], dict[str, Any]]:
    """`encode_part` with a bounded memory, so that the requests about one clip encode it once, in any threads."""
    cache: LRUCache[str, Any] = LRUCache(_KEPT_BYTES, getsizeof=lambda part: sum(map(len, part[part["type"]].values())))
    return cached(cache, key=lambda media: media.key, condition=threading.Condition())(encode_part)
