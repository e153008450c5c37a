import json
import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixlab import InputError, evaluate
from mixlab.choice.demo import demo_questions
from mixlab.choice.loading import load_questions
from mixlab.cli.main import main
from mixlab.io.errors import MixlabWarning
from mixlab.io.files import write_jsonl
from mixlab.stats.bootstrap import Bootstrap

QUICK = Bootstrap(resamples=200)
WINDS = ["flute", "oboe", "horn", "tuba"]


def benchmark(tmp_path, n=8, options=WINDS, **changes):
    rows = [
        {"id": f"q{i:03}", "question": "Which?", "choices": options, "answer": options[i % 2]}
        | {"audio": f"{i // 2:03}.wav", "category": ["all", "odd" if i % 2 else "even"]}
        for i in range(n)
    ]
    rows[0] |= changes
    write_jsonl(tmp_path / "questions.jsonl", rows)
    return tmp_path / "questions.jsonl"


def replies(texts, **columns):
    return pd.DataFrame({"id": [f"q{i:03}" for i in range(len(texts))], "reply": texts, **columns})


def scores(result, table=None):
    """The first system's score on each metric."""
    rows = result.metrics if table is None else result.tables[table]
    return rows.drop_duplicates("metric").set_index("metric")["score"]


def test_counts_breakdowns_and_position_bias(tmp_path):
    given = replies(["A", "oboe", "A", "A", "no idea", "", None])
    with pytest.warns(MixlabWarning, match="lacks 2 replies of 8"):
        result = evaluate(benchmark(tmp_path), replies=given, bootstrap=QUICK)
    assert result.summary.loc[0, ["n", "n_unanswered", "score"]].tolist() == [8, 4, 3 / 8]
    assert (result.items["ending"] == "missing").sum() == 2 and result.items["reading"].isna().sum() == 4
    assert scores(result, "chance")[["chance", "instruction_following"]].tolist() == [0.25, 0.5]
    assert result.breakdowns.set_index("value")["score"].to_dict() == {"all": 3 / 8, "even": 0.5, "odd": 0.25}
    assert result.tables["positions"]["bias"].tolist() == [0.25, -0.25, 0, 0]


def test_refusals_are_never_guessed(tmp_path):
    refusals = replies(["I cannot hear the clip"] * 200)
    result = evaluate(benchmark(tmp_path, 200, WINDS[:2]), replies=refusals, bootstrap=QUICK)
    assert result.summary.loc[0, ["score", "n_unanswered"]].tolist() == [0, 200]
    assert scores(result, "chance")["chance"] == 0.5


def test_intervals_and_differences_resample_clips_as_scipy_does(tmp_path):
    right = np.random.default_rng(0).random((2, 60)) < [[0.7], [0.4]]
    tables = [
        replies(["AB"[i % 2] if hit else "C" for i, hit in enumerate(hits)], system=name)
        for name, hits in zip("xy", right, strict=True)
    ]
    result = evaluate(benchmark(tmp_path, 60), replies=pd.concat(tables), bootstrap=Bootstrap(200, "percentile"))
    x, y = right.reshape(2, 30, 2).mean(axis=2)
    for bounds, clips in ((result.summary, x), (result.differences, x - y)):
        expected = stats.bootstrap(
            (clips,), np.mean, n_resamples=200, method="percentile", rng=np.random.default_rng(0)
        )
        assert bounds.loc[0, ["low", "high"]].tolist() == pytest.approx(list(expected.confidence_interval))


