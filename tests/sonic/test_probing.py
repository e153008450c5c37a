import json
import shutil

import numpy as np
import pandas as pd
import pytest

from mixlab.cli.main import main
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.sonic import features
from mixlab.sonic.layout import load_stimuli
from mixlab.sonic.perception import probe_encoder
from mixlab.sonic.probing import assign_folds, probe_scores, summarize_probes
from mixlab.stats.bootstrap import Bootstrap

QUICK = Bootstrap(resamples=200)


def planted(kind, n=120):
    """Items whose layer 1 holds the answer and whose layer 0 is noise."""
    rng = np.random.default_rng(0)
    rows, arrays = [], []
    for number in range(n):
        key, pair = number % 2, rng.permutation(4)[:2]
        task = "comparison" if "pair" in kind else "recognition"
        values = rng.standard_normal((2 if "pair" in kind else 1, 2, 8))
        row = {"attribute": "timbre", "asks": "", "end": 1, "options": ()}
        if kind == "class":
            row["options"] = tuple(f"class{i}" for i in pair)
            values[0, 1, pair[key]] += 9
        elif kind == "count":
            row |= {"attribute": "counting", "options": tuple(map(str, pair))}
            values[0, 1, :4] += 9 * pair[key]
        elif kind == "class pair":
            row["asks"] = f"class{pair[0]}"
            values[key, 1, pair[0]] += 9
            values[1 - key, 1, pair[1]] += 9
        else:
            row |= {"attribute": "tempo", "end": rng.choice([1, -1])}
            values[key, 1, 0] += 9 * row["end"]
        rows.append({**row, "id": str(number), "task": task, "key": "AB"[key], "split": "", "sources": (str(number),)})
        arrays.append(values)
    return pd.DataFrame(rows), arrays


@pytest.mark.parametrize("kind", ["class", "count", "class pair", "pair asking for either end"])
def test_a_planted_cue_is_found_in_its_layer_alone(kind):
    items, arrays = planted(kind)
    table = summarize_probes(probe_scores(assign_folds(items, 4), arrays, "planted"), QUICK).set_index("layer")
    assert table.loc[1, "accuracy"] > 0.97 and table.loc[1, "low"] < 0.98
    assert table.loc[0, "accuracy"] < 0.63
    assert table["shuffled"].between(0.38, 0.62).all() and (table["n"] == 120).all()


def test_items_with_one_source_stay_in_one_fold():
    items, _ = planted("class", 60)
    items["sources"] = [(f"own {i}", f"shared {i // 6}") for i in range(60)]
    folds = assign_folds(items, 5)["fold"]
    assert folds.nunique() == 5 and (folds.groupby(np.arange(60) // 6).nunique() == 1).all()
    assert set(assign_folds(items, 0)["fold"]) == {-1, 0}


def test_pooling_keeps_the_order_of_a_pair(pitches):
    item = pitches[1].query("task == 'comparison'").head(1)
    (pooled,) = features.item_features(item, lambda samples, rate: np.arange(0.05, 8.5, 0.1)[:, None])
    assert pooled[:, 0, 0] == pytest.approx([2, 6.5])
    with pytest.raises(ModelError, match="order is kept"):
        features.item_features(item, lambda samples, rate: np.ones((1, 4)))


def test_features_are_extracted_once(pitches, monkeypatch):
    items = pitches[1].head(3)
    first = features.item_features(items, "log-mel")
    monkeypatch.setattr(features, "log_mel", lambda *_: pytest.fail("extracted again"))
    np.testing.assert_array_equal(features.item_features(items, "log-mel"), first)


def test_a_deaf_encoder_scores_a_half_beside_the_baseline(pitches):
    def deaf(samples, rate):
        return np.ones((20, 3))

    table = probe_encoder(pitches[0], deaf, bootstrap=QUICK).summary.set_index(["system", "task"])
    assert (table.loc["deaf", "accuracy"] == 0.5).all() and (table["n"] == 12).all()
    assert table.loc[("log-mel", "recognition"), "accuracy"] > 0.8


@pytest.fixture
def released(pitches, tmp_path):
    """The stimuli as the release has them: probe splits, and no physical values."""
    folder = shutil.copytree(pitches[0], tmp_path / "released")
    for path in folder.glob("*json/**/*.json"):
        rows = json.loads(path.read_text())
        path.write_text(json.dumps([{name: row[name] for name in ("voice", "conversations")} for row in rows]))
    return folder


def test_native_splits_are_used_without_their_repeated_clips(released):
    items = load_stimuli(released).query("task == 'recognition'")
    shutil.copy(items.query("split == 'train'")["path"].iloc[0], items.query("split == 'eval'")["path"].iloc[0])
    with pytest.warns(MixlabWarning, match="pitch recognition: left out 1 evaluation item"):
        scores = probe_encoder(released, "log-mel", bootstrap=QUICK).scores
    assert set(scores["item"][scores["task"] == "recognition"]) == set(items.query("split == 'eval'")["id"][1:])


def test_an_item_in_both_splits_is_refused(released):
    shutil.copy(released / "probe_json/pitch_recog/train.json", released / "probe_json/pitch_recog/eval.json")
    with pytest.raises(InputError, match=r"eval\.json, line 1: .* \(in train and in eval\)"):
        load_stimuli(released)


def test_replies_to_another_set_with_the_same_ids_are_refused(pitches):
    folder, items = pitches
    replies = pd.DataFrame({"audio_path": items["path"], "prompt": "Which?", "prediction": "A", "reference": "A"})
    with pytest.raises(InputError, match="another key than the item"):
        probe_encoder(folder, "log-mel", replies=replies)


def test_a_control_is_not_taken_for_the_whole_model(pitches):
    folder, items = pitches
    silence, original = items[["id"]].assign(condition="silence", reply="A"), items[["id"]].assign(reply=items["key"])
    both = pd.concat([silence, original.assign(condition="original")], ignore_index=True)
    quick = Bootstrap(resamples=50)
    assert probe_encoder(folder, "log-mel", replies=both, bootstrap=quick).end_to_end["end_to_end"].tolist() == [1, 1]
    with pytest.raises(InputError, match="only under silence"):
        probe_encoder(folder, "log-mel", replies=silence, bootstrap=quick)


@pytest.mark.slow
def test_the_command_sets_the_probe_beside_the_whole_model(pitches, tmp_path):
    folder, items = pitches
    items[["id"]].assign(reply="A").to_csv(tmp_path / "stubborn.csv", index=False)
    words = ["--stimuli", str(folder), "--replies", str(tmp_path / "stubborn.csv"), "--out", str(tmp_path)]
    assert main(["probe", "--model", "log-mel", "--resamples", "100", *words]) == 0
    table = pd.read_csv(tmp_path / "sonicbench/end-to-end.demo.csv")
    assert table["end_to_end"].tolist() == [0.5, 0.5] and table["n"].tolist() == [12, 12]
    assert table["difference"].tolist() == pytest.approx((table["probe"] - 0.5).tolist())
    assert (tmp_path / "sonicbench/end-to-end.demo.png").is_file()


def test_whisper_gives_every_layer_of_both_clips(pitches, hub_model):
    item = pitches[1].query("task == 'comparison'").tail(1)
    (pooled,) = features.item_features(item, hub_model("openai/whisper-tiny"))
    assert pooled.shape == (2, 5, 2 * 384) and np.abs(pooled[0] - pooled[1]).max(axis=1).min() > 0.1
