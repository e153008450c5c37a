import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.event_speed import PAIRS, SETTINGS, our_counts
from mixlab import Bootstrap, InputError, MixlabWarning
from mixlab.cards.detection import match_overlapping_events
from mixlab.cards.event_tables import read_estimates, score_events
from mixlab.cli.main import main
from mixlab.io.events import read_events
from mixlab.scenes.ontology import Ontology
from mixlab.scenes.templates import read_strong_labels
from mixlab.stats.classes import summarize_classes


def events(*rows):
    return pd.DataFrame([("a", *row)[-4:] for row in rows], columns=["filename", "onset", "offset", "event_label"])


def f1(reference, estimate, kind="event", average="micro", **settings):
    table = summarize_classes(score_events(reference, estimate, **settings), bootstrap=Bootstrap(resamples=0))
    return table.set_index(["metric", "average"]).loc[(f"{kind}_f1", average), "score"]


@pytest.mark.parametrize("pair", PAIRS)
def test_counts_equal_sed_evals_on_exact_times(shared, pair):
    recorded = json.loads(Path(__file__).with_name("sed_eval_counts.json").read_text())
    for name, settings in SETTINGS.items():
        counts = our_counts([shared / "data/sed" / file for file in PAIRS[pair]], settings)[0]
        assert counts == recorded[f"{pair}, {name}"]["exact"]


def test_known_faults_of_peers():
    dog = events((0, 1, "dog"))
    assert f1(events((0, 1, "dog"), (2, 3, "bell")), dog, average="macro") == 0.5
    crossing = events((2.0, 9, "dog"), (3.4, 9, "dog")), events((2.6, 3, "dog"), (1.2, 2, "dog"))
    assert f1(*crossing, collar=1, offset_share=None) == 1
    long, short = events((0, 8, "dog")), events((0, 5, "dog"))
    assert (f1(long, short, collar=1), f1(long, short, collar=1, offset_share=0)) == (1, 0)
    assert f1(events((1.2, 4, "dog")), events((2.2, 4, "dog")), collar=1) == 1
    assert f1(events((0.3, 0.5, "dog")), events((0.31, 0.5, "dog")), "segment", segment_seconds=0.1) == 1
    two, one = events((1, 4, "dog"), (3, 6, "dog")), events((1, 6, "dog"))
    assert (f1(two, two), f1(two, one), f1(two, one, merge_overlaps=True), f1(two, one, "segment")) == (1, 0, 1, 1)
    with pytest.warns(MixlabWarning, match="holds no events"):
        assert f1(dog, events()) == 0


def test_clips_without_events_and_unknown_clips():
    reference = events(("a/x.wav", None, None, None), ("b.wav", 0, 1, "bell"))
    assert f1(reference, events(("a//x.wav", 0, 1, "bell"), ("b.wav", 0, 1, "bell"))) == pytest.approx(2 / 3)
    with pytest.raises(InputError, match=r"no clip 'c\.wav'"):
        score_events(reference, events(("c.wav", 0, 1, "bell")))
    with pytest.warns(MixlabWarning, match="not in the reference.*Bell"):
        assert f1(reference, events(("b.wav", 0, 1, "Bell"))) == 0


SPANS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)).map(sorted), max_size=4).map(sorted)


@given(SPANS, SPANS)
def test_matching_equals_brute_force(reference, predicted):
    def fits(r, p):
        return p is not None and abs(r[0] - p[0]) <= 2 and abs(r[1] - p[1]) <= max(2, (r[1] - r[0]) / 2)

    best = max(sum(map(fits, reference, order)) for order in permutations([*predicted, None, None, None, None][:4]))
    sides = (np.reshape([(0, a / 10, b / 10) for a, b in side], (-1, 3)) for side in (reference, predicted))
    assert match_overlapping_events(*sides, 0.2, 0.5).sum() == best


@pytest.mark.parametrize(
    "text",
    [
        "filename\tonset\toffset\tevent_label\n7.wav\t0.5\t2\tdog\n",
        "Results\r\n\r\nEvent Label;Start Time;End Time;File\r\ndog;0,5;2;7.wav\r\n",
        "7.wav\tstreet\t0.5\t2\tdog\n",
        "7.wav,0.5,2,dog\n",
        "7.wav 0.5 2 dog\n",
        "7.wav 0,5 2 dog\n",
        "file onset offset event\n7.wav  0.5 2 dog\n",
        ",clip_id,onset,offset,event\n0,7.wav,0.5,2,dog\n",
    ],
)
def test_layouts(tmp_path, text):
    (tmp_path / "e.txt").write_text(text, encoding="utf-8-sig")
    assert read_events(tmp_path / "e.txt").to_numpy().tolist() == [["7.wav", 0.5, 2.0, "dog"]]
    assert read_strong_labels(tmp_path / "e.txt", Ontology()).to_numpy().tolist() == [["7", "dog", 0.5, 2.0]]


