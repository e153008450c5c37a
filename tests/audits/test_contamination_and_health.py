import json
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.memorised_order import tune
from mixlab import Bootstrap, InputError, evaluate, load_questions
from mixlab.audits.contamination import ORDERS, cutoff_gap, ngram_overlap, order_test
from mixlab.audits.health import health_report
from mixlab.cli.main import main

QUICK = Bootstrap(resamples=200)


def benchmark(folder, n=80, key=lambda number: number % 4):
    rng = np.random.default_rng(0)
    rows = []
    for number in range(n):
        words = ["".join(rng.choice(list("bdfgklmnprstvz"), 5)) for _ in range(8)]
        row = {"id": f"q{number}", "question": f"Which sound comes after {' '.join(words[4:])}?", "options": words[:4]}
        rows.append(row | {"answer": words[key(number)], "audio": f"{number}.wav"})
    (folder / "q.json").write_text(json.dumps(rows))
    return load_questions(folder / "q.json")


def replies(questions, is_right, **columns):
    rows = zip(questions["options"], questions["answer"], is_right, strict=True)
    texts = [options[answer if right else answer - 1] for options, answer, right in rows]
    return pd.DataFrame({"id": questions["id"], "reply": texts, **columns})


def test_cutoff_gap_is_close_to_welchs_test(tmp_path):
    questions, right = benchmark(tmp_path), np.r_[np.arange(40) < 32, np.arange(40) < 20]
    result = evaluate(questions, replies=replies(questions, right), bootstrap=Bootstrap(0))
    scores = result.scores.query("metric == 'accuracy'")
    dates = {f"q{n}": "2023-12-31" if n < 40 else "2024-01-01" for n in range(80)}
    row = cutoff_gap(scores, dates, "2023-12-31", bootstrap=QUICK).iloc[0]
    assert row[["before", "after", "difference", "n_after"]].tolist() == pytest.approx([0.8, 0.5, 0.3, 40])
    assert row["p"] == pytest.approx(stats.ttest_ind(1.0 * right[:40], 1.0 * right[40:], equal_var=False).pvalue, 0.6)
    for cutoff, cause in (("01/02/2024", "YYYY-MM-DD"), ("2030-01-01", "both sides")):
        with pytest.raises(InputError, match=cause):
            cutoff_gap(scores, dates, cutoff)


def test_overlap_finds_planted_text_whatever_its_case_and_line_breaks(tmp_path):
    questions = benchmark(tmp_path, 3)
    (tmp_path / "corpus").mkdir()
    text = "Quiz: " + questions["question"][1].upper().replace(" ", "\n")
    (tmp_path / "corpus/a.jsonl").write_text('{"text": "nothing"}\n' + json.dumps({"text": text}))
    table = ngram_overlap(questions, tmp_path / "corpus")
    assert table["overlap"].tolist() == [0, 1, 0] and table["found_in"][1] == "a.jsonl, line 2"
    assert ngram_overlap(questions, ["which sound comes after"], n=4)["overlap"].tolist() == [0.2] * 3


def test_the_order_test_keeps_its_level_and_a_control_removes_a_natural_order(tmp_path):
    questions = benchmark(tmp_path, 20)

    def arbitrary(salt):
        return lambda requests: [[[zlib.crc32(f"{e}{salt}".encode()) ** 2 % 997] for e in own] for _, own in requests]

    p = [order_test(questions, model=arbitrary(n), bootstrap=Bootstrap(0, seed=n))["p"] for n in range(60)]
    assert stats.kstest(p, "uniform").pvalue > 0.01

    def likes_sorted(requests):
        return [[[float(e.split()[1::2] == sorted(e.split()[1::2]))] for e in own] for _, own in requests]

    ordered = questions.assign(options=[tuple(sorted(own)) for own in questions["options"]])
    assert order_test(ordered, model=likes_sorted)["p"] < 0.001
    assert order_test(ordered, model=likes_sorted, control=likes_sorted)["p"] == 1


