"""Output files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cdgmc.errors import CdgmcError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(target: StrPath) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `target` if the block succeeds."""
    final = Path(target).resolve()
    if final.exists() and not final.is_file():
        raise CdgmcError(f"cannot write {target}: it is not a regular file")
    partial = final.with_name(f".{uuid.uuid4().hex[:8]}.partial{''.join(final.suffixes[-2:])}")
    try:
        partial.touch()
        if final.exists():
            shutil.copymode(final, partial)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(final)
    except OSError as error:
        raise CdgmcError(f"cannot write {target}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def refuse_overwriting(target: StrPath, *inputs: StrPath) -> None:
    for path in inputs:
        if Path(target).resolve() == Path(path).resolve():
            raise CdgmcError(f"the output would overwrite {path}; choose another name")
        if Path(target).resolve().is_relative_to(Path(path).resolve()):
            raise CdgmcError(f"the output would become a part of {path}; write it elsewhere")


def check_writable(target: StrPath) -> None:
    path = Path(target).resolve()
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise CdgmcError(
            f"cannot write {target}: it is a folder, or its folder is missing or locked"
        )
