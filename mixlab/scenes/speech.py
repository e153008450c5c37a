"""The speech gates of MixCards' Table 5 that need a recogniser: word error rate, language and three words."""

import re
from collections.abc import Sequence

import jiwer

from mixlab.io.audio import Audio, load_audio
from mixlab.io.progress import progress
from mixlab.models.audio_tools import Heard, Transcriber
from mixlab.scenes.library import Recording, locate
from mixlab.scenes.templates import Step

MIN_WORDS = 3
MAX_UTTERANCE_SECONDS = 30.0  # longer pool recordings are never used whole, and Whisper hears only this much
GATE_STEPS = ("WER can be computed", "Language matches the original", "At least 3 reference words", "WER within limit")

# Han and kana are written without spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~¡¿«»\u2010-\u2027\u3001-\u3011\uff01-\uff0f\uff1a-\uff20।،؟]")


def words(text: str) -> list[str]:
    """Lower-case words without punctuation."""
    return _WORD.findall(_PUNCTUATION.sub(" ", re.sub("['’]", "", text.casefold())))


def word_error_rate(reference: str, heard: str) -> float | None:
    """Substitutions, deletions and insertions per reference word; None if the reference has no words."""
    reference_words, heard_words = " ".join(words(reference)), " ".join(words(heard))
    return jiwer.wer(reference_words, heard_words) if reference_words else None


def gates_passed(reference: Heard, heard: Heard, max_wer: float) -> int:
    """How many of `GATE_STEPS` an utterance passes in a row."""
    error = word_error_rate(reference.text, heard.text)
    if error is None:
        return 0
    same_language = reference.language.casefold().split("-")[0] in ("", heard.language)
    return [same_language, len(words(reference.text)) >= MIN_WORDS, error <= max_wer, False].index(False) + 1


def gate_steps(table: str, passed: Sequence[int] | None) -> list[Step]:
    """The count after each gate, given how many gates each item passed, or None if they were not applied."""
    return [
        Step(table, step, None if passed is None else sum(n > i for n in passed)) for i, step in enumerate(GATE_STEPS)
    ]


def gate_utterances(
    root: str, utterances: Sequence[Recording], transcribe: Transcriber, max_wer: float
) -> tuple[list[Recording], list[Step]]:
    """Keep the pool's utterances that pass. The reference is the given transcript, or else what is heard."""
    passed = []
    for utterance in progress(utterances, "Checking speech"):
        samples, rate = load_audio(locate(root, utterance.path), mono=True)
        heard = transcribe(Audio(samples[: int(MAX_UTTERANCE_SECONDS * rate)], rate))
        whole = len(samples) <= MAX_UTTERANCE_SECONDS * rate
        text = utterance.transcript if whole and utterance.transcript else heard.text
        passed.append(gates_passed(Heard(text, utterance.language), heard, max_wer))
    kept = [utterance for utterance, n in zip(utterances, passed, strict=True) if n == len(GATE_STEPS)]
    return kept, [Step("utterances", "Utterances in the pool", len(passed)), *gate_steps("utterances", passed)]
