"""Functions that Numba compiles, and whose machine code is kept on disk."""

from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
