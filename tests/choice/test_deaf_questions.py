"""Deaf systems for multiple choice."""

import json

import pandas as pd
import pytest

import mixlab
from mixlab.choice.baselines import deaf_systems


def questions(tmp_path, rows):
    path = tmp_path / "questions.jsonl"
    path.write_text("\n".join(json.dumps({"id": f"q{n}", "audio": f"{n}.wav"} | row) for n, row in enumerate(rows)))
    return mixlab.load_questions(path)


def test_a_prompt_with_one_key_is_learned_only_from_other_recordings(tmp_path):
    rows = [
        {"question": f"Which {n % 2}?", "options": ["cat", "dog"], "answer": ["cat", "dog"][n % 2]} for n in range(16)
    ]
    name = "the commonest key for each prompt"
    assert deaf_systems(questions(tmp_path, rows)).groupby("system")["numerator"].mean()[name] == 1
    one_recording_each = [row | {"audio": f"{n % 2}.wav"} for n, row in enumerate(rows)]
    assert name not in set(deaf_systems(questions(tmp_path, one_recording_each))["system"])


def test_each_system_meets_the_deaf_systems_of_the_order_that_it_saw(tmp_path):
    table = questions(tmp_path, [{"question": f"{n}?", "options": ["cat", "dog"], "answer": "cat"} for n in range(12)])
    replies = pd.DataFrame(
        {"id": name, "system": system, "options": options, "reply": "cat"}
        for system, options in (("plain", ["cat", "dog"]), ("turned", ["dog", "cat"]))
        for name in table["id"]
    )
    summary = mixlab.evaluate(table, replies=replies).summary
    assert summary[["deaf", "deaf_system", "beats_deaf"]].values.tolist() == [
        [1, "always A", False],
        [1, "always B", False],
    ]


@pytest.mark.filterwarnings("ignore::mixlab.MixlabWarning")
def test_always_a_on_mmau_is_named_and_does_not_beat_the_deaf_score(shared):
    table = mixlab.load_questions(shared / "data/qa/mmau/mmau-test-mini.json")
    result = mixlab.evaluate(table, replies=table[["id"]].assign(reply="A")).summary.iloc[0]
    assert result["deaf_unfitted"] == pytest.approx(result["score"]) == 0.395
    assert result["deaf_unfitted_system"] == "always A" and result["deaf"] > 0.395 and not result["beats_deaf"]
