"""The listener, and questions from scenes."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mixlab
from mixlab.audits.leaks import audit
from mixlab.choice.loading import load_questions
from mixlab.cli.main import main
from mixlab.evaluation.asking import run
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import ModelError
from mixlab.scenes.polyphony import KINDS, Timeline, balanced_questions
from mixlab.scenes.templates import unite
from tests.running.benchmarks import read_rows

pytestmark = pytest.mark.slow

QUICK = mixlab.Bootstrap(resamples=300)


def test_the_listener_beats_the_deaf_baseline_only_with_its_own_audio(demo):
    swapped = run(demo.dataset, load_model(demo.training, "listener"), conditions=["original", "swap"])
    assert swapped.rows["original"] == read_rows(demo.predictions["listener"])
    result = mixlab.evaluate(demo.dataset, replies=swapped, judge="exact", bootstrap=QUICK)
    # The few speech cards leave room for an unseen bad one, so pitch is held to its score alone.
    for metric, bound in (("segment_f1", "low"), ("speech_median_f0_hz", "score")):
        own, other = (t.set_index("metric").loc[metric] for t in (result.metrics, result.tables["control_metrics"]))
        assert own[bound] > own["deaf"] and other["score"] <= other["deaf"]


def test_the_demo_systems_rank_by_what_they_hear(demo):
    scores = [mixlab.score(demo.dataset, path, judge="exact", bootstrap=QUICK) for path in demo.predictions.values()]
    whole, low_passed, noise = (each.results["stage1"]["segment"]["all"]["f1"] for each in scores)
    assert whole > low_passed + 0.1 > noise + 0.2


def test_the_listener_refuses_the_scenes_it_was_trained_on(demo):
    with pytest.raises(ModelError, match="was trained on"):
        run(demo.training, load_model(demo.training, "listener"), limit=1)


def test_questions_need_the_audio_and_can_be_answered_from_it(demo, tmp_path):
    assert main(["questions", "--dataset", str(demo.dataset), "--out", str(tmp_path / "q.jsonl")]) == 0
    questions = load_questions(tmp_path / "q.jsonl")
    assert set(questions["task"]) == set(KINDS)
    methods = audit(questions, model=None, bootstrap=QUICK).methods
    assert len(methods) == 4 and (methods["above_chance"] < 1e-9).all()
    runs = run(tmp_path / "q.jsonl", load_model(demo.training, "listener"), conditions=["original", "no-audio"])
    result = mixlab.evaluate(tmp_path / "q.jsonl", replies=runs, bootstrap=QUICK)
    own, deaf = result.summary.iloc[0], result.tables["control_metrics"].set_index("metric").loc["accuracy"]
    assert own["low"] > own["deaf"] + 0.1 and deaf["score"] == pytest.approx(deaf["deaf"])
    assert result.provenance == "demo"


def on_a_grid(question, options, sources):
    """The answer, worked out from ten-millisecond frames instead of from spans."""
    times = np.arange(1000) / 100 + 0.005
    on = defaultdict(lambda: times < 0)
    on |= {name: np.any([(a < times) & (times < b) for a, b in spans], axis=0) for name, spans in sources.items()}
    crowd, names = np.sum(list(on.values()), axis=0), question.split('"')[1::2]
    yes_no = {True: "yes", False: "no"}
    rules = {
        "How many": lambda: str(len(sources)),
        "At most": lambda: str(crowd.max()),
        "Can": lambda: yes_no[names[0] in sources],
        "In which": lambda: f"in the {['first', 'middle', 'last'][on[names[0]].argmax() * 3 // 1000]} third",
        "Does": lambda: yes_no[crowd[on[names[0]]].max() > 1],
        "Do ": lambda: yes_no[(on[names[0]] & on[names[1]]).any()],
        "For how": lambda: next(o for o in options if o[0] == "lbmm"[int(on[names[0]].mean() * 3)]),
        "Is": lambda: yes_no[on[names[0]].mean() > 0.5],
        "Which of these is": lambda: max(options, key=lambda name: on[name].sum()),
        "Which of these sounds": lambda: "".join(name for name in options if (crowd[on[name]] > 1).any()),
    }
    return next(rule for start, rule in rules.items() if question.startswith(start))()


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 3))
def test_keys_are_true_and_every_option_is_the_key_equally_often(seed, n_scenes, per_scene):
    rng = np.random.default_rng(seed)
    timelines = {}
    for scene in range(n_scenes):
        names = rng.choice(["speech", "music", "dog", "rain", "bell", "car"], rng.integers(6), replace=False).tolist()
        ends = {name: np.sort(rng.choice(101, (rng.integers(1, 3), 2), replace=False)) / 10 for name in names}
        timelines[f"s{scene}"] = Timeline(10.0, {name: unite(map(tuple, own.tolist())) for name, own in ends.items()})
    made = balanced_questions(timelines, per_scene=per_scene, seed=seed)
    keys, uses = defaultdict(list), defaultdict(int)
    for row in made:
        assert row["options"][row["answer"]] == on_a_grid(
            row["question"], row["options"], timelines[row["scene"]].sources
        )
        keys[row["question"], row["options"]].append(row["answer"])
        uses[row["scene"], row["kind"]] += 1
    assert all(len(set(np.bincount(own, minlength=len(options)))) == 1 for (_, options), own in keys.items())
    assert max(uses.values(), default=0) <= per_scene and (made or n_scenes < 10)
