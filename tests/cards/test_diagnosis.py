import copy
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mixlab
from benchmarks.planted_errors import measure
from mixlab.cards.tally import folded
from mixlab.cards.vocabulary import LOUDNESS_LABELS
from mixlab.cli.main import main
from mixlab.running.dealing import Entry, deal
from tests.card_rows import (
    QUICK,
    deaf_scores,
    evaluate,
    prediction,
    profile,
    random_benchmark,
    scene,
    source,
    write_rows,
)


def by_field(table, column="score"):
    return table.set_index(["modality", "field"])[column]


def deaf(dataset):
    return by_field(deaf_scores(dataset))


def test_what_never_changes_is_fully_guessed():
    card = {"loudness": "Quiet", "genre": ["folk", "pop"], "tempo": "no tempo", "short_caption": "Soft folk song plays"}
    scores = deaf([scene(str(n), source("music", (1, 3), (6, 9), **card), source("dog", (4, 5))) for n in range(20)])
    assert (scores[["music", "sfx", "all"]] == 1).all()


def test_the_deaf_answers_are_shown_by_fold():
    dataset = [scene(str(n), source("music", (1, 3), loudness="Quiet")) for n in range(20)]
    answers = evaluate(dataset, [prediction(row["eid"]) for row in dataset]).tables["deaf_answers"]
    assert answers[["fold", "source"]].values.tolist() == [[fold, "music"] for fold in range(10)]
    assert json.loads(answers["spans"][0]) == [pytest.approx([1, 3])]
    assert json.loads(answers["card"][0])["loudness"]["index"] == LOUDNESS_LABELS.index("Quiet")


def test_the_baseline_never_sees_the_scene_it_is_scored_on():
    scores = deaf(
        [
            scene(str(n), source(f"class {n}", (0, 9), sounding_object=[f"thing {n}"], loudness="Loud"))
            for n in range(20)
        ]
    )
    assert scores["sfx", "sounding_object"] == scores["sfx", "segment_f1"] == 0


def test_the_baseline_equals_an_exhaustive_search():
    """Ten scenes make ten folds, so each scene gets the best answer for the other nine."""
    rng = np.random.default_rng(0)
    loudness, active = (
        rng.choice(6, 10, p=[0.1, 0.1, 0.1, 0.5, 0.1, 0.1]),
        rng.random((10, 6)) < [0.9, 0.8, 0.5, 0.3, 0.1, 0.1],
    )
    dataset = [
        scene(
            str(n),
            source("music", *((k / 10, (k + 1) / 10) for k in np.flatnonzero(row)), loudness=LOUDNESS_LABELS[level]),
            duration=0.6,
        )
        for n, (level, row) in enumerate(zip(loudness, active, strict=True))
    ]
    hits = size = fit = 0
    for n in range(10):
        rest = np.delete(active, n, axis=0)
        answers = map(np.array, itertools.product([False, True], repeat=6))
        best = max(answers, key=lambda answer, rest=rest: (rest & answer).sum() / (rest.sum() + 9 * answer.sum()))
        hits, size = hits + 2 * (best & active[n]).sum(), size + best.sum() + active[n].sum()
        fit += 1 - abs(np.median(np.delete(loudness, n)) - loudness[n]) / 5
    scores = deaf(dataset)
    assert (scores["music", "segment_f1"], scores["music", "loudness"]) == pytest.approx((hits / size, fit / 10))


@pytest.fixture(scope="module")
def three_systems():
    dataset, perfect = random_benchmark(120)
    constant = [
        source(name, (2, 8), loudness="Medium", frequency_profile=profile(3)) for name in ("speech", "music", "dog")
    ]
    systems = {
        "hears": perfect,
        "guesses": random_benchmark(120, seed=1)[1],
        "constant": [prediction(row["eid"], *constant) for row in dataset],
    }
    return evaluate(dataset, systems)


