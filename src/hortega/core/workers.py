"""One way to spread jobs, over threads or over a Dask cluster."""

from __future__ import annotations

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from hortega.core.arrays import as_count
from hortega.core.errors import CancelledError, InputError

if TYPE_CHECKING:
    from dask.distributed import Client

type Workers = int | Client | None

MOST_THREADS = 1024
PATIENCE = 60  # seconds for which a cluster may have no worker


class _Thread(threading.local):
    """Whether this thread is doing a job, and the events that call its work off."""

    in_job = False
    signals: tuple[threading.Event, ...] = ()


_thread = _Thread()


def is_cluster(workers: Workers) -> bool:
    """Whether jobs will run in other processes, which share no memory with this one."""
    return hasattr(workers, "submit")


def count_workers(workers: Workers) -> int:
    """How many jobs can run at once. By default that is every core, or one inside a job."""
    if workers is None:
        if _thread.in_job:
            return 1
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _cores()
    if is_cluster(workers):
        client: Any = workers
        if not (threads := client.nthreads()):
            # A job, unlike a plain wait, also wakes a cluster that grows on demand.
            _awaited(client, client.submit(int, pure=False), deserted=True)
            threads = client.nthreads()
        return max(1, sum(threads.values()))
    return as_count(workers, "workers", most=MOST_THREADS)


def checkpoint() -> None:
    """Stop work that was cancelled, or whose caller has gone. Call it in long loops."""
    for signal in _thread.signals:
        if signal.is_set():
            raise CancelledError("The work was cancelled.")


@contextmanager
def cancellable(signal: threading.Event | None) -> Iterator[None]:
    """Let an event, set by any thread, stop the enclosed work at its next checkpoint."""
    if signal is not None and not hasattr(signal, "is_set"):
        raise InputError(f"cancel must be a threading.Event, not {signal!r:.60}.")
    outer = _thread.signals
    _thread.signals = outer if signal is None else (*outer, signal)
    try:
        checkpoint()
        yield
    finally:
        _thread.signals = outer


def spread[Job, Outcome](
    work: Callable[[Job], Outcome], jobs: Iterable[Job], workers: Workers = None
) -> Iterator[Outcome]:
    """Yield `work(job)` for each job, in order, with only a few jobs in flight at a time.

    `work` and the jobs must pickle, and each job must carry its own random seed. Cut jobs by
    the size of the problem, never by the number of workers, so that results do not depend on it.
    """
    count = count_workers(workers)
    if is_cluster(workers):
        import cloudpickle

        client: Any = workers
        submit = partial(client.submit, _run_packed, cloudpickle.dumps(work), pure=False)
        # Each answer takes a round trip, so more jobs must be waiting than with threads.
        yield from _in_order(submit, partial(_awaited, client), jobs, 3 * count)
    elif count == 1:
        yield from (_run(work, job, _thread.signals) for job in jobs)
    else:
        from concurrent.futures import Future, ThreadPoolExecutor

        signals = (*_thread.signals, abandoned := threading.Event())
        # A pool of its own for each call survives a fork, and cannot deadlock when calls nest.
        with ThreadPoolExecutor(count) as pool:
            try:
                yield from _in_order(
                    lambda job: pool.submit(_run, work, job, signals), Future.result, jobs, count
                )
            finally:
                abandoned.set()


def _cores() -> int:
    return os.cpu_count() or 1


def _awaited(client: Any, future: Any, *, deserted: bool = False) -> Any:
    """A job's outcome. Dask itself would wait for ever if no worker came, or all had gone."""
    while True:
        try:
            return future.result(timeout=PATIENCE)
        except TimeoutError:
            if future.done():
                return future.result()
        was_deserted, deserted = deserted, not client.nthreads()
        if was_deserted and deserted:
            raise InputError(f"No worker has joined the scheduler {client.scheduler.address}.")


def _in_order[Job](
    submit: Callable[[Job], Any], outcome: Callable[[Any], Any], jobs: Iterable[Job], count: int
) -> Iterator[Any]:
    flying: deque[Any] = deque()
    try:
        for job in jobs:
            flying.append(submit(job))
            if len(flying) > 2 * count:
                yield outcome(flying.popleft())
        while flying:
            yield outcome(flying.popleft())
    finally:
        for future in flying:
            future.cancel()


def _run_packed(packed: bytes, job: object) -> object:
    return _run(_unpack(packed), job)


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> Any:
    """Once for all the jobs of a call, since rebuilding a model can take longer than a job."""
    return pickle.loads(packed)


def _run[Job, Outcome](
    work: Callable[[Job], Outcome], job: Job, signals: tuple[threading.Event, ...] = ()
) -> Outcome:
    outer = _thread.in_job, _thread.signals
    _thread.in_job, _thread.signals = True, signals
    try:
        return work(job)
    finally:
        _thread.in_job, _thread.signals = outer
