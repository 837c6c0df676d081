"""The exceptions of the public API. The command line reports them without a traceback."""


class InputError(ValueError):
    """An argument, structure or file is invalid. The message gives the cause and the remedy."""


class DeviceError(RuntimeError):
    """A GPU is unusable. The message names the operation that failed."""


class SamplingError(RuntimeError):
    """Unbiased dynamics produced no transition within the budget of force evaluations."""


class SaveError(RuntimeError):
    """A command computed `summary` but could not save it. `__cause__` is the original error."""

    def __init__(self, summary: dict[str, object]) -> None:
        super().__init__(summary)
        self.summary = summary


class TrainingError(RuntimeError):
    """Training did not produce a usable model."""
