import json
import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixlab.choice.demo import demo_questions
from mixlab.choice.differences import reading_differences
from mixlab.choice.grading import grade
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


def test_counts_breakdowns_and_position_bias(tmp_path):
    grades = grade(replies(["A", "oboe", "A", "A", "no idea", "", None]), benchmark(tmp_path), bootstrap=QUICK)
    names = ["n", "n_unparsed", "n_missing", "accuracy", "chance", "instruction_following"]
    assert grades.summary.loc[0, names].tolist() == [8, 2, 2, 3 / 8, 0.25, 0.5]
    assert grades.breakdowns.set_index("value")["accuracy"].to_dict() == {"all": 3 / 8, "even": 0.5, "odd": 0.25}
    assert grades.positions["bias"].tolist() == [0.25, -0.25, 0, 0]


def test_refusals_are_never_guessed(tmp_path):
    result = grade(replies(["I cannot hear the clip"] * 200), benchmark(tmp_path, 200, WINDS[:2]), bootstrap=QUICK)
    assert result.summary.loc[0, ["accuracy", "n_unparsed", "chance"]].tolist() == [0, 200, 0.5]


def test_intervals_and_differences_resample_clips_as_scipy_does(tmp_path):
    right = np.random.default_rng(0).random((2, 60)) < [[0.7], [0.4]]
    tables = [
        replies(["AB"[i % 2] if hit else "C" for i, hit in enumerate(hits)], system=name)
        for name, hits in zip("xy", right, strict=True)
    ]
    grades = grade(pd.concat(tables), benchmark(tmp_path, 60), bootstrap=Bootstrap(200, "percentile"))
    x, y = right.reshape(2, 30, 2).mean(axis=2)
    for found, clips in (
        (grades.summary[["accuracy_low", "accuracy_high"]], x),
        (grades.comparisons[["low", "high"]], x - y),
    ):
        expected = stats.bootstrap(
            (clips,), np.mean, n_resamples=200, method="percentile", rng=np.random.default_rng(0)
        )
        assert found.iloc[0].tolist() == pytest.approx(list(expected.confidence_interval))


def test_rotations_expose_a_system_that_always_says_a(tmp_path):
    orders = [WINDS[i:] + WINDS[:i] for i in range(4)]
    tables = [
        replies(texts, system=system, options=[order] * 2)
        for order in orders
        for system, texts in (("deaf", ["A", "A"]), ("keen", ["ABCD"[order.index(key)] for key in WINDS[:2]]))
    ]
    summary = grade(pd.concat(tables)[:-1], benchmark(tmp_path, 2), bootstrap=QUICK).summary
    names = ["accuracy", "consistency", "circular_accuracy", "n_missing"]
    assert summary[names].to_numpy().tolist() == [[0.25, 0, 0, 0], [7 / 8, 0.5, 0.5, 1]]


def test_a_repeat_of_the_key_is_right_and_raises_chance(tmp_path):
    path = benchmark(tmp_path, 1, choices=["harp", "harp", "tuba", "gong"], answer="harp")
    with pytest.warns(MixlabWarning, match="duplicate options"):
        assert grade(replies(["B"]), path).summary.loc[0, ["accuracy", "chance"]].tolist() == [1, 0.5]


def test_unkeyed_questions_are_excluded_only_on_request(tmp_path):
    with pytest.warns(MixlabWarning, match="not among the options in 1 question.*q000"):
        questions = load_questions(benchmark(tmp_path, 2, answer="cello"))
    for exclude, expected in ((False, [2, 0.5, 0]), (True, [1, 1, 1])):
        result = grade(replies(["cello", "B"]), questions, exclude_unkeyed=exclude, bootstrap=QUICK).to_dict()
        assert [result[name] for name in ("n", "accuracy", "n_excluded")] == expected


def test_the_question_file_s_key_outranks_one_that_comes_with_a_reply(tmp_path):
    carried = replies(["B"], question="Which?", choices=[["oboe", "flute"]], answer="oboe")
    assert grade(carried).summary["accuracy"][0] == 0
    with pytest.warns(MixlabWarning, match="another key in the replies.*q000"):
        assert grade(carried, benchmark(tmp_path, 1)).summary["accuracy"][0] == 1


