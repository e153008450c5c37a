"""Making SonicBench-style stimuli, from built-in synthesis or the user's notes and effects."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mixlab.io.audio import audio_info
from mixlab.io.errors import InputError, excerpt, warn
from mixlab.io.files import PathLike, file_digest
from mixlab.io.outputs import check_outputs
from mixlab.io.spreadsheets import read_table, to_numbers
from mixlab.scenes.library import deal, read_recordings, split_recordings
from mixlab.sonic.attributes import ATTRIBUTES
from mixlab.sonic.design import SPLIT_SEED, SPLITS, Margins, Sound
from mixlab.sonic.layout import load_stimuli
from mixlab.sonic.stimuli import write_stimuli

MAX_NOTES = 1_000_000
_HALVES = dict.fromkeys(SPLITS, 0.5)


def make_stimuli(
    out: PathLike,
    items: int = 100,
    *,
    seed: int = 0,
    attributes: Sequence[str] = ATTRIBUTES,
    margins: Margins | None = None,
    sweep: int = 0,
    direction: str = "front-back",
    notes: PathLike | None = None,
    recordings: PathLike | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """Write recognition and comparison items in SonicBench's layout, in which only one attribute gives the answer.

    Parameters
    ----------
    out : path-like
        The folder. The same call resumes in it, and one with more items or attributes extends it.
    items : int
        Per attribute and task. An even number balances the keys exactly.
    seed : int
        The same seed gives the same bytes with any number of workers.
    attributes : sequence of str
        By default all twelve.
    margins : mapping, optional
        By attribute, the difference between a pair's clips, or between a clip and the boundary, in the attribute's
        unit. One number gives differences from itself up to 1.5 times itself; a list gives exactly those levels.
    sweep : int
        Use this many levels, each half the next, up to the margin, for `psychometric`.
    direction : {"front-back", "left-right"}
        What the direction items ask.
    notes : path-like, optional
        For timbre, a table of single notes: ``path``, ``instrument``, and ``midi`` or ``measured_f0_hz``.
    recordings : path-like, optional
        For texture, a library as for `build`, of which the sound effects are used.
    workers : int, optional
        Processes; all cores by default.

    Returns
    -------
    DataFrame
        The folder's items, as `load_stimuli` gives them.
    """
    attributes = [attributes] if isinstance(attributes, str) else list(attributes) or list(ATTRIBUTES)
    check_outputs([], folders=[out])
    pools = {}
    if notes:
        pools["timbre"] = _usable(_notes(Path(notes)), notes)
    if recordings:
        pools["texture"] = _usable(_effects(recordings), recordings)
    write_stimuli(
        out,
        items,
        seed=seed,
        attributes=attributes,
        margins=margins,
        sweep=sweep,
        direction=direction,
        pools=pools,
        workers=workers,
    )
    return load_stimuli(out)


def _word(label: str) -> str:
    """A class as one word, in the release's manner: ``Baby cry, infant cry`` becomes ``baby_cry``."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", label).partition(",")[0].casefold()))


def _notes(path: Path) -> list[Sound]:
    table = read_table(path, expected=("path", "instrument", "midi", "measured_f0_hz")).map(str.strip)
    pitch = "measured_f0_hz" if "measured_f0_hz" in table else "midi"
    if any(list(table).count(column) != 1 for column in ("path", "instrument", pitch)):
        raise InputError(f"needs the columns path, instrument and midi; it has {excerpt(list(table), 200)}", path)
    if len(table) > MAX_NOTES:
        raise InputError(f"more than the limit of {MAX_NOTES:,} notes", path)
    notes: dict[str, Sound] = {}
    pitches = to_numbers(table, pitch, path)
    for line, name, instrument, value in zip(table.index, table["path"], table["instrument"], pitches, strict=True):
        midi = value if pitch == "midi" else 69 + 12 * math.log2(max(value, 1e-9) / 440)
        if not 12 <= midi <= 120 or not _word(instrument):
            raise InputError("a note needs an instrument, and a pitch between the MIDI notes 12 and 120", path, line)
        file = (path.parent / name.replace("\\", "/")).resolve()
        try:
            audio_info(file)
        except InputError as error:
            raise InputError(f"{excerpt(name)}: {error.cause}", path, line) from None
        note = Sound(_word(instrument), str(file), file_digest(file)[:16], "", midi)
        if notes.setdefault(note.content, note).word != note.word:
            raise InputError(f"the same audio is listed earlier as {notes[note.content].word}", path, line)
    by_word = pd.DataFrame(notes.values(), columns=Sound._fields).groupby("word")["content"]
    split = {content: own for _, group in by_word for content, own in deal(group, _HALVES, SPLIT_SEED).items()}
    return [note._replace(split=split[content]) for content, note in sorted(notes.items())]


def _effects(source: PathLike) -> list[Sound]:
    root, found = read_recordings(source)
    effects = [replace(r, content=file_digest(Path(root, r.path))[:16]) for r in found if r.type == "sfx"]
    return sorted(
        Sound(_word(recording.label), str(Path(root, recording.path).resolve()), recording.content, split)
        for split, members in split_recordings(effects, _HALVES, SPLIT_SEED).items()
        for recording in members
    )


def _usable(sounds: list[Sound], source: PathLike) -> list[Sound]:
    """A class needs a source for each split."""
    both = set.intersection(*({sound.word for sound in sounds if sound.split == split} for split in SPLITS)) - {""}
    if len(both) < 2:
        raise InputError("needs at least two classes with two unrelated recordings each", source)
    if lone := sorted({sound.word for sound in sounds} - both):
        warn(f"{source}: left out {len(lone)} class(es) with a single source: {excerpt(', '.join(lone), 300)}")
    return [sound for sound in sounds if sound.word in both]
