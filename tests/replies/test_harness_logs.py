"""The logs here are made up, in the shapes that each harness's source writes."""

import csv
import json
import random
import re
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixlab import Bootstrap, evaluate
from mixlab.choice.loading import load_questions
from mixlab.io.cells import LETTERS, split_options
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.io.files import write_json, write_jsonl
from mixlab.open.pairing import read_answers

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

# The first two differ only in their keys, and the third begins as they do.
ITEMS = [
    {"id": "a", "question": "Which drum?", "choices": ["snare", "kick", "tom"], "answer": "kick"},
    {"id": "b", "question": "Which drum?", "choices": ["snare", "kick", "tom"], "answer": "tom"},
    {"id": "c", "question": "Which drum is last?", "choices": ["bongo", "conga"], "answer": "bongo"},
    {"id": "d", "question": "Which horn?", "choices": ["tuba", "cornet"], "answer": "cornet"},
]
RAW = [f"I hear reply {number}." for number in range(len(ITEMS))]
SCORES = [1.0, 0.0, 1.0, 0.0]


def prompt(item):
    options = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, item["choices"], strict=False))
    return f"Listen. {item['question']}\n{options}\nAnswer with the letter (A, B, C, or D)."


def letter(item):
    return LETTERS[item["choices"].index(item["answer"])]


def each():
    return zip(range(len(ITEMS)), ITEMS, RAW, SCORES, strict=True)


def saved(path, rows):
    write_jsonl(path, rows)
    return path


def lmms_eval(folder):
    rows = [
        {"doc_id": n, "target": item["answer"], "resps": [raw], "filtered_resps": "A", "input": prompt(item)}
        | {"accuracy": {"overall": score, "task": "music"}}
        for n, item, raw, score in each()
    ]
    return saved(folder / "model/20260102_030405_samples_task.jsonl", rows[::-1])


def lm_eval(folder):
    rows = [
        {"doc_id": n, "doc": item, "target": item["answer"], "resps": [[raw]], "filtered_resps": ["A"], "filter": name}
        | {"arguments": {"gen_args_0": {"arg_0": prompt(item), "arg_1": {}}}, "metrics": ["em"], "em": score}
        for name in ("strict", "flexible")
        for n, item, raw, score in each()
    ]
    return saved(folder / "model/samples_task_2026-01-02T03-04-05.678.jsonl", rows)


def inspect_samples():
    return [
        {"id": n + 1, "epoch": 1, "choices": item["choices"], "target": item["answer"]}
        | {"input": [{"role": "user", "content": [{"type": "text", "text": item["question"]}]}]}
        | {"output": {"model": "model", "completion": "attachment://x"}, "attachments": {"x": raw}}
        | {"scores": {"choice": {"value": "C" if score else "I", "answer": "A"}}}
        for n, item, raw, score in each()
    ]


def inspect_json(folder):
    write_json(folder / "log.json", {"eval": {"task": "t"}, "samples": inspect_samples(), "reductions": [{"a": 1}]})
    return folder / "log.json"


