"""`evaluate` on scenes: one deaf score with `score`, the tolerant verdict, and every ability of the judge."""

import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

import mixlab
from mixlab import InputError, MixlabWarning
from mixlab.cards.schema import FIELDS
from mixlab.cards.tally import folded
from mixlab.cli.main import main
from tests.card_rows import (
    QUICK,
    evaluate,
    prediction,
    quietly,
    random_benchmark,
    read_rows,
    scene,
    score,
    source,
    write_rows,
)
from tests.judge_server import judge_server
from tests.running.benchmarks import describe, pitch_of, write_scenes

EXACT = mixlab.load_judge("exact")
ANIMALS = ("dog", "cat", "cow", "hen", "owl", "pig")


def all_names_match(questions):
    """A judge that mixlab cannot know to be free, and that is far kinder than `exact`."""
    return [{"similarity": 1} if q.kind == "pair" else v for q, v in zip(questions, EXACT(questions), strict=True)]


def farm(n_scenes):
    return [scene(f"s{n}", source(ANIMALS[n % 6], (0, 5 + n % 4), loudness="Loud")) for n in range(n_scenes)]


def always(dataset, *sources):
    return [prediction(row["eid"], *sources) for row in dataset]


def by_metric(summary):
    return summary.set_axis(list(map(folded, summary["modality"], summary["metric"])))


def winners(metrics):
    return metrics.loc[metrics["beats_deaf"] & ~metrics["metric"].str.endswith(("precision", "recall")), "metric"]


@pytest.mark.parametrize("name", ["dog", "creature"])
@pytest.mark.parametrize("judged_controls", [True, False])
def test_a_constant_answer_never_beats_the_deaf_score_under_a_paid_judge(name, judged_controls):
    dataset = farm(60)
    rows = always(dataset, source(name, (0, 6), loudness="Loud"))
    with quietly():
        result = evaluate(dataset, rows, judge=all_names_match, judged_controls=judged_controls)
    assert result.summary["score"].item() > 0.85 and winners(result.metrics).tolist() == []
    assert winners(score(dataset, rows, judge=all_names_match).summary).tolist() == []


@pytest.mark.parametrize("n_names", [1, 3])
def test_nor_under_replayed_verdicts_that_know_nothing_of_the_deaf_system(tmp_path, n_names):
    dataset = farm(60)
    rows = [prediction(row["eid"], source(f"creature {n % n_names}", (0, 6))) for n, row in enumerate(dataset)]
    score(dataset, rows, judge=all_names_match).save(tmp_path / "r.json", verdicts=tmp_path / "v.jsonl")
    with pytest.warns(MixlabWarning, match="have no deaf score"):
        result = evaluate(dataset, rows, judge=None, verdicts=tmp_path / "v.jsonl")
    assert result.summary["score"].item() > 0.85 and winners(result.metrics).tolist() == []
    assert winners(score(dataset, rows, judge=mixlab.load_judge(verdicts=tmp_path / "v.jsonl")).summary).tolist() == []


@pytest.mark.parametrize("hears_speech", [False, True])
def test_without_a_judged_deaf_system_only_speech_and_music_can_make_the_lead(hears_speech):
    speech = [[source("speech", (0, 9))] * (n % 3 == 0) for n in range(90)]
    dataset = [scene(f"s{n}", source(ANIMALS[n % 6], (0, 2)), *speech[n]) for n in range(90)]
    guesses = [[source(f"creature {n % 3}", (0, 2)), *speech[n] * hears_speech] for n in range(90)]
    rows = [prediction(f"s{n}", *guess) for n, guess in enumerate(guesses)]
    row = by_metric(score(dataset, rows, judge=all_names_match).summary).loc["segment_f1"]
    assert row["beats_deaf"] == (row["gain_low"] > 0) == hears_speech


@pytest.mark.parametrize("n_scenes", [40, pytest.param(450, marks=pytest.mark.slow)])
def test_score_and_evaluate_give_one_deaf_score(n_scenes):
    dataset, rows = random_benchmark(n_scenes)[0], random_benchmark(n_scenes, seed=1)[1]
    official, ours = by_metric(score(dataset, rows).summary), evaluate(dataset, rows).metrics.set_index("metric")
    columns = ["score", "low", "high", "deaf", "deaf_low", "deaf_high", "deaf_system", "gain", "beats_deaf"]
    pd.testing.assert_frame_equal(ours.loc[official.index, columns], official[columns], check_names=False)
    assert ours.loc[["speech_card_score", "music_card_score", "sfx_card_score"], "deaf"].between(0.4, 0.9).all()


