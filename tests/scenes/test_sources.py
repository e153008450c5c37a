import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixlab.io.audio import write_audio
from mixlab.io.errors import InputError
from mixlab.io.loudness import integrated_loudness
from mixlab.scenes.effects import map_classes
from mixlab.scenes.library import Recording, index_recordings, read_recordings, share_out, split_recordings
from mixlab.scenes.mixing import as_float, render
from mixlab.scenes.ontology import Ontology, read_ontology, read_ucs, read_ucs_map
from tests.scenes.making import RATE, tone, write_ontology


def test_folders_stand_in_for_a_manifest(library, tmp_path):
    shutil.copytree(library.parent, tmp_path / "own", ignore=shutil.ignore_patterns("*.csv"))
    (tmp_path / "own/speech/2/0.txt").write_text("Hello\nthere")
    recordings = {recording.path: recording for recording in read_recordings(tmp_path / "own")[1]}
    assert list(recordings) == [recording.path for recording in read_recordings(library)[1]]
    assert (recordings["speech/2/0.wav"].speaker, recordings["speech/2/0.wav"].transcript) == ("2", "Hello there")
    assert recordings["sfx/Rain/1.wav"].label == "Rain"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.wav,sfx,Dog,", "no file"),
        ("b.wav,noise,Dog,", "type must be"),
        ("b.wav,sfx,,", "needs a label"),
        ("b.wav,sfx,music,", "needs a label"),
        ("./a.wav,music,,", "already on line 2"),
        ("b.wav,music,,fast", "must be a number"),
    ],
)
def test_a_bad_manifest_row_is_named(tmp_path, row, cause):
    for name in "ab":
        (tmp_path / f"{name}.wav").touch()
    (tmp_path / "m.csv").write_text(f"path,type,label,bpm\na.wav,music,,90\n{row}\n")
    with pytest.raises(InputError, match=f"m.csv, line 3: .*{cause}"):
        read_recordings(tmp_path / "m.csv")


def test_a_silent_recording_is_refused_by_name(tmp_path):
    write_audio(tmp_path / "sfx/dog/hush.wav", np.zeros(RATE), RATE)
    with pytest.raises(InputError, match=r"hush\.wav: .*silent"):
        index_recordings(*read_recordings(tmp_path), map)


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"[]", b'{"events": 1}'])
def test_a_damaged_cache_entry_is_computed_again(library, tmp_path, monkeypatch, damage):
    monkeypatch.setenv("MIXLAB_CACHE", str(tmp_path))
    root, recordings = read_recordings(library)
    indexed = index_recordings(root, recordings[:2], map)
    next((tmp_path / "recordings").iterdir()).write_bytes(damage)
    assert index_recordings(root, recordings[:2], map) == indexed


@pytest.mark.parametrize("seed", range(6))
def test_splits_keep_copies_takes_and_stems_together(seed):
    pairs = [
        ({"path": "1-77-A.ogg"}, {"path": "1-77-B.ogg"}),
        ({"path": "song_backing.ogg"}, {"path": "song_guitar.ogg"}),
        ({"path": "a", "content": "x"}, {"path": "b", "content": "x"}),
        ({"path": "c", "group": "g"}, {"path": "d", "group": "G"}),
        ({"path": "e", "credit": "me (example.org/s/123)"}, {"path": "f", "credit": "example.org/s/123, cut"}),
    ]
    recordings = [Recording(type="sfx", label="Dog", **fields) for pair in pairs for fields in pair]
    splits = split_recordings(recordings, {"a": 0.6, "b": 0.4}, seed)
    assert [len(splits[name]) for name in "ab"] == [6, 4]
    assert all((recordings[i] in splits["a"]) == (recordings[i + 1] in splits["a"]) for i in range(0, 10, 2))


def test_speech_with_no_speaker_is_refused_only_where_there_are_several_splits():
    recordings = [Recording("a.wav", "speech", "Speech", speaker="Ann"), Recording("b.wav", "speech", "Speech")]
    with pytest.raises(InputError, match=r"1 speech recording.* no speaker, such as 'b\.wav'.*or build one split"):
        split_recordings(recordings, {"train": 0.5, "test": 0.5}, 0)
    assert split_recordings(recordings, {"test": 1.0}, 0) == {"test": recordings}


