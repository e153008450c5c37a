"""What `evaluate` returns: its tables, how it shows itself, and how it is saved."""

from pathlib import Path

from mixlab.evaluation.assessment import Assessment
from mixlab.io.files import PathLike
from mixlab.result.folder import write_result
from mixlab.result.summary import summary_html, summary_text


class Result(Assessment):
    """What `evaluate` returns. As a cell's last line it shows the ranked systems, with a sentence for each.

    Attributes
    ----------
    summary : DataFrame
        A row per system, best first: ``system``, ``n`` items, ``score`` with ``low`` and ``high``, ``rank_low`` and
        ``rank_high``, ``deaf``, ``deaf_system``, ``beats_deaf``, ``verdict`` (``listens``, ``deaf`` or ``undecided``)
        and ``reason``; then the figures behind these.
    scores : DataFrame
        The score table, for `summarize`, `compare` and `rank`. ``all_scores`` has the controls too.
    metrics, breakdowns, differences, controls, items : DataFrame
        Every metric; the main one by category; between systems; under each control; and reply by reply.
    details : Diagnosis, Grades or DataFrame
        The family's own analysis, computed on first use.
    run : Run or None
        The raw replies and what they cost, if a model was run.
    benchmark, metric, provenance : str
        The benchmark's name, the main metric's, and ``recomputed`` or ``demo``.
    """

    def save(self, out: PathLike, *, footer: bool = True) -> None:
        """Write ``result.json``, a self-contained ``report.html``, and the tables and figures into a folder.

        Parameters
        ----------
        out : path-like
            The folder. Its ``summary.tex`` and ``scores.pdf`` are ready for a paper.
        footer : bool
            False draws the figures without the line on their provenance, for a caption of your own to give.
        """
        write_result(self, Path(out).expanduser(), footer=footer)

    def __repr__(self) -> str:
        return summary_text(self)

    def _repr_html_(self) -> str:
        return summary_html(self)
