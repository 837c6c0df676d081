"""The connection to a Dask cluster, whose failures become one-line errors."""

import logging
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError

_CONNECT_TIMEOUT_SECONDS = 10
_RESUME_HINT = "Run the same command again: finished shards are kept"


@contextmanager
def connect_cluster(scheduler: str | None) -> Iterator[Any]:
    """Yields a client of `scheduler`, an address or a scheduler file, or None without one."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install distributed") from error
    keyword = "scheduler_file" if scheduler.endswith(".json") else "address"
    if keyword == "scheduler_file":
        Path(scheduler).stat()  # Dask has no timeout for a missing file
    with _silence_dask_logs():
        try:
            client = Client(timeout=_CONNECT_TIMEOUT_SECONDS, **{keyword: scheduler})
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
        with client:
            try:
                if not client.nthreads():
                    print("The scheduler has no workers yet. Waiting for them", flush=True)
                yield client
            except KilledWorker as error:
                raise BrokenExecutor(
                    f"every Dask worker that ran a task died. See the workers' logs. {_RESUME_HINT}"
                ) from error
            except Exception as error:
                is_disconnect = isinstance(error, CancelledError | CommClosedError)
                if not is_disconnect and client.status == "running":
                    raise
                raise BrokenExecutor(
                    f"lost the connection to the Dask scheduler at {scheduler}. {_RESUME_HINT}"
                ) from error


@contextmanager
def _silence_dask_logs() -> Iterator[None]:
    """If the scheduler terminates, the client logs a traceback for each task and connection."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(disabled_level)
