"""An OpenAI-compatible server on loopback that decodes the audio it gets, and can be told to misbehave."""

import base64
import io
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import soundfile

from tests.running.benchmarks import colour_of, describe, pitch_of

TEXT_TOKENS, CLIP_TOKENS = 10, 3_000


def completion(text, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    return 200, {"choices": [choice]}, {}


def stream(*events):
    """Server-sent events, after the comment with which OpenRouter keeps a connection alive."""
    lines = [": OPENROUTER PROCESSING", *(f"data: {json.dumps(event)}" for event in events), "data: [DONE]"]
    return 200, "".join(f"{line}\n\n" for line in lines), {"Content-Type": "text/event-stream"}


def delta(text=None, finish=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}], "usage": None}


def error(status, message="no", headers=None):
    return status, {"error": {"message": message}}, headers or {"retry-after-ms": 1}


def decode(body):
    content = body["messages"][-1]["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    sounds = [part["input_audio"] for part in parts if part["type"] == "input_audio"]
    files = [base64.b64decode(sound["data"].removeprefix("data:;base64,"), validate=True) for sound in sounds]
    for file, sound in zip(files, sounds, strict=True):
        assert soundfile.info(io.BytesIO(file)).format.lower() == sound["format"]
    clips = [soundfile.read(io.BytesIO(file), always_2d=True) for file in files]
    return SimpleNamespace(
        body=body,
        prompt="".join(part.get("text", "") for part in parts),
        files=files,
        has_data_url=any(sound["data"].startswith("data:") for sound in sounds),
        clips=clips,
        hz=pitch_of(*clips[0]) if clips else None,
        images=[part["image_url"]["url"] for part in parts if part["type"] == "image_url"],
        time=time.monotonic(),
    )


def right_answer(request):
    return colour_of(request.hz) if "colour" in request.prompt else describe(request.prompt, request.hz)


@contextmanager
def audio_server(behave=lambda request: None, listing=lambda key: (200, {"data": []}, {})):
    """Yield the base URL and the decoded requests so far. `behave` returns None for the right answer.

    `listing` answers a request for the list of models, given its Authorization header.
    """
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            assert self.path.partition("?")[0] == "/v1/models"
            self.answer(*listing(self.headers["Authorization"]))

        def do_POST(self):
            path, _, query = self.path.partition("?")
            assert path == "/v1/chat/completions" and self.headers["Content-Type"] == "application/json"
            request = decode(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            request.key, request.headers, request.query = self.headers["Authorization"], dict(self.headers), query
            seen.append(request)
            status, reply, headers = behave(request) or completion(right_answer(request))
            if isinstance(reply, dict) and "choices" in reply:
                n_tokens = TEXT_TOKENS + CLIP_TOKENS * len(request.clips)
                reply = {"usage": {"prompt_tokens": n_tokens, "completion_tokens": 3}, **reply}
            self.answer(status, reply, headers)

        def answer(self, status, reply, headers):
            content = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
            self.send_response(status)
            for header in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(*header)
            self.end_headers()
            for _ in range(int(headers.get("Content-Length", 0)) - len(content)):  # spaces, while it "works"
                self.wfile.write(b" ")
                time.sleep(0.05)
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        server.handle_error = lambda *_: None  # a killed client hangs up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            server.shutdown()
