"""What the notebooks need to redraw the papers, beyond mixlab's main names.

Import from here in a notebook of your own. Nothing else under ``mixlab`` with a dot in its path is public.
"""

from mixlab.audits.leaks import agreement_with_released
from mixlab.choice.differences import reading_differences
from mixlab.choice.table import sample_questions
from mixlab.display.manifest import leave_out, mark_unavailable, read_published, save_finding
from mixlab.display.style import COLUMN_INCHES, PAGE_INCHES, paper_style
from mixlab.distances.degradations import band_levels
from mixlab.evaluation.atlas import atlas, fetch_atlas
from mixlab.report import (
    atlas_items,
    card_figures,
    card_tables,
    grader_plots,
    question_plots,
    realism_tables,
    scene_plots,
    scene_tables,
    sonic_findings,
    sonic_items,
)
from mixlab.report.control_plots import save_controls, save_detection
from mixlab.report.notebook_inputs import choose_inputs, damaged_halves, provenance_of_build, read_marks
from mixlab.report.scene_builds import ablation_distances, cached_build
from mixlab.sonic.curves import simulate_replies

__all__ = [  # noqa: RUF022 (grouped by job)
    # Writing a report
    "read_published",
    "save_finding",
    "save_controls",
    "save_detection",
    "mark_unavailable",
    "leave_out",
    "paper_style",
    "COLUMN_INCHES",
    "PAGE_INCHES",
    # A notebook's inputs, or its demo
    "choose_inputs",
    "provenance_of_build",
    "fetch_atlas",
    "cached_build",
    "damaged_halves",
    "band_levels",
    "read_marks",
    "sample_questions",
    "simulate_replies",
    # Analyses that only a paper asks for
    "atlas",
    "ablation_distances",
    "agreement_with_released",
    "reading_differences",
    # The layouts of each paper's tables and figures
    "atlas_items",
    "card_figures",
    "card_tables",
    "grader_plots",
    "question_plots",
    "realism_tables",
    "scene_plots",
    "scene_tables",
    "sonic_findings",
    "sonic_items",
]
