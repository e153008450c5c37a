"""The tasks of open answers: how each is scored, and by which metric first."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd

from mixlab.open import bass, surprisal
from mixlab.open.captioning import score_captions
from mixlab.open.labels import score_labels
from mixlab.open.music_tasks import score_music_task
from mixlab.open.rankings import score_rankings
from mixlab.open.short import score_short_answers
from mixlab.running.benchmark import MARGIN


class Task(NamedTuple):
    """`score` takes a table from `read_answers` and, by name, any of `settings`."""

    score: Callable[..., pd.DataFrame]
    metric: str
    settings: tuple[str, ...] = ()
    margin: float = MARGIN
    max_dealt: int = 20_000  # lower where scoring a reply takes milliseconds
    tables: Mapping[str, Callable[..., pd.DataFrame]] = {}  # further ones, each from a `Scored` and the settings


def _music(task: str) -> Callable[..., pd.DataFrame]:
    return partial(score_music_task, task=task)


_FRAMES = ("frame_seconds", "first_frame", "level")
_REPETITION_TEST = {
    "repetition_test": lambda scored, **settings: surprisal.repetition_test(scored.answers, **settings)[
        "repetition_test"
    ]
}
TASKS = {
    "captions": Task(score_captions, "meteor", ("metrics",), margin=0.02, max_dealt=3_000),
    "labels": Task(score_labels, "f1", ("vocabulary",)),
    "rankings": Task(score_rankings, "mrr", ("k",)),
    "tags": Task(_music("tags"), "roc_auc", ("vocabulary",), margin=0.02),
    "key": Task(_music("key"), "key_score"),
    "beats": Task(_music("beats"), "beat_f", max_dealt=3_000),
    "melody": Task(_music("melody"), "melody_accuracy", max_dealt=2_000),
    "lyrics": Task(_music("lyrics"), "wer", max_dealt=3_000),
    "arousal": Task(_music("arousal"), "r2"),
    "valence": Task(_music("valence"), "r2"),
    "technique": Task(_music("technique"), "f1", ("vocabulary",), max_dealt=3_000),
    "short": Task(score_short_answers, "word_f1", max_dealt=5_000),
    "collaboration": Task(bass.score_collaboration, "accuracy"),
    "attributes": Task(bass.score_attributes, "accuracy"),
    "sections": Task(bass.score_sections, "iou", max_dealt=5_000),
    "section-lyrics": Task(bass.score_lyrics, "wer", max_dealt=2_000),
    "repetition": Task(surprisal.score_repetition, "fall", _FRAMES, max_dealt=3_000, tables=_REPETITION_TEST),
    "boundaries": Task(surprisal.score_boundaries, "boundary_f1", _FRAMES, margin=0.02, max_dealt=3_000),
}
