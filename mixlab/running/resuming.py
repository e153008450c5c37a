"""Which stored replies a run may use, where nothing says that the model is still the same one.

A function or a served name can change unseen. So each of its runs has a store of its own, marked until the run ends.
The next run takes over a marked store only if the model still gives some of the replies in it.
"""

from collections.abc import Sequence
from pathlib import Path

from mixlab.io.errors import warn
from mixlab.io.files import digest
from mixlab.models.chat import Request, System, stored_reply
from mixlab.models.store import ReplyStore, default_path, new_path

_MOST_CHECKS = 20
_SHARE_CHECKED = 0.2  # of the stored replies, but at least two


def marker_of(store: Path) -> Path:
    """The empty file that says that a store's run has not ended."""
    return store.with_suffix(".unfinished")


def store_for_run(system: System, run_name: object, requests: Sequence[Request], *, may_ask: bool) -> ReplyStore:
    """The store of an interrupted run of this model, or else a new one. `requests` are the first of the run."""
    mark, usual = digest(run_name)[:6], default_path(system.identity)
    markers = sorted(usual.parent.glob(f"{usual.stem}-{mark}*.unfinished"), key=lambda path: path.stat().st_mtime)
    if markers and markers[-1].with_suffix(".jsonl").is_file():
        store = ReplyStore(system.identity, markers[-1].with_suffix(".jsonl"))
        if not may_ask or _gives_the_same(system, store, requests):
            return store
        markers[-1].unlink(missing_ok=True)
        warn(
            f"{system.identity['model']} no longer gives the replies of its interrupted run, so all is asked again. "
            f"If it is the same model and only varies, stop now and go on with --store {store.path}"
        )
    store = ReplyStore(system.identity, new_path(system.identity, mark))
    if may_ask:
        marker_of(store.path).touch()
    return store


def _gives_the_same(system: System, store: ReplyStore, requests: Sequence[Request]) -> bool:
    """Ask some stored requests again. Those with unlike replies go first, since they tell most about a change."""
    by_reply: dict[str, list[Request]] = {}
    for request in requests:
        if reply := stored_reply(store, request):
            by_reply.setdefault(reply.text, []).append(request)
    in_turn = sorted(
        ((turn, text) for text, alike in by_reply.items() for turn in range(len(alike))), key=lambda t: t[0]
    )
    n_checks = min(max(int(_SHARE_CHECKED * len(in_turn)), 2), _MOST_CHECKS)
    replies = ((text, system.complete([by_reply[text][turn]])[0]) for turn, text in in_turn[:n_checks])
    return all(reply.text == text or reply.status == "failed" for text, reply in replies)
