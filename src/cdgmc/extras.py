"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from cdgmc.errors import CdgmcError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CdgmcError(
            f'this needs {error.name}; in the cdgmc checkout run: pip install ".[{extra}]"'
        ) from None
