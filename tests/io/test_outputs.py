import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mixlab
from mixlab import InputError
from mixlab.cli.main import main
from mixlab.io.audio import write_audio
from mixlab.io.files import write_json
from mixlab.io.outputs import check_outputs

QUESTIONS = "id,question,A,B,answer\n1,Which?,dog,cat,A\n2,Which?,cow,hen,B\n"
REPLIES = '{"id": "1", "reply": "A"}\n{"id": "2", "reply": "B"}\n'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "replies" / "deep").mkdir(parents=True)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    Path("q.csv").write_text(QUESTIONS)
    Path("replies/deep/a.jsonl").write_text(REPLIES)
    Path("m.py").write_text("")
    return home


@pytest.mark.parametrize(
    ("output", "source"),
    [
        ("replies/deep/a.jsonl", "replies"),
        ("replies/deep/a.jsonl", "replies/*/*.jsonl"),
        ("replies/deep/a.jsonl", {"name": ["~/replies"]}),
        ("replies/../q.csv", Path("q.csv")),
        ("m.py", "m.py:function"),
        ("m.py", "m:function"),
        ("link", "q.csv"),
        ("hard", "q.csv"),
        ("q.csv", "linking"),
        ("new-store.sqlite", "new-store.sqlite"),
    ],
)
def test_an_output_that_is_read_is_refused(output, source):
    os.symlink("q.csv", "link")
    os.link("q.csv", "hard")
    os.mkdir("linking")
    os.symlink("../q.csv", "linking/q.csv")
    os.symlink(".", "linking/loop")
    with pytest.raises(InputError, match="destroy"):
        check_outputs([output], [None, source])


@pytest.mark.parametrize(
    ("files", "folders", "cause"),
    [
        (["a.json", "./a.json"], [], "named twice"),
        (["q.csv/deep/x.json"], [], "q.csv is a file"),
        (["a", "a/b"], [], "a is a file"),
        (["replies"], [], "is a folder"),
        ([], ["q.csv"], "q.csv is a file"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused(files, folders, cause):
    with pytest.raises(InputError, match=cause):
        check_outputs(files, folders=folders)


def test_new_files_streams_and_an_earlier_result_pass(home):
    write_json("replies/result.json", {"format_version": 1})
    outputs = ["replies/new.csv", "replies/result.json", "a/b/c.json", os.devnull, os.devnull, None]
    check_outputs(outputs, ["replies", "owner/name", object()], folders=["replies", "a"])
    assert not (home / "a").exists()


def test_home_is_expanded_where_a_file_is_opened(home, monkeypatch):
    monkeypatch.chdir(home.parent)
    mixlab.write_questions("~/copy.jsonl", mixlab.load_questions("~/q.csv"))
    assert len(mixlab.load_questions(Path("~/copy.jsonl"))) == 2
    pd.read_csv("~/q.csv").to_excel(home / "q.xlsx", index=False)
    assert len(mixlab.load_questions("~/q.xlsx")) == 2
    for condition in "ab":
        write_audio(f"~/{condition}/clip.wav", 0.1 * np.sin(np.arange(8_000)), 8_000)
    assert main(["listening", "export", "~/a", "other=~/b", "--out=~/study"]) == 0
    assert (home / "study/key.csv").exists()
    with pytest.raises(InputError, match="already holds a study"):
        mixlab.export_listening_study(["~/a", "~/b"], "~/study")
    assert os.listdir() == ["home"]


def test_a_name_may_begin_with_a_tilde(home):
    write_json("~old.json", {"a": 1})
    assert (home / "~old.json").exists()


def test_home_is_expanded_in_commands_and_functions(home, monkeypatch):
    monkeypatch.chdir(home.parent)
    (home / "replies/deep/b.jsonl").write_text(REPLIES)
    assert main(["evaluate", "--benchmark=~/q.csv", "--replies", "~/replies", "--out=~/o", "--resamples", "0"]) == 0
    assert len(pd.read_csv(home / "o/summary.csv")) == 2  # a system for each file in the folder
    result = mixlab.evaluate(Path("~/q.csv"), replies={"a": "~/replies/deep/a.jsonl"})
    assert result.items["score"].tolist() == [1, 1]
    assert os.listdir() == ["home"]
    assert pickle.loads(pickle.dumps(mixlab.evaluate)) is mixlab.evaluate


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_gives_one_message():
    with pytest.raises(InputError, match="cannot be written: No space"):
        write_json("/dev/full", {})
