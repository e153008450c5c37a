import json
import re

import pandas as pd
import pytest

from mixlab import evaluate
from mixlab.cli.main import main
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.io.files import write_jsonl
from mixlab.models.chat import Reply, System
from mixlab.stats.bootstrap import Bootstrap

NO_INTERVALS = Bootstrap(resamples=0)
OPTIONS = ["a flute", "an oboe", "a French horn"]
PARAPHRASED = ["B", "The double reed.", "I cannot hear it.", "Something brassy.", "Lovely weather."]


def replies(texts):
    question = {"question": "Which?", "choices": OPTIONS, "answer": "an oboe", "task": "music", "difficulty": "easy"}
    return pd.DataFrame([{"id": number, **question, "reply": text} for number, text in enumerate(texts)])


def by_synonym(reply, options):
    return 1 if "reed" in reply or "cannot" in reply else 2 if "brassy" in reply else None


def chat(answer, asked):
    def complete(requests):
        asked.extend(request["messages"][0]["content"] for request in requests)
        return [Reply(answer(request["messages"][0]["content"]), "complete") for request in requests]

    return System({"model": "stand-in"}, complete)


def read_by(judge, **options):
    return evaluate(replies=replies(PARAPHRASED), judge=judge, bootstrap=NO_INTERVALS, **options)


def letters(result):
    return "".join(result.items["reading"].str[1].fillna("-"))


def test_a_second_reader_gets_no_refusal_and_is_counted_apart():
    result = read_by(by_synonym)
    assert letters(result) == "BB-C-" and "then by by_synonym" in result.about["note"]
    assert result.metrics.set_index("metric")["score"][["accuracy", "accuracy_by_rules"]].tolist() == [0.4, 0.2]
    assert (result.items["how"] == "second reader").sum() == result.summary["n_unanswered"][0] == 2
    with pytest.raises(InputError, match="no judge as a second reader"):
        read_by(by_synonym, rule="official")
    with pytest.raises(ModelError, match="position from 0"):
        read_by(lambda *_: "B")


def test_a_chat_model_reads_once_through_the_store():
    asked = []
    model = chat(lambda prompt: "B" if "reed" in prompt else "C" if "brassy" in prompt else "D", asked)
    for _ in range(2):
        assert letters(read_by(model)) == "BB-C-" and len(asked) == 6


def test_a_reader_that_takes_whatever_is_listed_first_reads_nothing():
    model = chat(lambda prompt: re.search(r"Options:\n\((.)", prompt)[1], [])
    assert letters(read_by(model)) == "B----"


def test_the_command_takes_a_function(tmp_path):
    write_jsonl(tmp_path / "r.jsonl", replies(PARAPHRASED).to_dict("records"))
    (tmp_path / "reeds.py").write_text("def read(reply, options):\n    return 1 if 'reed' in reply else None\n")
    flags = ["--judge", f"{tmp_path}/reeds.py:read", "--out", str(tmp_path / "o"), "--resamples", "0"]
    assert main(["evaluate", "--replies", str(tmp_path / "r.jsonl"), *flags]) == 0
    scores = {row["metric"]: row["score"] for row in json.loads((tmp_path / "o/result.json").read_text())["metrics"]}
    assert (scores["accuracy"], scores["accuracy_by_rules"]) == (0.4, 0.2)


def test_evaluate_takes_the_judge_as_a_second_reader():
    table = replies(["the double reed", "an oboe", "a flute"])
    with pytest.warns(MixlabWarning, match="carry 3 items, where mmau has 1,000"):
        result = evaluate("mmau", replies=table, judge=lambda reply, options: options.index("an oboe"))
    scores = result.metrics.set_index("metric")["score"]
    assert (scores["accuracy"], scores["accuracy_by_rules"]) == pytest.approx((2 / 3, 1 / 3))


@pytest.mark.filterwarnings("ignore:the replies carry 6 items")
@pytest.mark.parametrize("rule", ["tolerant", "official"])
def test_each_difference_from_the_official_rule_has_its_cause(rule):
    table = replies(["an oboe", "B", "It is an oboe, not a flute.", "the oboe", "I doubt it is an oboe", "nothing"])
    tables = evaluate("mmau", replies=table, rule=rule).tables
    assert tables["official"][["ours", "official"]].iloc[0].tolist() == pytest.approx([4 / 6, 2 / 6])
    causes = tables["official_differences"].sort_values("id")["cause"]
    expected = ["gives a letter", "word of another option", "rewords", "takes an option, though"]
    assert all(words in cause for words, cause in zip(expected, causes, strict=True))
    assert tables["official_causes"]["effect"].sum() == pytest.approx(-2 / 6)


@pytest.mark.filterwarnings("ignore::mixlab.io.errors.MixlabWarning")
def test_the_gap_to_a_published_score_is_accounted_for(shared):
    result = evaluate("mmau", replies=shared / "data/qa/mmau/outputs/desta2.5-audio.json")
    assert result.tables["official"]["official"][0] == pytest.approx(0.660)
    assert result.tables["official_causes"]["effect"].sum() == pytest.approx(0.660 - result.summary["score"][0])
