import json
import socket
import subprocess
import sys
import threading
import time
import types
import urllib.request
from pathlib import Path

import pytest

from mixlab import InputError, MixlabWarning, ModelError, Question, load_judge
from mixlab.models.backends import load_system
from mixlab.models.chat import ask_all
from mixlab.models.store import ReplyStore
from tests.card_rows import prediction, quietly, random_benchmark, read_rows, scene, score, source, write_rows
from tests.judge_server import judge_server

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATASET, _ = random_benchmark(8)
ANSWERS = [row | {"eid": own["eid"]} for row, own in zip(random_benchmark(8, seed=1)[1], DATASET, strict=True)]
PAIR = Question("pair", None, "dog", "dog")


def numbers(result):
    return {key: result.results[key] for key in ("stage1", "stage2", "intervals")}


@pytest.mark.parametrize("workers", [1, 8])
def test_a_chat_judge_is_asked_each_question_once_and_its_verdicts_replay(tmp_path, workers):
    with judge_server() as (url, seen):
        result = score(DATASET, ANSWERS, judge=load_judge(model="m", base_url=url, workers=workers))
        assert numbers(result) == numbers(score(DATASET, ANSWERS))
        assert len(seen) == result.results["judge"]["judge_calls"] and {body["temperature"] for body in seen} == {0}
        second = [*ANSWERS[:-1], prediction(ANSWERS[-1]["eid"])]
        score(DATASET, second, judge=load_judge(model="m", base_url=url))
        assert len(seen) == result.results["judge"]["judge_calls"]
    result.save(tmp_path / "r.json", verdicts=tmp_path / "v.jsonl")
    replayed = score(DATASET, ANSWERS, judge=load_judge(verdicts=tmp_path / "v.jsonl"))
    assert numbers(replayed) == numbers(result)
    assert replayed.results["judge"]["judge_model"] == "m" and replayed.results["prompt_version"] == "mixlab-1"
    assert replayed.results["comparable_with_paper"] is False


@pytest.mark.slow
def test_a_killed_run_resumes_without_asking_anything_twice(tmp_path):
    reached, release = threading.Event(), threading.Event()

    def stall_at_the_tenth(prompt, body):
        if len(seen) == 10:
            reached.set()
            release.wait(60)

    with judge_server(stall_at_the_tenth) as (url, seen):
        files = [
            "--dataset",
            write_rows(tmp_path / "d.jsonl", DATASET),
            "--predictions",
            write_rows(tmp_path / "p.jsonl", ANSWERS),
        ]
        flags = [
            "--out",
            tmp_path / "r.json",
            "--base-url",
            url,
            "--judge",
            "m",
            "--workers",
            1,
            "--store",
            tmp_path / "s.jsonl",
        ]
        with subprocess.Popen([sys.executable, "-m", "mixlab", "score", *map(str, files + flags)]) as process:
            assert reached.wait(120)
            process.kill()
        release.set()
        with open(tmp_path / "s.jsonl", "a") as store:
            store.write('{"mixlab_store": 1, "key": "cut mid-li')
        for _ in range(2):
            result = score(DATASET, ANSWERS, judge=load_judge(model="m", base_url=url, store=tmp_path / "s.jsonl"))
    assert len(seen) == result.results["judge"]["judge_calls"] + 1  # the one that was never answered
    assert numbers(result) == numbers(score(DATASET, ANSWERS))


def test_models_that_share_a_store_never_share_replies(tmp_path):
    def by_model(prompt, body):
        return json.dumps({"similarity": float(body["model"] == "yes")})

    with judge_server(by_model) as (url, _), judge_server(lambda *_: '{"similarity": 0.5}') as (other_url, _):
        judges = [
            load_judge(model=m, base_url=u, store=tmp_path / "s.jsonl")
            for m, u in (("yes", url), ("no", url), ("yes", other_url))
        ]
        assert [judge([PAIR])[0]["similarity"] for judge in judges] == [1, 0, 0.5]


def test_a_version_1_store_still_opens(tmp_path):
    """Users have paid for what is in these files: neither the layout nor the key may change unnoticed."""
    key = "9548d58e1ace8aec2ec08da4afb3c6aeb1ad43e74f5ab7f8c4a3768018253c86"
    row = {"mixlab_store": 1, "key": key, "model": {"model": "m"}, "request": {"text": "hi"}, "reply": "yes"}
    assert ReplyStore({"model": "m"}, write_rows(tmp_path / "s.jsonl", [row])).get({"text": "hi"}) == "yes"


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    with pytest.raises(InputError, match="not a mixlab reply store"):
        ReplyStore({"model": "m"}, write_rows(tmp_path / "p.jsonl", ANSWERS))
    assert read_rows(tmp_path / "p.jsonl") == ANSWERS


