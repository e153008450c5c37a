"""A chat model as judge: ask, check, ask again, and give up visibly."""

from collections.abc import Sequence
from typing import Any

from mixlab.cards.judges.prompts import Prompts
from mixlab.cards.judging import Judge, Question, Verdict, fault_in, too_many_failures
from mixlab.io.files import PathLike
from mixlab.models.chat import Request, System, ask_all, object_in
from mixlab.models.store import ReplyStore

MAX_TOKENS = 512  # doubled for a second attempt
_PILOT = 50  # questions after which a judge that mostly fails is stopped, before the rest are paid for


def chat_judge(
    chat: System, prompts: Prompts, *, store: PathLike | None, attempts: int, max_tokens: int, max_failure_rate: float
) -> Judge:
    """Judge with a chat model. Every reply is stored, the failed ones too, so nothing is asked twice."""
    replies = ReplyStore(chat.identity, store)

    def request(question: Question, attempt: int, fault: str | None) -> Request:
        *earlier, last = prompts.messages(question)
        if fault:  # at temperature 0 the same words would get the same reply
            last = last | {
                "content": f"{last['content']}\n\nAn earlier reply was unusable ({fault}). Keep to the form."
            }
        return {"messages": [*earlier, last], "max_tokens": max_tokens * (2 if attempt else 1), "attempt": attempt}

    def settle(questions: Sequence[Question]) -> list[Verdict | None]:
        verdicts: dict[Question, Verdict] = {}
        faults: dict[Question, str | None] = dict.fromkeys(questions)
        for attempt in range(attempts):
            asked = list(faults)
            answers = ask_all(chat, [request(q, attempt, faults[q]) for q in asked], replies, "Judging")
            for question, reply in zip(asked, answers, strict=True):
                verdict = object_in(reply)
                if fault := fault_in(question, verdict):
                    faults[question] = None if reply.status == "cut off" else fault
                else:
                    verdicts[question] = verdict or {}
                    del faults[question]
        return [verdicts.get(question) for question in questions]

    def answer(questions: Sequence[Question]) -> list[Verdict | None]:
        pilot = settle(questions[:_PILOT])
        if len(questions) > _PILOT and pilot.count(None) > max(0.5, max_failure_rate) * _PILOT:
            raise too_many_failures(pilot.count(None), _PILOT, max_failure_rate)
        return pilot + settle(questions[_PILOT:])

    info: dict[str, Any] = {
        "judge_model": chat.identity["model"],
        "judge_backend": chat.identity["backend"],
        **{key: chat.identity[key] for key in ("revision", "dtype") if key in chat.identity},
        "prompt_version": prompts.version,
        "prompt_fingerprint": prompts.fingerprint,
    }
    return Judge(answer, info, max_failure_rate)
