"""The listener as a chat model: it gets the audio of a request, and answers in the forms that the prompts ask for."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from mixlab.cards.scene_set import SceneSet
from mixlab.cards.schema import Span
from mixlab.cards.vocabulary import BANDS_HZ
from mixlab.io.audio import load_audio
from mixlab.io.cells import LETTERS
from mixlab.io.errors import ModelError
from mixlab.io.files import PathLike, digest, file_digest
from mixlab.models.chat import Hearing, Reply, Request, System
from mixlab.models.media import joined, media_of
from mixlab.scenes import pitch, tempo
from mixlab.scenes.describing import timestamp
from mixlab.scenes.fields import LabelEdges
from mixlab.scenes.listener import spectra
from mixlab.scenes.listener.training import Kind, Trained, mixture_levels, train
from mixlab.scenes.polyphony import Timeline, answer_from, spoken_name
from mixlab.scenes.templates import unite

VERSION = 1  # raise it with any change to the answers, since stored ones are reused
_SURE, _LIKELY = 0.7, 0.35  # an event is a run of likely frames with a sure one among them
_GAP_SECONDS = 0.35
_EDGES = LabelEdges()
_LATEST: dict[tuple[str, int], Trained] = {}  # so that variants of one listener train once


class _Heard(NamedTuple):
    samples: np.ndarray
    power: np.ndarray
    chances: np.ndarray  # frames by classes


def listener_chat(training: PathLike, *, seed: int = 0, highest_hz: int | None = None) -> System:
    """The listener, trained on first need on the scenes in `training`. With `highest_hz` its input is low-passed."""
    benchmark = SceneSet(training)
    mixtures = frozenset(file_digest(path) for item in benchmark.items for path in benchmark.files.paths(item))
    contents = _fingerprint(benchmark)
    last: dict[str, _Heard] = {}

    def complete(request: Request) -> Reply:
        clips = media_of(request, "audio")
        if seen := [clip.name for clip in clips if clip.get("sha256") in mixtures]:
            raise ModelError(f"the listener was trained on {seen[0]}; run it on another split of the benchmark")
        trained, key = _trained(benchmark, contents, seed), "".join(clip.key for clip in clips)
        if clips and key not in last:
            last.clear()
            last[key] = _hear(trained, joined(clips, rate=spectra.RATE, mono=True).samples, highest_hz)
        heard = last.get(key)
        if "card_of" in request:
            return Reply(json.dumps(_card(trained, heard, tuple(request["card_of"]))), "complete")
        events = {kind: _events(heard.chances[:, n]) for n, kind in enumerate(trained.kinds)} if heard else {}
        return reply_from({kind: spans for kind, spans in events.items() if spans}, request)

    identity = {"backend": "listener", "model": "listener", "version": VERSION, "training": contents, "seed": seed}
    identity |= {"highest_hz": highest_hz} if highest_hz else {}
    return System(identity, lambda batch: list(map(complete, batch)), hearing=Hearing(spectra.RATE, True))


def _fingerprint(benchmark: SceneSet) -> str:
    """Of all that training reads. Stored replies are kept under it, so its spelling must not change."""
    stems, items = [], []
    for item in benchmark.items:
        sources = benchmark.sources[item["id"]]
        stems += [file_digest(benchmark.files.find(source.stem, item)) for source in sources if source.stem]
        named = f"id={item['id']!r}, files={item['audio']!r}, clip={item['clip']!r}, seconds={item['seconds']!r}"
        items.append(f"Item({named}, sources={sources!r}, question={{}})")
    references = repr([(scene.events, scene.cards) for scene in benchmark.scenes])
    return digest([stems, references, f"[{', '.join(items)}]"])


def _trained(benchmark: SceneSet, contents: str, seed: int) -> Trained:
    if (contents, seed) not in _LATEST:
        _LATEST.clear()
        _LATEST[contents, seed] = train(benchmark, seed)
    return _LATEST[contents, seed]


def _hear(trained: Trained, samples: np.ndarray, highest_hz: int | None) -> _Heard:
    if highest_hz:
        narrow = load_audio((samples, spectra.RATE), rate=2 * highest_hz, mono=True)
        samples = load_audio(narrow, rate=spectra.RATE, mono=True).samples
    power = spectra.powers(samples)
    chances = trained.detector.predict_proba(spectra.frame_features(power))
    return _Heard(samples, power, uniform_filter1d(chances, 5, axis=0))


def _runs(is_active: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(is_active, prepend=False, append=False)) * spectra.FRAME_SECONDS
    return list(zip(edges[::2].round(1).tolist(), edges[1::2].round(1).tolist(), strict=True))


def _part(values: np.ndarray, span: Span, per_second: float) -> np.ndarray:
    return values[round(span[0] * per_second) : round(span[1] * per_second)]


def _events(chances: np.ndarray) -> list[Span]:
    likely = unite(_runs(chances > _LIKELY), _GAP_SECONDS)
    return [span for span in likely if _part(chances, span, 1 / spectra.FRAME_SECONDS).max() > _SURE]


def reply_from(sources: Mapping[Kind, list[Span]], request: Request) -> Reply:
    """The inventory of the sources that a system heard, or the option that they imply: if none, the first."""
    if "inventory_of" in request:
        lines = []
        for number, ((kind, name), spans) in enumerate(sources.items(), 1):
            times = "; ".join(f"{start:.1f}-{end:.1f}" for start, end in spans)
            lines.append(f"{number}. {kind} | {name.replace('|', ' ')} | {times}")
        return Reply("\n".join(lines) or "I hear no source.", "complete")
    question, options = request["answer_to"]
    seconds = sum(clip.seconds for clip in media_of(request, "audio")) or 1.0
    timeline = Timeline(seconds, {spoken_name(name): spans for (_, name), spans in sources.items()})
    try:
        answer = answer_from(timeline, question, options)
    except KeyError:
        raise ModelError("this system answers only the questions that mixlab questions writes") from None
    return Reply(f"({LETTERS[0 if answer is None else options.index(answer)]})", "complete")


def _card(trained: Trained, heard: _Heard | None, kind: Kind) -> dict[str, Any]:
    """Measured where the source is likeliest. Tags and captions are the usual ones of its class."""
    number = trained.kinds.index(kind) if kind in trained.kinds else None
    if heard is None:
        return {} if number is None else trained.words[number]
    chances = np.ones(len(heard.power)) if number is None else heard.chances[:, number]
    is_active = chances >= min(_LIKELY, chances.max() / 2)
    typical = trained.typical.mean(axis=0) if number is None else trained.typical[number]
    features = spectra.source_features(heard.power, is_active, typical)
    *bands, lufs = (mixture_levels(features) + trained.leveller.predict([features])[0]).tolist()
    spans = unite(_runs(is_active), _GAP_SECONDS)
    labels = {band: _EDGES.label("bands", level) for band, level in zip(BANDS_HZ, bands, strict=True)}
    card: dict[str, Any] = {
        "segments": [[timestamp(start), timestamp(end)] for start, end in spans],
        "loudness": [[round(lufs, 1), _EDGES.label("loudness", lufs)]] * len(spans),
        "frequency_profile": [{"bands_label": labels}] * len(spans),
    }
    whole = (spans[0][0], spans[-1][1])
    if kind[0] == "speech":
        voiced = np.concatenate([_part(heard.samples, span, spectra.RATE) for span in spans])
        hz = pitch.median_f0(voiced, spectra.RATE, pitch.SPEECH_RANGE_HZ)
        card["median_f0_hz"] = hz and [[*whole, round(hz, 1)]]
    if kind[0] == "music":
        stretch = (
            _part(heard.samples, whole, spectra.RATE) if whole[1] - whole[0] >= tempo.MIN_SECONDS else heard.samples
        )
        is_long = len(stretch) >= tempo.MIN_SECONDS * spectra.RATE
        bpm = tempo.estimate_tempo(stretch, spectra.RATE).bpm if is_long else None
        card["tempo"] = "no tempo" if bpm is None else [round(bpm), _EDGES.label("tempo", round(bpm))]
    return card | ({} if number is None else trained.words[number])