def test_letters_without_a_known_order_draw_a_warning():
    questions = demo_questions()[0]
    assert grade(questions[["id"]].assign(reply=questions["answer_text"]), questions).summary["accuracy"][0] == 1
    with pytest.warns(MixlabWarning, match="no order of options"):
        grade(questions[["id"]].assign(reply="A"), questions, bootstrap=QUICK)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([{"id": "q000", "reply": "A"}, {"id": "q9", "reply": "A"}], [], "line 2: no question has the id 'q9'"),
        ([{"id": "q000", "reply": "A"}] * 2, [], "line 2: a second reply"),
        ([{"id": "q000", "text": "A"}], [], "no column of reply"),
        ([{"id": "q000", "reply": "A", "options": ["x", "y"]}], [], "line 1: the key 'flute' is not among"),
        ([{"id": "q000", "reply": "A", "true_letter": "C"}], [], "shown in another order"),
        ([{"id": "q000", "reply": "A"}], ["--rule", "official"], "no official rule"),
    ],
)
def test_the_command_refuses_with_one_message(tmp_path, capsys, rows, flags, message):
    write_jsonl(tmp_path / "r.jsonl", rows)
    arguments = ["--questions", benchmark(tmp_path), "--replies", tmp_path / "r.jsonl", "--out", tmp_path / "o.json"]
    assert main(["grade", *map(str, arguments), *flags]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "o.json").exists()


def test_a_folder_holds_the_parts_of_one_system_or_several_systems(tmp_path):
    rows = replies(["A", "B", "=1+1", "B"]).to_dict("records")
    for name, part in (("runs/x/1", rows[:2]), ("runs/x/2", rows[2:]), ("runs/y", rows), ("runs/z", rows[:1])):
        write_jsonl(tmp_path / f"{name}.jsonl", part)
    arguments = ["grade", "--questions", benchmark(tmp_path, 4), "--out", tmp_path / "o.json", "--replies"]
    assert main([*map(str, arguments), str(tmp_path / "runs")]) == 0
    result = json.loads((tmp_path / "o.json").read_text())
    assert {row["system"]: row["accuracy"] for row in result["systems"]} == {"x": 0.75, "y": 0.75, "z": 0.25}
    assert main([*map(str, arguments), str(tmp_path / "runs/x"), "--per-item", str(tmp_path / "items.csv")]) == 0
    result = json.loads((tmp_path / "o.json").read_text())
    assert (result["n"], result["accuracy"], result["n_unparsed"]) == (4, 0.75, 1)
    assert result["intervals"]["accuracy"][0] < 0.25 and "'=1+1" in (tmp_path / "items.csv").read_text()


@pytest.mark.slow
def test_official_scores_are_reproduced(shared):
    folder = shared / "data/qa"
    desta = grade(folder / "mmau/outputs/desta2.5-audio.json", rule="official", bootstrap=QUICK).to_dict()
    assert (desta["accuracy"], desta["reply_columns"]) == (pytest.approx(0.66), ["model_prediction"])
    with pytest.warns(MixlabWarning, match="duplicate options|another key in the replies"):
        paths = folder / "mmau/outputs/desta2.5-audio.json", folder / "mmau/mmau-test-mini.json"
        assert grade(*paths, rule="official", bootstrap=QUICK).summary["accuracy"][0] == pytest.approx(0.66)
    with pytest.warns(MixlabWarning, match="empty option"):
        questions = load_questions(folder / "mmar/MMAR-meta.jsonl")
    taltech = grade(folder / "mmar/outputs/taltech-agent.jsonl", questions, rule="official", bootstrap=QUICK)
    assert taltech.summary["accuracy"][0] == pytest.approx(0.769)
    path = folder / "muchomusic/outputs_qwen_audio_mullama_40.csv"
    with pytest.warns(MixlabWarning, match="asked different questions"):
        items = grade(path, rule="official", bootstrap=QUICK).items
    recorded = pd.read_csv(path)
    assert sorted(zip(items["reply"], items["choice"], strict=True)) == sorted(
        zip(recorded["model_output"], recorded["extracted_response"], strict=True)
    )


@pytest.mark.parametrize("name", ["audio-flamingo-3", "qwen2.5-omni_reasoning"])
def test_every_difference_from_the_owners_letters_has_a_reason(shared, name):
    items = grade(shared / f"data/qa/mmau/outputs/{name}.jsonl", bootstrap=Bootstrap(resamples=0)).items
    differences = reading_differences(items)
    assert 0 < len(differences) < 0.15 * len(items)
    assert differences["our_reason"].str.startswith("the ").all()
    assert "not in the reply" not in set(differences["file_letter_is"])


def test_a_sonicbench_folder_carries_its_own_keys(shared, tmp_path):
    with tarfile.open(shared / "data/qa/sonicbench/results.tar.gz") as archive:
        archive.extractall(tmp_path, (entry for entry in archive if "/Qwen3-Omni/" in entry.name), filter="data")
    result = grade(tmp_path / "Results", bootstrap=QUICK).to_dict()
    assert (result["system"], result["n"], round(result["accuracy"], 3)) == ("Qwen3-Omni", 2400, 0.724)


def test_options_may_stand_inside_the_question(tmp_path):
    (tmp_path / "q.csv").write_text("id,instruction,gold\n1,Which drum? (a) snare (b) kick,(b) kick\n")
    questions = load_questions(tmp_path / "q.csv", columns={"question": "instruction", "answer": "gold"})
    assert questions.loc[0, ["question", "options", "answer"]].tolist() == ["Which drum?", ("snare", "kick"), 1]
