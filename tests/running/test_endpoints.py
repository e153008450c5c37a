import base64
import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import soundfile

import mixlab
from mixlab.cli.main import main
from mixlab.evaluation.asking import run
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.models import media
from tests.running.benchmarks import read_rows, write_questions, write_scenes, write_tone
from tests.running.server import audio_server, completion, error

QUICK = mixlab.Bootstrap(resamples=0)
NO_QUOTA = {"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": "insufficient_quota"}


def served(url, **options):
    return load_model("stand-in", base_url=url, **options)


def command(dataset, url, out, *more):
    return [
        "run",
        "--dataset",
        str(dataset),
        "--backend",
        "openai",
        "--base-url",
        url,
        "--model",
        "m",
        "--out",
        str(out),
        *more,
    ]


def test_scenes_go_from_a_name_to_a_score(tmp_path, capsys, monkeypatch):
    scenes, encoded, encode = write_scenes(tmp_path, 5), [], media.encode_part
    monkeypatch.setattr(media, "encode_part", lambda clip: encoded.append(clip.name) or encode(clip))
    with audio_server() as (url, seen):
        assert main(command(scenes, url, tmp_path / "p.jsonl")) == 0
    assert len(seen) == 15 and len(encoded) == 5  # an inventory, and a card for each of two merged sources
    assert sorted(request.files[0] for request in seen) == sorted(
        3 * [p.read_bytes() for p in tmp_path.glob("mix?.wav")]
    )
    assert capsys.readouterr().out.splitlines()[1].split()[-2:] == ["45150", "45"]  # tokens
    results = mixlab.score(scenes, tmp_path / "p.jsonl", judge="exact", bootstrap=QUICK).results
    assert results["stage1"]["segment"]["all"]["f1"] == results["stage2"]["sfx"]["card_score"] == 1


def test_any_format_arrives_with_its_rate_and_channels(tmp_path):
    for name, subtype in (("a.flac", "PCM_24"), ("b.wav", "FLOAT"), ("c.mp3", None)):
        write_tone(tmp_path / name, 440, rate=48_000, channels=2, subtype=subtype)
    with audio_server() as (url, seen):
        run(write_questions(tmp_path, [["a.flac"], ["b.wav"], ["c.mp3", "a.flac"]]), served(url, workers=1))
    assert [(r.hz, r.clips[0][1], r.clips[0][0].shape[1]) for r in seen] == [(440, 48_000, 2)] * 3
    assert np.allclose(seen[1].clips[0][0], soundfile.read(tmp_path / "b.wav")[0], atol=1e-4)
    assert seen[2].files[0] == (tmp_path / "c.mp3").read_bytes() and len(seen[2].clips) == 2


def test_scores_go_as_images(tmp_path):
    from PIL import Image

    for n, name in enumerate(("a.png", "b.jpg")):
        Image.new("RGB", (4, 4), (n, 0, 0)).save(tmp_path / name)
    questions = write_questions(tmp_path, [["a.png"], ["b.jpg"]])
    with audio_server() as (url, seen):
        assert list(run(questions, served(url, workers=1), conditions="battery").rows) == [
            *("original", "no-audio", "swap", "rotated")
        ]
    assert seen[1].images == ["data:image/jpeg;base64," + base64.b64encode((tmp_path / "b.jpg").read_bytes()).decode()]
    assert isinstance(seen[2].body["messages"][0]["content"], str)


