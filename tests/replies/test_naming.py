from types import SimpleNamespace

import pandas as pd
import pytest

from mixlab.cards.predictions import load_predictions, read_runs, read_systems
from mixlab.cards.schema import Scene
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.io.files import write_jsonl


def rows(eids="ab", **labels):
    return [{"eid": eid, "sources": [], **labels} for eid in eids]


def write(folder, files):
    for name, content in files.items():
        write_jsonl(folder / f"{name}.jsonl", content)
    return [folder / f"{name}.jsonl" for name in files]


def sizes(runs):
    return {name: len(content) for name, content in runs.items()}


def test_rows_name_their_system_before_the_file_does_and_the_caller_before_both(tmp_path):
    named, plain = write(tmp_path, {"a": rows(system="My DSP"), "b.v2": rows()})
    assert list(read_systems([named, plain, str(named)])) == ["My DSP", "b.v2"]
    assert list(read_systems({"mine": named})) == ["mine"]


@pytest.mark.parametrize("labels", [(), ("condition",), ("system", "condition")])
def test_the_files_of_one_system_s_controls_are_one_system(tmp_path, labels):
    for system in ("x", "y-2.5", "z"):
        for condition, ending in (("original", ""), ("swap", ".swap"), ("no-audio", ".no-audio")):
            stated = {"system": system, "condition": condition}
            eids = "abc" if condition == "original" else "a"
            write(tmp_path, {system + ending: rows(eids, **{name: stated[name] for name in labels})})
    for given in (tmp_path, str(tmp_path / "*.jsonl"), sorted(tmp_path.iterdir())):
        assert len(read_runs(given)) == 9
        assert sizes(read_systems(given)) == {"x": 3, "y-2.5": 3, "z": 3}


def test_a_control_that_comes_alone_is_not_passed_off_as_the_system(tmp_path):
    control, dotted = write(tmp_path, {"a": rows(system="m", condition="silence"), "trained.noise": rows()})
    assert list(read_systems([control, dotted])) == ["m (silence)", "trained.noise"]


def test_two_runs_under_one_name_are_never_merged(tmp_path):
    paths = write(tmp_path, {"old": rows(system="m"), "new": rows(system="m"), "rest": rows("c", system="m")})
    with pytest.warns(MixlabWarning, match="both call their system 'm'"):
        assert sizes(read_systems(paths[:2])) == {"old": 2, "new": 2}
    assert sizes(read_systems(paths[1:])) == {"m": 3}
    with pytest.raises(InputError, match="a second run of m"):
        read_runs([SimpleNamespace(rows={"original": rows(system="m")})] * 2)


def test_folders_tell_files_of_one_name_apart_and_name_the_parts_of_a_system(tmp_path):
    paths = write(tmp_path, {"x/p": rows(), "y/p": rows(), "z/1": rows("a"), "z/2": rows("b")})
    assert list(read_systems(paths[:2])) == list(read_systems([tmp_path / "x", tmp_path / "y"])) == ["x/p", "y/p"]
    assert sizes(read_systems(tmp_path / "z")) == {"z": 2}


def test_runs_rows_and_tables_are_taken_as_they_are():
    run = SimpleNamespace(rows={"original": rows(system="m"), "swap": rows("a", system="m", audio_from="b")})
    expected = {("m", "original"): 2, ("m", "swap"): 1}
    assert sizes(read_runs(run)) == sizes(read_runs([run])) == sizes(read_runs(read_runs(run))) == expected
    assert read_runs(run)["m", "swap"][0]["audio_from"] == "b"
    assert sizes(read_systems(iter(rows()))) == sizes(read_systems(pd.DataFrame(rows()))) == {"system": 2}
    for nothing in (None, 3, [], SimpleNamespace(rows={})):
        with pytest.raises(InputError):
            read_runs(nothing)


def test_a_row_that_was_read_still_knows_its_file_and_line(tmp_path):
    (path,) = write(tmp_path, {"a": [*rows("a"), {"eid": "b", "sources": 3}]})
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: 'sources' must be"):
        load_predictions(read_systems(path)["a"][1:], [Scene("b", 10.0, {}, {}, 0, None, {})])
