"""Standard output and error that may be closed, full, or in a narrow encoding."""

import atexit
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from cdgmc.errors import CdgmcError


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Hold what the block prints and write it at the end, where a failure can be named."""
    if sys.stderr is None:  # `print` would turn to stdout
        sys.stderr = io.StringIO()
    atexit.register(_flush_or_drop, sys.stderr)
    held, encoding = io.BytesIO(), sys.stdout.encoding if sys.stdout else "utf-8"
    printed = io.TextIOWrapper(held, encoding, "backslashreplace", write_through=True)
    try:
        with redirect_stdout(printed):
            yield
    finally:
        if output := held.getvalue():
            _write_out(output)


def _write_out(output: bytes) -> None:
    if sys.stdout is None:
        raise CdgmcError("cannot write to standard output: it is closed")
    try:
        # Under `python -u`, `sys.stdout.buffer` could write only a part and raise nothing.
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(output)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CdgmcError(f"cannot write to standard output: {error.strerror}") from None


def _flush_or_drop(stream: TextIO) -> None:
    """If Python's own last flush failed, it would replace the exit status with 120."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