def inspect_eval(folder):
    with zipfile.ZipFile(folder / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        for sample in inspect_samples()[::-1]:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    return folder / "log.eval"


def au_rows():
    return [
        {"instruction": f"{item['question']}\n Choices: {' '.join(item['choices'])}", "reference": item["answer"]}
        | {"candidate": raw, "score": score}
        for _, item, raw, score in each()
    ]


def au_csv(folder):
    table = pd.DataFrame(au_rows()).assign(response_code=200, is_final_score=False)
    table.to_csv(folder / "model.csv", index=False, quoting=csv.QUOTE_ALL)
    return folder / "model.csv"


def au_log(folder):
    rows = [{"dataset": "d", "metric": name, "model": "model"} | row for name in ("one", "two") for row in au_rows()]
    return saved(folder / "run.log", rows)


def ultraeval(folder):
    rows = []
    for n, item, raw, score in each():
        parts = [{"type": "audio", "value": f"/cache/{n}.wav"}, {"type": "text", "value": prompt(item)}]
        steps = {"prompt": {"content": [{"role": "user", "contents": parts}]}, "inference": {"content": raw}}
        steps |= {"post_process": {"content": "A"}, "eval": {"match": score, "pred": "A", "ref": item["answer"]}}
        rows += [{"type": step, "id": n, "data": data} for step, data in steps.items()]
    random.Random(0).shuffle(rows)
    path = saved(folder / "res/model/set/2026-01-02.jsonl", rows)
    path.with_name("2026-01-02-overall.json").write_text("{'acc': 0.5}")
    return folder / "res"


def kimi(folder):
    rows = [
        {"index": n, "question": prompt(item), "audio_path": f"/cache/{n}.wav", "answer": item["answer"]}
        | {"prediction": raw, "real_prompt": prompt(item)}
        for n, item, raw, _ in each()
    ]
    return saved(folder / "model/set/model_set.jsonl", rows)


def audiobench(folder):
    rows = [
        {"question": prompt(item), "reference": item["answer"], "model_prediction": raw, "rate_score": score}
        for _, item, raw, score in each()
    ]
    write_json(folder / "model/set_judge_score.json", {"judge": {"judge_score": 50}, "details": rows})
    return folder / "model/set_judge_score.json"


def batch_row(name, text, finish_reason="stop"):
    body = {"model": "model", "choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}
    return {"id": "batch_req_1", "custom_id": name, "response": {"status_code": 200, "body": body}, "error": None}


def openai_batch(folder):
    return saved(folder / "output.jsonl", [batch_row(item["id"], raw) for _, item, raw, _ in each()][::-1])


LOGS = (lmms_eval, lm_eval, inspect_json, inspect_eval, au_csv, au_log, ultraeval, kimi, audiobench, openai_batch)


def questions(folder, items=ITEMS):
    return load_questions(saved(folder / "questions.jsonl", items))


def paired(log, table=None):
    return evaluate(table, replies=log, bootstrap=Bootstrap(resamples=0)).items


@pytest.mark.parametrize("log", LOGS)
def test_every_log_gives_its_raw_replies_to_the_right_items(tmp_path, log):
    path = log(tmp_path)
    references = pd.DataFrame(ITEMS).drop(columns="choices")
    for table in (paired(path, questions(tmp_path)), read_answers(path, references)):
        assert table[["system", "id", "reply"]].to_numpy().tolist() == [["model", i["id"], r] for _, i, r, _ in each()]
        assert list(table.get("harness_score", [])) == ([] if log in (kimi, openai_batch) else SCORES)


@pytest.mark.parametrize("log", [log for log in LOGS if log not in (au_csv, au_log, openai_batch)])
def test_a_log_that_shows_options_and_keys_needs_no_benchmark(tmp_path, log):
    table = paired(log(tmp_path)).sort_values("reply")
    assert table["reference"].tolist() == [f"({letter(item)}) {item['answer']}" for item in ITEMS]
    options = [re.findall(r"(?m)^\(.\) (.*)", question) for question in table["question"]]
    assert options == [item["choices"] for item in ITEMS] and table["id"].is_unique


def lmms_rows(items, **cells):
    return [
        {"doc_id": n, "target": letter(item), "filtered_resps": item["id"], "input": prompt(item)} | cells
        for n, item in enumerate(items)
    ]


def test_letters_mean_what_they_meant_in_the_prompt(tmp_path):
    shown = [item | {"choices": item["choices"][::-1]} for item in ITEMS[:0:-1]]
    table = paired(lmms_rows(shown), questions(tmp_path, ITEMS[1:]))
    assert table["reply"].tolist() == table["id"].tolist() and table["reference"].str[1].tolist() == list("ABA")
    hidden = [row | {"input": item["question"]} for row, item in zip(lmms_rows(shown), shown, strict=True)]
    with pytest.raises(InputError, match="shown in another order"):
        paired(hidden, questions(tmp_path, ITEMS[1:]))


def test_a_harness_s_numbers_are_not_taken_for_the_benchmark_s_ids():
    samples = [sample | {"input": "Name it."} for sample in inspect_samples()]
    references = pd.DataFrame({"id": [4, 3, 2, 1], "reference": [item["answer"] for item in ITEMS]})
    assert read_answers(samples, references)["reply"].tolist() == RAW
    assert read_answers(samples, references.assign(id=[1, 2, 3, 4])[::-1])["reply"].tolist() == RAW[::-1]


def test_position_counts_only_where_it_can_be_checked(tmp_path):
    table = questions(tmp_path)
    keyed = lmms_rows(ITEMS, input="Answer the spoken question.")
    assert paired(keyed, table)["reply"].tolist() == list("abcd")
    unkeyed = lmms_rows(ITEMS, input="Answer the spoken question.", target="")
    for rows in (unkeyed, lmms_rows(ITEMS[::-1], input=""), lmms_rows([ITEMS[3] | {"question": "Which reed?"}])):
        with pytest.raises(InputError, match=r"row 1: .*order of the file cannot be confirmed"):
            paired(rows, table)


def test_failures_are_not_read_as_answers(tmp_path):
    failed = {"custom_id": "c", "response": None, "error": {"code": "x", "message": "B"}}
    rows = [batch_row("a", "The ans", "length"), batch_row("b", None, "content_filter"), failed]
    with pytest.warns(MixlabWarning, match="lacks 1 replies|1 cut off, 1 failed, 1 refused"):
        table = paired(rows, questions(tmp_path)).fillna("")
    assert table[["system", "reply", "ending"]].to_numpy().tolist() == [
        ["model", *cells] for cells in (("The ans", "cut off"), ("", "refused"), ("", "failed"), ("", "missing"))
    ]
    files = [saved(tmp_path / "out.jsonl", rows[:2]), saved(tmp_path / "errors.jsonl", [failed])]
    with pytest.warns(MixlabWarning, match="lacks 2 replies|did not end well|was skipped") as caught:
        assert set(paired(files, questions(tmp_path))["system"]) == {"model"}
    assert "errors.jsonl was skipped" in str(caught[0].message)
    unanswered = [{"index": 0, "question": "Who?", "answer": "null", "prediction": "null", "real_prompt": ""}]
    with pytest.warns(MixlabWarning, match="lacks 1 replies"):
        assert read_answers(unanswered).loc[0, ["reply", "ending"]].tolist() == ["", "missing"]


def test_a_likelihood_task_replies_with_its_likeliest_option():
    row = {"doc_id": 0, "doc": {"gold": 1}, "target": "1", "filter": "none", "metrics": ["acc"], "acc": 0.0}
    row["arguments"] = {f"gen_args_{n}": {"arg_0": "How many?", "arg_1": f" {n + 1}"} for n in range(3)}
    row["resps"] = [[["-10.5", "False"]], [["-9.5", "False"]], [["-2.25", "True"]]]
    assert paired([row]).loc[0, ["reply", "reference"]].tolist() == ["(C) 3", "(B) 2"]
    with pytest.raises(InputError, match="several requests"):
        paired([{"doc_id": 0, "filtered_resps": [["1.5", "False"], ["2.5", "True"]]}])


def test_a_real_inspect_log_and_a_broken_one(shared, tmp_path):
    path = shared / "data/harness_logs/inspect_mmlu.eval"
    row = paired(path).iloc[0]
    assert row[["system", "reply", "harness_score"]].tolist() == ["gpt-4o-2024-08-06", "ANSWER: C", 0.0]
    assert row["reference"].startswith("(A) ")
    (tmp_path / "cut.eval").write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cut\.eval: not a readable Inspect log"):
        paired(tmp_path / "cut.eval")


OPTIONS = st.lists(
    st.sampled_from(["A", "C major", "3/4", "B flat", "a dog (large)", "U.S. rock"]), min_size=2, max_size=5
)


@given(OPTIONS, st.sampled_from(["({})", "{}.", "{})", "{}:"]), st.sampled_from([" ", "\n"]), st.booleans())
def test_options_are_split_off_however_they_are_lettered(options, style, gap, is_lower):
    marks = [style.format(letter.lower() if is_lower else letter) for letter in LETTERS]
    listed = gap.join(f"{mark} {option}" for mark, option in zip(marks, options, strict=False))
    question = "Is it in the key of A. Or not?"
    assert split_options(f"{question}{gap}{listed}\nAnswer with A, B or C.") == (question, options)
    assert split_options(question) is None
