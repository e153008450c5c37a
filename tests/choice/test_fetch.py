import hashlib
import io
import json
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import pandas as pd
import pytest
import requests

from mixlab.catalog import downloads
from mixlab.cli.main import main
from mixlab.evaluation.catalog import SOURCES

BODY = b'[{"question": "Q", "choices": ["a", "b"], "answer": "a"}]'
MMAU = "/raw.githubusercontent.com/Sakshi113/MMAU/110127f/mmau-test-mini.json"
COMMIT = "c" * 40
REPLIES = "/github.com/qiuxins/SonicBench/archive/d9f621e.tar.gz"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.files.get(self.path.partition("?")[0])
        self.server.tokens.add(self.headers["Authorization"])
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        hub_headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in {"Content-Length": len(body), **hub_headers, **self.server.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.server.asked.append(self.path)
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback mirror, with ``fetch(name)`` running the command against it."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test asked for {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_TOKEN", "for-the-hub-alone")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    files = {"mmau-test-mini.json": hashlib.sha256(BODY).hexdigest()}
    monkeypatch.setitem(SOURCES, "mmau", SOURCES["mmau"]._replace(files=files))
    with HTTPServer(("127.0.0.1", 0), Handler) as mirror:
        mirror.files, mirror.headers, mirror.asked, mirror.tokens = {}, {}, [], set()
        flags = ["--out", str(tmp_path / "data"), "--mirror", f"http://127.0.0.1:{mirror.server_port}"]
        mirror.fetch = lambda name: main(["fetch", name, *flags])
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        yield mirror
        mirror.shutdown()


def written(tmp_path):
    return sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if not path.is_dir())


def archive(*names, link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in names:
            entry = tarfile.TarInfo(name)
            entry.size = len(BODY)
            tar.addfile(entry, io.BytesIO(BODY))
        if link:
            entry = tarfile.TarInfo(link)
            entry.type, entry.linkname = tarfile.SYMTYPE, "elsewhere"
            tar.addfile(entry)
    return buffer.getvalue()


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


def list_on_hub(server, name, paths):
    """Serve a hub data set's description and tree, and return the addresses of its files."""
    tree = [{"type": "file", "path": path, "size": len(BODY), "oid": hashlib.sha1(BODY).hexdigest()} for path in paths]
    about = json.dumps({"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in paths]}).encode()
    api = f"/huggingface.co/api/datasets/{name}"
    server.files |= {api: about, f"{api}/revision/{COMMIT}": about, f"{api}/tree/{COMMIT}": json.dumps(tree).encode()}
    return [f"/huggingface.co/datasets/{name}/resolve/{COMMIT}/{path}" for path in paths]


def test_a_hub_set_is_read_at_the_commit_that_was_listed(server, tmp_path):
    server.files[list_on_hub(server, "GM77/WildScore", ["README.md", "csv/all.csv"])[1]] = BODY
    assert server.fetch("wildscore") == 0 and written(tmp_path)[1:] == ["data/wildscore/all.csv"]
    assert json.loads((tmp_path / "data/wildscore/.fetched.json").read_text())["revision"] == COMMIT
    assert server.tokens == {None}


def test_the_checksums_are_those_of_the_real_files(shared):
    known = {name: sha256 for source in SOURCES.values() for name, sha256 in source.files.items() if sha256}
    at_hand = {name: path for name in known for path in (shared / "data").rglob(name)}
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() == known[name] for name, path in at_hand.items())
    assert len(at_hand) == 9


def test_sonicbench_arrives_with_its_audio_and_splits_and_resumes(server, tmp_path):
    names = ["json/pitch_recog.json", "pitch/task_recog/pitch_single_000.wav", "probe_json/pitch_recog/eval.json"]
    urls = list_on_hub(server, "YirongSun/SonicBench", [*names, "README.md"])
    server.files |= dict.fromkeys(urls[:2], BODY)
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
        source = SOURCES[name]
        for file in source.files:
            address = source.url.removeprefix("https:/") + (source.paths or {}).get(file, file)
            server.files[address] = (shared / "data/qa" / folder / file).read_bytes()
    monkeypatch.setenv("MIXLAB_MIRROR", f"http://127.0.0.1:{server.server_port}")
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
    assert main(command) == 0 and "its checksum is not that" in capsys.readouterr().out
    assert pd.read_csv(out / "atlas/who-listens.recomputed.csv").set_index("system").equals(table)
