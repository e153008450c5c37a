import json
import shutil
import time

import numpy as np
import pandas as pd
import pyloudnorm
import pytest
import soundfile

from mixlab.cards.dataset import load_scenes
from mixlab.cli.main import main
from mixlab.distances.embed_audio import embed_audio
from mixlab.io.audio import load_audio, write_audio
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.scenes.building import build
from mixlab.scenes.synthetic import synthesize
from mixlab.scenes.validating import export_cards, import_cards
from notebooks.papers.degradations import band_levels
from tests.scenes.making import RATE, contents, pieces, quick_build, read_rows, recipes, tone, write_events

pytestmark = pytest.mark.slow

SPLITS = {"train": 0.7, "test": 0.3}
FEMALE = "Female speech, woman speaking"


@pytest.fixture(scope="module")
def built(tmp_path_factory, library):
    out = tmp_path_factory.mktemp("built")
    quick_build(out, 20, recordings=library, splits=SPLITS, seed=7)
    return out


def test_audio_agrees_with_the_ground_truth(built):
    meter = pyloudnorm.Meter(RATE)
    rows = read_rows(built / "dataset.jsonl")
    for row in rows:
        mix = soundfile.read(built / row["audio"])[0]
        stems = [soundfile.read(built / source["stem"])[0] for source in row["sources"]]
        assert len(mix) == 10 * RATE and np.abs(mix).max() < 1 and 1 <= len(stems) <= 9
        assert np.array_equal(sum(stems), mix)
        for source, stem in zip(row["sources"], stems, strict=True):
            parts = [stem[round(start * RATE) : round(end * RATE)] for start, end in source["spans"]]
            assert sum(part @ part for part in parts) > 0.995 * (stem @ stem)
            repeated = [np.tile(part, -(-6400 // len(part))) for part in parts]
            assert source["lufs"] == pytest.approx([meter.integrated_loudness(part) for part in repeated], abs=0.006)
    assert len({json.dumps([source["spans"] for source in row["sources"]]) for row in rows}) > 16


def test_cards_say_where_each_field_came_from(built):
    rows = read_rows(built / "dataset.jsonl")
    for row in rows:
        for kind in ("speech", "music"):
            for field, value in (row["cards"][kind] or {}).items():
                assert (value is None) == (row["origins"][kind][field] == "unknown")
        cards = filter(None, [row["cards"]["speech"], row["cards"]["music"], *row["cards"]["sfx"]])
        assert {len(card["short_caption"].split()) for card in cards} == {4}
    music = next(row for row in rows if row["cards"]["music"])
    assert music["cards"]["music"]["instruments"] == ["bass"] and music["cards"]["music"]["mood"] is None
    assert [music["origins"]["music"][f] for f in ("loudness", "genre", "short_caption")] == [
        "measured",
        "metadata",
        "template",
    ]
    scenes, oddities = load_scenes(built / "dataset.jsonl")
    assert [len(scene.cards) for scene in scenes] == [len(row["sources"]) for row in rows] and not any(
        oddities.values()
    )


def test_splits_share_nothing_and_all_is_credited(built):
    used = pd.DataFrame(
        {
            "split": recipe["split"],
            "template": recipe["template"],
            "speaker": source["metadata"].get("speaker"),
            **piece,
        }
        for recipe in recipes(built)
        for source in recipe["sources"]
        for piece in pieces(source)
    )
    assert [used.groupby(key)["split"].nunique().max() for key in ("recording", "speaker", "template")] == [1, 1, 1]
    assert [len(read_rows(built / f"{split}.jsonl")) for split in SPLITS] == [14, 6]
    credits = pd.read_csv(built / "credits.csv")
    assert set(credits["recording"]) == set(used["recording"]) and set(credits["credit"]) == {"'=tester"}


def test_hugging_face_datasets_loads_the_folder_and_the_file(built, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    loaded = datasets.load_dataset(str(built), cache_dir=str(tmp_path))
    assert loaded["test"].to_list() == read_rows(built / "test.jsonl")
    whole = datasets.load_dataset("json", data_files=str(built / "dataset.jsonl"), cache_dir=str(tmp_path))["train"]
    assert whole["sources"] == [row["sources"] for row in read_rows(built / "dataset.jsonl")]


def test_a_damaged_or_smaller_build_resumes_to_the_same_bytes(built, library, tmp_path):
    out, options = tmp_path / "out", {"recordings": library, "splits": SPLITS, "seed": 7}
    rows = quick_build(out, 6, **options)
    (out / rows[0]["recipe"]).write_text('{"format')
    (out / rows[1]["sources"][0]["stem"]).write_bytes(b"RIFF")
    (out / "audio/.0123456789ab.half.wav").touch()
    untouched = (out / rows[2]["audio"]).stat().st_mtime_ns
    quick_build(out, 20, **options, workers=2)
    assert contents(out) == contents(built)
    assert (out / rows[2]["audio"]).stat().st_mtime_ns == untouched


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_bytes(built, library, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from mixlab.scenes import pipeline

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options, local_directory=str(tmp_path), silence_logs=60) as cluster:
        victim, write = cluster.workers[0].process.process, pipeline.write_text

        def write_and_kill(*arguments):
            write(*arguments)
            if victim.is_alive():
                victim.kill()
                time.sleep(0.1)

        monkeypatch.setattr(pipeline, "write_text", write_and_kill)
        quick_build(
            tmp_path / "out", 20, recordings=library, splits=SPLITS, seed=7, scheduler=cluster.scheduler_address
        )
        assert not victim.is_alive()
        spread = embed_audio(built / "audio", model=band_levels, batch_size=3, scheduler=cluster.scheduler_address)
        with pytest.raises(ModelError, match="an embedder must return"):  # a worker's error arrives as it was raised
            embed_audio(built / "audio", model=lambda *_: "text", scheduler=cluster.scheduler_address)
    assert np.array_equal(spread.vectors, embed_audio(built / "audio", model=band_levels, batch_size=3).vectors)
    assert contents(tmp_path / "out") == contents(built)


def test_another_build_or_other_files_are_never_overwritten(built, library, tmp_path):
    options = {"recordings": library, "splits": SPLITS, "seed": 7}
    with pytest.raises(InputError, match="differs in its seed"):
        quick_build(built, 20, **options | {"seed": 8})
    with pytest.raises(InputError, match="grow but not shrink"):
        quick_build(built, 5, **options)
    shutil.copytree(library.parent, tmp_path / "copy")
    write_audio(tmp_path / "copy/sfx/Rain/0.wav", tone(300, 1), RATE)
    with pytest.raises(InputError, match="differs in its inputs"):
        quick_build(built, 20, **options | {"recordings": tmp_path / "copy"})
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"already has README\.md"):
        quick_build(tmp_path, 2)
    (tmp_path / "README.md").rename(tmp_path / "test.jsonl")
    with pytest.raises(InputError, match=r"already has test\.jsonl"):
        quick_build(tmp_path, 2)


def test_scenes_follow_their_template_and_gaps_are_reported(library, tmp_path):
    clips = {"a": [(FEMALE, 1, 3), ("Dog", 5, 6), ("Hoot", 0, 9), ("Rain", 0, 10)], "b": [("Hoot", 0, 1)]}
    with pytest.warns(MixlabWarning, match="1 of the templates' 4 classes have no recording.*Hoot"):
        rows = quick_build(tmp_path / "out", 4, recordings=library, **write_events(tmp_path, clips))
    for row, recipe in zip(rows, recipes(tmp_path / "out"), strict=True):
        speech, bark, rain = row["sources"]
        assert (row["template"], bark["label"], rain["label"]) == ("a", "Bark", "Rain")
        assert rain["spans"] == [pytest.approx([0, 10], abs=0.2)]
        assert speech["spans"][0][0] == pytest.approx(1, abs=0.03) and speech["spans"][-1][1] < 3.9
        assert bark["spans"][0][0] == pytest.approx(5, abs=0.03) and bark["spans"][-1][1] <= 6
        assert recipe["sources"][0]["metadata"]["speaker"] in ("s1", "s3")
        assert json.loads(row["raw_cards"])["speech"]["transcript"]["segments"][0]["text"].startswith("voice")
    classes = pd.read_csv(tmp_path / "out/classes.csv").set_index("class")
    assert classes.loc["Hoot", ["templates", "served", "match"]].tolist() == [2, 0, "none"]


def test_a_cut_utterance_has_no_transcript(library, tmp_path):
    (row,) = quick_build(
        tmp_path / "out", 1, recordings=library, **write_events(tmp_path, {"a": [("Speech", 9.5, 10)]})
    )
    assert json.loads(row["raw_cards"])["speech"]["transcript"] is None


def test_each_ablation_changes_one_more_thing(library, tmp_path):
    files = write_events(tmp_path, {"a": [("Bark", 2, 4)]})
    seen = {}
    for variant in ("full", "random-levels", "random-times", "random-classes"):
        quick_build(tmp_path / variant, 4, recordings=library, variant=variant, **files)
        sources = [recipe["sources"][0] for recipe in recipes(tmp_path / variant)]
        seen[variant] = [(s["placements"][0]["lufs"], pieces(s)[0]["at"], s["label"]) for s in sources]
    columns = [list(zip(*rows, strict=True)) for rows in seen.values()]
    assert [[a != b for a, b in zip(columns[i], columns[i + 1], strict=True)] for i in range(3)] == np.eye(3).tolist()


def test_originals_set_levels_speech_and_music(library, tmp_path):
    clips = {"stems": [("Speech", 0, 3), ("Music", 0, 10)], "clip": [("Rain", 0, 10), ("Music", 0, 10)]}
    folder, voice = tmp_path / "originals", load_audio(synthesize("speech/9/2"), rate=RATE, mono=True).samples
    write_audio(folder / "clip.wav", tone(1000, 10), RATE)
    write_audio(folder / "stems/speech.wav", 0.2 * voice, RATE)
    write_audio(folder / "stems/converted.flac", np.pad(voice, (RATE, 0)), RATE)
    write_audio(folder / "stems/music.wav", 0.1 * load_audio(library.parent / "music/2/0.wav").samples, RATE)

    def spectrum(samples, rate):
        return np.add.reduceat(np.abs(np.fft.rfft(samples, 4 * rate)) ** 2, np.arange(0, 8000, 40))

    options = {"recordings": library, "originals": folder, "music_embedder": spectrum}
    rows = {
        row["template"]: row for row in quick_build(tmp_path / "out", 2, **options, **write_events(tmp_path, clips))
    }
    assert [source["lufs"] for source in rows["clip"]["sources"]] == [[pytest.approx(-26.05, abs=0.1)]] * 2
    speech, music = rows["stems"]["sources"]
    loudness = pyloudnorm.Meter(RATE).integrated_loudness
    assert speech["spans"][0][0] == pytest.approx(1, abs=0.03)
    assert speech["lufs"] == [pytest.approx(loudness(0.2 * voice), abs=0.5)]
    assert music["lufs"] == [pytest.approx(loudness(soundfile.read(folder / "stems/music.wav")[0]), abs=0.2)]
    assert rows["stems"]["cards"]["music"]["genre"] == ["c"]


def test_converted_speech_needs_its_speaker_to_be_split(library, tmp_path):
    clips = {name: [("Speech", 0, 3)] for name in "ab"}
    for name in clips:
        write_audio(tmp_path / f"originals/{name}/converted.wav", *synthesize("speech/9/2"))
    options = {"recordings": library, "originals": tmp_path / "originals", "splits": SPLITS}
    options |= write_events(tmp_path, clips)
    with pytest.raises(InputError, match="converted speech of 'a' has no speaker"):
        quick_build(tmp_path / "out", 2, **options)
    assert not (tmp_path / "out").exists()
    (tmp_path / "originals/clips.csv").write_text("clip,speaker\na,Ann\nb,Bob\n")
    quick_build(tmp_path / "out", 2, **options)
    assert {recipe["sources"][0]["metadata"]["speaker"] for recipe in recipes(tmp_path / "out")} == {"Ann", "Bob"}


def test_a_tilde_is_the_home_folder(library, tmp_path, monkeypatch):
    home = tmp_path / "home"
    shutil.copytree(library.parent, home / "library")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    build("~/out", 1, recordings="~/library", background="~/library/music", rate=RATE, workers=1)
    export_cards("~/out", "~/cards.csv")
    with pytest.raises(InputError, match="already exists"):
        export_cards("~/out", "~/cards.csv")
    pd.read_csv(home / "cards.csv").assign(checked="yes").to_csv(tmp_path / "checked.csv", index=False)
    import_cards("~/out", "checked.csv", "~/validated.jsonl")
    (row,) = read_rows(home / "validated.jsonl")
    assert (home / row["audio"]).is_file() and not (tmp_path / "~").exists()


def test_ranker_and_detector_narrow_the_candidates(library, tmp_path):
    options = {"recordings": library, **write_events(tmp_path, {"a": [("Bark", 2, 2.2)]})}
    quick_build(tmp_path / "detected", 5, detector=lambda samples, rate, text: [(0, 0.1)], **options)
    used = [piece for recipe in recipes(tmp_path / "detected") for piece in pieces(recipe["sources"][0])]
    assert all(piece["offset"] + piece["length"] <= 0.1 for piece in used)
    worst = load_audio(library.parent / "sfx/Bark/1.wav", mono=True).samples.tobytes()
    quick_build(tmp_path / "ranked", 8, ranker=lambda samples, rate, texts: [samples.tobytes() not in worst], **options)
    assert set(pd.read_csv(tmp_path / "ranked/credits.csv")["recording"]) == {"sfx/Bark/0.wav", "sfx/Bark/2.wav"}


def test_an_annotator_fills_only_blank_fields_with_allowed_words(library, tmp_path):
    def annotator(prompt, samples, rate):
        assert '"mood"' in prompt and '"genre"' not in prompt and not samples[: 2 * rate].any()
        return 'Sure! {"Mood": ["Wonder", "spooky"], "genre": ["Polka"], "music_descriptors": "unknown"}'

    files = write_events(tmp_path, {"a": [("Music", 2, 8)]})
    with pytest.warns(MixlabWarning, match="gave 1 tags that the vocabularies refuse"):
        (row,) = quick_build(tmp_path / "out", 1, recordings=library, annotator=annotator, **files)
    card, origins = row["cards"]["music"], row["origins"]["music"]
    assert (card["mood"], origins["mood"], origins["genre"], card["music_descriptors"]) == (
        ["amazement"],
        "model",
        "metadata",
        None,
    )


def test_the_command_builds_a_varied_demo_and_names_bad_flags(tmp_path, capsys):
    command = ["build", "--scenes", "12", "--rate", "16000", "--workers", "1", "--out", str(tmp_path / "demo")]
    assert main([*command, "--splits", "train:1"]) == 1
    assert "NAME=SHARE" in capsys.readouterr().err
    assert main(command) == 0
    assert len({source["label"] for row in read_rows(tmp_path / "demo/test.jsonl") for source in row["sources"]}) > 10
    assert json.loads((tmp_path / "demo/build.json").read_text())["provenance"] == "demo"