def test_only_a_system_that_hears_gains_and_loses_it_under_the_swap(three_systems):
    fields = three_systems.tables["fields"].query("field in ['loudness', 'frequency_profile', 'segment_f1']")
    hears, others = fields.query("system == 'hears'"), fields.query("system != 'hears'")
    assert hears["gain"].tolist() == pytest.approx([1] * len(hears)) and (hears["swapped"] < hears["deaf_high"]).all()
    assert (others["gain"] < 0.2).all()
    constant = fields.query("system == 'constant'")
    assert constant["swapped"].tolist() == pytest.approx(constant["score"].tolist())


def test_a_fixed_card_for_each_name_earns_no_gain_and_survives_the_swap():
    kinds = [
        source("rain", (0, 9), loudness="Quiet", sounding_object=["water"]),
        source("gun", (1, 2), loudness="Very loud", sounding_object=["rifle"]),
    ]
    dataset = [scene(str(n), kinds[n % 2]) for n in range(30)]
    fields = (
        evaluate(dataset, [prediction(str(n), *kinds) for n in range(30)])
        .tables["fields"]
        .query("field == 'card_score'")
        .iloc[0]
    )
    assert fields["score"] == fields["deaf"] == fields["swapped"] == 1 and fields["deaf_all"] < 0.8


def test_finding_only_easy_sources_earns_no_gain():
    dataset = [
        scene(str(n), source("dog", (0, 1), loudness="Medium"), source("owl", (2, 3), loudness=LOUDNESS_LABELS[n % 6]))
        for n in range(30)
    ]
    row = (
        evaluate(dataset, [prediction(str(n), source("dog", (0, 1), loudness="Medium")) for n in range(30)])
        .tables["fields"]
        .query("field == 'loudness'")
        .iloc[0]
    )
    assert row["score"] == row["deaf"] == 1 > row["deaf_all"]


def test_giving_only_the_predictable_band_earns_no_gain():
    dataset = [scene(str(n), source("music", (0, 9), frequency_profile=profile(2, *[n % 7] * 9))) for n in range(30)]
    rows = [prediction(str(n), source("music", (0, 9), frequency_profile={"125": "medium-low"})) for n in range(30)]
    row = evaluate(dataset, rows).tables["fields"].query("field == 'frequency_profile'").iloc[0]
    assert row["score"] == row["deaf"] == 1 > row["deaf_all"]


def test_naming_only_the_common_type_earns_no_gain_over_all_types():
    music, speech = (source(name, (0, 9), loudness="Loud") for name in ("music", "speech"))
    dataset = [scene(str(n), music, *[speech] * (n % 5 == 0)) for n in range(50)]
    fields = evaluate(dataset, [prediction(str(n), music) for n in range(50)]).tables["fields"]
    pooled = fields.query("modality == 'all' and field in ['segment_f1', 'event_f1', 'end_to_end']")
    assert pooled["deaf"].tolist() == pytest.approx([10 / 11, 10 / 11, 5 / 6]) == pooled["score"].tolist()
    assert by_field(fields, "deaf")["speech", "segment_f1"] == pytest.approx(1 / 3)


def test_comparisons(three_systems):
    ranks = three_systems.tables["ranks"].query("modality == 'all' and metric == 'end_to_end'").set_index("system")
    assert ranks.loc["hears", ["rank", "rank_low", "rank_high"]].tolist() == [1, 1, 1]
    lead = three_systems.tables["field_differences"].query("a == 'hears' and metric == 'card_score'")
    assert len(lead) == 6 and (lead["p_holm"] < 0.01).all() and (lead["low"] > 0).all()
    needed = three_systems.tables["scenes_needed"].dropna(subset="scenes_needed")
    coarse = needed.set_axis(needed["a"] + needed["b"] + list(map(folded, needed["modality"], needed["metric"])))
    fine = mixlab.clusters_needed(three_systems, 0.01)
    fine = fine.set_axis(fine["a"] + fine["b"] + fine["metric"]).loc[coarse.index, "clusters_needed"]
    assert len(fine) > 30 and (fine / coarse["scenes_needed"]).between(3.9, 4).all()
    worst = three_systems.tables["worst_scenes"]
    assert worst.query("system == 'hears'")["points_lost"].max() == 0
    assert worst.query("system == 'guesses'")["omitted"].nlargest(3).min() >= 3


