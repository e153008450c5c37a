"""Saying, before anything is asked, what of a benchmark cannot reach a model."""

from collections.abc import Sequence
from typing import NamedTuple

from mixlab.io.errors import InputError, caveat
from mixlab.models.chat import Job, System
from mixlab.models.media import GAP_SECONDS, media_of
from mixlab.running.asking import Item, Row, medium_of
from mixlab.running.benchmark import Family


class Started(NamedTuple):
    """An item with its rows, and the first jobs that fill them."""

    item: Item
    rows: list[Row]
    jobs: list[Job]


def check_hearing(system: System, name: str, family: Family, started: Sequence[Started]) -> None:
    """Refuse a run whose audio is absent, and say what is narrowed, mixed down or cut."""
    rate = system.hearing.rate
    started = [start for start in started if family.medium != "text" and medium_of(start.item) != "text"]
    if rate == 0:
        if started:
            caveat("it takes text only, so it gets no audio under any condition", name)
        return
    unheard = [start.item["id"] for start in started if start.jobs and not media_of(start.jobs[0].request)]
    if unheard:
        cause = f"{len(set(unheard)):,} question(s) name no clip or image, the first being {unheard[0]}"
        remedy = "If their files are named after their clips, give the folder with --audio-root"
        if len(unheard) > len(started) / 2:
            text_alone = "To ask with no audio on purpose, use mixlab run --no-audio"
            raise InputError(f"{cause}, so the model would hear nothing. {remedy}. {text_alone}", family.files.source)
        caveat(f"{cause}, and are asked as text alone. {remedy}", name)
    sent = (clip for start in started for job in start.jobs for clip in media_of(job.request, "audio"))
    files = {clip.name: clip.info for clip in sent if clip.info and "sha256" in clip}
    band_hz, loss = family.highest_band or (0, "")
    if rate and rate / 2 <= band_hz and any(info.rate > rate for info in files.values()):
        caveat(f"it hears at {rate / 1000:g} kHz, so nothing above {rate / 2000:g} kHz reaches it: {loss}", name)
    stereo = [file for file, info in files.items() if info.channels > 1]
    if system.hearing.mono and stereo:
        caveat(f"it hears in mono, so {len(stereo):,} stereo clip(s) lose their cues of direction: {stereo[0]}", name)
    if cut := [start.item["id"] for start in started if is_cut(system, start.jobs)]:
        limit = system.hearing.max_seconds
        caveat(f"it hears {limit:g} s at most, so the audio of {len(set(cut)):,} item(s) is cut: {cut[0]}", name)


def is_cut(system: System, jobs: Sequence[Job]) -> bool:
    """Whether any of the jobs has more audio than the model hears."""
    if not system.hearing.max_seconds:
        return False
    lengths = ([clip.seconds for clip in media_of(job.request, "audio")] for job in jobs)
    if system.hearing.joins_clips:
        lengths = ([sum(seconds) + GAP_SECONDS * (len(seconds) - 1)] for seconds in lengths)
    return any(length > system.hearing.max_seconds + 1e-6 for seconds in lengths for length in seconds)
