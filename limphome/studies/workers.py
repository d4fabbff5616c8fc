"""Running chunks of work in this process, on local cores or on a Dask cluster."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

import loky

from limphome.core.errors import InputError, import_extra
from limphome.core.start_up import collect_garbage_seldom

Task = tuple[Callable[..., Any], tuple[Any, ...]]


def run_tasks(tasks: Iterable[Task], count: int, workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """The result of each of `count` tasks, in any order. Only a few are under way at once, so memory stays flat."""
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("Give --workers as 1 or more, or --scheduler, but not both.")
    workers = min(workers or loky.cpu_count(), count)
    if workers <= 1 and not scheduler:
        yield from (function(*arguments) for function, arguments in tasks)
        return
    waiting, under_way = iter(tasks), set[Future[Any]]()
    with _cluster(scheduler) if scheduler else _local(workers) as (executor, room):
        try:
            while True:
                under_way |= {
                    executor.submit(function, *arguments)
                    for function, arguments in islice(waiting, room - len(under_way))
                }
                if not under_way:
                    return
                done, under_way = wait(under_way, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            for future in under_way:
                future.cancel()


@contextmanager
def _local(workers: int) -> Iterator[tuple[Executor, int]]:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    executor = loky.ProcessPoolExecutor(workers, env=one_thread, initializer=_start_worker, initargs=(os.getpid(),))
    try:
        yield executor, 2 * workers
    except loky.BrokenProcessPool as error:
        raise InputError(
            "A worker process died: its code crashed or exited, or memory ran out. A sweep's finished runs are kept, "
            "and the same command goes on from them."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def _start_worker(parent_id: int) -> None:
    collect_garbage_seldom()
    sys.stdout = sys.stderr  # what a user's class prints must not spoil the parent's JSON
    threading.Thread(target=_end_with, args=(parent_id,), daemon=True).start()


def _end_with(parent_id: int) -> None:
    """A worker outlives a parent that is killed outright, unless it watches for that."""
    if sys.platform == "win32" and (parent := multiprocessing.parent_process()):
        parent.join()  # there, an orphan keeps its parent's id
    else:
        while os.getppid() == parent_id:
            time.sleep(0.5)
    os._exit(1)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Dask itself runs a dead worker's tasks again elsewhere."""
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False), 2 * max(sum(client.nthreads().values()), 8)
