"""The fused Numba kernel: it walks a plan over blocks of 64 rows."""