@pytest.mark.parametrize(
    "bad",
    [
        "",
        '{"similarity": 75}',
        "request failed, status 503",
        '{"similarity": NaN}',
        ('{"similarity": 0', "length"),
        ("{}", "content_filter"),
    ],
)
def test_an_unusable_verdict_is_asked_again_then_counted_and_its_text_kept(tmp_path, bad):
    with judge_server(lambda prompt, body: bad if body["max_tokens"] == 512 else None) as (url, seen):
        assert load_judge(model="m", base_url=url)([PAIR])[0]["similarity"] == 1
        assert [body["max_tokens"] for body in seen] == [512, 1024]
    with judge_server(lambda *_: bad) as (url, seen):
        for attempts in (2, 2, 3):
            assert load_judge(model="m", base_url=url, store=tmp_path / "s.jsonl", attempts=attempts)([PAIR]) == [None]
            assert len(seen) == attempts
    assert read_rows(tmp_path / "s.jsonl")[0]["reply"]["text"] == (bad[0] if isinstance(bad, tuple) else bad)


def test_a_failed_verdict_does_not_count_against_the_model(tmp_path):
    sides = [source("music", (0, 1), genre=[genre]) for genre in ("folk", "pop", "jazz")]
    dataset, rows = ([make(str(n), side) for n, side in enumerate(sides)] for make in (scene, prediction))
    with judge_server(lambda prompt, body: "" if "jazz" in prompt else None) as (url, _):
        with pytest.raises(ModelError, match="failed on 1 of 3"):
            score(dataset, rows, judge=load_judge(model="m", base_url=url))
        with pytest.warns(MixlabWarning, match="failed on 1 of 3"):
            result = score(dataset, rows, judge=load_judge(model="m", base_url=url, max_failure_rate=0.5))
    assert result.results["stage2"]["music"]["fields"]["genre"] == {"score": 1, "n": 2}
    assert result.results["judge"]["judge_parse_failures"] == 1
    result.save(tmp_path / "r.json", verdicts=tmp_path / "v.jsonl")
    with quietly():
        assert numbers(score(dataset, rows, judge=load_judge(verdicts=tmp_path / "v.jsonl"))) == numbers(result)
    plain = [{key: row[key] for key in row if key != "unscored"} for row in read_rows(tmp_path / "v.jsonl")]
    with pytest.warns(MixlabWarning, match="score 0 as they do officially"):
        official = score(dataset, rows, judge=load_judge(verdicts=write_rows(tmp_path / "v.jsonl", plain)))
    assert official.results["stage2"]["music"]["fields"]["genre"] == {"score": pytest.approx(2 / 3), "n": 3}


def test_a_failed_pair_leaves_that_scenes_effects_unscored():
    dataset, rows = ([make(name, source(name, (0, 1))) for name in ("dog", "owl")] for make in (scene, prediction))
    with judge_server(lambda prompt, body: "" if "owl" in prompt else None) as (url, _), quietly():
        results = score(dataset, rows, judge=load_judge(model="m", base_url=url, max_failure_rate=0.5)).results
    assert results["stage1"]["event"]["sfx"]["f1"] == results["judge"]["n_scenes_with_unscored_sfx"] == 1


def test_a_useless_judge_is_stopped_early():
    with judge_server(lambda *_: "no idea") as (url, seen), pytest.raises(ModelError, match="50 of 50"):
        load_judge(model="m", base_url=url)([Question("pair", None, "dog", str(n)) for n in range(5000)])
    assert len(seen) == 100


