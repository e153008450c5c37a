"""The notebooks run on small inputs. Those of MixCardBench's scores and of realism have tests of their own."""

import nbformat
import pandas as pd
from nbclient import NotebookClient

import mixlab
from mixlab.report import reproduction
from tests.card_rows import write_rows
from tests.report.notebooks import run_notebook


def demos(*names):
    return {(name, "demo") for name in names}


def test_building(tmp_path):
    items = run_notebook("building", tmp_path, build_scenes=4, ablation_scenes=3)
    assert demos(*(f"mixcards/table-{n}" for n in range(3, 14))) <= items
    assert demos(*(f"mixcards/figure-{n}" for n in (1, 2, *range(7, 15))), "building/ablation-distances") <= items


def test_controls(tmp_path, demo):
    scenes = demo.dataset.read_text().splitlines(keepends=True)[:12]
    for path in demo.dataset.parent.iterdir():
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "few.jsonl").write_text("".join(scenes))
    given = {"controls_dataset": tmp_path / "few.jsonl", "controls_training": demo.training}
    items = run_notebook("controls", tmp_path / "out", resamples=50, **given)
    assert demos("controls/did-it-listen", "controls/scene-questions") <= items
    table = pd.read_csv(tmp_path / "out/controls/did-it-listen.demo.csv").query("modality == 'all'")
    scores = table.query("metric == 'segment_f1'").set_index("condition")["score"]
    assert scores["original"] > scores["swap"] > scores["silence"]


def test_graders(tmp_path):
    captions = ["a dog barks at a car", "a dog barks", "rain", "a dog barks at night", "a car"]
    marks = pd.DataFrame({"reference": "a dog barks at a car", "reply": captions, "rating": [5, 3, 1, 4, 2]})
    pd.concat([marks, marks.assign(reference="a dog barks at a red car")]).to_csv(tmp_path / "marks.csv", index=False)
    given = {"grader_embedder": "", "grader_people": tmp_path / "marks.csv"}
    items = run_notebook("graders", tmp_path, resamples=50, **given)
    assert demos("graders/planted-errors", "graders/located", "graders/swap-test", "graders/health") <= items
    assert ("graders/people", "recomputed") in items


class PrefersShortOptions:
    """A stand-in for a text model."""

    def __init__(self, model):
        self.model = model

    def __call__(self, requests):
        shown = (prompt.splitlines()[-len(letters) - 1 : -1] for prompt, letters in requests)
        return [[[-len(option) / 10] for option in options] for options in shown]


def test_questions(tmp_path, monkeypatch):
    monkeypatch.setattr("mixlab.TextProbe", PrefersShortOptions)
    monkeypatch.setattr("mixlab.audits.perceptual_index.TextProbe", PrefersShortOptions)
    questions, pools = mixlab.demo_questions()
    mixlab.write_questions(tmp_path / "q.jsonl", questions.assign(released_index=questions.index / 12))
    pools = write_rows(tmp_path / "pools.jsonl", [{"id": name, "distractors": pool} for name, pool in pools.items()])
    replies = write_rows(tmp_path / "always-a.jsonl", [{"id": name, "reply": "A"} for name in questions["id"]])
    given = {"qa_muchomusic": tmp_path / "q.jsonl", "qa_rul": tmp_path / "q.jsonl", "qa_pools": pools}
    items = run_notebook("questions", tmp_path, resamples=50, qa_rul_replies=replies, **given)
    made = {"questions/perceptual-index", "questions/released-index", "questions/repair", "chapter/figure-2"}
    assert {(name, "recomputed") for name in made} | demos("questions/accuracy") <= items


def test_sonicbench(tmp_path):
    mixlab.make_stimuli(tmp_path / "pitch", 8, attributes=["pitch"], workers=1)
    items = run_notebook("sonicbench", tmp_path, resamples=50, sonic_demo_items=20, sonic_stimuli=tmp_path / "pitch")
    assert demos(*(f"sonicbench/finding-{n}" for n in range(1, 5)), "sonicbench/curves") <= items


def test_every_figure_in_a_kernel_is_shown(tmp_path):
    table = "pd.DataFrame({'system': ['a'], 'modality': ['all'], 'score': [0.5]})"
    sources = [f"import mixlab, pandas as pd\nmixlab.plot_scores({table});", f"mixlab.plot_scores({table});"]
    sources.append("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, kernel_name="python3", kernel_manager_class=reproduction._ThisPython).execute()
    assert [sum("image/png" in out.get("data", {}) for out in cell.outputs) for cell in notebook.cells] == [1, 1, 1]
