"""One look for every figure: colour-blind-safe, and legible at a paper's column width."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.rcsetup import cycler

COLUMN_INCHES = 3.4
PAGE_INCHES = 7.0
BASELINE_COLOUR = "#222222"

# Okabe and Ito's palette without its yellow and black, then colours from Paul Tol's muted one.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#999933", "#882255", "#44AA99", "#888888", "#DDCC77"),
)

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "figure.titlesize": 9,
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.6,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a model's name or answer stays text
}


@contextmanager
def paper_style() -> Iterator[None]:
    """Apply the style inside a ``with`` block, or to a function as ``@paper_style()``."""
    with mpl.rc_context(_SETTINGS):
        yield


def system_colours(systems: Iterable[str]) -> dict[str, Any]:
    """Give each system a colour, by order of first appearance."""
    names = list(dict.fromkeys(systems))
    colours = PALETTE if len(names) <= len(PALETTE) else sns.color_palette("viridis", len(names))
    return dict(zip(names, colours, strict=False))