def test_a_passing_fault_is_retried_and_a_bad_key_stops_the_run_unspoken(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-secret-123456")
    with judge_server(lambda *_: {1: 503, 2: 429, 3: None}.get(len(seen), 401)) as (url, seen):
        judge = load_judge(model="m", base_url=url, api_key_env="JUDGE_KEY", store=tmp_path / "s.jsonl", workers=1)
        assert judge([PAIR])[0]["similarity"] == 1
        with pytest.raises(ModelError, match="JUDGE_KEY") as raised:
            score(DATASET, ANSWERS, judge=judge)
    assert len(seen) == 4 and "sk-secret" not in str(raised.value) + (tmp_path / "s.jsonl").read_text()


@pytest.fixture
def authors_package(monkeypatch):
    """A stand-in with the package's documented names."""
    prompts = types.SimpleNamespace(
        PAIR_SIMILARITY="P", TAG_SET="T", CAPTION_RUBRIC="C", VERSION="v6.1", fingerprint=lambda: "abc"
    )
    prompts.judge_messages = lambda template, **parts: [
        {"role": "user", "content": f"{template} {sorted(parts.items())}"}
    ]
    package = types.SimpleNamespace(
        prompts=prompts, format=types.SimpleNamespace(FIELDS={"music": {"mood": {"hint": "H"}}})
    )
    monkeypatch.setitem(sys.modules, "mixcards_eval", package)


def test_official_prompts_need_the_authors_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "mixcards_eval", None)
    with pytest.raises(ModelError, match="authors' package"):
        load_judge("openai", prompts="official", base_url="http://127.0.0.1:9/v1")


def test_official_prompts_come_from_the_authors_package(authors_package):
    dataset, rows = ([make("a", source("music", (0, 1), mood=["power", "tension"]))] for make in (scene, prediction))
    with judge_server(lambda *_: '{"ref_exact": 2, "pred_exact": 2}') as (url, seen):
        results = score(dataset, rows, judge=load_judge(prompts="official", base_url=url)).results
    assert (
        seen[0]["messages"][0]["content"]
        == "T [('hint', 'H'), ('prediction', 'power, tension'), ('reference', 'power, tension')]"
    )
    assert (results["prompt_fingerprint"], results["comparable_with_paper"]) == ("abc", True)


@pytest.mark.parametrize(
    ("reply", "field_score", "n_asked"),
    [
        ('{"ref_exact": 3, "pred_exact": 2, "pred_partial": 1}', 1, 1),
        ('{"ref_exact": -1, "ref_partial": 1, "pred_exact": 0, "pred_partial": "1"}', 0.5, 1),
        ('{"ref_exact": "all", "pred_exact": 1}', 0, 1),
        ("{}", 0, 1),
        (('{"ref_exact": 1, "pred_exact": 1, "reasoning": "cut o', "length"), 1, 1),
        ("no idea", 0, 2),
    ],
)
def test_official_prompts_bring_the_official_rules(authors_package, tmp_path, reply, field_score, n_asked):
    sides = [source("music", (0, 1), mood=[mood]) for mood in ("power", "tension")]
    dataset, rows = ([make(str(n), side) for n, side in enumerate(sides)] for make in (scene, prediction))
    fair = '{"ref_exact": 1, "pred_exact": 1}'
    with judge_server(lambda prompt, _: reply if "power" in prompt else fair) as (url, seen), quietly():
        result = score(dataset, rows, judge=load_judge(prompts="official", base_url=url))
    asked = [body for body in seen if "power" in body["messages"][0]["content"]]
    assert [body["max_tokens"] for body in asked] == [512, 1024][:n_asked]
    assert asked[0]["messages"] == asked[-1]["messages"]
    assert result.results["stage2"]["music"]["fields"]["mood"] == {"score": (1 + field_score) / 2, "n": 2}
    assert result.results["judge"]["judge_parse_failures"] == n_asked - 1
    result.save(tmp_path / "r.json", verdicts=tmp_path / "v.jsonl")
    with quietly():
        replayed = score(dataset, rows, judge=load_judge(verdicts=tmp_path / "v.jsonl"))
    assert numbers(replayed) == numbers(result) and replayed.results["comparable_with_paper"]


def test_other_rules_are_not_comparable_with_the_paper(authors_package, tmp_path):
    dataset, rows = ([make("a", source("dog", (0, 1)))] for make in (scene, prediction))
    with judge_server(lambda *_: '{"similarity": 1}') as (url, _):
        for setting in ({"attempts": 3}, {"max_tokens": 100}, {"extra_body": {"temperature": 1}}):
            results = score(dataset, rows, judge=load_judge(prompts="official", base_url=url, **setting)).results
            assert not results["comparable_with_paper"] and next(iter(setting)) in results["comparability"]
    judge = {"judge_model": "meta-llama/Meta-Llama-3-8B-Instruct", "prompt_version": "v6.1"}
    row = PAIR._asdict() | {"verdict": {"similarity": 1}, "judge": judge}
    results = score(dataset, rows, judge=load_judge(verdicts=write_rows(tmp_path / "v.jsonl", [row]))).results
    assert not results["comparable_with_paper"] and "official rules" in results["comparability"]


