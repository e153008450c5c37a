"""Decoding through PyAV, for the audio that libsndfile cannot read, or reads to the wrong length."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import Any

import av
import numpy as np

from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, open_bytes

# No playlists, which would have FFmpeg open other files and addresses.
_OPTIONS = {"format_whitelist": "mp3,flac,wav,mov,aac,matroska,asf"}
_MISSING_SECONDS = 0.5  # of an M4A file's stated length, before it counts as cut off


def decoded_blocks(source: PathLike | bytes, name: object) -> Iterator[tuple[np.ndarray, int]]:
    """Yield float32 blocks shaped (frames, channels), each with the rate in Hz."""
    with _audio_stream(source, name) as stream:
        rate, layout, seconds = None, None, 0.0
        # Joined MP3 files can change rate or channels midway; the first part's hold for all.
        for _, frames in groupby(_frames(stream), key=lambda frame: (frame.rate, frame.layout.name)):
            first = next(frames)
            rate, layout = rate or first.rate, layout or first.layout
            resampler = av.AudioResampler(format="flt", layout=layout, rate=rate)
            for frame in chain([first], frames, [None]):  # None drains the resampler
                for block in resampler.resample(frame):
                    seconds += block.samples / block.rate
                    yield block.to_ndarray().reshape(block.samples, -1), block.rate
        stated = float((stream.duration or 0) * stream.time_base)
        if "m4a" in stream.container.format.name and seconds < stated - _MISSING_SECONDS:
            raise InputError(f"the file is cut off: it holds {seconds:.1f} of {stated:.1f} s of audio", name)


def packet_seconds(source: PathLike | bytes, name: object) -> float:
    """The length of all the packets, encoder padding included. Nothing is decoded."""
    with _audio_stream(source, name) as stream:
        return float(sum(packet.duration or 0 for packet in stream.container.demux(stream)) * stream.time_base)


def _frames(stream: Any) -> Iterator[av.AudioFrame]:
    for packet in stream.container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if stream.container.format.name != "mp3":  # there it is a tag between or after the frames
                raise


@contextmanager
def _audio_stream(source: PathLike | bytes, name: object) -> Iterator[Any]:
    try:
        with open_bytes(source) as file, av.open(file, "r", options=_OPTIONS, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise InputError("not readable as audio: it has no sound track", name)
            yield container.streams.audio[0]
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError):
        raise InputError("not readable as audio: damaged, cut off or of an unknown format", name) from None
