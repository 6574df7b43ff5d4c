"""Random numbers that must stay secret, from OpenSSL's cryptographic generator.

It takes no seed, and is many times faster than `os.urandom`, from whose source it is seeded.
"""

import math
from ssl import RAND_bytes
from typing import Any

import numpy as np
import torch
from torch import Tensor

# One Gaussian in floats has holes that show what it was added to. A sum of four, as in Opacus's
# secure mode, is too costly to invert.
_SUMMED_GAUSSIANS = 4


def uniform(*shape: int) -> np.ndarray:
    """Strictly between 0 and 1."""
    words = np.frombuffer(RAND_bytes(8 * math.prod(shape)), np.uint64).reshape(shape)
    return np.asarray(((words >> 12) + 0.5) / 2**52)


def positions(count: int, size: int) -> np.ndarray:
    """`count` independent positions among `size`."""
    return np.asarray(uniform(count) * size, np.intp)


def tossed(rows: int, rate: float) -> np.ndarray:
    """The rows that a toss each would pick. It draws the jumps between them: far fewer numbers."""
    if rate >= 1:
        return np.arange(rows)
    picked = np.array([-1.0])
    while picked[-1] < rows:
        jumps = np.ceil(np.log(uniform(int(rate * rows) + 16)) / math.log1p(-rate))
        picked = np.r_[picked, picked[-1] + jumps.cumsum()]
    return picked[1 : np.searchsorted(picked, rows)].astype(np.intp)


def gaussian(count: int) -> Tensor:
    """Standard normal float32 on the CPU, by Box and Muller's method."""
    shape = 2, _SUMMED_GAUSSIANS, (count + 1) // 2
    words = np.frombuffer(RAND_bytes(4 * math.prod(shape)), np.uint32).reshape(shape)
    radii, angles = torch.from_numpy(words.astype(np.float32)).add_(0.5).mul_(2.0**-32)
    radii.log_().mul_(-2 / _SUMMED_GAUSSIANS).sqrt_()
    angles.mul_(2 * math.pi)
    return torch.cat([angles.cos().mul_(radii).sum(0), angles.sin().mul_(radii).sum(0)])[:count]


class Exponentials(np.random.Generator):
    """Stands in for the generator with which an encoder picks each real value's mode."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64())

    def exponential(self, *, size: tuple[int, ...]) -> Any:  # type: ignore[override]
        return -np.log(uniform(*size))
