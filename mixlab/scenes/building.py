"""Building a MixCard benchmark from recordings, after Sridhar et al. (2026), Figure 2."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixlab._version import __version__
from mixlab.distances.embed_audio import embed_audio
from mixlab.io.errors import InputError, warn
from mixlab.io.files import PathLike, digest
from mixlab.io.outputs import check_outputs
from mixlab.io.tables import write_csv
from mixlab.io.workers import worker_pool
from mixlab.models import audio_tools
from mixlab.models.audio_tools import Model
from mixlab.models.backends import load_system
from mixlab.models.chat import System
from mixlab.scenes.annotating import Annotator, annotate_record, asker
from mixlab.scenes.checking import check_build
from mixlab.scenes.fields import LabelEdges
from mixlab.scenes.library import read_splits, share_out
from mixlab.scenes.pipeline import (
    MAX_SCENES,
    RECIPE_VERSION,
    Settings,
    check_folder,
    make_scenes,
    published_files,
    start_build,
)
from mixlab.scenes.planning import Steering
from mixlab.scenes.publishing import publish, read_built
from mixlab.scenes.sourcing import Inputs, Models, Supply, gather

_CASES_TO_WARN = 10


def build(
    out: PathLike,
    scenes: int,
    *,
    seed: int = 0,
    recordings: PathLike | None = None,
    templates: PathLike | None = None,
    ontology: PathLike | None = None,
    originals: PathLike | None = None,
    ucs: PathLike | None = None,
    ucs_map: PathLike | None = None,
    splits: Mapping[str, float] | None = None,
    variant: str = "full",
    duration: float = 10.0,
    rate: int = 44_100,
    sources: tuple[int, int] = Steering().sources,
    min_snr: float | None = None,
    max_repeats: int = Steering().max_repeats,
    background: PathLike | None = None,
    background_lufs: float = Steering().background_lufs,
    edges: LabelEdges | None = None,
    speech_model: Model | None = None,
    max_wer: float = 0.5,
    ranker: Model | None = None,
    detector: Model | None = None,
    music_embedder: Model | None = None,
    annotator: Annotator | System | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Mix scenes from recordings and write them, with stems and reference cards, as a MixCardBench dataset.

    The same call resumes an interrupted build, and a larger `scenes` extends a finished one. The output does not
    depend on `workers` or `scheduler`.

    Parameters
    ----------
    out : path-like
        The folder to write. ``dataset.jsonl`` holds every scene, and ``<split>.jsonl`` those of one split.
    scenes : int
        How many, over all splits.
    seed : int
        Decides the splits and every scene.
    recordings : path-like, optional
        A manifest, or a folder with ``speech/``, ``music/`` and ``sfx/<class>/``. By default synthetic sounds.
    templates, ontology : path-like, optional
        AudioSet strong labels or a DCASE event table, and AudioSet's ``ontology.json``. By default random templates.
    originals : path-like, optional
        A folder with the templates' own audio or stems, which then set the levels and may supply the speech.
    ucs, ucs_map : path-like, optional
        The Universal Category System's list, and a JSON map from class names to its categories.
    splits : mapping, optional
        Shares by name, such as ``{"train": 0.8, "test": 0.2}``. Splits share no speaker, track, recording or
        template. By default all is ``test``.
    variant : {"full", "random-levels", "random-times", "random-classes"}
        The method, or one of three ablations, each of which includes the one before.
    duration : float
        Of a scene, in seconds.
    rate : int
        In Hz. Audio is mono 16-bit WAV.
    sources : (int, int)
        The fewest and the most sources of a scene. A template outside them gains or loses effects.
    min_snr : float, optional
        In dB. Quiet sources are raised until each stands this far above the rest, or else left out.
    max_repeats : int
        How often one crop of an effect may play in a scene. All of a class's recordings play before any repeats.
    background : path-like, optional
        A file or a folder of audio, or ``"noise"`` for pink noise, to lie under every scene. It is no source.
    background_lufs : float
        Its loudness.
    edges : LabelEdges, optional
        Where the cards' labels change.
    speech_model : str or callable, optional
        Whisper, for the speech gates; or ``f(samples, rate)``, which returns text and language code.
    max_wer : float
        The highest word error rate that passes those gates.
    ranker : str or callable, optional
        CLAP or PE-AV, to keep the crops most like a class's name; or ``f(samples, rate, texts)``, giving scores.
    detector : str or callable, optional
        PE-A-Frame or an AudioSet tagger, to find a class in a recording; or ``f(samples, rate, text)``, giving spans
        in seconds.
    music_embedder : str or callable, optional
        As for `embed_audio`. Picks the track nearest to each original; needs `originals`.
    annotator : str, System or callable, optional
        An audio chat model, as for `evaluate`. From the stems it writes the fields that are blank or from a template.
    workers : int, optional
        Processes to use; all cores by default.
    scheduler : str, optional
        The address of a Dask scheduler to use instead, whose workers see the same files.

    Returns
    -------
    DataFrame
        A row for each split, with its numbers of scenes and cards. ``check.csv`` in the folder gives the shares of
        silence, repeats and inaudible sources, and any field on which a constant answer scores above 0.9.
    """
    out, shares = Path(os.path.expanduser(out)), read_splits(splits)
    if not isinstance(scenes, Integral) or not len(shares) <= scenes <= MAX_SCENES:
        raise InputError(
            f"scenes must be a whole number from {len(shares)} (one a split) to {MAX_SCENES:,}, not {scenes}"
        )
    paths = (templates, ontology, recordings, originals, ucs, ucs_map, background)
    inputs = Inputs(*(None if path is None else os.path.expanduser(path) for path in paths))
    input_files = [path for path in inputs if path and Path(path).is_file()]
    check_outputs(published_files(out, shares), input_files, folders=[out])
    if not max_wer >= 0:
        raise InputError(f"the highest word error rate must be 0 or more, not {max_wer}")
    if music_embedder is not None and originals is None:
        raise InputError("a music embedder compares tracks with the originals, so give those too")
    least_snr = None if min_snr is None else float(min_snr)
    steering = Steering(tuple(map(int, sources)), int(max_repeats), least_snr, float(background_lufs))
    settings = Settings(int(seed), float(duration), int(rate), variant, edges or LabelEdges(), steering)
    annotator = load_system(annotator) if isinstance(annotator, str | os.PathLike) else annotator
    ask = None if annotator is None else asker(annotator)
    named = {"speech_model": speech_model, "ranker": ranker, "detector": detector, "music_embedder": music_embedder}
    chosen = asdict(settings) | {"splits": shares, "max_wer": float(max_wer)}
    chosen |= {"steering": steering._asdict(), "background": background is not None, "recipe": RECIPE_VERSION}
    chosen |= {role: audio_tools.model_identity(model) for role, model in named.items()}
    chosen["annotator"] = _identity(annotator)
    check_folder(out, chosen, scenes)
    models = Models(
        transcribe=None if speech_model is None else audio_tools.transcriber(speech_model),
        detect=None if detector is None else audio_tools.detector(detector),
        rank=None if ranker is None else audio_tools.ranker(ranker),
        embed=None if music_embedder is None else partial(_embed, music_embedder),
    )
    with worker_pool(workers, scheduler) as run:
        supply = gather(inputs, models, run, shares=shares, seed=seed, duration=settings.duration, max_wer=max_wer)
        start_build(out, chosen | {"inputs": supply.fingerprint}, share_out(scenes, shares), _about(inputs))
        make_scenes(out, supply, settings, run, partial(annotate_record, ask, out) if ask else None)
    counts = publish(out, supply)
    _warn_of_gaps(out, inputs, supply, chosen)
    check = check_build(out)
    write_csv(out / "check.csv", check)
    # Synthetic sounds are few by design, and a handful of scenes shows nothing.
    if recordings is not None and len(faults := check[(check["advice"] != "") & (check["n"] >= _CASES_TO_WARN)]):
        warn(
            ". ".join(f"In {row.split}, the {row.check} is {row.value:g}: {row.advice}" for row in faults.itertuples())
        )
    return counts