def test_bad_endings_are_recorded_warned_of_and_failures_tried_again(tmp_path):
    questions = write_questions(tmp_path, 8)
    endings = {
        200: completion("The colour is", "length"),
        210: completion(""),
        220: completion(None, refusal="I will not say blue"),
        230: error(500),
        240: error(413),
        250: (200, {"error": "overloaded"}, {}),
        260: completion(None, audio={"transcript": "red"}),
    }
    with audio_server(lambda request: endings.get(request.hz)) as (url, seen):
        with pytest.warns(MixlabWarning, match="1 cut off, 1 refused, 1 empty, 3 failed"):
            first = run(questions, served(url, retries=1, revision="1"), tmp_path / "r.jsonl")
        assert [row["reply"] for row in first.rows["original"]][1:] == ["", None, None, None, None, "red", "green"]
        with pytest.warns(MixlabWarning, match="1 cut off, 1 empty, 3 failed, 1 refused"):
            result = mixlab.evaluate(questions, replies=tmp_path / "r.jsonl", bootstrap=QUICK)
        assert (result.summary["score"].item(), result.items["ending"].notna().sum()) == (0.25, 6)
        endings.clear(), seen.clear()
        with pytest.warns(MixlabWarning, match="1 cut off, 1 refused, 1 empty;"):
            run(questions, served(url, revision="1"))
    assert sorted(request.hz for request in seen) == [230, 240, 250]
    assert sum(row["reply"]["status"] == "failed" for row in read_rows(first.store)) == 3


def test_score_and_evaluate_count_replies_that_did_not_end_well(tmp_path):
    def behave(request):
        if request.hz == 200:
            return error(400)
        return completion('{"loud', "length") if request.hz == 210 and "the speech" in request.prompt else None

    scenes, out = write_scenes(tmp_path, 4), tmp_path / "p.jsonl"
    with audio_server(behave) as (url, _), pytest.warns(MixlabWarning, match="1 cut off, 1 failed"):
        run(scenes, served(url), out)
    with pytest.warns(MixlabWarning, match="were (cut off|never)"):
        counts = mixlab.score(scenes, out, judge="exact", bootstrap=QUICK).results["warnings"]
        result = mixlab.evaluate(scenes, replies=out, judge="exact", bootstrap=QUICK)
    assert counts == {"failed_replies": 1, "cut_off_replies": 1}
    assert result.items["ending"].dropna().tolist() == ["failed", "cut off"]
    said = " ".join(caveat.text for caveat in result.caveats if caveat.system == "stand-in")
    assert "1 replies were never received" in said and "1 replies were cut off" in said


