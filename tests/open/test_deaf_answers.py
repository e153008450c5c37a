"""Deaf systems for open answers."""

import json
import tarfile
from functools import partial

import numpy as np
import pandas as pd
import pytest

import mixlab
from mixlab.cli.main import main
from mixlab.open.deaf import deaf_systems
from mixlab.stats.deaf import against_deaf
from mixlab.stats.summary import score_rows


def deaf(references, score, task, **columns):
    answers = mixlab.read_answers(pd.DataFrame({"reference": references, "reply": references} | columns))
    return against_deaf(score(answers), deaf_systems(answers, score, task)).set_index("metric")


def same_text(answers):
    return score_rows(answers, {"same": answers["reply"] == answers["reference"]})


@pytest.mark.parametrize("task", ["captions", "labels", None])
@pytest.mark.parametrize("excerpts", [1, 3])
def test_no_reference_is_scored_against_itself_or_its_recording(task, excerpts):
    references = np.repeat([f"word{n}" for n in range(12)], excerpts)
    columns = {
        "id": range(len(references)),
        "clip": references,
        "question": [f"about {n}?" for n in range(12) for _ in range(excerpts)],
    }
    row = deaf(references, same_text, task, **columns).loc["same"]
    assert row["deaf"] == 0 and row["beats_deaf"]


def test_each_prompt_gets_its_own_constant():
    row = deaf(["rock", "piano"] * 20, mixlab.score_labels, "labels", question=["Genre?", "Instrument?"] * 20)
    assert row.loc["accuracy", ["deaf", "deaf_system"]].tolist() == [1, "the commonest answer for each prompt"]


def test_a_constant_system_that_mixlab_would_not_think_of_does_not_beat_the_deaf_score():
    rng = np.random.default_rng(0)
    beats = [", ".join(map(str, np.arange(rng.random(), 10, 0.5).round(2))) for _ in range(30)]
    flurry = ", ".join(map(str, np.arange(0, 10, 0.14).round(2)))
    row = deaf(beats, partial(mixlab.score_music_task, task="beats"), "beats", reply=flurry).loc["beat_f"]
    assert row["above_deaf"] == 0 and not row["beats_deaf"] and row["deaf"] > row["deaf_unfitted"]


@pytest.mark.parametrize(
    ("task", "reference", "metric", "name"),
    [
        ("rankings", lambda n: ["hit", f"song {n}"], "mrr", "the most popular items"),
        ("melody", lambda n: f"[(0.0, 60), ({n + 1}.0, 60)]", "melody_accuracy", "the commonest note, held"),
        ("technique", lambda n: "[(0.0, 4.0, 'Vibrato')]", "f1", "every technique, always on"),
    ],
)
def test_a_planted_regularity_is_found(task, reference, metric, name):
    score = mixlab.score_rankings if task == "rankings" else partial(mixlab.score_music_task, task=task)
    row = deaf([reference(n % 3 if task == "melody" else n) for n in range(15)], score, task).loc[metric]
    assert (row["deaf"], row["deaf_system"], row["beats_deaf"]) == (1, name, False)


@pytest.mark.parametrize(
    ("file", "task", "expected"),
    [("GS_key", "key", (0.158, "always C minor")), ("gtzan_beat", "beats", (0.289, "a metronome at 120 BPM"))],
)
def test_the_command_on_cmi_bench(shared, tmp_path, capsys, file, task, expected):
    with tarfile.open(shared / "data/cmi/cmi.tar.xz") as archive:
        member = next(member for member in archive if member.name.endswith(f"flamingo_{file}.jsonl"))
        (tmp_path / "replies.json").write_bytes(archive.extractfile(member).read())
    out = tmp_path / "out"
    assert main(["evaluate", "--task", task, "--replies", str(tmp_path / "replies.json"), "--out", str(out)]) == 0
    row = json.loads((out / "result.json").read_text())["systems"][0]
    assert (round(row["deaf"], 3), row["deaf_system"]) == expected and not row["beats_deaf"]
    assert expected[1] in capsys.readouterr().out and row["deaf_fitted"] == (task == "key")
