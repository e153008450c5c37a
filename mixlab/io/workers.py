"""Running one function over many tasks: here, on this machine's cores or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from mixlab.io.errors import InputError, MixlabError, excerpt

# Takes a function and tasks, and yields the results in the tasks' order.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

CONNECT_SECONDS = 15
_TASKS_AHEAD = 4  # for each worker thread; tasks are drawn lazily, so memory does not grow with their number


@contextmanager
def worker_pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Mapper]:
    """Yield a function like `map` that spreads its calls over workers.

    Parameters
    ----------
    workers : int, optional
        Processes on this machine; all its cores by default. With 1, everything runs in this process.
    scheduler : str, optional
        The address of a Dask scheduler, used in place of local processes. Its workers need mixlab and must see
        the same files under the same paths. The tasks of a worker that dies are run again.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    if not scheduler:
        yield partial(_map_locally, workers or -1)
        return
    try:
        from distributed import Client
    except ImportError:
        raise MixlabError("a scheduler needs Dask: install mixlab with its 'dask' extra") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {excerpt(scheduler)}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=20 * CONNECT_SECONDS)
        except TimeoutError:
            raise MixlabError(f"the Dask scheduler at {excerpt(scheduler)} has no workers") from None
        yield partial(_map_on_cluster, client)


def _map_locally(workers: int, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    import warnings

    from joblib import Parallel, delayed

    results = Parallel(workers, return_as="generator", batch_size=1)(delayed(function)(task) for task in tasks)
    try:
        for result in results:  # noqa: UP028 - `yield from` would close `results` before the warning is silenced
            yield result
    except BrokenExecutor:
        raise MixlabError("a worker process died, perhaps out of memory; the same command resumes") from None
    finally:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")  # it remarks on tasks that an interrupt cancels
            results.close()


def _map_on_cluster(client: Any, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    from distributed import KilledWorker

    pending: deque[Any] = deque()
    ahead = _TASKS_AHEAD * max(1, sum(client.nthreads().values()))
    try:
        for task in tasks:
            # Bound with partial, so that Dask does not search the task for graph keys.
            pending.append(client.submit(partial(function, task), pure=False))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KilledWorker:
        raise MixlabError("one task killed several workers, perhaps out of memory; the same command resumes") from None
