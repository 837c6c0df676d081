"""Runs a subcommand, and reports each error or warning as one line on stderr."""

import argparse
import io
import sys
import warnings
from concurrent.futures import BrokenExecutor
from contextlib import redirect_stdout, suppress

from openmm import OpenMMException

from ..core.errors import DeviceError, InputError, SamplingError, SaveError, TrainingError
from ..core.files import format_json
from .commands import COMMANDS

_REPORTED_ERRORS = (
    BrokenExecutor,
    DeviceError,
    InputError,
    MemoryError,
    OpenMMException,
    OSError,
    SamplingError,
    SaveError,
    TrainingError,
)


def run_command(arguments: argparse.Namespace) -> int:
    """Returns the exit status: 0 on success, 1 after an error, and 130 after an interrupt."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may not cover a file name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch_command(arguments)
    except _REPORTED_ERRORS as error:
        _print_message("error", _describe_error(error))
        _flush_or_close_stdout()
        return 1
    except KeyboardInterrupt:
        _print_message("error", "interrupted")
        return 130
    return 0


def _dispatch_command(arguments: argparse.Namespace) -> None:
    """With `--json`, stdout receives only the summary, even if saving the result fails."""
    summary = None
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(sys.stderr if arguments.json else sys.stdout),
        ):
            warnings.showwarning = lambda message, *_: _print_message("warning", message)
            summary = COMMANDS[arguments.command](arguments)
    except SaveError as error:
        summary = error.summary
        raise
    finally:
        if arguments.json and summary is not None:
            print(format_json(summary), end="")
    sys.stdout.flush()


def _describe_error(error: BaseException) -> str:
    if isinstance(error, SaveError) and error.__cause__:
        return f"the result was not saved: {_describe_error(error.__cause__)}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return str(error)


def _flush_or_close_stdout() -> None:
    """At exit, Python would report a second time that stdout cannot be written."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _print_message(level: str, message: object) -> None:
    print(f"doob: {level}: {' '.join(str(message).split())}", file=sys.stderr)
