"""The `cdgmc` command."""

import argparse
import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from cdgmc import __version__
from cdgmc.cli import evaluation_commands, model_commands, rule_commands, table_commands
from cdgmc.errors import CdgmcError
from cdgmc.grammar.source import RuleError

_EPILOG = """\
A rule file holds one rule a line, such as:
  max_hb >= min_hb
  total == fee + 2 * base
  if status == "closed" then balance == 0

Exit status: 0 success, 1 check found violations, 2 bad rules, data or usage."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # in a process of its own, collecting the libraries' objects wastes a second
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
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
        warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
        try:
            return int(arguments.run(arguments))
        except CdgmcError as error:
            print(error if isinstance(error, RuleError) else f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except BrokenPipeError:
            # The reader has left. This keeps Python from complaining again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
