"""Saying, before anything is asked, what of a benchmark cannot reach a model."""

from collections.abc import Mapping

from mixlab.evaluation.asking import Started
from mixlab.io.errors import warn
from mixlab.models.chat import System
from mixlab.models.media import GAP_SECONDS, media_of
from mixlab.scenes.describing import BAND_LIMITS_HZ


def check_hearing(chat: System, kind: str, started: Mapping[str, Started]) -> None:
    """Warn of audio that is absent, narrowed, mixed down or cut. The rows of a cut item get ``audio_cut_at``."""
    (rate, mono, max_seconds), name = chat.hearing, chat.identity["model"]
    items = [item for condition, own in started.items() if condition != "no-audio" for item in own]
    if rate == 0:
        if items:
            warn(f"{name} takes text only, so it gets no audio under any condition")
        return
    unheard = [rows[0]["id"] for rows, jobs in items if kind == "questions" and not media_of(jobs[0].request)]
    if unheard:
        warn(
            f"{len(set(unheard)):,} question(s) name no clip or image and are asked as text alone, the first being "
            f"{unheard[0]}. If their files are named after their clips, give the folder with --audio-root"
        )
    sent = (clip for _, jobs in items for job in jobs for clip in media_of(job.request, "audio"))
    files = {clip.name: clip.info for clip in sent if clip.info and "sha256" in clip}
    if rate and kind == "scenes" and rate / 2 <= BAND_LIMITS_HZ[-2] and any(i.rate > rate for i in files.values()):
        warn(
            f"{name} hears at {rate / 1000:g} kHz, so nothing above {rate / 2000:g} kHz reaches it: "
            "its level for the 10 kHz band of frequency_profile can only be a guess"
        )
    if mono and (stereo := [file for file, info in files.items() if info.channels > 1]):
        warn(f"{name} hears in mono, so {len(stereo):,} stereo clip(s) lose their cues of direction: {stereo[0]}")
    cut = []
    for rows, jobs in items if max_seconds else ():
        lengths = (sum(clip.seconds + GAP_SECONDS for clip in media_of(job.request, "audio")) for job in jobs)
        if max(lengths, default=0) - GAP_SECONDS > (max_seconds or 0) + 1e-6:
            cut.append(rows[0].get("eid") or rows[0]["id"])
            for row in rows:
                row["audio_cut_at"] = max_seconds
    if cut:
        warn(f"{name} hears {max_seconds:g} s at most, so the audio of {len(set(cut)):,} item(s) is cut: {cut[0]}")