@pytest.mark.parametrize(
    "line", ["- {type} | {name} | {times}", "* {type} | {name} | {times}", "1. **{type}** | {name} | {times}"]
)
def test_the_verdict_rests_on_the_tolerant_reading_and_both_scores_are_shown(line):
    dataset, perfect = random_benchmark(40)

    def written(entry):
        kind = entry["type"].replace("sfx", "sound effect")
        return line.format(type=kind, name=entry["name"], times="{}-{}".format(*entry["spans"][0]))

    rows = [{"eid": row["eid"], "inventory": "\n".join(map(written, row["sources"]))} for row in perfect]
    with pytest.warns(MixlabWarning, match="--rule tolerant"):
        result = evaluate(dataset, rows)
    tolerant = evaluate(dataset, rows, rule="tolerant").summary.iloc[0]
    scores, summary = result.metrics.set_index("metric")["score"], result.summary.iloc[0]
    assert (scores["segment_f1"], scores["tolerant_segment_f1"], tolerant["score"]) == (0, 1, 1)
    assert (summary["verdict"], summary["drop"]) == ("listens", tolerant["drop"])
    assert "0.000 by the official rule and 1.000 by mixlab's" in " ".join(str(result).split())


@pytest.mark.slow
def test_full_controls_show_given_sources_and_stems(tmp_path):
    def model(prompt, samples, rate):
        hz = None if samples is None else pitch_of(samples, rate)
        is_stem = isinstance(hz, int) and hz > 1000
        return describe(prompt, hz).replace("Loud", "Loud" if is_stem else "Medium")

    scenes, out = write_scenes(tmp_path, 12), tmp_path / "out"
    result = mixlab.evaluate(scenes, model, controls="full", judge="exact", bootstrap=QUICK, out=out)
    controls = result.controls.set_index("condition").loc[["given-sources", "stem"]]
    assert controls["versus"].tolist() == ["original", "given-sources"]
    assert controls[["score", "difference"]].to_numpy().ravel().tolist() == pytest.approx([0.8, 0, 1, 0.2])
    assert "given-sources" in (out / "report.html").read_text() and "stem" in (out / "controls.csv").read_text()


@pytest.mark.parametrize("n_converted", [12, 7])
@pytest.mark.parametrize("key", ["sources", "predicted_sources"])
def test_milliseconds_are_refused(n_converted, key):
    dataset, rows = random_benchmark(12)
    for entry in (entry for row in rows[:n_converted] for entry in row["sources"]):
        entry["spans"] = [[1000 * time for time in span] for span in entry["spans"]]
    with pytest.raises(InputError, match="divide milliseconds by 1,000"):
        evaluate(dataset, [{"eid": row["eid"], key: row["sources"]} for row in rows])


def test_a_model_that_writes_milliseconds_itself_is_only_wrong():
    rows = [{"eid": f"s{n}", "inventory": "1. sound effect | dog | 1000-5000"} for n in range(6)]
    with quietly():
        assert evaluate(farm(6), rows).summary["score"].item() == 0


def test_the_template_captions_of_old_builds_are_left_out():
    card = {"loudness": "Loud", "short_caption": "A loud dog sound", "descriptive_caption": "A dog sounds once."}
    origins = {"origins": {"sfx": [dict.fromkeys(card, "rule") | {"class": "metadata"}]}}
    dataset = [scene(str(n), source("dog", (0, 1), **card)) | origins for n in range(4)]
    rows = always(dataset, source("dog", (0, 1), loudness="Loud", short_caption="It barks just once"))
    scores = evaluate(dataset, rows).metrics.set_index("metric")["score"]
    assert scores["sfx_card_score"] == 1 and not scores.index.str.contains("caption").any()


@pytest.fixture
def command(tmp_path):
    """Run ``mixlab evaluate`` on 12 scenes into a named folder, and return its ``result.json``."""
    dataset, rows = random_benchmark(12)
    for row in rows[::2]:
        row["cards"][0]["card"] = row["cards"][0]["card"] | {"descriptive_caption": "Something else."}
    files = (
        "--benchmark",
        write_rows(tmp_path / "d.jsonl", dataset),
        "--replies",
        write_rows(tmp_path / "p.jsonl", rows),
    )

    def run(out, *flags):
        assert main(list(map(str, ["evaluate", *files, "--resamples", 50, "--out", tmp_path / out, *flags]))) == 0
        return json.loads((tmp_path / out / "result.json").read_text())

    return run


