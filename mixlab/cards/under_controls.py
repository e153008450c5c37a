"""Scenes under each control, by type of source, with the deaf baseline on the very cards that were scored."""

import numpy as np
import pandas as pd

from mixlab.cards.deaf import deaf_on_same_cards, fit_deaf
from mixlab.cards.judging import Verdicts
from mixlab.cards.matching import match_scenes
from mixlab.cards.schema import MEASURED_FIELDS
from mixlab.cards.tally import HEADLINE_METRICS, Tally, score_table, tally_matching
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.summary import summarize


def scores_under_controls(
    answers: pd.DataFrame, verdicts: Verdicts, *, judged: bool, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The score table, and each score's ``deaf`` value. Every run of `answers` holds the same scenes, in one order."""
    runs = dict(iter(answers.groupby(["system", "condition"], sort=False)))
    scenes = list(next(iter(runs.values()))["reference"])
    fitted = fit_deaf(scenes, verdicts, judged=judged, seed=seed)
    tallies, deaf = {}, {}
    for name, run in runs.items():
        is_given = run["sources_given"].any()  # such sources earn no Stage 1 score
        matching = match_scenes(scenes, list(run["reading"]), verdicts)
        kept = {"end_to_end", *MEASURED_FIELDS, *(("card_score",) if is_given else HEADLINE_METRICS)}
        tallies[name] = {key: part for key, part in tally_matching(matching).items() if key[1] in kept}
        unknown = {key: 0 * part for key, part in tallies[name].items()}
        floor = deaf_on_same_cards(fitted, matching)
        deaf[name] = unknown | (_with_sources_given(floor) if is_given else floor)
    verdicts.check()
    floors = summarize(score_table(scenes, deaf), "modality", bootstrap=Bootstrap(resamples=0))
    return score_table(scenes, tallies), floors.rename(columns={"score": "deaf"})


def _with_sources_given(deaf: Tally) -> Tally:
    """A deaf system that is told the sources misses none, so its end-to-end score is its card score."""
    cards = {(modality, "end_to_end"): part for (modality, metric), part in deaf.items() if metric == "card_score"}
    pooled = {("all", "end_to_end"): np.sum(list(cards.values()), axis=0)} if cards else {}
    return {key: part for key, part in deaf.items() if key[1] != "end_to_end"} | cards | pooled
