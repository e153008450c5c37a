"""Saying, before anything is asked, what of a benchmark cannot reach a model."""

from collections.abc import Sequence
from typing import NamedTuple

from mixlab.io.errors import warn
from mixlab.models.chat import Job, System
from mixlab.models.media import GAP_SECONDS, media_of
from mixlab.running.asking import Item, Row
from mixlab.running.benchmark import Family
from mixlab.running.stimuli import medium_of


class Started(NamedTuple):
    """An item with its rows, and the first jobs that fill them."""

    item: Item
    rows: list[Row]
    jobs: list[Job]


def check_hearing(system: System, family: Family, started: Sequence[Started]) -> None:
    """Warn of audio that is absent, narrowed, mixed down or cut."""
    rate, name = system.hearing.rate, system.identity["model"]
    started = [start for start in started if family.medium != "text" and medium_of(start.item) != "text"]
    if rate == 0:
        if started:
            warn(f"{name} takes text only, so it gets no audio under any condition")
        return
    unheard = [start.item["id"] for start in started if start.jobs and not media_of(start.jobs[0].request)]
    if unheard:
        warn(
            f"{len(set(unheard)):,} question(s) name no clip or image and are asked as text alone, the first being "
            f"{unheard[0]}. If their files are named after their clips, give the folder with --audio-root"
        )
    sent = (clip for start in started for job in start.jobs for clip in media_of(job.request, "audio"))
    files = {clip.name: clip.info for clip in sent if clip.info and "sha256" in clip}
    band_hz, loss = family.highest_band or (0, "")
    if rate and rate / 2 <= band_hz and any(info.rate > rate for info in files.values()):
        warn(f"{name} hears at {rate / 1000:g} kHz, so nothing above {rate / 2000:g} kHz reaches it: {loss}")
    stereo = [file for file, info in files.items() if info.channels > 1]
    if system.hearing.mono and stereo:
        warn(f"{name} hears in mono, so {len(stereo):,} stereo clip(s) lose their cues of direction: {stereo[0]}")
    if cut := [start.item["id"] for start in started if is_cut(system, start.jobs)]:
        limit = system.hearing.max_seconds
        warn(f"{name} hears {limit:g} s at most, so the audio of {len(set(cut)):,} item(s) is cut: {cut[0]}")


def is_cut(system: System, jobs: Sequence[Job]) -> bool:
    """Whether any of the jobs has more audio than the model hears."""
    if not system.hearing.max_seconds:
        return False
    lengths = ([clip.seconds for clip in media_of(job.request, "audio")] for job in jobs)
    if system.hearing.joins_clips:
        lengths = ([sum(seconds) + GAP_SECONDS * (len(seconds) - 1)] for seconds in lengths)
    return any(length > system.hearing.max_seconds + 1e-6 for seconds in lengths for length in seconds)
