import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixlab.io.errors import InputError
from mixlab.scenes.ontology import Ontology, read_ontology
from mixlab.scenes.templates import (
    drop_repeated_parents,
    filter_templates,
    read_strong_labels,
    to_templates,
    unite,
    video_of,
)
from tests.scenes.making import write_events, write_ontology

FEMALE, HUBBUB = "Female speech, woman speaking", "Hubbub, speech noise, speech babble"


def templates_of(folder, clips):
    files = write_events(folder, clips)
    ontology = read_ontology(files["ontology"])
    return to_templates(read_strong_labels(files["templates"], ontology), ontology, 10.0), ontology


def test_a_parent_is_dropped_only_where_it_repeats_its_descendants(tmp_path):
    events = [("Speech", 0, 3), (FEMALE, 0.02, 3), ("Owl", 4, 5), ("Hoot", 4, 5), ("Owl", 7, 8), ("Animal", 4, 5)]
    (kept,) = drop_repeated_parents(*templates_of(tmp_path, {"a": [*events, ("Bark", 7, 8)]}))
    assert [(e.label, e.start) for e in kept.events] == [(FEMALE, 0.02), ("Hoot", 4), ("Bark", 7), ("Owl", 7)]


def test_kinds(tmp_path):
    ontology = read_ontology(write_ontology(tmp_path))
    expected = {FEMALE: "speech", "Whispering": "speech", "Guitar": "music", "Singing": "music", "Bell": "sfx"}
    expected |= {HUBBUB: "sfx", "Inside, small room": "background", "never heard of": "sfx"}
    assert {label: ontology.kind(label) for label in expected} == expected
    assert [Ontology().kind(label) for label in ("Speech", "MUSIC", "Vacuum_cleaner")] == ["speech", "music", "sfx"]


def test_each_filter_removes_the_clip_planted_for_it(tmp_path):
    talk = ("Speech", 0, 4)
    clips = {
        "low recall": [talk],
        "babble": [talk, (HUBBUB, 6, 7)],
        "sung over": [talk, ("Singing", 3, 6)],
        "narrated": [("Narration, monologue", 0, 4)],
        "breathy": [talk, ("Breathing", 5, 6)],
        "ok sung after": [talk, ("Singing", 4, 6)],
        "ok breath alone": [("Breathing", 5, 6), (HUBBUB, 6, 7)],
    }
    kept, steps = filter_templates(*templates_of(tmp_path, clips), recalls={"low recall": 3.9, "babble": 4.0})
    assert [template.clip for template in kept] == ["ok breath alone", "ok sung after"]
    assert [step.remaining for step in steps if step.table == "table-3"] == [7, 6, 4, 3, 2]
    assert [step.remaining for step in steps if step.table == "table-5"] == [5, 4, 3]


@pytest.mark.parametrize(
    "text",
    [
        "filename\tonset\toffset\tevent_label\nx.wav\t0.5\t2\tdog_bark\nempty.wav\t\t\t\nx.wav\t3\t4.25\tcar\n",
        "\ufeffLabels\r\n\r\nEvent Label;Onset;Offset;File\r\ncar;3;4,250;x.wav\r\ndog_bark;0,5;2;x.wav\r\n",
        "x.wav\tstreet\t0.5\t2\tdog_bark\nx.wav\tstreet\t3\t4.25\tcar\n",
        "0.5\t2\tdog_bark\n3\t4.25\tcar\n",
        "/m/05tny_\t0.5\t2\tdog bark\n/m/0k4j\t3\t4.25\tcar\n",
    ],
)
def test_dcase_layouts_read_alike(tmp_path, text):
    (tmp_path / "x.txt").write_text(text, newline="")
    events = read_strong_labels(tmp_path / "x.txt", Ontology())
    assert events.to_numpy().tolist() == [["x", "dog bark", 0.5, 2], ["x", "car", 3, 4.25]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,2,1,dog", "ends before"),
        ("a,-1,1,dog", "before 0"),
        ("a,1,9000,dog", "in seconds"),
        ("a,1,soon,dog", "must be a number"),
        ("a,1,2,", "label is empty"),
        ("a,1,2,/m/05tny_", "give the ontology"),
    ],
)
def test_a_bad_event_is_named_by_its_line(tmp_path, row, cause):
    (tmp_path / "e.csv").write_text(f"filename,onset,offset,event_label\na,0,1,dog\n{row}\n")
    with pytest.raises(InputError, match=f"e.csv, line 3: .*{cause}"):
        read_strong_labels(tmp_path / "e.csv", Ontology())


def test_a_long_recording_gives_a_template_for_each_scene_length(tmp_path):
    templates, _ = templates_of(tmp_path, {"long": [("Rain", 8, 13), ("Bark", 19, 24)]})
    assert {t.clip: [e[2:] for e in t.events] for t in templates} == {"long@0": [(8, 10)], "long@10": [(0, 3), (9, 10)]}


def test_video_ids_may_hold_underscores_and_hyphens():
    assert video_of("-2x_ZDE_Hd8_30000") == video_of("Y-2x_ZDE_Hd8_80.000_90.000") == "-2x_ZDE_Hd8"


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8)), max_size=8))
def test_united_spans_cover_the_same_time_without_touching(starts_and_lengths):
    spans = [(start, start + length) for start, length in starts_and_lengths]
    united = unite(spans)
    assert [t for a, b in united for t in range(a, b)] == sorted({t for a, b in spans for t in range(a, b)})
    assert all(united[i][1] < united[i + 1][0] for i in range(len(united) - 1))


def test_real_ontology_names_and_dcase_files(shared):
    ontology = read_ontology(shared / "data/audioset/ontology.json")
    found = [ontology.name(ontology.find(name)) for name in ("dog_bark", "footstep", "Glass shatter", "Tap dance")]
    assert found == ["Bark", "Walk, footsteps", "Shatter", "Tap dance"]
    assert ontology.kind("Church bell") == "sfx"
    path = shared / "data/sed/desed_validation/reference.tsv"
    labelled = {line for line in path.read_text().splitlines()[1:] if line.split("\t")[1]}
    assert len(read_strong_labels(path, ontology)) == len(labelled)
