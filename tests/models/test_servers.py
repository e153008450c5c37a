"""Stand-ins that answer in the shapes of OpenAI, Gemini, Alibaba's Model Studio and OpenRouter."""

import json
import signal
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixlab import InputError, MixlabWarning, ModelError, Question, load_judge, load_model, run
from mixlab.models import endpoints
from mixlab.models.chat import Job, ask_all, converse
from mixlab.models.completions import ServerFaultError, read_answer, read_fault
from mixlab.models.dialects import known_dialects
from mixlab.models.media import open_media
from mixlab.models.store import ReplyStore
from tests.running.benchmarks import write_questions, write_tone
from tests.running.server import audio_server, completion, delta, error, stream

WORDS = "Which colour is it?"
TEXT = {"messages": [{"role": "user", "content": WORDS}], "max_tokens": 9}


@pytest.fixture
def heard(tmp_path):
    write_tone(tmp_path / "a.wav", 210)
    content = [open_media(tmp_path / "a.wav"), {"type": "text", "text": WORDS}]
    return {"messages": [{"role": "user", "content": content}], "max_tokens": 9}


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which then take no time."""
    seconds = []
    monkeypatch.setattr(endpoints, "pause", lambda wait: wait and seconds.append(wait))
    return seconds


def ask(url, *requests, model="m", **settings):
    return load_model(model, base_url=url, **settings).complete(requests)


def alibaba(request):
    if not request.body.get("stream"):
        message = "This model only support stream mode, please enable the stream parameter to access the model."
        return 400, {"error": {"code": "invalid_parameter_error", "message": message}}, {}
    if not request.has_data_url:
        return error(400, "<400> InternalError.Algo.InvalidParameter: The provided URL does not appear to be valid.")
    assert request.body["stream_options"] == {"include_usage": True}
    usage = {"choices": [], "usage": {"prompt_tokens": 500, "completion_tokens": 2}}
    return stream(delta(""), delta(f"{request.hz} "), delta("Hz\u2028"), delta(None, "stop"), usage)


@pytest.mark.parametrize(("extra_body", "n_refused"), [(None, 2), ({"stream": True}, 1)])
def test_a_server_that_wants_a_stream_and_data_urls_gets_them(heard, extra_body, n_refused):
    with audio_server(alibaba) as (url, seen):
        assert ask(url, heard, heard, extra_body=extra_body) == [("210 Hz\u2028", "complete", 500, 2)] * 2
    assert len(seen) == n_refused + 2
    assert known_dialects("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", {}) == {"stream", "data URL"}


def test_a_wording_that_did_not_help_is_not_kept(heard):
    with audio_server(lambda _: error(400, "not a data URL") if len(seen) < 3 else None) as (url, seen):
        assert [reply.status for reply in ask(url, heard, heard)] == ["failed", "complete"]
    assert [request.has_data_url for request in seen] == [False, True, False]


def test_a_judge_whose_model_refuses_a_temperature_gets_none():
    def behave(request):
        message = "Unsupported value: 'temperature' does not support 0 with this model."
        return error(400, message) if "temperature" in request.body else completion('{"similarity": 0.7}')

    pairs = [Question("pair", None, "dog", "hound")]
    with audio_server(behave) as (url, seen):
        with pytest.warns(MixlabWarning, match="refuses temperature 0"):
            assert load_judge(model="m", base_url=url)(pairs) == [{"similarity": 0.7}]
        assert load_judge(model="m", base_url=url, extra_body={"temperature": None})(pairs) == [{"similarity": 0.7}]
    assert len(seen) == 3


FLAGGED = {"code": 403, "message": "Input was flagged", "metadata": {"reasons": ["x"], "flagged_input": "api key"}}
PROVIDER = {"code": 400, "message": "Provider returned error", "metadata": {"raw": "clip too long"}}
BROKEN_OFF = {"error": {"code": 502, "message": "provider gone"}, **delta("", "error")}


@pytest.mark.parametrize(
    ("answer", "status", "words", "n_attempts"),
    [
        ((403, {"error": FLAGGED}, {}), "refused", "was flagged", 1),
        (error(403, "content blocked"), "refused", "content blocked", 1),
        (error(403, "not this one"), "failed", "not this one", 1),
        ((400, {"error": {"code": "data_inspection_failed", "message": "No."}}, {}), "refused", "inspection", 1),
        ((200, {"choices": [{"finish_reason": "content_filter: RECITATION"}]}, {}), "refused", "RECITATION", 1),
        (completion("It goes", "content_filter: RECITATION"), "refused", "It goes", 1),
        ((400, [{"error": {"code": 400, "message": "Unsupported MIME type"}}], {}), "failed", "MIME type", 1),
        ((400, {"error": PROVIDER}, {}), "failed", "clip too long", 1),
        ((422, {"detail": "no such part"}, {}), "failed", "no such part", 1),
        ((502, "<html>Bad gateway</html>", {}), "failed", "Bad gateway", 2),
        ((200, {"error": {"message": "upstream overloaded", "code": 502}}, {}), "failed", "upstream overloaded", 2),
        ((200, {"choices": [{"error": {"code": 502, "message": "gone"}}]}, {}), "failed", "gone", 2),
        ((200, "   ", {}), "failed", "not a chat completion", 2),
        (completion(None, "length", reasoning_content="Hm"), "cut off", "", 1),
        (stream(delta("B"), BROKEN_OFF), "failed", "provider gone", 2),
        (stream(delta("The answer is")), "failed", "broke off", 2),
        (stream(delta("The answer is"), delta(None, "length")), "cut off", "The answer is", 1),
    ],
)
def test_what_befalls_one_request_is_told_in_the_servers_words(answer, status, words, n_attempts, waits):
    with audio_server(lambda _: answer) as (url, seen):
        (reply,) = ask(url, TEXT, retries=1, extra_body={"stream": "Content-Type" in answer[2]})
    assert (reply.status, len(seen)) == (status, n_attempts) and words in reply.text


@pytest.mark.parametrize("answer", [(200, {"choices": []}, {}), completion(None)])
def test_an_answer_without_text_is_asked_for_again_by_the_next_run(answer):
    with audio_server(lambda _: answer if len(seen) == 1 else completion("B")) as (url, seen):
        system = load_model("m", base_url=url)
        texts = [ask_all(system, [TEXT], ReplyStore(system.identity))[0].text for _ in range(3)]
    assert texts == ["", "B", "B"] and len(seen) == 2


PER_MINUTE = {"code": "insufficient_quota", "message": "Allocated quota exceeded, please increase your quota limit."}
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}


@pytest.mark.parametrize(
    ("answer", "least", "most"),
    [
        ((429, {"error": {"message": "slow down"}}, {}), 61, 100),
        ((429, {"error": PER_MINUTE}, {}), 61, 100),
        ((429, [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}}], {}), 102, 102),
        (error(402, "in flight", {"Retry-After": "1.5"}), 4.5, 4.5),
        (error(503, "busy", {"Retry-After": formatdate(0, usegmt=True)}), 0, 0),
    ],
)
def test_a_quota_is_waited_out(answer, least, most, waits):
    with audio_server(lambda _: answer if len(seen) <= 3 else None) as (url, seen):
        assert ask(url, TEXT)[0].status == "complete"
    assert least <= sum(waits) <= most


def test_a_long_wait_is_named_and_taken_in_steps(waits):
    with audio_server(lambda _: error(429, "no", {"Retry-After": 300}) if len(seen) == 1 else None) as (url, seen):  # noqa: SIM117
        with pytest.warns(MixlabWarning, match="wait of 300 s"):
            assert ask(url, TEXT)[0].status == "complete"
    assert waits == [120]


def test_the_timeout_is_a_deadline():
    status, body, _ = completion("B")
    with audio_server(lambda _: (status, body, {"Content-Length": 9_999})) as (url, _):  # 8 minutes of spaces
        (reply,) = ask(url, TEXT, timeout=0.5, retries=0)
    assert reply.status == "failed" and "timed out" in reply.text


@pytest.mark.parametrize("key", ["“sk-madeup12345”", "sk-made\nup12345"])
def test_a_key_that_cannot_be_sent_is_named_and_not_shown(key, monkeypatch):
    monkeypatch.setenv("MY_KEY", key)
    with audio_server() as (url, seen), pytest.raises(InputError, match="MY_KEY") as raised:
        ask(url, TEXT, api_key_env="MY_KEY")
    assert "sk-made" not in str(raised.value) and not seen


def counting(n_text, n_audio):
    def behave(request):
        status, body, headers = completion("B")
        return status, body | {"usage": {"prompt_tokens": n_text + n_audio * len(request.clips)}}, headers

    return behave


@pytest.mark.parametrize(("n_text", "has_control"), [(30, False), (30, True), (900, True)])
def test_a_server_that_drops_the_audio_is_refused(heard, n_text, has_control):
    with audio_server(counting(n_text, 0)) as (url, seen), pytest.raises(ModelError, match="dropping the audio"):
        ask(url, *[TEXT] * has_control, heard, heard)
    assert len(seen) == 2


def test_no_reply_of_a_server_that_drops_the_audio_is_stored(tmp_path):
    with audio_server(counting(30, 0)) as (url, _), pytest.raises(ModelError, match="dropping the audio"):
        run(write_questions(tmp_path, 20), load_model("m", base_url=url), store=tmp_path / "store")
    assert not (tmp_path / "store").read_text()


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ('"prompt_tokens": 20, "completion_tokens": 198, "total_tokens": 218', (20, 198)),
        ('"prompt_tokens": 20, "completion_tokens": 198, "total_tokens": 623', (20, 603)),  # Gemini's thinking
        ('"prompt_tokens": 6, "completion_tokens": 2, "total_tokens": 383, "prompt_audio_seconds": 0', (381, 2)),
        ('"prompt_tokens": 1e999, "completion_tokens": 2', (0, 2)),
        (f'"prompt_tokens": -5, "completion_tokens": NaN, "total_tokens": {10**400}', (0, 0)),
    ],
    ids=["plain", "thinking", "mistral", "infinite", "nonsense"],
)
def test_every_billed_token_is_counted(usage, tokens):
    body = json.dumps(completion("B")[1] | {"usage": "?"}).replace('"?"', f"{{{usage}}}")
    with audio_server(lambda _: (200, body, {})) as (url, _):
        assert ask(url, TEXT) == [("B", "complete", *tokens)]


@pytest.mark.parametrize(("n_audio", "limits"), [(12, [9, 1, 9]), (750, [9, 9])])
def test_a_server_that_hears_is_checked_at_most_once(heard, n_audio, limits):
    with audio_server(counting(30, n_audio)) as (url, seen):
        ask(url, heard, heard)
    assert [request.body["max_tokens"] for request in seen] == limits


def test_served_models_are_known_by_name(heard):
    with audio_server() as (url, seen):
        names = "moonshotai/Kimi-Audio-7B-Instruct", "qwen2.5-omni-7b", "other"
        assert [load_model(name, base_url=url).hearing.max_seconds for name in names] == [30, 300, None]
        instructed = {**heard, "messages": [{"role": "system", "content": "Be brief.\ud83d"}, *heard["messages"]]}
        for name in (names[0], "mistralai/Voxtral-Mini-3B-2507", "other"):
            ask(url, instructed, model=name, system_prompt="Écoute.")
    for request in seen[:2]:
        assert request.prompt == f"Écoute.\n\nBe brief.?\n\n{WORDS}"
        assert request.hz == 210 and len(request.body["messages"]) == 1
    assert seen[2].body["messages"][:-1] == [{"role": "system", "content": "Écoute.\n\nBe brief.?"}]


def test_a_function_gets_the_system_prompt_and_a_system_that_reads_none_refuses_it():
    echo = load_model(lambda prompt, samples, rate: prompt, system_prompt="Be brief.")
    assert echo.complete([TEXT])[0].text == f"Be brief.\n\n{WORDS}"
    with pytest.raises(InputError, match="reads no prompt"):
        load_model("specialists", system_prompt="Be brief.")


@pytest.mark.slow
def test_ctrl_c_ends_a_run_while_the_server_still_hangs(tmp_path):
    release = threading.Event()
    with audio_server(lambda _: release.wait() and None) as (url, seen):
        arguments = ["--dataset", write_questions(tmp_path, 9), "--base-url", url, "--model", "m", "--workers", "2"]
        command = [sys.executable, "-m", "mixlab", "run", *arguments, "--out", tmp_path / "r.jsonl"]
        process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        try:
            while len(seen) < 2 and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130 and len(seen) == 2
        finally:
            process.kill()
            release.set()


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, ModelError])
def test_no_retry_follows_an_interruption_in_a_process_that_lives_on(interruption):
    def behave(request):
        return error(503, "busy", {"Retry-After": 100}) if request.body["max_tokens"] == 1 else None

    def arrived(*_):
        raise interruption

    threads = set(threading.enumerate())
    with audio_server(behave) as (url, seen):
        system = load_model("m", base_url=url)
        jobs = [Job(TEXT | {"max_tokens": limit}, print) for limit in (1, 2)]
        with pytest.raises(interruption):
            converse(system, jobs, ReplyStore(system.identity), arrived)
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive()
    assert len(seen) <= 2


NAMES = st.sampled_from(["error", "choices", "delta", "content", "code", "usage", "details", "finish_reason", "audio"])
LEAVES = st.sampled_from([None, 0, 429, "", "stop"])
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3), max_leaves=6
)


@given(JSON, st.sampled_from(["", "-1", "nan", "1e999", "soon", "Fri, 31 Dec 99999 0:0:0 GMT"]))
def test_any_answer_is_a_reply_or_a_fault(body, retry_after):
    assert read_fault(400, body, {"retry-after": retry_after}).text.startswith("400")
    try:
        assert isinstance(read_answer(200, f"data: {json.dumps(body)}".encode(), {}).text, str)
    except ServerFaultError as fault:
        assert fault.text


@pytest.mark.parametrize(("name", "n_clips"), [("nvidia/audio-flamingo-3-hf", 1), ("kimi-audio", 1), ("voxtral", 2)])
def test_a_served_model_that_takes_one_clip_gets_the_clips_joined(tmp_path, name, n_clips):
    write_questions(tmp_path, 2)
    with audio_server() as (url, seen):
        run(write_questions(tmp_path, [["tone0.wav", "tone1.wav"]]), load_model(name, base_url=url))
    (request,) = seen
    assert len(request.clips) == n_clips and sum(len(samples) / rate for samples, rate in request.clips) >= 1