@given(st.lists(st.sampled_from("abcde"), max_size=12), st.integers(0, 5))
def test_a_swap_always_leaves_the_scene(eids, seed):
    blocks = deal([Entry("", eid, 10.0) for eid in eids], 2, seed)
    assert bool(blocks) == (len(set(eids)) > 1)
    assert all(len({eids[entry] for entry in row}) == len(row) > 1 for block in blocks for row in block)


DOG, BELL = source("dog", (0, 2), loudness="Very loud"), source("bell", (5, 7), loudness="Quiet")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ([DOG, BELL], []),
        ([DOG], [("omitted", "bell", "")]),
        ([DOG, BELL, source("speech", (1, 2))], [("invented", "", "speech")]),
        ([source("dog", (0, 2), (5, 7))], [("conflated", "bell; dog", "dog")]),
        ([source("noises", (0, 2), (5, 7))], [("conflated", "bell; dog", "noises")]),
        ([source("dog and bell", (0, 10))], [("conflated", "bell; dog", "dog-and-bell")]),
        ([source("dog", (0, 10))], [("omitted", "bell", ""), ("mistimed", "dog", "dog")]),
        ([source("dog", (0, 1)), source("growl", (1, 2)), BELL], [("split", "dog", "dog; growl")]),
        ([DOG, source("dog barking", (0, 2)), BELL], [("split", "dog", "dog; dog-barking")]),
        ([DOG, source("bell", (6.5, 8.5))], [("mistimed", "bell", "bell")]),
        ([DOG, source("bell", (5.9, 6.1), (6.5, 7.9))], []),
        ([DOG, source("owl", (5, 7))], [("omitted", "bell", ""), ("invented", "", "owl")]),
        ([DOG | {"card": BELL["card"]}, BELL], [("misbound", "dog", "dog")]),
    ],
)
def test_each_error_rule(answer, expected):
    errors = evaluate([scene("a", DOG, BELL)], [prediction("a", *answer)]).tables["errors"]
    assert list(errors[["kind", "reference", "prediction"]].fillna("").itertuples(index=False, name=None)) == expected


@pytest.mark.parametrize("noisy", [False, True])
def test_planted_errors_are_found(noisy):
    table = measure(random_benchmark(250, seed=4)[0], noisy=noisy, rounds=2)
    assert (table["planted"] >= 20).all() and (table["precision"] >= 0.9).all(), table
    # Under noise an exchange of two neighbouring labels cannot be told from two slips; the docs give the figure.
    assert (table["recall"].drop("misbound") >= 0.9).all() and table["recall"]["misbound"] >= (0.6 if noisy else 0.9), (
        table
    )


def test_misbinding_exceeds_chance_only_when_values_move_within_a_scene(three_systems):
    dataset, rows = random_benchmark(120)
    for row in rows:
        for entry, card in zip(row["cards"], np.roll([entry["card"] for entry in row["cards"]], 1), strict=True):
            entry["card"] = card
    moved = evaluate(dataset, rows).tables["misbinding"].query("modality == 'all'").iloc[0]
    unrelated = three_systems.tables["misbinding"].query("modality == 'all' and system == 'guesses'").iloc[0]
    assert moved["low"] > 0.2 and unrelated["low"] < 0 < unrelated["high"]


def test_polyphony_slope_and_spectral_bias_recover_what_was_planted():
    dataset, tilted, flat = [], [], []
    for n in range(40):
        others = [source(f"effect {k}", (0, 1)) for k in range(n % 4)]
        dataset.append(
            scene(str(n), source("music", (0, 9), loudness="Very loud", frequency_profile=profile(3)), *others)
        )
        tilted.append(prediction(str(n), source("music", (0, 9), frequency_profile=profile(1, *[3] * 8, 6))))
        flat.append(
            prediction(
                str(n), source("music", (0, 9), loudness=LOUDNESS_LABELS[5 - n % 4], frequency_profile=profile(3))
            )
        )
    result = evaluate(dataset, {"tilted": tilted, "flat": flat})
    assert result.tables["trends"].query("system == 'flat' and metric == 'card_score'")[
        "slope"
    ].item() == pytest.approx(-0.1)
    bands = result.tables["bands"].query("system == 'tilted'")
    assert bands["bias"].tolist() == [-2, *[0] * 8, 3]
    assert bands["deviation"].tolist() == pytest.approx([-1 / 6, *[0] * 8, -1 / 4])


