"""Spectral bias: the frequency profile, band by band."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mixlab.cards.fields import BAND_STEPS
from mixlab.cards.matching import Matching
from mixlab.cards.vocabulary import BANDS_HZ
from mixlab.stats.bootstrap import Bootstrap, intervals, ratio, ratios
from mixlab.stats.summary import interval_columns


def band_table(matchings: Mapping[str, Matching], bootstrap: Bootstrap) -> pd.DataFrame:
    """A row per system and band, over the matched cards on which both sides give that band.

    ``agreement`` is the official score of that band alone, ``deviation`` its distance from the mean of the systems
    that answer the band (Figure 19), and ``bias`` the mean error in levels, positive where the answer is too high.
    """
    scenes = next(iter(matchings.values())).scenes
    eids, cluster = np.unique([scene.eid for scene in scenes], return_inverse=True)
    sums = np.zeros((len(eids), 3, len(matchings), len(BANDS_HZ)))  # cluster, (answered, agreement, error), ...
    for position, matching in enumerate(matchings.values()):
        reference, predicted = (
            pd.DataFrame([side["frequency_profile"] or {} for side in sides], columns=list(BANDS_HZ), dtype=float)
            for sides in ([card.reference for card in matching.cards], [card.predicted for card in matching.cards])
        )
        error = (predicted - reference).to_numpy(dtype=float)
        parts = np.nan_to_num(np.stack([~np.isnan(error), 1 - np.abs(error) / BAND_STEPS, error], axis=1))
        np.add.at(sums[:, :, position], cluster[[card.scene for card in matching.cards]], parts)

    def statistics(totals: np.ndarray) -> np.ndarray:
        answered, agreement, error = totals.reshape(-1, *sums.shape[1:]).swapaxes(0, 1)
        agreement = ratio(agreement, answered)
        mean = ratio(np.nansum(agreement, axis=1, keepdims=True), (answered > 0).sum(axis=1, keepdims=True))
        return np.stack([agreement, agreement - mean, ratio(error, answered)], axis=1).reshape(len(totals), -1)

    bounds = np.array(intervals(sums.reshape(len(eids), -1), statistics, bootstrap))
    if bootstrap.is_covering:  # agreement is a plain ratio, which has a closed form
        agreed = sums[:, [1, 0]].reshape(len(eids), -1)
        bounds[:, : agreed.shape[1] // 2] = intervals(agreed, ratios, bootstrap)
    n_clusters = np.count_nonzero(sums[:, 0], axis=0).ravel()
    table = pd.MultiIndex.from_product([list(matchings), map(int, BANDS_HZ)], names=["system", "band_hz"]).to_frame(
        index=False
    )
    for name, block in zip(("agreement", "deviation", "bias"), np.split(bounds, 3, axis=1), strict=True):
        columns = interval_columns(tuple(block), n_clusters, name)
        table[[name, f"{name}_low", f"{name}_high"]] = np.column_stack([columns[name], columns["low"], columns["high"]])
    return table.assign(n_clusters=n_clusters)
