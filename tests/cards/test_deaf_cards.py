"""Deaf systems for scenes and for tables of events."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import mixlab
from mixlab.cards import scorer
from mixlab.cards.dataset import load_scenes
from mixlab.cards.deaf_events import deaf_systems as always_on_events
from mixlab.cards.deaf_inventory import ConstantCounter
from mixlab.cards.judges.offline import exact_judge
from mixlab.cards.judging import Judge, Verdicts
from mixlab.cards.matching import detect
from mixlab.stats.deaf import against_deaf
from tests.card_rows import evaluate, prediction, random_sources, scene, source


def perfect(n, seed=0):
    rng = np.random.default_rng(seed)
    sources = [random_sources(rng) for _ in range(n)]
    return [[make(f"s{n}", *listed) for n, listed in enumerate(sources)] for make in (scene, prediction)]


def summary(*arguments, judge="exact"):
    return mixlab.score(*arguments, judge=judge).summary.set_index(["modality", "metric"])


def test_the_quick_counts_of_constant_answers_are_those_of_the_scorer():
    def judge(questions):
        """Takes any two names of one length for the same, and fails on the rain."""
        marks = [float(len(question.reference) == len(question.prediction)) for question in questions]
        return [None if q.reference == "rain" else {"similarity": m} for q, m in zip(questions, marks, strict=True)]

    rng = np.random.default_rng(0)
    scenes = load_scenes([scene(str(n), *random_sources(rng), duration=rng.uniform(7, 12)) for n in range(90)], "")[0]
    answers = [{}, {"music": [(0.0, 10.0)]}, {"speech": [(0.5, 2.0), (3.0, 6.55)], "music": [(4.0, 7.0)]}]
    answers += [{"cat": [(1.0, 4.0)], "hen": [(3.0, 9.0)], "door": [(2.0, 5.0)], "music": [(0.0, 3.0)]}]
    given, verdicts = rng.integers(4, size=90).tolist(), Verdicts(Judge(judge))
    pairings, expected = detect(scenes, [answers[number] for number in given], verdicts)
    assert expected[..., 0].sum(axis=(0, 2)).all() and any(pairing.sfx_unscored for pairing in pairings)
    assert (ConstantCounter(scenes).count(answers, given, verdicts) == expected).all()


def test_repeating_the_name_in_the_prompt_earns_no_gain():
    sources = [source(f"thing{n}", (1, 2), sounding_object=[f"thing{n}"]) for n in range(30)]
    rows = ([make(str(n), entry) for n, entry in enumerate(sources)] for make in (scene, prediction))
    table = summary(*rows).loc["sfx"].loc[["sounding_object", "card_score"]]
    assert table["score"].tolist() == table["deaf"].tolist() == [1, 1] and not table["beats_deaf"].any()


def test_a_card_score_has_a_deaf_value_though_one_field_cannot():
    sources = [source("music", (0, 9), loudness="Loud", **({} if n else {"genre": ["jazz"]})) for n in range(12)]
    table = summary(*([make(str(n), entry) for n, entry in enumerate(sources)] for make in (scene, prediction)))
    assert np.isnan(table.loc[("music", "genre"), "deaf"]) and table.loc[("music", "card_score"), "deaf"] == 1


def test_a_judge_that_may_cost_money_is_asked_only_what_scoring_needs():
    asked = []

    def paid(questions):
        asked.extend(questions)
        return exact_judge()(questions)

    result = mixlab.score(*perfect(20), judge=paid)
    assert len(asked) == result.results["judge"]["judge_calls"] and "no deaf score" in result.results["deaf_left_out"]
    deaf = result.summary.set_index(["modality", "metric"])["deaf_system"]
    assert deaf["sfx", "segment_f1"] == "" and deaf["all", "segment_f1"] != ""


def test_a_free_judge_gives_every_metric_a_deaf_score_and_a_large_dataset_is_sampled(monkeypatch):
    whole = summary(*perfect(60))
    monkeypatch.setattr(scorer, "JUDGED_SCENES", 40)
    sampled = summary(*perfect(60))
    for table in (whole, sampled):
        scored = table[table["score"].notna() & table.index.get_level_values("metric").str.contains("f1|card|end")]
        assert scored["deaf"].notna().all() and not (scored["deaf"] < scored["deaf_unfitted"] - 1e-9).any()
        assert table.loc[("all", "end_to_end"), "beats_deaf"]
    assert "on 40 of the scenes" in sampled.loc[("music", "card_score"), "deaf_system"]
    assert sampled.loc[("music", "loudness"), "deaf"] == whole.loc[("music", "loudness"), "deaf"]


def test_evaluate_gives_the_deaf_scores_that_score_shows():
    dataset, predictions = perfect(80)
    fields = evaluate(dataset, predictions).tables["fields"].rename(columns={"field": "metric"})
    both = mixlab.score(dataset, predictions, judge="exact").summary.merge(fields, on=["modality", "metric"])
    rows = both[both["metric"] == "end_to_end"]
    assert len(rows) == 4 and rows["deaf_x"].tolist() == pytest.approx(rows["deaf_y"].tolist())
    assert both.loc[both["metric"].isin(["segment_f1", "event_f1"]), "beats_deaf_y"].all()


def test_always_on_events():
    rows = [(f"{n}.wav", 0.0, 10.0, "hum") for n in range(20)] + [(f"{n}.wav", 2.0, 3.0, "dog") for n in range(10)]
    reference = pd.DataFrame(rows, columns=["filename", "onset", "offset", "event_label"])
    score = partial(mixlab.score_events, reference)
    row = against_deaf(score(reference), always_on_events(reference, score)).set_index("metric").loc["segment_f1"]
    assert (row["deaf"], row["deaf_system"]) == (pytest.approx(400 / 410), "the commonest class, always on")
    assert (row["deaf_unfitted"], row["deaf_unfitted_system"]) == (pytest.approx(420 / 610), "every class, always on")