def test_rotations_expose_a_system_that_always_says_a(tmp_path):
    orders = [WINDS[i:] + WINDS[:i] for i in range(4)]
    tables = [
        replies(texts, system=system, options=[order] * 2)
        for order in orders
        for system, texts in (("deaf", ["A", "A"]), ("keen", ["ABCD"[order.index(key)] for key in WINDS[:2]]))
    ]
    with pytest.warns(MixlabWarning, match="keen: it lacks 1 replies of 8"):
        result = evaluate(benchmark(tmp_path, 2), replies=pd.concat(tables)[:-1], bootstrap=QUICK)
    table = result.metrics.pivot(index="system", columns="metric", values="score").loc[["deaf", "keen"]]
    names = ["accuracy", "consistency", "circular_accuracy"]
    assert table[names].to_numpy().tolist() == [[0.25, 0, 0], [7 / 8, 0.5, 0.5]]


def test_a_repeat_of_the_key_is_right_and_raises_chance(tmp_path):
    path = benchmark(tmp_path, 1, choices=["harp", "harp", "tuba", "gong"], answer="harp")
    with pytest.warns(MixlabWarning, match="duplicate options"):
        result = evaluate(path, replies=replies(["B"]))
    assert (result.summary["score"][0], scores(result, "chance")["chance"]) == (1, 0.5)


def test_unkeyed_questions_are_excluded_only_on_request(tmp_path):
    with pytest.warns(MixlabWarning, match="not among the options in 1 question.*q000"):
        questions = load_questions(benchmark(tmp_path, 2, answer="cello"))
    for exclude, expected, fate in ((False, [2, 0.5], "count as wrong"), (True, [1, 1], "are left out")):
        with pytest.warns(MixlabWarning, match=f"1 question.* no usable key and {fate}"):
            result = evaluate(questions, replies=replies(["cello", "B"]), exclude_unkeyed=exclude, bootstrap=QUICK)
        assert result.summary.loc[0, ["n", "score"]].tolist() == expected


def test_the_question_file_s_key_outranks_one_that_comes_with_a_reply(tmp_path):
    carried = replies(["B"], question="Which?", choices=[["oboe", "flute"]], answer="oboe")
    assert evaluate(replies=carried).summary["score"][0] == 0
    with pytest.warns(MixlabWarning, match="another key in the replies.*q000"):
        assert evaluate(benchmark(tmp_path, 1), replies=carried).summary["score"][0] == 1


def test_letters_without_a_known_order_are_refused():
    questions = demo_questions()[0]
    in_words = questions[["id"]].assign(reply=questions["answer_text"])
    assert evaluate(questions, replies=in_words, bootstrap=QUICK).summary["score"][0] == 1
    with pytest.raises(InputError, match="no order of options"):
        evaluate(questions, replies=in_words.assign(reply="A"))


@pytest.mark.filterwarnings("ignore:.*it lacks 7 replies")
@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([{"id": "q000", "reply": "A"}, {"id": "q9", "reply": "A"}], [], "line 2: no item has the id 'q9'"),
        ([{"id": "q000", "reply": "A"}] * 2, [], "line 2: a second reply"),
        ([{"id": "q000", "text": "A"}], [], "no column of reply"),
        ([{"id": "q000", "reply": "A", "options": ["x", "y"]}], [], "line 1: the key 'flute' is not among"),
        ([{"id": "q000", "reply": "A", "true_letter": "C"}], [], "shown in another order"),
        ([{"id": "q000", "reply": "A"}], ["--rule", "official"], "no official rule"),
    ],
)
def test_the_command_refuses_with_one_message(tmp_path, capsys, rows, flags, message):
    write_jsonl(tmp_path / "r.jsonl", rows)
    arguments = ["--benchmark", benchmark(tmp_path), "--replies", tmp_path / "r.jsonl", "--out", tmp_path / "o"]
    assert main(["evaluate", *map(str, arguments), *flags]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "o").exists()


