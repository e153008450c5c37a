"""An OpenAI-compatible judge on loopback, which can be told to fail."""

import json
import re
from contextlib import contextmanager

from tests.running.server import audio_server, completion, error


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

    def reply(request):
        seen.append(request.body)
        outcome = behave(request.prompt, request.body)
        if isinstance(outcome, int):
            return error(outcome, f"refused {request.key}")
        outcome = fair_verdict(request.prompt) if outcome is None else outcome
        return completion(*outcome) if isinstance(outcome, tuple) else completion(outcome)

    with audio_server(reply) as (url, _):
        yield url, seen
