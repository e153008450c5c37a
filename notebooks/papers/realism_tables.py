"""Distances and listening studies laid out for reading, with the caveats that must travel with them."""

import pandas as pd

from mixlab.display.markup import MISSING, with_intervals
from mixlab.distances.comparing import Distances
from mixlab.listening.analysis import ListeningStudy


def distance_layout(table: pd.DataFrame) -> pd.DataFrame:
    """`Distances.table` in the layout of MixCards' Table 2, with intervals."""
    shown = pd.DataFrame({"Dataset": table["candidate"], "Clips": table["n_clips"]})
    for label, metric in (("KAD", "kad"), ("FAD", "fad"), ("FAD at infinite size", "fad_infinity")):
        shown[label] = with_intervals(table, metric, f"{metric}_low", f"{metric}_high")
    return shown.assign(**{"KAD p": _p_values(table["kad_p"]), "FAD p": _p_values(table["fad_p"])})


def difference_layout(table: pd.DataFrame) -> pd.DataFrame:
    """`Distances.differences` or `ListeningStudy.contrasts`, with intervals and corrected p-values."""
    shown = pd.DataFrame({"A": table["a"], "B": table["b"], "A − B": with_intervals(table, "difference")})
    if "metric" in table:
        shown.insert(0, "Distance", table["metric"].str.upper())
    return shown.assign(**{"Holm p": _p_values(table["p_holm"])})


def describe_distances(result: Distances) -> str:
    """What a reader needs in order to repeat these distances, and what limits them."""
    settings = result.settings
    embedder, reference = settings["embedder"], settings["reference"]
    source = f"{embedder['model']}, a vector per {embedder['pooling']}" if embedder else "given as arrays"
    sentences = [
        f"Embeddings: {source}, {settings['dimensions']} dimensions; {reference['n_clips']:,} reference clips.",
        f"KAD: {settings['kernel']} kernel, {settings['bandwidth_from']} bandwidth.",
    ]
    if min(reference["n_vectors"], result.table["n_vectors"].min()) <= settings["dimensions"]:
        sentences.append("With no more vectors than dimensions, FAD is strongly biased upward.")
    for metric, pairs in result.differences.groupby("metric"):
        if not pairs["comparable"].all():
            cause = "sets differ in size" if metric == "fad" else "bandwidths differ"
            sentences.append(f"The {cause}, so not all {str(metric).upper()}s can be compared.")
    if settings["skipped"]:
        sentences.append(f"{len(settings['skipped'])} unusable file(s) were left out.")
    return " ".join(sentences)


def describe_study(study: ListeningStudy) -> str:
    """How many ratings, listeners and items a study's numbers rest on."""
    kept, n_items = int((~study.screening["excluded"]).sum()), study.ratings["item"].nunique()
    return f"{len(study.ratings):,} ratings of {n_items} items by {kept} of {len(study.screening)} listeners."


def _p_values(values: pd.Series) -> list[str]:
    return [MISSING if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in values]