def test_validated_references_are_compared_on_their_own_scenes():
    dataset = [scene(str(n), source("music", (0, 9), loudness="Loud" if n < 5 else "Quiet")) for n in range(9)]
    validated = [scene(str(n), source("music", (0, 9), loudness="Very loud")) for n in range(5)]
    rows = [prediction(str(n), source("music", (0, 9), loudness="Loud")) for n in range(9)]
    row = evaluate(dataset, rows, validated=validated).tables["references"].query("metric == 'card_score'").iloc[0]
    assert row[["original", "validated", "difference", "n_clusters"]].tolist() == pytest.approx([1, 0.8, -0.2, 5])


def test_a_contrary_judge_reverses_the_ranks():
    def contrary(questions):
        exact = mixlab.load_judge("exact")(questions)
        return [
            v if q.kind != "caption" else {k: 1 - x for k, x in v.items()}
            for q, v in zip(questions, exact, strict=True)
        ]

    dataset, right = random_benchmark(15)
    wrong = copy.deepcopy(right)
    for entry in (entry for row in wrong for entry in row["cards"]):
        entry["card"]["descriptive_caption"] = "Something else."
    result = evaluate(dataset, {"right": right, "wrong": wrong}, other_judges=[contrary])
    assert result.tables["judge_agreement"].query("metric == 'judged_fields'")["tau"].item() == -1


def test_without_judged_controls_the_judge_is_asked_only_what_scoring_asks():
    asked = []

    def paid(questions):
        asked.extend(questions)
        return mixlab.load_judge("exact")(questions)

    dataset, rows = random_benchmark(15)
    with pytest.warns(mixlab.MixlabWarning, match="have no deaf score"):
        result = evaluate(dataset, rows, judge=paid, judged_controls=False)
    assert len(dict(result.tables)) > 10  # each is made on first use
    assert len(asked) == mixlab.score(dataset, rows, judge="exact", bootstrap=QUICK).results["judge"]["judge_calls"]


@pytest.mark.slow
@pytest.mark.parametrize("n_scenes", [1, 2, 15])
def test_the_command_writes_its_tables_and_replays_them(tmp_path, capsys, n_scenes):
    dataset, rows = random_benchmark(n_scenes)
    files = [
        write_rows(tmp_path / "=good.jsonl", rows),
        write_rows(tmp_path / "empty.jsonl", [prediction(row["eid"]) for row in rows]),
    ]
    base = [
        "evaluate",
        "--benchmark",
        write_rows(tmp_path / "d.jsonl", dataset),
        "--replies",
        *files,
        "--resamples",
        50,
    ]
    live = ["--out", tmp_path / "live", "--judge", "exact", "--export-verdicts", tmp_path / "v.jsonl"]
    assert main(list(map(str, base + live))) == 0
    assert main(list(map(str, [*base, "--out", tmp_path / "again", "--verdicts", tmp_path / "v.jsonl"]))) == 0
    assert "warning" not in capsys.readouterr().err
    for path in (tmp_path / "live").glob("*.csv"):
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()
    fields, errors = (pd.read_csv(tmp_path / "live" / name) for name in ("fields.csv", "errors.csv"))
    assert list(fields)[:6] == ["system", "modality", "field", "score", "deaf", "gain"] and "'=good" in set(
        fields["system"]
    )
    assert set(zip(errors["system"], errors["kind"], strict=True)) == {("empty", "omitted")}
    assert json.loads((tmp_path / "live" / "result.json").read_text())["judged_controls"] is True
