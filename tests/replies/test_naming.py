from types import SimpleNamespace

import pandas as pd
import pytest

from mixlab import Bootstrap, evaluate
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.io.files import write_jsonl
from tests.card_rows import scene, source

pytestmark = pytest.mark.filterwarnings("ignore:.*it lacks . replies")


def rows(eids="ab", **labels):
    return [{"eid": eid, "sources": [], **labels} for eid in eids]


def write(folder, files):
    for name, content in files.items():
        write_jsonl(folder / f"{name}.jsonl", content)
    return [folder / f"{name}.jsonl" for name in files]


def evaluated(replies, eids="abc"):
    scenes = [scene(eid, source("dog", (0, 1))) for eid in eids]
    return evaluate(scenes, replies=replies, judge="exact", bootstrap=Bootstrap(resamples=0))


def sizes(replies, eids="abc"):
    """How many scenes each system answered."""
    items = evaluated(replies, eids).items
    return (items["ending"] != "missing").groupby(items["system"], sort=False).sum().to_dict()


def test_rows_name_their_system_before_the_file_does_and_the_caller_before_both(tmp_path):
    named, plain = write(tmp_path, {"a": rows(system="My DSP"), "b.v2": rows()})
    assert list(sizes([named, plain, str(named)])) == ["My DSP", "b.v2"]
    assert list(sizes({"mine": named})) == ["mine"]


@pytest.mark.parametrize("labels", [(), ("condition",), ("system", "condition")])
def test_the_files_of_one_system_s_controls_are_one_system(tmp_path, labels):
    for system in ("x", "y-2.5", "z"):
        for condition, ending in (("original", ""), ("swap", ".swap"), ("no-audio", ".no-audio")):
            stated = {"system": system, "condition": condition}
            eids = "abc" if condition == "original" else "a"
            write(tmp_path, {system + ending: rows(eids, **{name: stated[name] for name in labels})})
    for given in (tmp_path, str(tmp_path / "*.jsonl"), sorted(tmp_path.iterdir())):
        assert len(evaluated(given).all_scores.groupby(["system", "condition"], observed=True)) == 9
        assert sizes(given) == {"x": 3, "y-2.5": 3, "z": 3}


def test_a_control_that_comes_alone_is_not_passed_off_as_the_system(tmp_path):
    control, dotted = write(tmp_path, {"a": rows(system="m", condition="silence"), "trained.noise": rows()})
    assert list(sizes([control, dotted])) == ["m (silence)", "trained.noise"]


def test_two_runs_under_one_name_are_never_merged(tmp_path):
    paths = write(tmp_path, {"old": rows(system="m"), "new": rows(system="m"), "rest": rows("c", system="m")})
    with pytest.warns(MixlabWarning, match="both call their system 'm'"):
        assert sizes(paths[:2]) == {"old": 2, "new": 2}
    assert sizes(paths[1:]) == {"m": 3}
    with pytest.raises(InputError, match="a second run of m"):
        evaluated([SimpleNamespace(rows={"original": rows(system="m")})] * 2)


def test_folders_tell_files_of_one_name_apart_and_name_the_parts_of_a_system(tmp_path):
    paths = write(tmp_path, {"x/p": rows(), "y/p": rows(), "z/1": rows("a"), "z/2": rows("b")})
    assert list(sizes(paths[:2])) == list(sizes([tmp_path / "x", tmp_path / "y"])) == ["x/p", "y/p"]
    assert sizes(tmp_path / "z") == {"z": 2}


def test_runs_rows_and_tables_are_taken_as_they_are():
    run = SimpleNamespace(rows={"original": rows(system="m"), "swap": rows("a", system="m", audio_from="b")})
    for given in (run, [run], {("m", condition): content for condition, content in run.rows.items()}):
        assert sizes(given) == {"m": 2}
        assert evaluated(given).controls[["system", "condition", "n"]].to_numpy().tolist() == [["m", "swap", 1]]
    assert sizes(iter(rows())) == sizes(pd.DataFrame(rows())) == {"system": 2}
    for nothing in (None, 3, [], SimpleNamespace(rows={})):
        with pytest.raises(InputError):
            evaluated(nothing)


def test_a_row_that_was_read_still_knows_its_file_and_line(tmp_path):
    (path,) = write(tmp_path, {"a": [*rows("a"), {"eid": "b", "sources": 3}]})
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: 'sources' must be"):
        evaluated(path)


def test_two_controls_whose_names_the_system_s_holds_stay_apart():
    both = [*rows(system="m-no-audio", condition="no-audio"), *rows(system="m-no-audio", condition="audio")]
    assert list(sizes(both)) == ["m-no-audio (no-audio)", "m-no-audio (audio)"]
