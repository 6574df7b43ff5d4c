"""The `cdgmc` command, and its exit status."""

import argparse
import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from cdgmc import __version__
from cdgmc.cli.streams import guarded_streams
from cdgmc.failures import describe_failure
from cdgmc.grammar.source import RuleError
from cdgmc.interrupts import StopSignals, is_interrupt

_EPILOG = """\
A rule file holds one rule a line, such as:
  max_hb >= min_hb
  total == fee + 2 * base
  if status == "closed" then balance == 0

Exit status: 0 success, 1 check found violations, 2 any error, 130 interrupted."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Parameters
    ----------
    argv
        The arguments. Without them the process is the command's own, with its streams and signals.
    """
    if argv is not None:
        return _exit_status(partial(_run, argv))
    gc.set_threshold(100_000)  # collecting the libraries' objects wastes a second
    atexit.register(gc.freeze)
    signals = StopSignals()
    return signals.run(partial(_exit_status, _run_as_process, signals))


def _exit_status(command: Callable[[], int], signals: StopSignals | None = None) -> int:
    try:
        return command()
    except SystemExit:
        raise
    except BrokenPipeError:  # the reader has left
        return 141
    except BaseException as error:  # Python would exit with 1, which means violations
        if is_interrupt(error) or (signals and signals.received):
            return 128 + signal.SIGINT
        _say(str(error) if isinstance(error, RuleError) else f"error: {describe_failure(error)}")
        return 2


def _run_as_process() -> int:
    with guarded_streams():
        return _run(sys.argv[1:])


def _run(argv: Sequence[str]) -> int:
    # Imported here, where a failure or an interrupt gets its exit status.
    from cdgmc.cli import evaluation_commands, model_commands, rule_commands, table_commands

    parser = argparse.ArgumentParser(
        prog="cdgmc",
        description="Make every row of a table or tensor obey rules written as text.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"cdgmc {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (rule_commands, table_commands, model_commands, evaluation_commands):
        group.register(commands.add_parser)
    arguments = parser.parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
        return int(arguments.run(arguments))


def _say(message: str) -> None:
    with suppress(OSError):  # there is nowhere left to report that
        print(message, file=sys.stderr)
