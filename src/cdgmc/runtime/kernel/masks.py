"""Row masks as the kernel writes them: 64 rows to an int64 word."""

import numpy as np

WIDTH = 64


def blocks_for(rows: int) -> int:
    return -(-rows // WIDTH)


def pack(flags: np.ndarray) -> np.ndarray:
    words = np.zeros(blocks_for(len(flags)) * 8, np.uint8)
    words[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return words.view("<i8")


def unpack(words: np.ndarray) -> np.ndarray:
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little").view(bool)


def rows_in(words: np.ndarray) -> np.ndarray:
    """The numbers of the rows whose bit is set."""
    return np.flatnonzero(unpack(words))


def count(words: np.ndarray) -> int:
    return int(np.bitwise_count(words.view(np.uint64)).sum())
