import math

import pandas as pd
import pytest

from mixlab import InputError, ModelError, audit, order_test, repair
from mixlab.audits.perceptual_index import _ANSWERED_BY_TEXT
from mixlab.choice.demo import demo_questions

PROMPT = "Is the pitch high or low? Answer 'A' for high, 'B' for low."


def sonic_questions():
    table = demo_questions()[0]
    keys = [0] * 9 + [1] * 3
    return table.assign(
        benchmark="sonicbench",
        question=PROMPT,
        options=pd.Series([("high", "low")] * 12, table.index),
        answer=keys,
        answer_text=[("high", "low")[key] for key in keys],
        shuffled=False,
    )


def says_a(requests):
    """A reader that passes the check, and takes the question's word that A means high."""
    replies = []
    for prompt, letters in requests:
        assert PROMPT not in prompt or "A. high\nB. low\n" in prompt
        known = [item.correct for item in _ANSWERED_BY_TEXT if item.question in prompt] or ["high"]
        replies.append([[0.0 if f"{letter.strip()}. {known[0]}\n" in prompt else -5.0] for letter in letters])
    return replies


def test_questions_that_define_their_letters_are_asked_in_that_order():
    result = audit(sonic_questions(), model=says_a, repeats=2)
    assert result.methods.set_index("method").loc["says_a", "accuracy"] == 0.75


def test_questions_that_define_their_letters_take_no_new_distractors():
    questions = sonic_questions()
    with pytest.raises(InputError, match="define their options"):
        repair(questions, {questions["id"].iloc[0]: ["middle"]}, model=says_a, measure_with=lambda asked: says_a(asked))


def test_the_order_test_refuses_likelihoods_that_are_not_finite():
    def broken(requests):
        return [[[math.nan]] * len(endings) for _, endings in requests]

    with pytest.raises(ModelError, match="finite"):
        order_test(demo_questions()[0], model=broken, order="questions", shard_size=2)
