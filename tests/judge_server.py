"""An OpenAI-compatible judge on loopback, which can be told to fail."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def fair_verdict(prompt):
    """String match, as a model would write it."""
    key, answer = map(json.loads, re.search(r"Key: (.*)\nAnswer: (.*)", prompt).groups())
    if isinstance(key, list):
        shared = len(set(key) & set(answer))
        return json.dumps({"ref_exact": shared, "ref_partial": 0, "pred_exact": shared, "pred_partial": 0})
    marks = ("similarity", "correctness", "relevance", "completeness", "clarity")
    return f"Here you are: {json.dumps(dict.fromkeys(marks, float(key == answer)))}"


@contextmanager
def judge_server(behave=lambda prompt, body: None):
    """Yield the base URL and the request bodies so far.

    `behave` returns None for a fair verdict, a text, a (text, finish reason) pair, or an HTTP status.
    """
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append(body)
            prompt = body["messages"][-1]["content"]
            outcome = behave(prompt, body)
            if isinstance(outcome, int):
                status, reply = outcome, {"error": {"message": f"refused {self.headers['Authorization']}"}}
            else:
                outcome = fair_verdict(prompt) if outcome is None else outcome
                text, finish = outcome if isinstance(outcome, tuple) else (outcome, "stop")
                choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
                status, reply = 200, {"choices": [choice]}
            content = json.dumps(reply).encode()
            self.send_response(status)
            for header in {
                "Content-Type": "application/json",
                "Content-Length": len(content),
                "retry-after-ms": 1,
            }.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a killed client hangs up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            server.shutdown()
