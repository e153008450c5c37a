import hashlib
import json
import socket

import pandas as pd
import pytest
import requests

import mixlab
from mixlab.catalog import downloads
from mixlab.cli.main import main
from mixlab.evaluation.catalog import sources
from mixlab.io.errors import InputError
from tests.data_mirror import COMMIT, on_hub, serving, tar_of

BODY = b'[{"question": "Q", "choices": ["a", "b"], "answer": "a"}]'
MMAU = "/raw.githubusercontent.com/Sakshi113/MMAU/110127f/mmau-test-mini.json"
REPLIES = "/github.com/qiuxins/SonicBench/archive/d9f621e.tar.gz"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback mirror, with ``fetch(name)`` running the command against it."""
    monkeypatch.setitem(sources()["mmau"].files, "mmau-test-mini.json", hashlib.sha256(BODY).hexdigest())
    with serving(monkeypatch) as mirror:
        mirror.fetch = lambda name: main(["fetch", name, "--out", str(tmp_path / "data"), "--mirror", mirror.url])
        yield mirror


def written(tmp_path):
    return sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if not path.is_dir())


def archive(*names, link=None):
    return tar_of(dict.fromkeys(names, BODY), link)


def test_a_set_arrives_once_with_licence_and_credit(server, tmp_path, capsys):
    server.files[MMAU] = BODY
    assert server.fetch("mmau") == server.fetch("MMAU") == 0 and server.asked == [MMAU]
    assert (tmp_path / "data/mmau/mmau-test-mini.json").read_bytes() == BODY
    assert json.loads((tmp_path / "data/mmau/.fetched.json").read_text())["revision"] == "110127f"
    printed = capsys.readouterr().out
    assert "Apache-2.0" in printed and "Sakshi et al." in printed


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (None, {}, "404"),
        (b"another version", {}, "SHA256"),
        (BODY, {"Content-Length": 999}, "broke off"),
        (BODY, {"Content-Length": 2**40}, "larger than the limit"),
        (BODY, {"Content-Type": "text/html"}, "web page"),
    ],
)
def test_a_bad_download_leaves_nothing(server, tmp_path, capsys, body, headers, cause):
    server.files, server.headers = {MMAU: body} if body else {}, headers
    assert server.fetch("mmau") == 1
    assert cause in capsys.readouterr().err and written(tmp_path) == []


def test_without_a_network_it_says_which_file_to_put_where(server, tmp_path, capsys, monkeypatch):
    def no_network(*_, **__):
        raise requests.ConnectionError

    monkeypatch.setattr(requests, "get", no_network)
    target = tmp_path / "data/mmau/mmau-test-mini.json"
    assert server.fetch("mmau") == 1 and f"save https:/{MMAU} as {target}" in capsys.readouterr().err
    target.parent.mkdir()
    for content, status in ((b"other", 1), (BODY, 0)):
        target.write_bytes(content)
        assert server.fetch("mmau") == status


def test_only_the_wanted_plain_files_leave_an_archive(server, tmp_path):
    server.files[REPLIES] = archive("top/Results/x/a.jsonl", "top/run.py", link="top/Results/x/b.jsonl")
    assert server.fetch("sonicbench-replies") == 0
    folder = "data/sonicbench-replies"
    assert written(tmp_path) == [f"{folder}/.fetched.json", f"{folder}/Results/x/a.jsonl"]


def test_a_cut_or_oversized_archive_leaves_nothing(server, tmp_path, monkeypatch):
    whole = archive(*(f"top/Results/x/{i}.jsonl" for i in range(50)))
    server.files[REPLIES] = whole[: len(whole) // 2]
    assert server.fetch("sonicbench-replies") == 1
    server.files[REPLIES] = whole
    monkeypatch.setattr(downloads, "MAX_UNPACKED_BYTES", 100)
    assert server.fetch("sonicbench-replies") == 1 and written(tmp_path) == []


def test_an_entry_cannot_leave_its_folder(server, tmp_path):
    server.files[REPLIES] = archive("../../Results/x/a.jsonl", "Results/../b.jsonl", "/Results/x/c.jsonl")
    assert server.fetch("sonicbench-replies") == 0
    assert written(tmp_path)[1:] == ["data/sonicbench-replies/Results/x/c.jsonl"]


def test_two_paths_with_one_local_name_are_refused(server, tmp_path, capsys):
    server.files[REPLIES] = archive("top/Results/x/a.jsonl", "top/old/Results/x/a.jsonl")
    server.files |= on_hub("GM77/WildScore", {"new/all.csv": BODY, "old/all.csv": BODY})
    assert server.fetch("sonicbench-replies") == server.fetch("wildscore") == 1 and written(tmp_path) == []
    printed = capsys.readouterr().err
    assert "both top/Results/x/a.jsonl and top/old/Results/x/a.jsonl" in printed and "both new/all.csv and" in printed


def test_a_hub_set_says_its_size_and_is_read_at_the_commit_that_was_listed(server, tmp_path, capsys):
    server.files = on_hub("GM77/WildScore", {"README.md": bytes(10**6), "csv/all.csv": bytes(2_500_000)})
    assert server.fetch("wildscore") == 0 and written(tmp_path)[1:] == ["data/wildscore/all.csv"]
    assert json.loads((tmp_path / "data/wildscore/.fetched.json").read_text())["revision"] == COMMIT
    assert server.tokens == {None} and "1 file(s) of 2.5 MB" in capsys.readouterr().err


def test_offline_nothing_is_asked(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MIXLAB_OFFLINE", "1")
    monkeypatch.setenv("MIXLAB_MIRROR", server.url)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a server was asked"))
    for name in ("mmau", "wildscore", "sonicbench-replies"):
        assert server.fetch(name) == 1 and "MIXLAB_OFFLINE is set" in capsys.readouterr().err
    with pytest.raises(mixlab.MixlabError, match="MIXLAB_OFFLINE is set"):
        mixlab.load_benchmark("mmar")
    for load in (mixlab.load_benchmark, mixlab.load_questions):
        with pytest.raises(InputError, match=r"^qa/mmau: no such file or folder"):
            load("qa/mmau")


def test_reproduce_fails_unless_there_was_no_network(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mixlab.report.reproduction.reproduce", lambda *_, **__: pd.DataFrame(columns=["notebook"]))
    monkeypatch.setattr("mixlab.evaluation.atlas.PINS", {"mmau": "", "mmar": ""})
    command, get = ["reproduce", "--fetch", "--out", str(tmp_path / "reports")], requests.get

    def no_such_host(*_, **__):
        raise socket.gaierror

    with monkeypatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", no_such_host)
        assert main(command) == 0 and "Left out: the atlas" in capsys.readouterr().out
        patch.setenv("MIXLAB_MIRROR", server.url)
        assert main(command) == 1

    def lost_after_one_file(url, **options):
        if "MMAR" in url:
            monkeypatch.setattr(socket, "getaddrinfo", no_such_host)
        return get(url.replace("https:/", server.url), **options)

    monkeypatch.setattr(requests, "get", lost_after_one_file)
    assert main(command) == 1 and "the server answered 404" in capsys.readouterr().err
    server.files[MMAU] = BODY
    assert main(command) == 1 and "MMAR-meta.jsonl" in capsys.readouterr().err


def test_the_checksums_are_those_of_the_real_files(shared):
    known = {name: sha256 for source in sources().values() for name, sha256 in source.files.items() if sha256}
    at_hand = {name: path for name in known for path in (shared / "data").rglob(name)}
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() == known[name] for name, path in at_hand.items())
    assert len(at_hand) == 9


def test_sonicbench_arrives_with_its_audio_and_splits_and_resumes(server, tmp_path):
    names = ["json/pitch_recog.json", "pitch/task_recog/pitch_single_000.wav", "probe_json/pitch_recog/eval.json"]
    server.files = on_hub("YirongSun/SonicBench", dict.fromkeys([*names, "README.md"], BODY))
    urls = [f"/huggingface.co/datasets/YirongSun/SonicBench/resolve/{COMMIT}/{name}" for name in names]
    del server.files[urls[2]]
    assert server.fetch("sonicbench-audio") == 1 and not (tmp_path / "data/sonicbench-audio").exists()
    server.files[urls[2]] = BODY
    assert server.fetch("sonicbench-audio") == 0 and server.asked.count(urls[1]) == 1
    assert written(tmp_path) == [f"data/sonicbench-audio/{name}" for name in (".fetched.json", *names)]


@pytest.mark.slow
def test_reproduce_fetches_pinned_replies_and_recomputes_the_atlas(server, shared, tmp_path, monkeypatch, capsys):
    from mixlab.evaluation import atlas

    pins = {name: atlas.PINS[name] for name in ("mmar", "mmar-replies")}
    monkeypatch.setattr(atlas, "PINS", pins)
    for name, folder in zip(pins, ("mmar", "mmar/outputs"), strict=True):
        source = sources()[name]
        for file in source.files:
            address = source.url.removeprefix("https:/") + (source.paths or {}).get(file, file)
            server.files[address] = (shared / "data/qa" / folder / file).read_bytes()
    monkeypatch.setenv("MIXLAB_MIRROR", server.url)
    out = tmp_path / "reports"
    command = ["reproduce", "--fetch", "--only", "atlas", "--out", str(out), "-p", "resamples", "200"]

    monkeypatch.setenv("MIXLAB_OFFLINE", "1")
    assert main(command) == 0 and "Left out: the atlas" in capsys.readouterr().out and server.asked == []
    monkeypatch.delenv("MIXLAB_OFFLINE")
    assert main(command) == 0 and "Licence: none stated" in capsys.readouterr().err
    table = pd.read_csv(out / "atlas/who-listens.recomputed.csv").set_index("system")
    # The study's own figure is 54.26% of its 997 items. Replies to questions asked once settle no verdict.
    assert table.loc["audio-flamingo-3", "score"] == pytest.approx(0.541, abs=0.005)
    assert len(table) == 4 and set(table["verdict"]) == {"undecided"} and (table["gain"] > 0).all()
    assert "atlas/who-listens.recomputed.png" in (out / "README.md").read_text()

    replies = tmp_path / "mixlab-cache/atlas/mmar-replies/qwen2.5-omni.jsonl"
    replies.write_bytes(replies.read_bytes()[:-10])
    assert main(command) == 1 and "its checksum is not that" in capsys.readouterr().err
    assert pd.read_csv(out / "atlas/who-listens.recomputed.csv").set_index("system").equals(table)
