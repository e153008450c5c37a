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
    "mixlab.report.scene_view": ("view_scene",),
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
