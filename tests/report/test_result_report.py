"""How a result shows itself: in a terminal, in a notebook, in its figures, and as a page in a real browser."""

import html
import json

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import mixlab
from mixlab.result import page as result_page
from tests.card_rows import quietly, random_benchmark
from tests.report.browser import launch, needs_browser

HOSTILE = '</script><img src=x onerror="document.title=1">{{ 7 * 7 }} $x^$'
ANIMALS = ["dog", "cat", "owl", "cow"]
N_ITEMS = 43


@pytest.fixture(scope="module")
def result():
    """One system is always right. The other, with a hostile name, always says dog, and once writes markup."""
    keys = [ANIMALS[number % 4] for number in range(N_ITEMS)]
    items = pd.DataFrame({"id": [f"clip-{number}" for number in range(N_ITEMS)], "reference": keys})
    items = items.assign(audio=items["id"] + ".wav", question="Which animal?", setting=["farm"] * 40 + ["<b>zoo"] * 3)
    constant = items[["id"]].assign(reply=["dog"] * (N_ITEMS - 1) + [HOSTILE])
    replies = {HOSTILE: constant, "hears": items[["id"]].assign(reply=keys)}
    benchmark = mixlab.Benchmark("<i>animals", items, lambda key, reply: float(key == reply), provenance="demo")
    with quietly():
        return mixlab.evaluate(benchmark, replies=replies)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    result.save(folder)
    return folder


def test_a_result_displays_ranked_with_a_sentence_for_each_system(result):
    text, markup = repr(result), result._repr_html_()
    assert text.startswith("Of 2 systems, 1 listens and 1 ") and "One beats the best deaf system" in text
    assert markup.index("hears") < markup.index("onerror") and "<img" not in markup and "<i>" not in markup
    for reason in result.summary["reason"]:
        assert reason in html.unescape(markup) and reason in " ".join(text.split())


def test_the_figure_draws_the_summarys_numbers(result):
    ax = mixlab.plot_scores(result)
    assert [x for line in ax.lines for x in line.get_xdata()] == pytest.approx([1, 11 / N_ITEMS])
    segments = [segment[:, 0].tolist() for lines in ax.collections for segment in lines.get_segments()]
    for row in result.summary.itertuples():
        assert [row.low, row.high] in segments and [row.deaf, row.deaf] in segments
    assert "synthetic" in ax.figure.texts[0].get_text()
    groups = mixlab.plot_scores(result, across="setting").get_xticklabels()
    assert [" ".join(label.get_text().split()) for label in groups] == ["<b>zoo (n=3)", "farm (n=40)"]
    plt.close("all")


def test_every_table_in_the_folder_says_its_provenance(folder):
    assert all(set(pd.read_csv(path)["provenance"]) <= {"demo"} for path in folder.glob("*.csv"))
    assert all("synthetic data" in (folder / name).read_text() for name in ("summary.md", "summary.tex"))
    assert json.loads((folder / "result.json").read_text())["systems"][0]["system"] == "hears"
    assert all((folder / f"{name}.{kind}").stat().st_size for name in ("scores", "swap") for kind in ("png", "pdf"))


def test_saving_never_replaces_a_file_that_is_not_a_results(result, tmp_path):
    (tmp_path / "items.csv").write_text("audio,question,reference\n")
    with pytest.raises(mixlab.InputError, match=r"items\.csv.*not from an earlier result"):
        result.save(tmp_path)
    assert [path.name for path in tmp_path.glob("*.*")] == ["items.csv"]


@pytest.mark.slow
@needs_browser
def test_the_page_in_a_browser(result, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(result_page, "_MAX_PLAIN_BYTES", 0)
    pictures = {name: (folder / f"{name}.png").read_bytes() for name in ("scores", "swap")}
    (tmp_path / "packed.html").write_text(result_page.result_page(result, pictures))
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page, requests, errors = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        for path in (tmp_path / "packed.html", folder / "report.html"):
            page.goto(path.as_uri())
            expect(page.get_by_role("status")).to_have_text("86 of 86 replies.")
            page.get_by_label("Search").fill("ONERROR owl")
            expect(page.locator("article p")).to_have_text(["Which animal?", HOSTILE, "owl"])
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator(".headline")).to_be_in_viewport()
        page.get_by_label("Search").fill("")
        page.get_by_label("System").select_option(index=2)
        page.get_by_label("Show").select_option("best")
        expect(page.locator("article h3", has_text="score 1")).to_have_count(11)
        page.get_by_role("button", name="Show more").click()
        expect(page.locator("article")).to_have_count(40)

        expect(page.locator("#breakdowns th", has_text="<b>zoo")).to_contain_text("n = 3")
        expect(page.locator("#differences td").nth(2)).to_contain_text(f"+{32 / N_ITEMS:.3f} [")
        expect(page.locator(".scroll + .note", has_text="synthetic data")).to_have_count(page.locator("table").count())
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.title() == "<i>animals: did the model listen?"
        browser.close()
    assert not errors and [url for url in requests if not url.startswith("data:") and ".html" not in url] == []


def test_plots_and_views_take_what_scoring_returns_or_say_what_they_need(result):
    dataset, perfect = random_benchmark(6)
    questions = mixlab.demo_questions()[0]
    with quietly():
        scores = mixlab.score(dataset, perfect, judge="exact")
        scenes = mixlab.evaluate(dataset, replies={"perfect": perfect}, judge="exact")
        grades = mixlab.evaluate(questions, replies=questions[["id"]].assign(reply=questions["answer_text"]))
        assert "No located errors" in mixlab.view_scene(scenes).html
        assert "No located errors" in mixlab.explore(scenes).children[1].value
    for by_type, metric in ((scores, None), (scenes.tables["fields"], "segment_f1"), (scenes, "card_score")):
        assert {bar.get_height() for bar in mixlab.plot_scores(by_type, metric=metric).patches} == {1}
    for overall, metric in ((grades, None), (scenes, "event_f1"), (mixlab.summarize(grades.scores), "accuracy")):
        assert [x for line in mixlab.plot_scores(overall, metric=metric).lines for x in line.get_xdata()] == [1]
    plt.close("all")
    for function, given, message in (
        (mixlab.plot_scores, "scores.csv", "takes what evaluate"),
        (mixlab.plot_scores, grades.scores, "plot mixlab.summarize"),
        (mixlab.plot_scores, scores.summary, "metric="),
        (mixlab.plot_scores, questions, "no column 'system'"),
        (mixlab.explore, scores, r"explore\(mixlab.evaluate"),
        (mixlab.explore, result, "result.items"),
        (mixlab.view_scene, "test.jsonl", "no such file"),
        (mixlab.view_scene, questions, r"view_scene\(mixlab.evaluate"),
    ):
        with pytest.raises(mixlab.InputError, match=message):
            function(given)
