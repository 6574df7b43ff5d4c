"""A folder of Parquet parts, as Spark and Dask write it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from cdgmc.errors import DataError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def parts_in(folder: Path) -> list[Path]:
    """Every data file at any depth, with part.10 after part.9."""
    for log, kind in _LOGS.items():
        if (folder / log).exists():
            raise DataError(
                f"{folder} is a {kind} table, whose parts may hold deleted rows; "
                "export it as plain Parquet"
            )
    if parts := list(_data_files(folder)):
        return parts
    raise DataError(f"the folder {folder} holds no Parquet files")


def _data_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue  # such as _SUCCESS, _metadata and checksums
        if path.is_dir():
            yield from _data_files(path)
            continue
        with path.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise DataError(f"a folder is read as Parquet parts, but {path} is not Parquet")
        yield path


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(40), path.name), path.name


def partition_columns(folder: Path, parts: Sequence[Path], as_text: bool) -> dict[str, pa.Array]:
    """The columns that folder names such as year=2020 stand for, with a cell for each part.

    Arrow's own reading of them would turn the code 007 into the number 7.
    """
    found = [_partition_of(part.relative_to(folder)) for part in parts]
    if any(keys.keys() != found[0].keys() for keys in found):
        raise DataError(f"the parts of {folder} are not all partitioned by the same columns")
    columns = {}
    for name in found[0]:
        cells = [None if keys[name] == _NO_VALUE else keys[name] for keys in found]
        is_whole = all(cell is None or _PLAIN_INTEGER.fullmatch(cell) for cell in cells)
        kind = pa.int64() if is_whole and not as_text else pa.string()
        columns[name] = pa.array(cells, pa.string()).cast(kind)
    return columns


def _partition_of(part: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): unquote(value) for key, value in pairs}