def _identity(annotator: Annotator | System | None) -> dict[str, str] | None:
    """A server's address is no business of those who get the dataset."""
    if isinstance(annotator, System):
        return {"model": annotator.identity["model"], "identity": digest(annotator.identity)[:12]}
    return audio_tools.model_identity(annotator)


def _embed(model: Model, clips: list[Any]) -> np.ndarray:
    return embed_audio({str(i): clip for i, clip in enumerate(clips)}, model=model, pooling="clip").vectors


def _about(inputs: Inputs) -> dict[str, Any]:
    """File names without their folders, which are no business of those who get the dataset."""
    files = {role: Path(path).resolve().name for role, path in inputs._asdict().items() if path is not None}
    return {"mixlab": __version__, "provenance": "demo" if inputs.recordings is None else "recomputed", "files": files}


def _warn_of_gaps(out: Path, inputs: Inputs, supply: Supply, chosen: Mapping[str, Any]) -> None:
    wanted = supply.classes[supply.classes["kind"] != "background"]
    hint = "" if inputs.ontology else ". With the ontology, more classes may find one"
    if len(lacking := wanted[wanted["served"] == 0]):
        warn(
            f"{len(lacking):,} of the templates' {len(wanted):,} classes have no recording and were left out, "
            f"most often {'; '.join(lacking['class'][:3])}. {out / 'classes.csv'} counts them all{hint}"
        )
    if len(widened := wanted[wanted["match"] == "broader"]):
        example = f"{widened['class'].iloc[0]} from {widened['served_by'].iloc[0]}"
        warn(f"{len(widened):,} class(es) took recordings of the class just above, such as {example}; see classes.csv")
    has_music = any(stock.tracks for stock in supply.stocks.values()) and (wanted["kind"] == "music").any()
    if supply.originals and has_music and chosen["variant"] == "full" and not chosen["music_embedder"]:
        warn("music was drawn at random; to match it to the originals, name a music embedder")
    if chosen["annotator"]:
        asked = [source for record in read_built(out) for source in record["sources"] if "annotation" in source]
        n_refused = sum(len(tags) for source in asked for tags in source["annotation"]["refused"].values())
        n_useless = sum("model" not in source["origins"].values() for source in asked)
        if n_refused or n_useless:
            warn(
                f"the annotator gave {n_refused:,} tags that the vocabularies refuse, and nothing usable for "
                f"{n_useless:,} of {len(asked):,} stems; the recipes hold its replies"
            )
