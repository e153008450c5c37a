"""Work in threads that Ctrl-C does not have to wait for. The standard pools join theirs, even at exit."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

_GRACE_SECONDS = 0.5  # that work under way gets after an interrupt
_POLL_SECONDS = 0.2  # on Windows, an interrupt does not end a wait for a queue
_current = threading.local()

Outcomes = SimpleQueue[tuple[Any, BaseException | None]]


class _StoppedError(Exception):
    """The work that this thread belongs to has ended."""


def pause(seconds: float) -> None:
    """Sleep. In a thread of `in_threads`, give up the task as soon as the rest of the work has stopped."""
    if not hasattr(_current, "stop"):
        time.sleep(seconds)
    elif _current.stop.wait(seconds):
        raise _StoppedError


def in_threads(
    take: Callable[[], Any], work: Callable[[Any], Any], settle: Callable[[Any], None], n_threads: int
) -> None:
    """Work on what `take` gives, and `settle` each result in this thread, until nothing is left or running.

    After an error nothing new starts, and what is under way is finished. After an interrupt it is left behind.
    """
    tasks: SimpleQueue[Any] = SimpleQueue()
    outcomes: Outcomes = SimpleQueue()
    stop = threading.Event()

    def serve() -> None:
        _current.stop = stop
        while (task := tasks.get()) is not None and not stop.is_set():
            try:
                outcomes.put((work(task), None))
            except _StoppedError:
                return
            except BaseException as error:
                stop.set()
                outcomes.put((None, error))

    threads: list[threading.Thread] = []
    n_open, deadline = 0, None
    try:
        while True:
            # With more tasks than threads, a free thread goes on without waiting for this one.
            while n_open < 2 * n_threads and not stop.is_set() and (task := take()):
                if len(threads) < n_threads:
                    threads.append(_started(serve))
                tasks.put(task)
                n_open += 1
            if not n_open:
                return
            settle(_next_result(outcomes))
            n_open -= 1
    except KeyboardInterrupt:
        deadline = time.monotonic() + _GRACE_SECONDS
        raise
    finally:
        stop.set()
        for _ in threads:
            tasks.put(None)
        for thread in threads:
            thread.join(deadline and max(0.0, deadline - time.monotonic()))


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _next_result(outcomes: Outcomes) -> Any:
    while True:
        try:
            result, error = outcomes.get(timeout=_POLL_SECONDS)
        except Empty:
            continue
        if error is not None:
            raise error
        return result
