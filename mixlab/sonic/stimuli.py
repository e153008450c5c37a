"""Writing stimuli in SonicBench's folder layout."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mixlab.io.audio import load_audio, write_audio
from mixlab.io.errors import InputError, require_choice, warn
from mixlab.io.files import PathLike, digest, to_plain, write_json
from mixlab.io.loudness import integrated_loudness
from mixlab.io.progress import progress
from mixlab.io.provenance import SETTINGS_FILE
from mixlab.io.records import read_records
from mixlab.io.workers import worker_pool
from mixlab.sonic.attributes import ATTRIBUTES, CLASSES, DIRECTIONS, RATE, SCALES, TASKS
from mixlab.sonic.design import SPLITS, Margins, Sound, Trial, levels_for, plan_item
from mixlab.sonic.layout import FORMAT_VERSION, audio_name, split_clips
from mixlab.sonic.rendering import render

MAX_ITEMS = 100_000  # per attribute and task
SOUND_VERSION = 1  # raised whenever a seed comes to mean other audio


def write_stimuli(
    out: PathLike,
    items: int,
    *,
    seed: int,
    attributes: Sequence[str],
    margins: Margins | None,
    sweep: int,
    direction: str,
    pools: Mapping[str, Sequence[Sound]],
    workers: int | None,
) -> None:
    """Write the audio, ``json/`` and ``probe_json/``. The arguments are those of `make_stimuli`."""
    if not 1 <= items <= MAX_ITEMS:
        raise InputError(f"items must be from 1 to {MAX_ITEMS:,} per attribute and task, not {items}")
    if seed < 0:
        raise InputError(f"the seed must be a whole number from 0 up, not {seed}")
    require_choice("direction", direction, DIRECTIONS)
    for attribute in attributes:
        require_choice("an attribute", attribute, ATTRIBUTES)
    levels = levels_for(margins, sweep)
    if items < 2 * (most := max(len(levels[attribute]) for attribute in attributes)) and most > 1:
        raise InputError(f"a sweep over {most} levels needs at least {2 * most} items, and about 20 for each level")
    if items % 2:
        warn(f"with an odd number of items ({items}), one key in each file has no opposite")
    recordings = {name: digest([(s.word, s.content, s.split, s.midi) for s in pool]) for name, pool in pools.items()}
    settings = {"seed": seed, "margins": levels, "direction": direction, "recordings": recordings}
    _claim(Path(out), {"mixlab_stimuli": FORMAT_VERSION, "sound_version": SOUND_VERSION, **settings})
    groups = [(attribute, task) for attribute in dict.fromkeys(attributes) for task in TASKS]
    if any(Path(out, audio_name(attribute, task, items)).is_file() for attribute, task in groups):
        warn(f"{out} holds more items, but its lists are cut to {items} each; the earlier --items brings them back")
    with worker_pool(workers) as run, progress(None, "Making stimuli", total=items * len(groups), unit="item") as bar:
        for attribute, task in groups:
            plan = partial(plan_item, seed=seed, levels=levels[attribute], direction=direction)
            planned = (plan(attribute, task, number, pool=pools.get(attribute, ())) for number in range(items))
            rows = []
            for row in run(partial(_write_item, Path(out).resolve()), planned):
                rows.append(row)
                bar.update()
            name = f"{attribute}_{TASKS[task][0]}"
            write_json(Path(out, "json", f"{name}.json"), rows)
            for split in SPLITS:
                own = [row for row in rows if row["physical"]["split"] == split]
                write_json(Path(out, "probe_json", name, f"{split}.json"), own)


def _claim(out: Path, settings: dict[str, Any]) -> None:
    """Audio that is already there is kept, so it must come from the same settings."""
    path = out / SETTINGS_FILE
    if path.is_file():
        earlier = next((row for _, row in read_records(path)), {})
        if changed := [name for name, value in to_plain(settings).items() if earlier.get(name) != value]:
            raise InputError(f"holds stimuli made with other settings ({', '.join(changed)}); use a new folder", out)
    elif any((out / name).exists() for name in ("json", "probe_json", *ATTRIBUTES)):
        raise InputError("holds SonicBench files that mixlab did not make; use a new folder", out)
    else:
        write_json(path, settings)


def _write_item(out: Path, item: Trial) -> dict[str, Any]:
    name = audio_name(item.attribute, item.task, item.number)
    if not (out / name).is_file():
        write_audio(out / name, render(item), RATE)
    heard = split_clips(load_audio(out / name).samples, RATE, item.task)
    planned = item.clips[:1] if item.task == "recognition" else item.clips[:: 1 if item.key == "A" else -1]
    clips = [_described(item, settings, samples) for settings, samples in zip(planned, heard, strict=True)]
    scale = SCALES[item.attribute]
    physical = {
        **{"mixlab_stimuli": FORMAT_VERSION, "quantity": scale.quantity, "unit": scale.unit},
        **{"difference": item.difference, "clips": clips, "split": item.split},
        "asks": item.words[0] if item.attribute in CLASSES and item.task == "comparison" else "",
        "sources": [sound.content for sound in item.sounds] or ["synthetic-" + "-".join(map(str, item.seed))],
        "recordings": [Path(sound.path).name for sound in item.sounds],
    }
    conversations = [{"from": "human", "value": item.prompt}, {"from": "gpt", "value": item.key}]
    return {"voice": [name], "conversations": conversations, "physical": physical}


def _described(item: Trial, settings: dict[str, Any], samples: np.ndarray) -> dict[str, Any]:
    """A clip's physical values. Its loudness is read back from the file."""
    if item.sounds:
        settings = {name: settings[name] for name in ("classes", "share")}
        if pitches := [sound.midi for sound in item.sounds if sound.midi is not None]:
            settings["midi"] = float(np.mean(pitches))
    rounded = {name: round(value, 6) if isinstance(value, float) else value for name, value in settings.items()}
    return {**rounded, "lufs": round(integrated_loudness(samples, RATE), 3)}
