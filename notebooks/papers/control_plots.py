"""The controls notebook's items: scores under each control, and a reference system's by type of source and SNR."""

import matplotlib.pyplot as plt
import pandas as pd

from mixlab import save_figure, save_table
from mixlab.display.markup import in_words, with_intervals
from mixlab.display.style import COLUMN_INCHES, paper_style
from mixlab.evaluation.assessment import Assessment
from mixlab.io.files import PathLike
from mixlab.report.control_plots import save_controls
from mixlab.result.figures import plot_snr

__all__ = ["save_controls", "save_detection"]


@paper_style()
def save_detection(out: PathLike, item_id: str, result: Assessment, *, note: str = "") -> pd.DataFrame:
    """Write segment F1 by type of source, and for built scenes ``ITEM-by-snr``: what was found at each SNR."""
    provenance = result.provenance
    if "snr" in result.tables:
        caption = "The share of a source's time that is found, by its level against the rest, with 95% intervals."
        figure, ax = plt.subplots(figsize=(COLUMN_INCHES, 2.3))
        plot_snr(result, ax)
        save_figure(out, f"{item_id}-by-snr", figure, provenance=provenance, caption=caption, note=note)
        save_table(out, f"{item_id}-by-snr", result.tables["snr"], provenance=provenance, caption=f"{caption} {note}")
    table = result.metrics[result.metrics["metric"].astype(str).str.endswith("segment_f1")]
    shown = pd.DataFrame({"system": table["system"], "measure": table["metric"].astype(str).map(in_words)})
    shown = shown.assign(n=table["n_clusters"], score=with_intervals(table), **table[["deaf", "beats_deaf"]])
    caption = f"Segment F1 with 95% intervals, beside the deaf score. {note}"
    return save_table(out, item_id, table, provenance=provenance, caption=caption, shown=shown)