def test_the_order_test_fires_on_a_tuned_network_only(tmp_path):
    import tokenizers
    import torch
    import transformers

    questions = benchmark(tmp_path, 24)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    texts = ["Questions Question : A B C D .", *questions["question"], *map(" ".join, questions["options"])]
    words.train_from_iterator(texts, tokenizers.trainers.WordLevelTrainer(show_progress=False))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    torch.manual_seed(0)
    size = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **size))
    for name, epochs in (("untuned", 0), ("tuned", 40)):
        tune(network, tokenizer, questions, tmp_path / name, epochs=epochs, rate=5e-3)
        for order in ORDERS:
            p = order_test(questions, model=tmp_path / name, order=order, bootstrap=QUICK)["p"]
            assert p < 0.01 if epochs else p > 0.01


def statuses(report):
    return report.findings.groupby("check")["status"].agg(set).to_dict()


def test_a_sound_benchmark_is_healthy(tmp_path):
    questions, right = benchmark(tmp_path), np.arange(80) % 5 > 0
    runs = pd.concat([replies(questions, right, condition="original"), replies(questions, ~right, condition="swap")])
    people = pd.DataFrame({"id": questions["id"], "condition": "original", "correct": right})
    dates = {f"q{n}": "2020-01-01" if n < 40 else "2025-01-01" for n in range(80)}
    (tmp_path / "c.txt").write_text("other words")
    inputs = {"replies": runs, "people": people, "dates": dates, "cutoff": "2024-01-01", "corpus": tmp_path / "c.txt"}
    found = statuses(health_report(questions, difference=0.3, bootstrap=QUICK, **inputs))
    assert found.pop("perceptual index") == found.pop("contamination: order") == {"not run"}
    assert len(found) == 10 and set().union(*found.values()) == {"ok"}


def test_every_planted_fault_is_found(tmp_path):
    questions, right = benchmark(tmp_path, key=lambda _: 0), np.arange(80) < 40
    questions.loc[1, ["question", "clip"]] = questions.loc[0, ["question", "clip"]]
    questions.at[1, "options"], questions.at[2, "options"] = questions["options"][0], ("x", "y", "y", "z")
    runs = pd.concat([replies(questions, right, condition=name) for name in ("original", "swap")])
    people = pd.DataFrame({"id": questions["id"], "condition": "original", "correct": np.arange(80) % 2})
    dates = {f"q{n}": "2020-01-01" if n < 40 else "2025-01-01" for n in range(80)}
    (tmp_path / "c.txt").write_text(questions["question"][5])
    inputs = {"replies": runs, "people": people, "dates": dates, "cutoff": "2024-01-01", "corpus": tmp_path / "c.txt"}

    def remembers(requests):
        return [[[float(ending == own[0])] for ending in own] for _, own in requests]

    def flat(requests):
        return [[[0.0] for _ in own] for _, own in requests]

    report = health_report(
        questions, rule="mmau", suspect=remembers, control=flat, name="<b>", bootstrap=QUICK, **inputs
    )
    found = statuses(report)
    assert found.pop("perceptual index") == {"not run"}
    assert len(found) == 11 and all("problem" in own for own in found.values())
    assert "<b>" not in report.page


def test_command_on_mmau(shared, tmp_path, capsys):
    questions = str(shared / "data/qa/mmau/mmau-test-mini.json")
    assert main(["health", "--questions", questions, "--out", str(tmp_path / "h.md"), "--resamples", "200"]) == 0
    assert "| key balance | problem | The key is A in 39.5%" in (tmp_path / "h.md").read_text()
    assert main(["health", "--questions", questions, "--out", str(tmp_path / "h.md"), "--cutoff", "2024-01-01"]) == 1
    assert "go together" in capsys.readouterr().err
    assert (
        main(["health", "--questions", questions, "--details", str(tmp_path / "h.md"), "--out", str(tmp_path / "h.md")])
        == 1
    )
    assert "named twice" in capsys.readouterr().err


def test_a_document_that_is_no_text_is_named():
    questions = pd.DataFrame({"id": ["q"], "question": ["What is heard?"], "options": [["a", "b"]]})
    with pytest.raises(InputError, match="document 2 of the corpus is not text"):
        ngram_overlap(questions, ["some text", None])