def test_a_folder_holds_the_parts_of_one_system_or_several_systems(tmp_path):
    rows = replies(["A", "B", "=1+1", "B"]).to_dict("records")
    for name, part in (("runs/x/1", rows[:2]), ("runs/x/2", rows[2:]), ("runs/y", rows), ("runs/z", rows[:1])):
        write_jsonl(tmp_path / f"{name}.jsonl", part)
    arguments = ["evaluate", "--benchmark", benchmark(tmp_path, 4), "--out", tmp_path / "o", "--replies"]
    assert main([*map(str, arguments), str(tmp_path / "runs")]) == 0
    rows = json.loads((tmp_path / "o/result.json").read_text())["systems"]
    assert {row["system"]: row["score"] for row in rows} == {"x": 0.75, "y": 0.75, "z": 0.25}
    assert main([*map(str, arguments), str(tmp_path / "runs/x")]) == 0
    (row,) = json.loads((tmp_path / "o/result.json").read_text())["systems"]
    assert (row["n"], row["score"], row["n_unanswered"]) == (4, 0.75, 1)
    assert row["low"] < 0.25 and "'=1+1" in (tmp_path / "o/items.csv").read_text()


@pytest.mark.slow
def test_official_scores_are_reproduced(shared):
    folder, official = shared / "data/qa", {"rule": "official", "bootstrap": QUICK}
    desta = folder / "mmau/outputs/desta2.5-audio.json"
    assert evaluate(replies=desta, **official).summary["score"][0] == pytest.approx(0.66)
    with pytest.warns(
        MixlabWarning, match="duplicate options|another key in the replies|other options|another question"
    ):
        result = evaluate(folder / "mmau/mmau-test-mini.json", replies=desta, **official)
    assert result.summary["score"][0] == pytest.approx(0.66)
    assert result.about["inputs"][0]["official_reply"] == "model_prediction"
    with pytest.warns(MixlabWarning, match="empty option"):
        questions = load_questions(folder / "mmar/MMAR-meta.jsonl")
    taltech = evaluate(questions, replies=folder / "mmar/outputs/taltech-agent.jsonl", **official)
    assert taltech.summary["score"][0] == pytest.approx(0.769)
    path = folder / "muchomusic/outputs_qwen_audio_mullama_40.csv"
    with pytest.warns(MixlabWarning, match="it lacks .. replies of 37"):
        items = evaluate(replies=path, **official).items.query("ending != 'missing'")
    choices = [-1 if pd.isna(reading) else "ABCD".index(reading[1]) for reading in items["reading"]]
    recorded = pd.read_csv(path)
    assert sorted(zip(items["reply"], choices, strict=True)) == sorted(
        zip(recorded["model_output"], recorded["extracted_response"], strict=True)
    )


@pytest.mark.parametrize("name", ["audio-flamingo-3", "qwen2.5-omni_reasoning"])
def test_every_difference_from_the_owners_letters_has_a_reason(shared, name):
    result = evaluate(replies=shared / f"data/qa/mmau/outputs/{name}.jsonl", bootstrap=Bootstrap(resamples=0))
    differences = result.tables["letter_differences"]
    assert 0 < len(differences) < 0.15 * len(result.items)
    assert differences["our_reason"].str.startswith("the ").all()
    assert "not in the reply" not in set(differences["file_letter_is"])


def test_a_sonicbench_folder_carries_its_own_keys(shared, tmp_path):
    with tarfile.open(shared / "data/qa/sonicbench/results.tar.gz") as archive:
        archive.extractall(tmp_path, (entry for entry in archive if "/Qwen3-Omni/" in entry.name), filter="data")
    row = evaluate(replies=tmp_path / "Results", bootstrap=QUICK).summary.iloc[0]
    assert (row["system"], row["n"], round(row["score"], 3)) == ("Qwen3-Omni", 2400, 0.724)


def test_options_may_stand_inside_the_question(tmp_path):
    (tmp_path / "q.csv").write_text("id,instruction,gold\n1,Which drum? (a) snare (b) kick,(b) kick\n")
    questions = load_questions(tmp_path / "q.csv", columns={"question": "instruction", "answer": "gold"})
    assert questions.loc[0, ["question", "options", "answer"]].tolist() == ["Which drum?", ("snare", "kick"), 1]
