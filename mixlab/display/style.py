"""One look for every figure: colour-blind-safe, and legible at a paper's column width."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex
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
    # rc_context would restore every setting, and so undo those with which Jupyter starts to show figures.
    before = {name: mpl.rcParams[name] for name in _SETTINGS}
    mpl.rcParams.update(_SETTINGS)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


def system_colours(systems: Iterable[str]) -> dict[str, Any]:
    """Give each system a colour, which does not depend on the order in which the systems come."""
    names = list(dict.fromkeys(systems))
    by_name = sorted(names, key=str)
    colours: Sequence[str] = PALETTE
    if len(names) > len(PALETTE):
        colours = [to_hex(shade) for shade in mpl.colormaps["viridis"](np.linspace(0.03, 0.97, len(names)))]
    return {name: colours[by_name.index(name)] for name in names}
