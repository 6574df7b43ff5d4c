"""Functions that Numba compiles, and whose machine code is kept on disk.

Numba's own cache files notice a change only to the file that defines the function, and are loaded
unchecked. So Numba chooses the folder and serialises the code, and the files are written here.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from cdgmc.errors import CdgmcError
from cdgmc.files import replacing

# Compiled functions may take code and constants from these files, and from the one they are in.
SHARED_SOURCES = (
    "plan/*.py",
    "runtime/exact/*.py",
    "runtime/lowering.py",
    "runtime/kernel/*.py",
    "machine_code.py",
)
_PACKAGE = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` when it is first called, or load what an earlier process compiled."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder is writable, so every process compiles for itself
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _sources_digest(inspect.getfile(function))
        self._cache_file = _CheckedFiles(Path(self.cache_path), function.__name__, sources)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError, CdgmcError):  # a full disk costs the next process only time
            super().save_overload(signature, code)


class _CheckedFiles:
    """A file for each signature and processor. Its checksum covers the sources too, so a stale
    file and a damaged one are both passed over, and then replaced."""

    def __init__(self, folder: Path, name: str, sources: bytes) -> None:
        self._folder, self._name, self._sources = folder, name, sources

    def load(self, key: object) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(code) if checksum == self._checksum(key, code) else None

    def save(self, key: object, compilation: Any) -> None:
        code = dumps(compilation)
        with replacing(self._path(key)) as partial:
            partial.write_bytes(self._checksum(key, code) + code)

    def _path(self, key: object) -> Path:
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self._folder / f"{self._name}.{variant}.nbc"

    def _checksum(self, key: object, code: bytes) -> bytes:
        made_for = repr((key, sys.version, numba.__version__, np.__version__)).encode()
        return hashlib.sha256(self._sources + made_for + code).digest()


@cache
def _sources_digest(defining_file: str) -> bytes:
    shared = sorted(path for pattern in SHARED_SOURCES for path in _PACKAGE.glob(pattern))
    contents = (path.read_bytes() for path in [Path(defining_file), *shared] if path.is_file())
    return hashlib.sha256(b"\0".join(contents)).digest()
