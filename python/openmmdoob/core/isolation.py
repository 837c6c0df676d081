"""Runs a forked worker's tasks in a new interpreter.

OpenMM's PME keeps a process-wide thread pool for its FFTs, on the Reference and CPU platforms. A
process forked after the pool has started inherits it without its threads, and deadlocks.
"""

import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.spawn import import_main_path
from pathlib import Path
from typing import Any

# PF_FORKNOEXEC, in the flags field of /proc/self/stat. The index excludes the PID and the name.
_FORKED_WITHOUT_EXEC_FLAG = 0x40
_FLAGS_INDEX = 6
_SERVER_CODE = (
    "import sys; sys.path[:] = sys.argv[3:]; from openmmdoob.core.isolation import serve_tasks; "
    "serve_tasks(int(sys.argv[1]), sys.argv[2])"
)


class ForkSafeExecutor(Executor):
    """Submits to `executor`, whose forked workers delegate each task to a subprocess."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(_run_task, os.getpid(), function, args, kwargs)


class _Interpreter:
    """A subprocess that runs tasks until its parent process exits."""

    def __init__(self) -> None:
        # A forkserver worker has imported the main script, so importing it again is safe.
        main = sys.modules["__main__"]
        main_path = getattr(main, "__file__", "") if main.__name__ == "__mp_main__" else ""
        self._connection, server_connection = Pipe()
        with server_connection:
            descriptor = server_connection.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-c", _SERVER_CODE, str(descriptor), main_path, *sys.path],
                pass_fds=[descriptor],
            )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def run_task(self, *task: Any) -> Any:
        try:
            self._connection.send(task)
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            raise BrokenExecutor(f"a worker's subprocess exited with status {status}") from None
        if error is not None:
            raise error
        return result


_INTERPRETERS: dict[tuple[int, int], _Interpreter] = {}


def _run_task(submitter_pid: int, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if os.getpid() == submitter_pid or not _is_forked():
        return function(*args, **kwargs)
    key = os.getpid(), threading.get_ident()
    if key not in _INTERPRETERS or not _INTERPRETERS[key].is_running():
        _INTERPRETERS[key] = _Interpreter()
    return _INTERPRETERS[key].run_task(function, args, kwargs)


def _is_forked() -> bool:
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    return bool(int(fields[_FLAGS_INDEX]) & _FORKED_WITHOUT_EXEC_FLAG)


def serve_tasks(descriptor: int, main_path: str) -> None:
    """The subprocess's main loop. It replies to each task with `(result, exception)`."""
    if main_path:
        import_main_path(main_path)
    with Connection(descriptor) as connection, suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            function, args, kwargs = connection.recv()
            try:
                reply: tuple[Any, Exception | None] = function(*args, **kwargs), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                reply = None, error
            connection.send(reply)
