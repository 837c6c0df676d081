"""Maps a function over items, serially or on a `concurrent.futures` executor."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar

from .errors import InputError
from .isolation import ForkSafeExecutor

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# The value of the _SharedArgument that this process unpickled last, by its key.
_UNPICKLED_CACHE: dict[str, Any] = {}


def prepare_executor(executor: Any, needs_fork_safety: bool) -> Executor | None:
    """Validates the user's `executor`, and wraps it in a ForkSafeExecutor if necessary."""
    if executor is None:
        return None
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise InputError(
            "executor must be a concurrent.futures executor or a Dask client, "
            f"not {type(executor).__name__}"
        )
    return ForkSafeExecutor(executor) if needs_fork_safety else executor


def map_unordered(
    executor: Executor | None,
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    max_pending_count: int = 256,
) -> Iterator[tuple[Item, Result]]:
    """Yields `(item, function(shared, item))` in order of completion.

    Args:
        executor: None runs the tasks serially in this process.
        max_pending_count: the maximum number of tasks that are submitted but not yet yielded.
    """
    if executor is None:
        yield from ((item, function(shared, item)) for item in items)
        return
    shared_argument = _SharedArgument(shared)
    unsubmitted_items = iter(items)
    pending: dict[Future[Result], Item] = {}
    try:
        while True:
            for item in islice(unsubmitted_items, max_pending_count - len(pending)):
                pending[executor.submit(_run_task, function, shared_argument, item)] = item
            if not pending:
                return
            future = next(iter(wait(pending, return_when=FIRST_COMPLETED).done))
            yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()


def map_ordered(
    executor: Executor | None,
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    on_result: Callable[[Result], object] = lambda _: None,
) -> list[Result]:
    """Returns `function(shared, item)` for each of the hashable `items`, in their order.

    `on_result` is called with each result as its task completes.
    """
    items = list(items)
    results = {}
    for item, result in map_unordered(executor, function, shared, items):
        results[item] = result
        on_result(result)
    return [results[item] for item in items]


class _SharedArgument(Generic[Shared]):
    """A task argument that is pickled once for all tasks, and unpickled once per worker."""

    def __init__(self, value: Shared) -> None:
        self._key = uuid.uuid4().hex
        self.value = value

    @cached_property
    def value(self) -> Shared:
        if (value := _UNPICKLED_CACHE.get(self._key)) is None:
            try:
                value = pickle.loads(self._pickled_value)
            except Exception as error:  # a user-defined force can raise any exception
                raise InputError(
                    f"a worker cannot load the model ({error}). A PythonForce needs a function "
                    "from a module that the workers can import"
                ) from error
            _UNPICKLED_CACHE.clear()
            _UNPICKLED_CACHE[self._key] = value
        return value

    @cached_property
    def _pickled_value(self) -> bytes:
        try:
            return pickle.dumps(self.value)
        except Exception as error:  # a user-defined force can raise any exception
            raise InputError(
                f"the model cannot be pickled for another process ({error}). A PythonForce needs "
                "a module-level function, not a lambda or a closure"
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        return {"_key": self._key, "_pickled_value": self._pickled_value}


def _run_task(
    function: Callable[[Shared, Item], Result], shared: _SharedArgument[Shared], item: Item
) -> Result:
    return function(shared.value, item)