def test_vllm_gets_greedy_batches(monkeypatch, tmp_path):
    """Against a stand-in: vLLM needs a GPU."""
    monkeypatch.setattr("mixlab.models.vllm_engine.versions", lambda *_: {})
    with pytest.raises(ModelError, match="vllm extra"):
        load_judge(model=str(tmp_path))

    def chat(conversations, settings, use_tqdm):
        assert settings == [{"temperature": 0, "max_tokens": 512}] * 2
        reply = types.SimpleNamespace(text='{"similarity": 0.7}', finish_reason="stop", token_ids=[1])
        return [types.SimpleNamespace(outputs=[reply], prompt_token_ids=[1]) for _ in conversations]

    stand_in = types.SimpleNamespace(SamplingParams=dict, LLM=lambda **_: types.SimpleNamespace(chat=chat))
    monkeypatch.setitem(sys.modules, "vllm", stand_in)
    monkeypatch.setattr("mixlab.models.vllm_engine.versions", lambda *_: {"vllm": "0"})
    assert load_judge(model=str(tmp_path))([PAIR, PAIR._replace(prediction="cat")]) == [{"similarity": 0.7}] * 2


@pytest.mark.parametrize(
    "options",
    [{"backend": "replay"}, {"backend": "exact", "verdicts": "v"}, {"backend": "embedding", "prompts": "official"}],
)
def test_a_setting_that_would_be_ignored_is_refused(options):
    with pytest.raises(InputError):
        load_judge(**options)


@pytest.mark.parametrize(
    ("arguments", "backend", "model", "is_free"),
    [
        ({"backend": "exact"}, "exact", "string match", True),
        ({"model": "Exact"}, "exact", "string match", True),
        ({"backend": "openai:llama3:8b"}, "openai", "llama3:8b", False),
        ({"backend": "llama3:8b", "base_url": "http://127.0.0.1:9/v1"}, "openai", "llama3:8b", False),
        ({"backend": "openai", "model": "exact"}, "openai", "exact", False),
    ],
)
def test_a_judge_is_named_by_back_end_or_model(arguments, backend, model, is_free, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    judge = load_judge(**arguments)
    assert (judge.info["judge_backend"], judge.info["judge_model"], judge.is_free) == (backend, model, is_free)


def test_a_misspelt_judge_lists_the_back_ends():
    with pytest.raises(InputError, match=r"'exat' is not a back end \(.*exact"):
        load_judge(model="exat")


@pytest.fixture(scope="module")
def served(hub_model):
    """The small model behind `transformers serve` on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", hub_model(SMALL_MODEL), "--host", "127.0.0.1"]
    with subprocess.Popen([*command, "--port", str(port), "--device", "cpu", "--dtype", "float32"]) as server:
        try:
            for _ in range(600):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    assert server.poll() is None, "transformers serve stopped"
                    time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.slow
def test_a_real_model_says_the_same_locally_in_a_batch_and_behind_a_server(served):
    asked = ["What is the capital of France?", "Write a long story about the keeper of a lighthouse in a storm."]
    requests = [{"messages": [{"role": "user", "content": text}], "max_tokens": 12} for text in asked]
    chats = load_system(SMALL_MODEL), load_system(SMALL_MODEL, base_url=served, workers=1)
    local, remote = ([reply[:2] for reply in ask_all(chat, requests, ReplyStore(chat.identity))] for chat in chats)
    assert local == remote
    assert "Paris" in local[0][0] and [status for _, status in local] == ["complete", "cut off"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["transformers", "openai"])
def test_a_real_model_that_is_cut_off_gives_an_error_and_not_a_low_score(served, backend, tmp_path):
    judge = load_judge(
        backend, SMALL_MODEL, base_url=served if backend == "openai" else None, max_tokens=2, store=tmp_path / "s.jsonl"
    )
    with pytest.raises(ModelError, match="failed on 1 of 1"):
        score([scene("a", source("dog", (0, 1)))], [prediction("a", source("hound", (0, 1)))], judge=judge)
    assert [row["request"]["max_tokens"] for row in read_rows(tmp_path / "s.jsonl") if row["reply"]["text"]] == [2, 4]
