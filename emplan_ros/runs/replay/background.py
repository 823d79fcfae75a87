"""Writing an output beside the planning."""

import multiprocessing
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

Writer: TypeAlias = AbstractContextManager[Callable[..., None]]
_BACKLOG = 16
_worker = threading.local()


@contextmanager
def in_background(open_writer: Callable[[], Writer], own_process: bool) -> Iterator[Callable[..., None]]:
    """Like `with open_writer() as write`, but each call returns at once, unless the writer has fallen behind.

    A thread starts sooner. A process does not hold up a planner that is fast enough to be bound by the interpreter.
    A worker among many takes a thread all the same: the others keep the GPU busy, and joblib's cannot start processes.
    """
    executor: Executor = ThreadPoolExecutor(1)
    if own_process and not multiprocessing.parent_process():
        # Ctrl-C reaches it too, and it must live to close its file.
        spawn = multiprocessing.get_context("spawn")
        executor = ProcessPoolExecutor(1, spawn, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    with executor:
        calls: deque[Future[None]] = deque([executor.submit(_open, open_writer)])

        def write(*arguments: Any) -> None:
            calls.append(executor.submit(_write, *arguments))
            if len(calls) > _BACKLOG:
                calls.popleft().result()

        try:
            yield write
            for call in calls:
                call.result()
        except BaseException:
            executor.submit(_close, failed=True).exception()
            raise
        executor.submit(_close, failed=False).result()


def _open(open_writer: Callable[[], Writer]) -> None:
    _worker.writer = open_writer()
    _worker.write = _worker.writer.__enter__()


def _write(*arguments: Any) -> None:
    _worker.write(*arguments)


def _close(failed: bool) -> None:
    _worker.writer.__exit__(*((RuntimeError, RuntimeError("abandoned"), None) if failed else (None, None, None)))
