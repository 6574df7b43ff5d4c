"""INT96 times, as Spark, Hive and Impala write them to Parquet.

They hold any year to the nanosecond. Arrow must give up one or the other, and does so silently.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_MOST_MICROSECONDS = (2**63 - 1) // 1000  # that can be counted in nanoseconds


def columns_to_read_in_nanoseconds(paths: Sequence[Path]) -> tuple[set[str], set[str]]:
    """The INT96 columns that need nanoseconds, and those of them whose years forbid that."""
    fine, far = set(), set()
    for path in paths:
        for name, micro, nano in _both_readings(path):
            if _differ(micro, nano).true_count:
                fine.add(name)
            is_far = pc.greater(pc.abs(micro), _MOST_MICROSECONDS)
            if pc.and_not(is_far, _is_misread(micro, nano)).true_count:
                far.add(name)
    return fine, fine & far


def in_microseconds(micro: pa.Array, nano: pa.Array) -> pa.Array:
    """Each cell on its own, from both readings of its column."""
    if not pa.types.is_timestamp(micro.type):
        return micro
    is_misread = _is_misread(micro.cast(pa.int64()), nano.cast(pa.int64()))
    return pc.if_else(is_misread, nano.cast(micro.type, safe=False), micro)


def _differ(micro: pa.Array, nano: pa.Array) -> pa.Array:
    # Far years wrap around in the product just as they do in the reading.
    return pc.not_equal(pc.multiply(micro, 1000), nano)


def _is_misread(micro: pa.Array, nano: pa.Array) -> pa.Array:
    """Older Arrow wrote a negative time of day before 1970. In microseconds that reads as 2^64
    nanoseconds later, which is past 2262 and off the microsecond."""
    is_late = pc.greater(micro, _MOST_MICROSECONDS)
    is_one_lap_late = pc.and_(is_late, pc.less_equal(micro, 2 * _MOST_MICROSECONDS + 1))
    return pc.and_(is_one_lap_late, _differ(micro, nano))


def _both_readings(path: Path) -> Iterator[tuple[str, pa.Array, pa.Array]]:
    with (
        pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as coarse,
        pq.ParquetFile(path, coerce_int96_timestamp_unit="ns") as fine,
    ):
        fields = zip(coarse.schema_arrow, fine.schema_arrow, strict=True)
        for name in [first.name for first, second in fields if first.type != second.type]:
            readings = (file.iter_batches(columns=[name]) for file in (coarse, fine))
            for batches in zip(*readings, strict=True):
                for micro, nano in zip(*(_leaves(batch[0]) for batch in batches), strict=True):
                    if micro.type != nano.type:
                        yield name, micro.cast(pa.int64()), nano.cast(pa.int64())


def _leaves(array: pa.Array) -> list[pa.Array]:
    if not pa.types.is_nested(array.type):
        return [array]
    children = array.flatten() if pa.types.is_struct(array.type) else [array.values]
    return [leaf for child in children for leaf in _leaves(child)]
