"""mixlab: did the model listen?

The public names load on first use, so importing the package is instant and never loads torch.
"""

from importlib import import_module
from typing import Any

from mixlab._version import __version__ as __version__

_PUBLIC = {
    "mixlab.report.explorer": ("explore",),
    "mixlab.report.grader_plots": ("plot_sensitivity",),
    "mixlab.report.health": ("Health", "health_report"),
    "mixlab.report.items": ("save_figure", "save_table"),
    "mixlab.report.plots": ("plot_scores",),
    "mixlab.report.realism_plots": ("plot_distances", "plot_ratings"),
    "mixlab.report.reproduction": ("reproduce",),
    "mixlab.report.scene_view": ("view_scene",),
    "mixlab.models.audio_distances": ("audio_distances",),
    "mixlab.models.auditing": ("Repair", "audit", "perceptual_index", "repair"),
    "mixlab.models.building": ("build",),
    "mixlab.models.candidates": ("write_candidates",),
    "mixlab.models.captioning": ("rubric_judge", "score_captions"),
    "mixlab.models.demo": ("demo_run",),
    "mixlab.models.embedding": ("embed_audio",),
    "mixlab.models.judges.choice": ("load_judge",),
    "mixlab.models.memorising": ("order_test",),
    "mixlab.models.perception": ("probe_encoder", "psychometric"),
    "mixlab.models.planting": ("PlantedErrors", "planted_errors"),
    "mixlab.models.probes": ("TextProbe",),
    "mixlab.models.running.backends": ("load_model",),
    "mixlab.models.running.controls": ("Controls", "did_it_listen"),
    "mixlab.models.running.runner": ("Run", "run"),
    "mixlab.models.running.scene_questions": ("questions_from_scenes",),
    "mixlab.models.scoring": ("deaf_baseline", "diagnose", "score"),
    "mixlab.models.stimuli": ("make_stimuli",),
    "mixlab.models.validating": ("export_cards", "import_cards"),
    "mixlab.cards.coverage": ("caption_coverage",),
    "mixlab.cards.diagnosis": ("Diagnosis",),
    "mixlab.cards.event_tables": ("read_events", "score_events"),
    "mixlab.cards.reading": ("read_card", "read_inventory"),
    "mixlab.cards.results": ("Scores",),
    "mixlab.cards.verdicts": ("Judge", "Question"),
    "mixlab.scenes.fields": ("LabelEdges",),
    "mixlab.scenes.measuring": ("describe",),
    "mixlab.questions.answers": ("read_answers",),
    "mixlab.questions.audit": ("Audit",),
    "mixlab.questions.choices": ("read_choice",),
    "mixlab.questions.contamination": ("cutoff_gap", "ngram_overlap"),
    "mixlab.questions.grading": ("Grades", "grade"),
    "mixlab.questions.labels": ("read_labels", "score_labels"),
    "mixlab.questions.loading": ("load_questions", "question_problems", "write_questions"),
    "mixlab.questions.music_tasks": ("score_music_task",),
    "mixlab.questions.rankings": ("compare_inputs", "score_rankings"),
    "mixlab.questions.repair": ("blind_filter",),
    "mixlab.questions.sources": ("fetch",),
    "mixlab.questions.swapping": ("swap_test",),
    "mixlab.sonic.findings": ("analyse_sonicbench",),
    "mixlab.sonic.layout": ("load_stimuli",),
    "mixlab.sonic.measuring": ("check_stimuli",),
    "mixlab.distances.embeddings": ("Embeddings",),
    "mixlab.distances.frechet": ("fad",),
    "mixlab.distances.kernel": ("kad",),
    "mixlab.distances.measuring": ("Distances", "measure_distances"),
    "mixlab.distances.resampling": ("fad_infinity",),
    "mixlab.stats.agreement": ("grader_agreement",),
    "mixlab.stats.bootstrap": ("Bootstrap",),
    "mixlab.stats.classes": ("summarize_classes",),
    "mixlab.stats.comparisons": ("clusters_needed", "compare", "rank", "trend"),
    "mixlab.stats.listening": ("analyse_ratings", "rating_means", "screen_listeners"),
    "mixlab.stats.reliability": ("krippendorff_alpha",),
    "mixlab.stats.sensitivity": ("sensitivity",),
    "mixlab.stats.summary": ("summarize",),
    "mixlab.io.errors": ("InputError", "MixlabError", "MixlabWarning", "ModelError"),
    "mixlab.io.ratings": ("read_ratings",),
    "mixlab.io.webmushra": ("export_listening_study",),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'mixlab' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
