"""Which key reaches which server, and that none reaches a file or a message. All keys here are made up."""

import base64
import os

import pytest
import requests

import mixlab
from mixlab import MixlabError, ModelError, load_judge, load_model
from mixlab.cli.main import main
from tests.running.benchmarks import write_questions, write_scenes
from tests.running.server import audio_server, completion, error

TEXT = {"messages": [{"role": "user", "content": "Which colour is it?"}], "max_tokens": 9}
SECRET = "madeup0123456789"


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for owner in ("OPENAI_API", "MODEL", "JUDGE"):
        monkeypatch.setenv(f"{owner}_KEY", f"{owner}-{SECRET}")


@pytest.fixture
def unsent(monkeypatch):
    """The requests that would have left, which fail as if there were no network."""
    held = []

    def send(_session, request, **_):
        held.append(request)
        raise requests.ConnectionError

    monkeypatch.setattr(requests.Session, "send", send)
    return held


@pytest.mark.parametrize(
    ("url", "is_openai"),
    [
        (None, True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.org/v1", False),
        ("https://example.org/https://api.openai.com/v1", False),
    ],
)
def test_openais_key_and_account_go_to_openai_alone(url, is_openai, unsent, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    with pytest.raises(ModelError):
        load_model("m", "openai", base_url=url, retries=0).complete([TEXT])
    sent = [unsent[0].headers.get(name) for name in ("Authorization", "OpenAI-Organization")]
    assert sent == ([f"Bearer OPENAI_API-{SECRET}", "org-1"] if is_openai else [None, None])


def test_a_server_from_the_environment_gets_no_key_and_says_how_to_give_one(monkeypatch):
    with audio_server(lambda _: error(401)) as (url, seen):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        with pytest.raises(ModelError, match=r"No key was sent.*--api-key-env"):
            load_model("m", "openai").complete([TEXT])
    assert seen[0].key is None


@pytest.mark.parametrize("family", ["scenes", "questions", "captions"])
@pytest.mark.parametrize("is_named", [False, True])
def test_the_judge_has_its_own_key(family, is_named, tmp_path):
    benchmark = [write_scenes(tmp_path, 2) if family == "scenes" else write_questions(tmp_path, 2)]
    if family == "captions":
        (tmp_path / "c.csv").write_text("id,audio,question,reference\n0,tone0.wav,What?,hum\n1,tone1.wav,What?,beep\n")
        benchmark = [tmp_path / "c.csv", "--task", "captions", "--metrics", "rouge_l"]
    with (
        audio_server(lambda _: completion("1. sound effect | whirr | 0-1")) as (url, asked),
        audio_server(lambda _: error(401)) as (judge_url, judged),
    ):
        model = ["--model", "m", "--base-url", url, "--api-key-env", "MODEL_KEY", "--controls", "none"]
        judge = ["--judge", "j", "--judge-url", judge_url, *["--judge-api-key-env", "JUDGE_KEY"] * is_named]
        assert main(["evaluate", "--benchmark", *map(str, benchmark), *model, *judge]) == 1
    assert {request.key for request in asked} == {f"Bearer MODEL-{SECRET}"}
    assert {request.key for request in judged} == {f"Bearer JUDGE-{SECRET}" if is_named else None}


@pytest.mark.parametrize(
    ("login", "query", "flags"),
    [
        ("", "", ["--api-key-env", "MODEL_KEY"]),
        (f"me:{SECRET}@", "", []),
        ("", f"?key={SECRET}", []),
        ("", "", ["--extra-body", f'{{"api_key": "{SECRET}"}}']),
        ("", "", ["--extra-body", f'{{"headers": [{{"x": "Bearer {SECRET}"}}]}}']),
    ],
)
def test_a_secret_reaches_its_server_and_no_file_or_message(login, query, flags, tmp_path, capsys):
    def echo(request):
        password = base64.b64decode(request.key[6:]) if login else ""
        request.echo = f"{request.key} {password} {request.query} {request.body | {'messages': None}}"
        return completion(request.echo) if request.hz == 200 else error(400, request.echo)

    with audio_server(echo) as (url, seen):
        server = ["--model", "m", "--base-url", url.replace("//", f"//{login}") + query, *flags]
        assert main(["run", "--dataset", str(write_questions(tmp_path, 2)), "--out", str(tmp_path / "r"), *server]) == 0
    shown = "".join([*capsys.readouterr(), *(p.read_text("latin-1") for p in tmp_path.rglob("*") if p.is_file())])
    assert all(SECRET in request.echo for request in seen) and "***" in shown
    assert SECRET not in shown and base64.b64encode(f"me:{SECRET}".encode()).decode() not in shown


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key_env": f"sk-{SECRET}"},
        {"api_key_env": f"gsk_{SECRET}"},
        {"base_url": f"http://me:{SECRET}/x@127.0.0.1/v1"},
        {"base_url": f"http://me:12/{SECRET}@127.0.0.1/v1"},
        {"base_url": f"http://me:{SECRET}\u2100@127.0.0.1/v1"},
    ],
)
def test_a_secret_in_the_wrong_place_is_refused_and_not_shown(settings, unsent):
    with pytest.raises(MixlabError) as raised:
        load_model("m", "openai", **settings).complete([TEXT])
    assert SECRET not in str(raised.value) and not unsent


def test_a_missing_or_wrong_key_shows_before_the_benchmark_is_opened(tmp_path, monkeypatch):
    absent = tmp_path / "absent.csv"
    with audio_server(listing=lambda key: error(401, f"bad key {key}")) as (url, _):
        model = load_model("m", base_url=url, api_key_env="MODEL_KEY")
        with pytest.raises(ModelError, match=r"Bearer \*\*\*\. Check the key in MODEL_KEY"):
            mixlab.evaluate(absent, model)
        monkeypatch.delenv("MODEL_KEY")
        with pytest.raises(ModelError, match="set MODEL_KEY"):
            mixlab.run(absent, model)
        with pytest.raises(ModelError, match="set MODEL_KEY"):
            load_judge(model="m", base_url=url, api_key_env="MODEL_KEY")


def test_a_key_need_not_list_models_and_stored_replies_need_none(tmp_path):
    questions = write_questions(tmp_path, 2)
    with audio_server(listing=lambda _: error(403, "This key lacks the permission")) as (url, _):
        model = load_model("m", base_url=url, api_key_env="MODEL_KEY", revision="1")
        first = mixlab.run(questions, model)
    del os.environ["MODEL_KEY"]
    assert mixlab.run(questions, model).rows == first.rows
