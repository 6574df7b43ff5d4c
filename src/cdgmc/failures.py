"""What to tell the user about an exception."""

import sys
import traceback
from pathlib import Path

from cdgmc import __version__
from cdgmc.errors import CdgmcError

_PACKAGE = Path(__file__).parent
_PLACES_SHOWN = 4


def describe_failure(error: BaseException) -> str:
    """One line with no cell value, which the text of a library's exception may hold."""
    if isinstance(error, CdgmcError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    what = repr(error) if isinstance(error, ImportError) else type(error).__name__
    python = sys.version.split()[0]
    return (
        f"this is a fault in cdgmc or its installation; please report it: {what} at "
        f"{' < '.join(_places(error))} (cdgmc {__version__}, Python {python}, {sys.platform})"
    )


def _places(error: BaseException) -> list[str]:
    """Where it was raised, and the lines of cdgmc that led there."""
    frames = traceback.extract_tb(error.__traceback__)[::-1]
    shown = frames[:1] + [f for f in frames[1:] if Path(f.filename).is_relative_to(_PACKAGE)]
    return [
        f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
        for frame in shown[:_PLACES_SHOWN]
    ]
