"""Progress bars."""

from typing import Any, Self

from tqdm import tqdm

from ..core.progress import ProgressSink


class ProgressBar(ProgressSink):
    """Shows progress on standard error until its `with` block ends.

    Args:
        enabled: whether to show the bar. None shows it on a terminal only.
        options: further arguments of tqdm.
    """

    def __init__(self, enabled: bool | None, **options: Any) -> None:
        disable = None if enabled is None else not enabled
        self._bar = tqdm(disable=disable, **({"delay": 1, "leave": False} | options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def set_stage(self, name: str) -> None:
        self._bar.set_description_str(name, refresh=False)

    def advance(self, amount: float) -> None:
        self._bar.update(amount)