@given(st.integers(3, 80), st.lists(st.floats(0.01, 1), min_size=1, max_size=3))
def test_shares_add_up_leave_nobody_out_and_only_grow(total, weights):
    shares = dict(zip("abc", weights, strict=False))
    counts, more = share_out(total, shares), share_out(total + 1, shares)
    assert sum(counts.values()) == total
    assert all(1 <= counts[name] <= more[name] for name in shares)


def test_classes_map_through_the_ontology(tmp_path):
    effects = [Recording(name, "sfx", name) for name in ("dog bark", "Door", "rain")]
    labels = ["Bark", "Animal", "Yip", "Knock", "Tap", "Hoot", "Rain"]
    mapped = map_classes(labels, effects, read_ontology(write_ontology(tmp_path)), {}, {})
    assert [mapped.matches[label] for label in labels] == [
        "same",
        "narrower",
        "broader",
        "broader",
        "none",
        "none",
        "same",
    ]
    assert (mapped.pools["Animal"], mapped.pools["Hoot"]) == (effects[:1], [])


def test_classes_map_through_the_real_ucs_list(shared):
    ucs = read_ucs(shared / "data/audioset/UCS_v8.2.1_Full_List.csv")
    ucs_map = read_ucs_map(shared / "data/audioset/tag_to_ucs.json")
    dog, forest = Recording("ANMLDog_Terrier.wav", "sfx", "Terrier"), Recording("f.wav", "sfx", "Bark", ucs="AMBForst")
    knock = Recording("k.wav", "sfx", "DOORKnck")
    mapped = map_classes(["Bark", "Door knock"], [dog, forest, knock], Ontology(), ucs, ucs_map)
    assert mapped.pools == {"Bark": [dog], "Door knock": [replace(knock, label="Doors knock")]}
    assert (mapped.matches["Bark"], [step.remaining for step in mapped.steps]) == ("ucs", [3, 2, 2])


def rendered(sound, *places, duration=2.0):
    """One source for each (offset, at, length, LUFS)."""
    keys = {"folder": "", "recording": "the-file", "fades": [0.005, 0.005]}
    placements = [{"lufs": lufs, "pieces": [{**keys, "offset": o, "at": a, "length": n}]} for o, a, n, lufs in places]
    return render({"sources": [{"placements": [each]} for each in placements]}, lambda *_: sound, RATE, duration)


def test_the_excerpt_is_levelled_and_not_its_file():
    (stem,) = rendered(np.concatenate([tone(500, 2, 0.5), tone(500, 2, 0.05)]), (2, 0, 2, -25)).stems
    assert integrated_loudness(as_float(stem), RATE) == pytest.approx(-25, abs=0.02)
    assert stem[0] == stem[-1] == 0


def test_one_gain_prevents_clipping_and_keeps_the_balance():
    mix, stems, gain_db = rendered(tone(1000, 2), (0, 0, 2, -9), (0, 0, 2, -9), (0, 0, 2, -6))
    assert 0.97 < np.abs(as_float(mix)).max() < 0.99
    assert [integrated_loudness(as_float(stem), RATE) - gain_db for stem in stems] == pytest.approx(
        [-9, -9, -6], abs=0.02
    )
    assert np.array_equal(np.sum(stems, axis=0, dtype=int), mix)


def test_stems_have_the_scenes_length_and_sum_to_the_mix():
    mix, stems, _ = rendered(tone(440, 2), (0, 1 / 3, 1, -20), (0, 2 / 3, 4 / 3, -20))
    assert [len(stem) for stem in stems] == [32_000, 32_000]
    assert np.array_equal(stems[0] + stems[1], mix)


def test_a_silent_excerpt_is_refused_by_name():
    with pytest.raises(InputError, match=r"the-file from 0 s: .*silent"):
        rendered(np.zeros(RATE), (0, 0, 1, -23))


def test_the_real_library_splits_without_sharing_a_song_or_a_source(shared):
    recordings = read_recordings(shared / "data/recordings")[1]
    splits = split_recordings(recordings, {"a": 0.5, "b": 0.5}, 3)
    table = pd.DataFrame([{"split": split, **vars(r)} for split, members in splits.items() for r in members])
    songs = table["path"].str.extract(r"(.*)_(?:backing|guitar)\.")[0]
    for key in (table["speaker"].replace("", None), songs, table["credit"].str.extract(r"/s/(\d+)")[0]):
        assert table.groupby(key)["split"].nunique().max() == 1
    assert table.groupby("type")["split"].nunique().tolist() == [2, 2, 2]
