"""Differential privacy. Real rows are read only by `description.py` and `descent.py`."""