@pytest.mark.slow
def test_the_command_asks_a_served_judge_once_and_replays_its_verdicts(command, tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "not-a-real-key")
    with judge_server() as (url, seen):
        judge = ["--judge", "m", "--judge-url", url, "--judge-api-key-env", "JUDGE_KEY", "--judge-workers", 2]
        judge += ["--judge-store", tmp_path / "store", "--judge-max-tokens", 77, "--judge-attempts", 1]
        live = command("live", *judge, "--max-judge-failures", 0, "--export-verdicts", tmp_path / "v.jsonl")
        assert {body["max_tokens"] for body in seen} == {77} and len(seen) == len(read_rows(tmp_path / "store"))
        seen.clear()
        stored = command("stored", *judge)
    replayed = command("replayed", "--verdicts", tmp_path / "v.jsonl")
    assert not seen and live["metrics"] == stored["metrics"] == replayed["metrics"]
    assert live["systems"] == replayed["systems"] and replayed["judge"]["judge_model"] == "m"


@pytest.mark.slow
def test_the_command_gives_a_judge_the_authors_prompts(command, monkeypatch):
    theirs = SimpleNamespace(
        PAIR_SIMILARITY="P", TAG_SET="T", CAPTION_RUBRIC="C", VERSION="v6.1", fingerprint=lambda: "abc"
    )
    theirs.judge_messages = lambda template, **parts: [{"role": "user", "content": f"{template} {parts}"}]
    hints = SimpleNamespace(FIELDS={kind: {name: {"hint": "H"} for name in names} for kind, names in FIELDS.items()})
    monkeypatch.setitem(sys.modules, "mixcards_eval", SimpleNamespace(prompts=theirs, format=hints))
    with judge_server(lambda *_: '{"similarity": 1}') as (url, seen):
        name = "meta-llama/Meta-Llama-3-8B-Instruct"
        result = command("out", "--judge", name, "--judge-url", url, "--judge-prompts", "official")
    assert {body["messages"][0]["content"][0] for body in seen} == {"P", "T", "C"}
    assert result["comparable_with_paper"] and result["judge"]["prompt_fingerprint"] == "abc"


@pytest.mark.slow
def test_the_command_writes_the_sheet_and_corrects_as_score_does(command, tmp_path, capsys):
    command("first", "--judge", "exact", "--sample-verdicts", tmp_path / "sheet.csv")
    files = ["--dataset", tmp_path / "d.jsonl", "--predictions", tmp_path / "p.jsonl", "--out", tmp_path / "r.json"]
    official = list(map(str, ["score", *files, "--judge", "exact", "--resamples", 50]))
    assert main([*official, "--sample-verdicts", str(tmp_path / "official.csv")]) == 0
    assert (tmp_path / "sheet.csv").read_bytes() == (tmp_path / "official.csv").read_bytes()
    sheet = pd.read_csv(tmp_path / "sheet.csv")
    sheet.assign(**dict.fromkeys(sheet.columns[sheet.isna().all()], 1)).to_csv(tmp_path / "sheet.csv", index=False)
    command("second", "--judge", "exact", "--better-verdicts", tmp_path / "sheet.csv")
    assert "corrected [95% interval]" in capsys.readouterr().out
    assert main([*official, "--better-verdicts", str(tmp_path / "sheet.csv")]) == 0
    expected = pd.DataFrame(json.loads((tmp_path / "r.json").read_text())["judge_error"])
    ours = pd.read_csv(tmp_path / "second/judge_error.csv")
    assert ours["score"].tolist() == pytest.approx(expected["score"].tolist())
    assert (ours["score"] > ours["judged"] + 0.01).any()


@pytest.mark.slow
def test_the_command_takes_validated_references_and_further_judges(command, tmp_path):
    validated = read_rows(tmp_path / "d.jsonl")[:5]
    for row in validated:
        for card in filter(None, [row["cards"]["speech"], row["cards"]["music"], *row["cards"]["sfx"]]):
            card["perceived_audio_quality"] = ["muffled"]
    command("first", "--judge", "exact", "--export-verdicts", tmp_path / "v.jsonl")
    further = ["--validated", write_rows(tmp_path / "validated.jsonl", validated)]
    command("out", "--judge", "exact", *further, "--also-judge", f"replay:{tmp_path / 'v.jsonl'}")
    references, judges = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("references", "judges"))
    rows = references.query("metric == 'perceived_audio_quality'")
    assert rows[["original", "validated"]].values.tolist() == [[1, 0]] * 3 and rows["n_clusters"].max() <= 5
    assert judges["judge"].nunique() == 2 and (judges.groupby(["modality", "metric"])["score"].nunique() == 1).all()