def test_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ref.txt").write_text("0\t2\tdog\n3\t4\tcat\n")
    Path("one.txt").write_text("0\t2\tdog\n")
    Path("none.txt").write_text("")
    command = ["events", "--reference", "ref.txt", "--estimates", "one.txt", "none.txt", "--out", "o.json"]
    assert main(command) == 0
    result = json.loads(Path("o.json").read_text())
    assert [row["score"] for row in result["classes"] if row["metric"] == "event_f1"] == [0, 0, 1, 0]
    assert result["settings"]["offset_share"] == 0.5
    Path("one.txt").write_text("0\t2\tdog\n5\t3\tdog\n")
    assert main(command) == 1
    assert "one.txt, line 2: an event needs" in capsys.readouterr().err


def test_numbered_classes_survive_a_clip_without_events():
    columns = ["filename", "onset", "offset", "event_label"]
    reference = pd.DataFrame([("a", 0, 1, 1), ("b", None, None, None)], columns=columns)
    scores = score_events(reference, pd.DataFrame([("a", 0, 1, 1)], columns=columns)).query("metric == 'event_f1'")
    assert scores["numerator"].sum() == scores["denominator"].sum() == 2


def test_no_column_is_dropped_in_silence():
    def table(column, clips):
        return pd.DataFrame({column: clips, "onset": [1, 4], "offset": [2, 6], "label": ["dog", "bell"]})

    assert f1(table("clip_id", ["a", "b"]), table("clip_id", ["b", "a"])) == 0
    for clips in (["a", "b"], [1, 2]):
        with pytest.raises(InputError, match="the column 'Aufnahme' is not understood"):
            score_events(table("Aufnahme", clips), table("Aufnahme", clips[::-1]))
    with pytest.warns(MixlabWarning, match="'confidence'.* not read"):
        assert f1(table("confidence", [0.9, 0.2]), table("filename", "")) == 1


def test_what_audioset_marks_as_absent_is_no_event(tmp_path):
    header = "segment_id,start_time_seconds,end_time_seconds,label,present\n"
    (tmp_path / "e.csv").write_text(header + "a,0,1,dog,PRESENT\nb,0,1,dog,NOT_PRESENT\n")
    assert f1(tmp_path / "e.csv", events(("a", 0, 1, "dog"), ("b", 0, 1, "dog"))) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("factors", "side"),
    [((1, 1000), "estimate"), ((1, 50), "estimate"), ((1000, 1), "reference"), ((1000, 1000), "reference")],
)
def test_times_in_another_unit_are_refused(factors, side):
    tables = [events((0.5 * factor, 3 * factor, "dog"), (2 * factor, 9.5 * factor, "bell")) for factor in factors]
    with pytest.raises(InputError, match=f"the {side}: .*milliseconds"):
        score_events(*tables)


def test_long_events_in_seconds_can_be_scored(tmp_path):
    whole = events((0, 120, "rain"), (200, 500, "wind"))
    assert f1(whole, whole, check_units=False) == 1
    assert f1(events((0.5, 150.5, "rain")), events((0, 301, "rain")), "segment") == pytest.approx(2 * 151 / 452)
    whole.to_csv(tmp_path / "e.csv", index=False)
    words = ["events", "--reference", f"{tmp_path}/e.csv", "--estimates", f"{tmp_path}/e.csv", "--out"]
    assert main([*words, f"{tmp_path}/refused.json"]) != 0 and not (tmp_path / "refused.json").exists()
    assert main([*words, f"{tmp_path}/scored.json", "--no-unit-check"]) == 0


def test_estimates_are_named_as_replies_are(tmp_path):
    (tmp_path / "a.txt").write_text("x 0 1 dog\n")
    (tmp_path / "a.silence.txt").write_text("")
    (tmp_path / "b.csv").write_text(
        "system,file,onset,offset,label\nMy DSP,x,0,1,dog\nother,x,0,1,dog\nother,x,2,3,dog\n"
    )
    sizes = {name: len(table) for name, table in read_estimates([tmp_path]).items()}
    assert sizes == {"a": 1, "a (silence)": 0, "My DSP": 1, "other": 2}
    with pytest.raises(InputError, match="several systems"):
        score_events(tmp_path / "a.txt", tmp_path / "b.csv")
