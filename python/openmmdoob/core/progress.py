"""The interface through which long computations report progress. Only `api` displays it."""


class ProgressSink:
    """Receives progress reports. This base class discards them."""

    def set_stage(self, name: str) -> None:
        """Names the stage that is running."""

    def advance(self, amount: float) -> None:
        """Adds `amount` to the completed work."""
