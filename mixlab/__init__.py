"""mixlab: did the model listen?

The public names load on first use, so importing the package is instant and never loads torch.
"""

from importlib import import_module
from typing import Any

from mixlab._version import __version__ as __version__

_PUBLIC = {
    "mixlab.io.errors": ("InputError", "MixlabError", "MixlabWarning", "ModelError"),
    "mixlab.stats.bootstrap": ("Bootstrap",),
    "mixlab.stats.summary": ("summarize",),
    "mixlab.stats.comparisons": ("clusters_needed", "compare", "rank", "trend"),
    "mixlab.cards.diagnosis": ("Diagnosis",),
    "mixlab.cards.reading": ("read_card", "read_inventory"),
    "mixlab.cards.results": ("Scores",),
    "mixlab.cards.verdicts": ("Judge", "Question"),
    "mixlab.models.judges.choice": ("load_judge",),
    "mixlab.models.scoring": ("deaf_baseline", "diagnose", "score"),
    "mixlab.questions.choices": ("read_choice",),
    "mixlab.questions.loading": ("load_questions", "question_problems", "write_questions"),
    "mixlab.questions.grading": ("Grades", "grade"),
    "mixlab.questions.audit": ("Audit",),
    "mixlab.questions.repair": ("blind_filter",),
    "mixlab.questions.sources": ("fetch",),
    "mixlab.models.auditing": ("Repair", "audit", "perceptual_index", "repair"),
    "mixlab.models.probes": ("TextProbe",),
    "mixlab.models.candidates": ("write_candidates",),
    "mixlab.distances.frechet": ("fad",),
    "mixlab.distances.kernel": ("kad",),
    "mixlab.distances.resampling": ("fad_infinity",),
    "mixlab.distances.measuring": ("Distances", "measure_distances"),
    "mixlab.distances.embeddings": ("Embeddings",),
    "mixlab.models.embedding": ("embed_audio",),
    "mixlab.models.audio_distances": ("audio_distances",),
    "mixlab.io.ratings": ("read_ratings",),
    "mixlab.io.webmushra": ("export_listening_study",),
    "mixlab.stats.listening": ("analyse_ratings", "rating_means", "screen_listeners"),
    "mixlab.stats.reliability": ("krippendorff_alpha",),
    "mixlab.report.realism_plots": ("plot_distances", "plot_ratings"),
    "mixlab.report.scene_view": ("view_scene",),
    "mixlab.models.building": ("build",),
    "mixlab.scenes.measuring": ("describe",),
    "mixlab.scenes.fields": ("LabelEdges",),
    "mixlab.models.validating": ("export_cards", "import_cards"),
    "mixlab.models.demo": ("demo_run",),
    "mixlab.report.explorer": ("explore",),
    "mixlab.report.items": ("save_figure", "save_table"),
    "mixlab.report.plots": ("plot_scores",),
    "mixlab.report.reproduction": ("reproduce",),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'mixlab' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