@pytest.mark.parametrize(
    ("reply", "hint"),
    [
        (error(401, "bad key sk-very-secret-key"), "Check the key in OPENAI_API_KEY"),
        (error(400, "API key not valid. Please pass a valid API key."), "Check the key"),
        (error(404, "no such thing"), "Check the model name"),
        (error(400, "The model `m` does not exist"), "Check the model name"),
        ((429, {"error": NO_QUOTA}, {}), "no credit"),
        ((400, {"error": {"code": "Arrearage", "message": "Access denied"}}, {}), "no credit"),
        ((200, {"error": {"code": 402, "message": "Insufficient credits"}}, {}), "no credit"),
        ((400, [{"error": {"code": 400, "message": "Please pass a valid API key"}}], {}), "pass a valid API key"),
        (error(403, "Your key does not have permission"), "Check the key"),
        (error(429, "slow down", {"Retry-After": "86400"}), "wait of 86400 s"),
        ((200, "<html>", {}), "not a chat completion"),
    ],
)
def test_a_lost_cause_stops_the_run_at_once(reply, hint, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-key")
    with audio_server(lambda _: reply) as (url, seen):
        flags = "--workers", "2", "--retries", "0", "--api-key-env", "OPENAI_API_KEY"
        assert main(command(write_questions(tmp_path, 30), url, tmp_path / "r.jsonl", *flags)) == 1
    message = capsys.readouterr().err
    assert hint in message and "secret" not in message and len(seen) <= 2 and seen[0].key.endswith("secret-key")
    assert not (tmp_path / "r.jsonl").exists()


def test_a_server_that_keeps_failing_ends_the_run_but_bad_items_do_not_bar_the_rest(tmp_path):
    questions = write_questions(tmp_path, 30)
    with audio_server(lambda request: error(400) if request.hz < 450 else None) as (url, seen):
        with pytest.raises(ModelError, match="20 requests failed in a row"):
            run(questions, served(url, workers=1))
        assert len(seen) == 20
        with pytest.warns(MixlabWarning, match="25 failed"):
            assert run(questions, served(url, workers=1)).summary["complete"][0] == 5


def test_a_battery_goes_on_where_a_model_insists_on_audio(tmp_path):
    questions = write_questions(tmp_path, 2)
    with audio_server(lambda request: None if request.clips else error(400, "invalid_value")) as (url, _):
        with pytest.warns(MixlabWarning, match="no-audio was left out"):
            assert "swap" in run(questions, served(url), conditions="battery").rows
        with pytest.raises(ModelError, match="use silence or noise"):
            run(questions, served(url), conditions="no-audio")


def test_retry_after_is_waited_for_and_a_timeout_is_a_failure(tmp_path):
    def behave(request):
        if request.hz == 210:
            time.sleep(3)
        return error(429, headers={"Retry-After": "0.8"}) if len(seen) == 1 else None

    questions = write_questions(tmp_path, 2)
    with audio_server(behave) as (url, seen):
        run(questions, served(url), limit=1)
        assert seen[1].time - seen[0].time >= 0.8
        with pytest.warns(MixlabWarning, match="1 failed.*timed out"):
            run(questions, served(url, timeout=0.2, retries=0))


def test_concurrency_reaches_its_bound_and_stays_within_it(tmp_path):
    barrier, busy, most = threading.Barrier(4, timeout=20), [], []

    def behave(_):
        busy.append(1)
        barrier.wait()
        most.append(len(busy))
        barrier.wait()
        busy.pop()

    with audio_server(behave) as (url, _):
        run(write_questions(tmp_path, 12), served(url, workers=4))
    assert set(most) == {4}


def test_servers_share_the_work_and_one_that_is_down_loses_nothing(tmp_path):
    with audio_server() as (stopped, _):
        pass
    questions = write_questions(tmp_path, 12)
    with (
        audio_server() as (one, first),
        audio_server() as (two, second),
        audio_server(lambda _: error(503)) as (bad, _),
    ):
        assert (
            run(questions, served([one, stopped, two, bad], workers=1, retries=0, revision="1")).summary["complete"][0]
            == 12
        )
        assert len(first) == len(second) == 6
        assert run(questions, served([one, two], revision="1")).summary["requests"][0] == 0
    with pytest.raises(ModelError, match="that the server is up"):
        run(questions, served(stopped, retries=0))


def test_the_request_can_be_reshaped(tmp_path):
    def behave(request):
        return error(400, "use max_completion_tokens") if "max_tokens" in request.body else None

    with audio_server(behave) as (url, seen):
        model = served(url, extra_body={"temperature": None, "reasoning_effort": "low"})
        run(write_questions(tmp_path, 1), model, max_tokens=7, template="{options} {x} {question}")
    assert seen[1].prompt == "(A) red\n(B) green\n(C) blue {x} Which colour?"
    del seen[1].body["messages"]
    assert seen[1].body == {"model": "stand-in", "max_completion_tokens": 7, "reasoning_effort": "low"}


def test_a_system_prompt_heads_each_request_and_is_recorded(tmp_path):
    questions, store = write_questions(tmp_path, 2), tmp_path / "store"
    with audio_server() as (url, seen):
        for flags in ([], ["--system-prompt", "Be brief."], ["--system-prompt", "Be brief."], []):
            assert main(command(questions, url, tmp_path / "r.jsonl", "--store", str(store), *flags)) == 0
    plain, instructed = ({r.hz: r.body["messages"] for r in part} for part in (seen[:2], seen[2:]))
    assert instructed == {hz: [{"role": "system", "content": "Be brief."}, *turns] for hz, turns in plain.items()}
    assert [row["model"].get("system_prompt") for row in read_rows(store)] == [None, None, "Be brief.", "Be brief."]


def test_nothing_changed_reuses_an_old_reply(tmp_path):
    questions = write_questions(tmp_path, 3)
    with audio_server() as (url, _):

        def cost(model=None, **options):
            return run(questions, model or served(url), store=tmp_path / "store", **options).summary["requests"][0]

        assert [cost(), cost(), cost(served(url, workers=2, timeout=9))] == [3, 0, 0]
        assert cost(load_model("other", base_url=url)) == cost(served(url, revision="2")) == 3
        assert cost(served(url, extra_body={"seed": 1})) == cost(max_tokens=9) == 3
        assert (
            cost(template="{question} {options}") == cost(conditions="noise") == cost(conditions="noise", seed=1) == 3
        )
        write_tone(tmp_path / "tone1.wav", 999)
        assert cost() == 1


@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_line_loses_only_that_line(tmp_path):
    def behave(_):
        if len(seen) == 8 and process.poll() is None:
            process.kill()
            process.wait()

    scenes, store = write_scenes(tmp_path, 5), tmp_path / "store"
    with audio_server(behave) as (url, seen):
        arguments = command(scenes, url, tmp_path / "p.jsonl", "--workers", "1", "--store", str(store))
        process = subprocess.Popen([sys.executable, "-m", "mixlab", *arguments])
        assert process.wait() != 0 and not (tmp_path / "p.jsonl").exists()
        store.write_bytes(store.read_bytes()[:-20])
        assert main(arguments) == 0
        asked = [json.dumps(request.body) for request in seen]
        assert len(asked) == 17 and asked[8:10] == asked[6:8] and len(set(asked)) == 15
        assert main(command(scenes, url, tmp_path / "whole.jsonl")) == 0
    assert (tmp_path / "p.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()


def test_a_dry_run_counts_what_the_run_then_sends(tmp_path):
    scenes = write_scenes(tmp_path, 4, seconds=3)
    with audio_server() as (url, seen):
        model = served(url, revision="1")
        plan = run(scenes, model, tmp_path / "p.jsonl", dry_run=True).summary.iloc[0]
        assert (plan.requests, plan.estimated, plan.audio_minutes) == (12, 8, pytest.approx(0.6))
        assert not seen and not (tmp_path / "p.jsonl").exists()
        assert run(scenes, model, limit=1).summary["requests"][0] == 3
        plan = run(scenes, model, dry_run=True).summary.iloc[0]
        assert (plan.stored, plan.requests) == (3, 9) and run(scenes, model).summary["requests"][0] == 9


def test_bad_input_is_refused_before_any_request(tmp_path):
    scenes = write_scenes(tmp_path, 3)
    with audio_server() as (url, seen):
        for options, cause in (({"out": scenes}, "destroy"), ({"conditions": "rotated"}, "for questions")):
            with pytest.raises(InputError, match=cause):
                run(scenes, served(url), **options)
        (tmp_path / "mix2.wav").write_bytes((tmp_path / "mix2.wav").read_bytes()[:999])
        with pytest.raises(InputError, match=r"mix2\.wav: the file is cut off"):
            run(scenes, served(url))
        for rate, channels, cause in ((800_000, 1, "768,000"), (8_000, 65, "65 channels"), (1, 1, "too long")):
            soundfile.write(tmp_path / "mix2.wav", np.zeros((11_000, channels)), rate)
            with pytest.raises(InputError, match=cause):
                run(scenes, served(url))
        (tmp_path / "mix2.wav").unlink()
        with pytest.raises(InputError, match=r"'s2' needs the file 'mix2\.wav'"):
            run(scenes, served(url))
    assert not seen


@pytest.mark.slow
def test_a_real_server_answers_text_only_requests(hub_model, tmp_path):
    import socket
    import urllib.request
    from pathlib import Path

    pytest.importorskip("uvicorn")
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    serve = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", port]
    with subprocess.Popen(
        [*serve, "--dtype", "float32"], stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as server:
        try:
            deadline = time.monotonic() + 300
            while server.poll() is None and time.monotonic() < deadline:
                try:
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health")
                    break
                except OSError:
                    time.sleep(0.5)
            chat = load_model(model, base_url=f"http://127.0.0.1:{port}/v1", timeout=600)
            with pytest.warns(MixlabWarning, match="1 cut off"):
                result = run(write_questions(tmp_path, 1), chat, conditions="no-audio", max_tokens=2)
        finally:
            server.kill()
    assert result.rows["no-audio"][0]["reply"].strip() and result.summary["output_tokens"][0] == 2
