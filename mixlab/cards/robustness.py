"""Whether the scores survive other references or another judge."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mixlab.cards.judging import Verdicts
from mixlab.cards.matching import match_scenes
from mixlab.cards.schema import Prediction, Scene
from mixlab.cards.tally import score_table, tally_cards, tally_matching
from mixlab.io.errors import InputError, warn
from mixlab.stats.agreement import rank_agreement
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare, rank
from mixlab.stats.summary import summarize

Systems = Mapping[str, Sequence[Prediction]]


def compare_references(
    original: Sequence[Scene], validated: Sequence[Scene], systems: Systems, verdicts: Verdicts, bootstrap: Bootstrap
) -> pd.DataFrame:
    """Card scores against both sets of references, on the cards that both score (Table 1, Figure 18)."""
    corrected = {scene.eid: scene for scene in validated}
    kept = [index for index, scene in enumerate(original) if scene.eid in corrected]
    if not kept:
        raise InputError("the validated references share no scene with the dataset")
    if absent := corrected.keys() - {scene.eid for scene in original}:
        warn(f"{len(absent)} validated scene(s) are not in the dataset and were left out")
    versions = {"original": [original[i] for i in kept], "validated": [corrected[original[i].eid] for i in kept]}
    tallies = {}
    for name, predictions in systems.items():
        runs = {key: match_scenes(scenes, [predictions[i] for i in kept], verdicts) for key, scenes in versions.items()}
        # A card is known by the answer to it, since validation may have renamed its class.
        shared = set.intersection(
            *({(c.scene, c.modality, c.predicted_label) for c in run.cards} for run in runs.values())
        )
        for key, run in runs.items():
            rows = [n for n, c in enumerate(run.cards) if (c.scene, c.modality, c.predicted_label) in shared]
            tallies[name, key] = tally_cards([run.cards[n] for n in rows], [run.scores[n] for n in rows], len(kept))
    scores = score_table(versions["original"], tallies)
    if scores.empty:
        raise InputError("no system has a matched card in the validated scenes")
    table = compare(scores, "modality", between="condition", baseline="original", bootstrap=bootstrap)
    table = table.rename(columns={"score_a": "validated", "score_b": "original"})
    return table[
        ["system", "modality", "metric", "original", "validated", "difference", "low", "high", "p", "n_clusters"]
    ]


def compare_judges(
    scenes: Sequence[Scene], systems: Systems, judges: Mapping[str, Verdicts], bootstrap: Bootstrap
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Scores and ranks under each judge, and how far each two judges agree on the order (Table 14)."""
    wanted = [("sfx", "segment_f1"), ("all", "judged_fields")]
    tallies = {}
    for judge, verdicts in judges.items():
        for name, predictions in systems.items():
            tally = tally_matching(match_scenes(scenes, predictions, verdicts))
            tallies[name, judge] = {key: tally[key] for key in wanted if key in tally}
    scores = score_table(scenes, tallies)
    ranks = summarize(scores, "modality", bootstrap=bootstrap).drop(columns=["numerator", "denominator"])
    ranks = ranks.merge(rank(scores, "modality", bootstrap=bootstrap).drop(columns="score"))
    ranks = ranks.rename(columns={"condition": "judge"})
    agreements = {
        key: rank_agreement(group.pivot(index="system", columns="judge", values="score").reindex(columns=list(judges)))
        for key, group in ranks.groupby(["modality", "metric"], sort=False)
    }
    return ranks, pd.concat(agreements, names=["modality", "metric"]).reset_index([0, 1]).reset_index(drop=True)
