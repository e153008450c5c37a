import json

import numpy as np
import pandas as pd
import pyloudnorm
import pytest
import soundfile
import yaml

from mixlab.cli.main import main
from mixlab.io.audio import write_audio
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.listening.ratings import read_ratings
from mixlab.listening.webmushra import export_listening_study

PITCHES = {"original": 300, "=ours": 600, "baseline": 1200}


@pytest.fixture
def folders(tmp_path):
    """Each condition is a pitch, in a format, rate and level of its own."""
    for (condition, pitch), rate, suffix in zip(
        PITCHES.items(), (16_000, 44_100, 8000), ("wav", "flac", "wav"), strict=True
    ):
        for number, item in enumerate(("park", "street", "cafe")):
            tone = np.sin(2 * np.pi * pitch * np.arange(rate // 2) / rate) * pitch / 1500 / (1 + number)
            write_audio(tmp_path / condition / f"{item}.{suffix}", np.c_[tone, tone] if rate == 8000 else tone, rate)
    return {condition: tmp_path / condition for condition in PITCHES}


def pages_of(out):
    order, *pages = yaml.safe_load((out / "configs" / "study.yaml").read_text())["pages"][1]
    assert order == "random"
    return pages


def heard(out, page):
    files = {**page["stimuli"], **({"reference": page["reference"]} if "reference" in page else {})}
    return {code: soundfile.read(out / file) for code, file in files.items()}


def pitch_of(samples, rate):
    return round(np.abs(np.fft.rfft(samples[:, 0])).argmax() * rate / len(samples))


@pytest.mark.parametrize("reference", [None, "original"])
def test_a_study_is_blind_and_matched_and_its_key_undoes_the_blinding(folders, tmp_path, reference):
    out = tmp_path / "out"
    export_listening_study(folders, out, reference=reference, question='Real: <b>"or" not</b>?')
    served = "".join(str(path.relative_to(out)) for path in out.rglob("*")) + (out / "configs/study.yaml").read_text()
    assert not any(word in served for word in (*PITCHES, "park", "<b>"))
    rows = []
    for page in pages_of(out):
        clips = heard(out, page)
        assert len({samples.shape for samples, _ in clips.values()}) == 1
        for code, (samples, rate) in clips.items():
            assert pyloudnorm.Meter(rate).integrated_loudness(samples) == pytest.approx(-23, abs=0.01)
            rows.append(["me", page["id"], code, pitch_of(samples, rate) / 100])
    results = tmp_path / "results.csv"
    pd.DataFrame(rows, columns=["session_uuid", "trial_id", "rating_stimulus", "rating_score"]).to_csv(results)
    ratings = read_ratings(results, key=out / "key.csv")
    assert len(ratings.drop_duplicates(["item", "condition"])) == 9
    assert (ratings["rating"] * 100 == ratings["condition"].map(PITCHES)).all()
    results.write_text(results.read_text() + "9,me,t0001,other,50\n")
    with pytest.raises(InputError, match=r"line 11: .*not in the key"):
        read_ratings(results, key=out / "key.csv")


def test_the_seed_fixes_the_draw_and_a_key_is_never_overwritten(folders, tmp_path):
    a, b, c = (
        export_listening_study(folders, tmp_path / o, n_items=2, seed=s) for o, s in zip("abc", (0, 0, 1), strict=True)
    )
    assert a.equals(b) and not a.equals(c) and (len(a), a["item"].nunique()) == (6, 2)
    with pytest.raises(InputError, match="already holds a study"):
        export_listening_study(folders, tmp_path / "a")


def test_mono_clips_reach_both_ears_and_must_be_heard(folders, tmp_path):
    export_listening_study([folders["original"], folders["=ours"]], tmp_path / "out")
    for page in pages_of(tmp_path / "out"):
        ((samples, rate),) = heard(tmp_path / "out", page).values()
        assert samples.shape[1] == 2 and (samples[:, 0] == samples[:, 1]).all()
        assert pyloudnorm.Meter(rate).integrated_loudness(samples) == pytest.approx(-23, abs=0.01)
        assert page["mustPlayback"] == "ended"


def test_a_clip_that_would_clip_lowers_them_all(folders, tmp_path):
    click = np.r_[0.9, 0.002 * np.random.default_rng(0).standard_normal(23_999)]
    write_audio(folders["baseline"] / "park.wav", click, 48_000)
    with pytest.warns(MixlabWarning, match=r"park\.wav would clip"):
        key = export_listening_study(folders, tmp_path / "out")
    levels = [
        pyloudnorm.Meter(48_000).integrated_loudness(soundfile.read(tmp_path / "out" / f)[0]) for f in key["file"]
    ]
    assert key["lufs"][0] < -30 and levels == pytest.approx(list(key["lufs"]), abs=0.01)


def test_silent_and_missing_items_are_named(folders, tmp_path):
    write_audio(folders["baseline"] / "extra.wav", np.zeros(8000), 8000)
    with pytest.raises(InputError, match=r"original: .*lacks \['extra'\]"):
        export_listening_study(folders, tmp_path / "out", reference="original")
    with pytest.raises(InputError, match=r"extra\.wav: .*silent"):
        export_listening_study(folders, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_exports_and_analyses(folders, tmp_path, capsys):
    out, results = tmp_path / "out", tmp_path / "lss.csv"
    assert main(["listening", "export", str(folders["original"]), f"new={folders['baseline']}", "--out", str(out)]) == 0
    rng = np.random.default_rng(0)
    rows = [
        [listener, page["id"], code, pitch_of(*clip) // 300 + rng.integers(2)]
        for page in pages_of(out)
        for code, clip in heard(out, page).items()
        for listener in "abcde"
    ]
    pd.DataFrame(rows, columns=["listener", "trial_id", "stimuli", "stimuli_rating"]).to_csv(results, index=False)
    analyse = ["listening", "analyse", str(results), "--key", str(out / "key.csv"), "--out", str(tmp_path / "r.json")]
    assert main(analyse) == 0 and "30 ratings by 5 of 5 listeners" in capsys.readouterr().out
    means = {row["condition"]: row["mean"] for row in json.loads((tmp_path / "r.json").read_text())["means"]}
    assert means == pytest.approx({"original": 1.5, "new": 4.5}, abs=0.5)
    assert main([*analyse, "--scale", "1", "3"]) == 1 and "outside the scale" in capsys.readouterr().err
